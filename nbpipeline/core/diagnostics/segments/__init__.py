"""Volume, flag rate, quality and calibration for each value of a column."""

from nbpipeline.core.diagnostics.segments.counts import group_outcomes, group_volumes
from nbpipeline.core.diagnostics.segments.figures import GroupFigures, Interval, segment_figures

__all__ = [
    "GroupFigures",
    "Interval",
    "group_outcomes",
    "group_volumes",
    "segment_figures",
]
