"""Each column's evidence, as parts that are yet to be weighted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core import textbook
from nbpipeline.core.arrays import Floats, ratio, read_only
from nbpipeline.core.binning import Tally, tally, tally_joint
from nbpipeline.core.settings import MEstimate, Recipe
from nbpipeline.core.stacking import estimates
from nbpipeline.core.stacking.estimates import Estimate
from nbpipeline.core.stacking.trial import Trial
from nbpipeline.core.summary import Summary
from nbpipeline.core.terms.axes import Bins
from nbpipeline.core.terms.base import contrast
from nbpipeline.core.terms.table import TableTerm
from nbpipeline.core.transforms import Choice
from nbpipeline.errors import ConfigError


def estimate_column(
    summary: Summary, column: str, choice: Choice | None, recipe: Recipe, trial: Trial
) -> tuple[Tally, Estimate]:
    """The column's best estimate among those that its settings allow."""
    counts = _effective(tally(summary, column), summary.columns[column], trial)
    axis, feature = counts.axes[0], recipe.features[column]
    if counts.counts[axis.missing].sum() < estimates.FEWEST_MISSING:
        pass
    return counts
