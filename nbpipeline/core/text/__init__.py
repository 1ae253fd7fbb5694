"""Text columns: from raw strings to tokens, counts, evidence and the words behind it."""
