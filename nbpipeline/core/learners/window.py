"""The closed-window likelihood: the share of each class within a given distance of a value."""

from collections.abc import Sequence

import numpy as np

from nbpipeline.core.model.terms import Bins
from nbpipeline.core.numeric.arrays import Floats, Mask
from nbpipeline.core.results import Stability
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.binning import ContingencyTable
from nbpipeline.core.summary.histogram import Histogram

WIDENINGS = (1.0, 2.5, 5.0)
# The most by which the ratio between two classes may change as the window widens.
STABLE_FACTOR = 1.5


def tally_windows(column: str, histogram: Histogram, width: float) -> ContingencyTable:
    """The rows in the window around any value, which change only where a row enters or leaves."""
    edges = np.unique(np.concatenate(_reach(histogram, width)))
    inside = _counts(histogram, np.append(-np.inf, edges), width)
    return ContingencyTable(
        (Bins(column=column, edges=edges.tolist()),), np.vstack([inside, histogram.missing])
    )


def stability(summary: Summary, column: str, value: float, widths: Sequence[float]) -> Stability:
    """Whether the classes' ratio around `value` holds as the window widens."""
    widths = sorted(widths)
    counts = _by_width(summary.histogram(column), np.array([float(value)]), widths)
    return Stability(
        column=column,
        value=value,
        classes=summary.classes,
        widths=tuple(widths),
        rows=counts[:, 0].tolist(),
        stable=bool(_stable(counts)[0]),
    )


def stability_note(histogram: Histogram, width: float) -> str:
    counts = _by_width(histogram, histogram.centres, [width * times for times in WIDENINGS])
    masses = histogram.weights.sum(axis=1)
    share = masses[_stable(counts)].sum() / (masses.sum() or 1)
    return (
        f"For {share:.0%} of rows, the classes' ratio stays within a factor of {STABLE_FACTOR} "
        f"as the window widens from {width:g} to {width * WIDENINGS[-1]:g}."
    )


def _reach(histogram: Histogram, width: float) -> tuple[Floats, Floats]:
    """The first value whose window holds each bucket, and the first whose window no longer does."""
    values = histogram.centres
    # A sum that is 802 on paper is within 2 of 800, however it was rounded.
    reach = width + 16 * np.spacing(np.abs(values) + width)
    return np.sort(values - reach), np.sort(values + reach)


def _counts(histogram: Histogram, values: Floats, width: float) -> Floats:
    running = np.cumsum(np.vstack([0 * histogram.missing, histogram.weights]), axis=0)
    entered, left = (np.searchsorted(ends, values, "right") for ends in _reach(histogram, width))
    return np.asarray(running[entered] - running[left])


def _by_width(histogram: Histogram, values: Floats, widths: Sequence[float]) -> Floats:
    return np.array([_counts(histogram, values, width) for width in widths])


def _stable(counts: Floats) -> Mask:
    """For counts of shape (widths, values, classes). Half a row keeps empty classes finite."""
    changes = np.log(counts + 0.5) - np.log(counts[0] + 0.5)
    steady = np.ptp(changes, axis=2).max(axis=0) <= np.log(STABLE_FACTOR)
    return np.asarray(steady & counts[0].any(axis=1))
