"""Tables of what the model still gets wrong, over one column's cells or a pair's.

A cell's correction is a shrunken Newton step, G / (H + shrinkage), where G and H are the summed
slopes and curvatures of the log likelihood in and around the cell. Taking a row's own part out of
both sums gives its held-out value, so tables are ranked and weighted without being refitted.
"""

from typing import NamedTuple, Self

import numpy as np

from nbpipeline.core.arrays import Floats, Integers
from nbpipeline.core.parallel import kernel
from nbpipeline.core.stacking.columns import Column
from nbpipeline.core.stacking.estimates import neighbours
from nbpipeline.core.stacking.trial import Trial
from nbpipeline.core.terms.axes import Axis, Bins, Levels

SHRINKAGES = np.array([1.0, 10.0])
# In bins: how far a cell borrows from its neighbours.
COLUMN_WIDTHS = (0.0, 1.5, 5.0, 14.0)
PAIR_WIDTHS = (0.0, 1.0, 2.5)
PAIR_BINS = 14
PAIR_LEVELS = 16


class Ruler(NamedTuple):
    """An axis with the sample's codes on it. Cells that are not `live` stay without evidence."""

    axis: Axis
    codes: Integers
    live: Floats
    smoothers: Floats  # (widths, size, size)

    @classmethod
    def fine(cls, column: Column, trial: Trial) -> Self:
        return cls._of(column.axes[0], column.counts.any(axis=1), COLUMN_WIDTHS, trial)

    @classmethod
    def coarse(cls, column: Column, trial: Trial) -> Self:
        """With few enough cells to cross with another column's."""
        axis, masses = column.axes[0], column.counts.sum(axis=1)
        coarse: Axis
        if isinstance(axis, Bins):
            coarse = _merged_bins(axis, masses[axis.inner])
        else:
            commonest = np.argsort(-masses[axis.inner], kind="stable")[:PAIR_LEVELS]
            coarse = Levels(
                column=axis.column, levels=[axis.levels[at] for at in sorted(commonest)]
            )
        live = np.zeros(coarse.size, bool)
        live[coarse.inner], live[coarse.missing] = True, masses[axis.missing] > 0
        return cls._of(coarse, live, PAIR_WIDTHS, trial)

    @classmethod
    def _of(cls, axis: Axis, live: Floats, widths: tuple[float, ...], trial: Trial) -> Self:
        smoothers = np.eye(axis.size)[None]
        if isinstance(axis, Bins) and len(axis.inner) > 2:
            smoothers = smoothers.repeat(len(widths), axis=0)
            smoothers[:, 1:-2, 1:-2] = neighbours(len(axis.inner), widths)
        codes = trial.rows.codes(axis).astype(np.uint16)
        return cls(axis, codes, live.astype(float), smoothers * np.outer(live, live))


class Correction(NamedTuple):
    """The best-smoothed table over some rulers. Its held-out gain is about z^2 / 2."""

    rulers: tuple[Ruler, ...]
    z: float
    cells: Integers
    # Each is (cells, contrasts).
    numerators: Floats
    denominators: Floats
    live: Floats

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(ruler.axis for ruler in self.rulers)

    @property
    def values(self) -> Floats:
        return self.numerators / self.denominators


class Residuals(NamedTuple):
    """`sums` is (rows, 3, contrasts): slope, curvature, and slope times one observation's slope."""

    sums: Floats
    single: Floats

    @classmethod
    def of(cls, slopes: Floats, curvatures: Floats, trial: Trial) -> Self:
        single = (trial.own / trial.weights)[:, None]
        return cls(np.stack([slopes, curvatures, slopes * slopes * single], axis=1), single)

    def correction(self, rulers: tuple[Ruler, ...]) -> Correction:
        first, last = rulers[0], rulers[-1]
        paired = len(rulers) == 2
        shape = (first.axis.size, last.axis.size if paired else 1)
        cells = first.codes * np.uint16(shape[1]) + last.codes if paired else first.codes
        live = np.outer(first.live, last.live if paired else 1)
        sums = _cell_sums(cells, self.sums.reshape(len(cells), -1), live.size)
        slopes, curvatures, squares = sums = sums.T.reshape(3, -1, *shape)

        # (widths, slope or curvature, contrasts, first, last)
        smooth = first.smoothers[:, None, None] @ sums[:2]
        if paired:
            smooth = smooth @ last.smoothers[:, None, None]
        denominators = smooth[:, None, 1] + SHRINKAGES[:, None, None, None]
        values = smooth[:, None, 0] / denominators
        agreement = (values * slopes - squares * live / denominators).sum(axis=(2, 3, 4))
        z = agreement / np.sqrt((values * values * curvatures).sum(axis=(2, 3, 4)) + 1e-9)
        width, shrinkage = np.unravel_index(z.argmax(), z.shape)
        tables = (smooth[width, 0], denominators[width, shrinkage], live)
        return Correction(rulers, z.max(), cells, *(t.reshape(-1, live.size).T for t in tables))

    def held_out(self, correction: Correction) -> Floats:
        cells = correction.cells.astype(np.intp)
        own = correction.live.take(cells, axis=0) * self.single
        numerators = correction.numerators.take(cells, axis=0) - self.sums[:, 0] * own
        return numerators / (correction.denominators.take(cells, axis=0) - self.sums[:, 1] * own)


def _merged_bins(axis: Bins, masses: Floats) -> Bins:
    if len(masses) <= PAIR_BINS:
        return axis
    share = masses.sum() / PAIR_BINS
    ranks = np.cumsum(np.minimum(masses, share))
    ends = np.searchsorted(ranks, ranks[-1] * np.arange(1, PAIR_BINS) / PAIR_BINS) + 1
    spikes = np.flatnonzero(masses > 2 * share)
    kept = np.unique(np.concatenate([[0], ends, spikes, spikes + 1, [len(masses)]]))
    return Bins(column=axis.column, edges=[axis.edges[at] for at in kept], whole=axis.whole)


@kernel
def _cell_sums(cells: Integers, values: Floats, size: int) -> Floats:
    sums = np.zeros((size, values.shape[1]))
    for row, cell in enumerate(cells):
        for at in range(values.shape[1]):
            sums[cell, at] += values[row, at]
    return sums
