"""The six stages. Each takes what the earlier ones returned, and none imports another."""
