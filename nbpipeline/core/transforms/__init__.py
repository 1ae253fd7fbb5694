"""Normality tests, Box-Cox and its relatives, and the choice of a transform for each column."""

from nbpipeline.core.transforms.selection import Transform, TransformChoice, choose, fit, points_of

__all__ = ["Transform", "TransformChoice", "choose", "fit", "points_of"]
