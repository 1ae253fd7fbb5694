"""Array helpers, hashes, threads and likelihood formulas that the rest of the math shares."""
