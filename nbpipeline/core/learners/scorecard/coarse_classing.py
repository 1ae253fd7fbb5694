"""Merging neighbouring bins so that the fewest steps follow a column's effect most closely."""

import numpy as np

from nbpipeline.core.learners.scorecard.fine_classing import FineColumn
from nbpipeline.core.model.terms import Bins
from nbpipeline.core.numeric.arrays import Floats, Integers, ratio, totals_by

# A bin holds at least this share of the column's rows.
LEAST_SHARE = 0.005
# A further bin must gain this much log likelihood, and this much more for each unit of curvature.
LEAST_GAIN, LEAST_GAIN_SHARE = 0.02, 0.0002


def merged_effects(column: FineColumn, effects: Floats, curvatures: Floats, most: int) -> Floats:
    """Each fine bin's effect once ranges have merged with neighbours, and levels with like ones."""
    count = column.mergeable
    order = np.arange(count) if isinstance(column.axis, Bins) else np.argsort(effects[:count])
    own, weights, rows = effects[order], curvatures[order], column.counts[order].sum(axis=1)
    runs = best_runs(own, weights, rows, most, LEAST_GAIN + LEAST_GAIN_SHARE * curvatures.sum())
    merged = effects.copy()
    merged[order] = ratio(totals_by(runs, weights * own), totals_by(runs, weights))[runs]
    return merged


def best_runs(
    effects: Floats, curvatures: Floats, rows: Floats, most: int, price: float
) -> Integers:
    """Cut the bins into at most `most` runs, and return each bin's run.

    Giving a run its mean effect loses sum(curvature (effect - mean)^2) / 2 of the log likelihood.
    The runs have the least loss plus `price` for each, found by Fisher's (1958) recursion.
    """
    size = len(effects)
    # Each [start, stop] is a sum over the bins from start to before stop.
    weight, total, squares, held = (
        (sums := np.append(0, np.cumsum(values))) - sums[:, None]
        for values in (curvatures, curvatures * effects, curvatures * effects**2, rows)
    )
    allowed = np.triu(held >= LEAST_SHARE * rows.sum(), 1)
    losses = np.where(allowed, (squares - ratio(total**2, weight)) / 2 + price, np.inf)

    best, starts = np.append(0, np.full(size, np.inf)), np.zeros((most, size + 1), np.intp)
    for count in range(most):
        extended = best[:, None] + losses
        # A start equal to the stop is an empty run, which leaves fewer runs than `most`.
        np.fill_diagonal(extended, best)
        starts[count], best = extended.argmin(axis=0), extended.min(axis=0)
    begins, stop = np.zeros(size + 1, bool), size
    for count in reversed(range(most)):
        begins[stop := starts[count, stop]] = True
    runs: Integers = np.cumsum(begins[:size]) - 1
    return runs
