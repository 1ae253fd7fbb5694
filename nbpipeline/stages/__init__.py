"""The six stages. Each is a function of one run, and none imports another."""
