"""Measurements of a model and its data: quality, drift and dependence between columns."""
