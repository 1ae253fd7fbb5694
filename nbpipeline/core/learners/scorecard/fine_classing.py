"""A column's narrow bins, of which the card's bins are unions, and how alike their risks are."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nbpipeline.core.model.terms import Axis, Bins
from nbpipeline.core.numeric.arrays import Floats, Integers, sums_by
from nbpipeline.core.numeric.quantiles import quantile_starts
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.binning import ContingencyTable, tally, tally_bins
from nbpipeline.core.summary.histogram import Histogram

NUMBER_BINS = 32
# Levels beyond the commonest, and those with fewer rows, share one bin with the unseen ones.
MOST_LEVELS, FEWEST_LEVEL_ROWS = 100, 5
# The variance that a number's effect has around a straight line, as a share of the line's.
ROUGHNESS = 1.0


class FineColumn(NamedTuple):
    """The first `mergeable` bins are ranges or levels. Each later one stays a bin of its own.

    Before any label is seen, the bins' effects are taken to be `basis @ u` for independent, normal
    u. For a number they are a line in the normal score of its rank, plus a random walk along it.
    """

    axis: Axis
    # The bin of each of the axis's codes.
    bins: Integers
    mergeable: int
    # (bins, classes)
    counts: Floats
    basis: Floats


def fine_column(summary: Summary, name: str, unit: Floats) -> FineColumn:
    """`unit` is each class's weight for one observation."""
    histogram = summary.columns[name]
    if isinstance(histogram, Histogram):
        return _of_number(tally_bins(histogram, _round_bins(name, histogram)))
    return _of_category(tally(summary, name), unit)


def _of_number(table: ContingencyTable) -> FineColumn:
    (axis,) = table.axes
    ranges, apart = len(axis.inner), axis.size - axis.missing
    # Values beyond the training range join the outer bins. Without a range they count as missing.
    beyond = np.arange(-1, axis.missing - 1).clip(0, max(ranges - 1, 0))
    bins = np.append(beyond, ranges + np.arange(apart))
    counts = sums_by(bins, table.counts, ranges + apart)
    basis = np.eye(len(counts))
    if ranges:
        rows = counts[:ranges].sum(axis=1)
        ranks = ((rows.cumsum() - rows / 2) / rows.sum()).clip(1e-6, 1 - 1e-6)
        scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
        steps = np.sqrt(ROUGHNESS * np.diff(scores, prepend=scores[0]))
        walk = np.tril(np.tile(steps, (ranges, 1)))
        basis[:ranges, :ranges] = walk - rows @ walk / rows.sum()
        basis[:ranges, 0] = scores - rows @ scores / rows.sum()
    return FineColumn(axis, bins, ranges, counts, basis)


def _of_category(table: ContingencyTable, unit: Floats) -> FineColumn:
    (axis,) = table.axes
    rows = (table.counts[axis.inner] / unit).sum(axis=1)
    commonest = np.argsort(-rows, kind="stable")[:MOST_LEVELS]
    named = np.sort(commonest[rows[commonest] >= FEWEST_LEVEL_ROWS - 1e-9])
    bins = np.full(axis.size, len(named) + 1)
    bins[named], bins[axis.missing] = np.arange(len(named)), len(named)
    counts = sums_by(bins, table.counts, len(named) + 2)
    return FineColumn(axis, bins, len(named), counts, np.eye(len(counts)))


def _round_bins(name: str, histogram: Histogram) -> Bins:
    """Bins by rank, each edge moved to the roundest number near it.

    An edge never cuts one of the histogram's buckets, so every bin's counts are exact.
    """
    if not len(histogram.keys):
        return Bins(column=name, edges=(), special=histogram.special)
    (lows, highs), masses = histogram.bounds, histogram.weights.sum(axis=1)
    edges, digits = _roundest(highs[:-1], lows[1:])
    if len(masses) > NUMBER_BINS:
        wanted = quantile_starts(masses, NUMBER_BINS, finer_tails=True) - 1
        below = masses.cumsum()[:-1]
        nearest = np.searchsorted((below[wanted][1:] + below[wanted][:-1]) / 2, below)
        # A spike, such as zero, keeps a bin to itself.
        digits[np.maximum(masses[1:], masses[:-1]) * NUMBER_BINS >= masses.sum()] = 0
        order = np.lexsort((np.abs(below - below[wanted][nearest]), digits, nearest))
        edges = edges[order[np.unique(nearest[order], return_index=True)[1]]]
    outer = (lows[0], *edges.tolist(), np.nextafter(highs[-1], np.inf))
    return Bins(column=name, edges=outer, whole=histogram.whole, special=histogram.special)


def _roundest(above: Floats, up_to: Floats) -> tuple[Floats, Floats]:
    """The number of fewest digits in each gap, and their count. A final 5 is half a digit."""
    edges, digits = up_to.copy(), np.full(len(up_to), np.inf)
    powers = np.floor(np.log10(np.maximum(np.abs(above), np.abs(up_to)))).clip(-280, 280)
    for count in np.arange(1, 12, 0.5):
        if not len(left := np.flatnonzero(np.isinf(digits))):
            break
        exponent, step = powers[left] + 1 - np.ceil(count), 5 if count % 1 else 1
        # Dividing by a power of ten gives the float that the decimal is read as.
        times, over = step * 10.0 ** exponent.clip(min=0), 10.0 ** (-exponent).clip(min=0)
        found = np.floor(np.round(up_to[left] * over / times, 3)) * times / over + 0.0
        fits = (above[left] < found) & (found <= up_to[left])
        edges[left[fits]], digits[left[fits]] = found[fits], count
    return edges, digits
