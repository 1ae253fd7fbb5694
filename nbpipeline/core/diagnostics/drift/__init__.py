"""Drift: how far a day's inputs and scores lie from the rows that the model learnt from."""

from nbpipeline.core.diagnostics.drift.reference import DriftCounts, DriftReference

__all__ = ["DriftCounts", "DriftReference"]
