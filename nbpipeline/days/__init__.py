"""A day as the store keeps it: its rows, its labels, its summary and its scores."""
