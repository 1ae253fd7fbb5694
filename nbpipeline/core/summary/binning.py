"""From a summary's counts to tables of cells."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from nbpipeline.core.model.terms import Axis, Bins, EncodedRows, Levels
from nbpipeline.core.numeric.arrays import Floats, Integers, sums_by
from nbpipeline.core.numeric.quantiles import quantile_starts
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.histogram import Histogram
from nbpipeline.errors import ConfigError

DEFAULT_BINS = 32
JOINT_BINS = 10
MOST_JOINT_CELLS = 100_000


class ContingencyTable(NamedTuple):
    """`counts` is (cells, classes), over the axes in row-major order."""

    axes: tuple[Axis, ...]
    counts: Floats
    sampled: bool = False  # There were too many cells to count, so these are the sample's counts.

    @property
    def known(self) -> Integers:
        """The cells that training values can fall in, unless one is missing."""
        cells = np.zeros(1, np.intp)
        for axis in self.axes:
            cells = (cells[:, None] * axis.size + axis.known).ravel()
        return cells


def tally(
    summary: Summary,
    column: str,
    bins: int = DEFAULT_BINS,
    emphasis: Floats | float = 1.0,
    *,
    find_codes: bool = False,
) -> ContingencyTable:
    """Count a category by level, or a number in the bins that `bins_of` gives it."""
    histogram = summary.columns[column]
    if isinstance(histogram, Histogram):
        histogram = histogram.with_negative_codes() if find_codes else histogram
        return tally_bins(histogram, bins_of(column, histogram, bins, emphasis))
    counts = summary.level_counts(column)
    axis = Levels(column=column, levels=counts.levels.to_pylist())
    cells = np.vstack([counts.weights, counts.missing, 0 * counts.missing])
    return ContingencyTable((axis,), cells, sampled=counts is not histogram)


def tally_bins(histogram: Histogram, axis: Bins) -> ContingencyTable:
    counts = sums_by(axis.locate_amounts(histogram.centres), histogram.weights, axis.size)
    counts[axis.missing :] += np.vstack([histogram.missing, histogram.special_weights])
    return ContingencyTable((axis,), counts)


def tally_parts(parts: Sequence[Summary], column: str, bins: int, most_levels: int) -> Floats:
    """Return each part's counts in the same bins or commonest levels: (parts, cells, classes).

    All parts have the same classes.
    """
    classes = parts[0].classes
    counts: list[Any] = [part.columns[column] for part in parts]
    whole = counts[0].merge(counts)
    if isinstance(whole, Histogram):
        axis = bins_of(column, whole, bins)
        return np.array([tally_bins(each, axis).counts for each in counts])
    commonest = whole.levels.take(
        np.argsort(-whole.weights.sum(axis=1), kind="stable")[:most_levels]
    )
    tables = np.zeros((len(parts), len(commonest) + 1, len(classes)))
    for table, each in zip(tables, counts, strict=True):
        places = pc.index_in(each.levels, commonest).fill_null(len(commonest)).to_numpy()
        table += sums_by(places, each.weights, len(table))
    return tables


def tally_joint(summary: Summary, columns: tuple[str, ...]) -> ContingencyTable:
    axes = tuple(tally(summary, column, JOINT_BINS).axes[0] for column in columns)
    cells = math.prod(max(len(axis.known), 1) for axis in axes)
    size = math.prod(axis.size for axis in axes)
    if cells > MOST_JOINT_CELLS or size > 20 * MOST_JOINT_CELLS:
        sizes = " x ".join(f"{len(axis.inner):,} ({axis.column})" for axis in axes[:12])
        raise ConfigError(
            f"A joint table of {sizes}{' x ...' * (len(axes) > 12)} values has too many cells to "
            "learn from. Join fewer columns, or columns with fewer values."
        )
    counts = summary.joints[columns]
    table, weights = counts.combinations, counts.weights
    if counts.overflowed:
        sample, population_weights = summary.drawn
        table, weights = (
            sample.table,
            np.eye(len(summary.classes))[sample.codes] * population_weights[:, None],
        )
    return ContingencyTable(
        axes, sums_by(EncodedRows(table).cells(axes), weights, size), counts.overflowed
    )


def bins_of(column: str, histogram: Histogram, bins: int, emphasis: Floats | float = 1.0) -> Bins:
    """About `bins` bins by rank, finer in the tails, with a bin of its own for each spike.

    A column with few values gets a bin for each. In ranking, each class's rows count `emphasis`
    times. The edges never seek to separate the classes, which would bias the held-out evidence.
    """
    if not len(histogram.keys):
        return Bins(column=column, edges=(), special=histogram.special)
    lows, highs = histogram.bounds
    masses = (histogram.weights * emphasis).sum(axis=1)
    few = len(masses) <= 2 * bins
    starts = np.arange(1, len(masses)) if few else quantile_starts(masses, bins, finer_tails=True)
    below, above = highs[starts - 1], lows[starts]
    inner = np.maximum(below / 2 + above / 2, np.nextafter(below, np.inf))
    edges = (lows[0], *inner.tolist(), np.nextafter(highs[-1], np.inf))
    return Bins(column=column, edges=edges, whole=histogram.whole, special=histogram.special)
