"""Validation of rows with Great Expectations."""
