"""Files, object stores and SQL, read as typed Arrow batches."""
