"""What is kept of a set of rows: counts over all of them, and a bounded sample. Both merge."""

from nbpipeline.core.summary.reservoir import WeightedSample
from nbpipeline.core.summary.summary import Summary, summary_settings

__all__ = ["Summary", "WeightedSample", "summary_settings"]
