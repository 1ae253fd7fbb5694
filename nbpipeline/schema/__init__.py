"""Turning cells into values, and telling what type a column has."""
