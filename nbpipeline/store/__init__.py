"""Everything a pipeline keeps: immutable files, atomic commits, models and the ledger."""
