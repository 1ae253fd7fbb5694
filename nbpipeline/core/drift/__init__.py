"""Drift: how far a day's inputs and scores lie from the rows that the model learnt from."""

from nbpipeline.core.drift.reference import Counts, Reference

__all__ = ["Counts", "Reference"]
