"""Tables of what the model still gets wrong, over one column's cells or a pair's.

A cell's correction is a shrunken Newton step, G / (H + shrinkage), where G and H are the summed
slopes and curvatures of the log likelihood in and around the cell. Taking a row's own part out of
both sums gives its held-out value, so tables are ranked and weighted without being refitted.
Rows that come in groups are taken out a fold at a time.
"""

from typing import NamedTuple, Self

import numpy as np

from nbpipeline.core.learners.default.logistic import LogisticFit, LogisticLoss
from nbpipeline.core.learners.empirical import EstimatedTable
from nbpipeline.core.learners.holdout import HoldoutSample
from nbpipeline.core.learners.smoothing import neighbours
from nbpipeline.core.model.terms import Axis, Bins, Levels
from nbpipeline.core.numeric.arrays import Floats, Integers, Mask
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.summary.groups import FOLDS, Groups, without_each

SHRINKAGES = (1.0, 10.0)
# In bins: how far a cell borrows from its neighbours.
COLUMN_WIDTHS = (0.0, 1.5, 5.0, 14.0)
PAIR_WIDTHS = (0.0, 1.0, 3.0)
PAIR_BINS = 20
PAIR_LEVELS = 16


class Ruler(NamedTuple):
    """An axis with the sample's codes on it. Cells that are not `live` stay without evidence."""

    axis: Axis
    codes: Integers
    live: Floats
    smoothers: Floats  # (widths, size, size)

    @classmethod
    def fine(cls, column: EstimatedTable, holdout: HoldoutSample) -> Self:
        return cls._of(column.axes[0], column.counts.sum(axis=1) > 0, COLUMN_WIDTHS, holdout)

    @classmethod
    def coarse(cls, column: EstimatedTable, holdout: HoldoutSample) -> Self:
        """With few enough cells to cross with another column's."""
        axis, masses = column.axes[0], column.counts.sum(axis=1)
        coarse: Axis
        if isinstance(axis, Bins):
            coarse = _merged_bins(axis, masses[axis.inner])
        else:
            commonest = np.argsort(-masses[axis.inner], kind="stable")[:PAIR_LEVELS]
            coarse = Levels(
                column=axis.column, levels=tuple(axis.levels[at] for at in sorted(commonest))
            )
        live = np.zeros(coarse.size, bool)
        live[coarse.inner], live[coarse.missing] = True, masses[axis.missing] > 0
        return cls._of(coarse, live, PAIR_WIDTHS, holdout)

    @classmethod
    def _of(cls, axis: Axis, live: Mask, widths: tuple[float, ...], holdout: HoldoutSample) -> Self:
        smoothers = np.eye(axis.size)[None]
        if isinstance(axis, Bins) and len(axis.inner) > 2:
            smoothers = smoothers.repeat(len(widths), axis=0)
            smoothers[:, 1:-2, 1:-2] = neighbours(len(axis.inner), widths)
        codes = holdout.rows.codes(axis).astype(np.uint16)
        return cls(axis, codes, live.astype(float), smoothers * np.outer(live, live))


class Correction(NamedTuple):
    """The best-smoothed table over one or two rulers. Its held-out gain is about z^2 / 2.

    `numerators` and `denominators` are (folds, contrasts, cells). The last fold leaves nothing out.
    """

    rulers: tuple[Ruler, ...]
    z: float
    cells: Integers
    live: Floats
    numerators: Floats
    denominators: Floats

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(ruler.axis for ruler in self.rulers)

    @property
    def values(self) -> Floats:
        return np.asarray(self.numerators[-1] / self.denominators[-1]).T


class Residuals(NamedTuple):
    """Each is (contrasts, rows). `single` is the share of a row that is one observation."""

    slopes: Floats
    curvatures: Floats
    single: Floats
    groups: Groups | None

    @classmethod
    def of(cls, loss: LogisticLoss, fit: LogisticFit, holdout: HoldoutSample) -> Self:
        slopes, curvatures = loss.slopes(fit).T, loss.curvatures(fit).T
        return cls(slopes.copy(), curvatures.copy(), holdout.own / holdout.weights, holdout.groups)

    def correction(self, rulers: tuple[Ruler, ...]) -> Correction:
        first, last = rulers[0], rulers[-1]
        cells, live, shape = first.codes, first.live, (first.axis.size, 1)
        if paired := len(rulers) == 2:
            cells = cells * np.uint16(last.axis.size) + last.codes
            live, shape = (live[:, None] * last.live).ravel(), (len(live), last.axis.size)
        sums, left = self._sums(cells, len(live))
        smooth = first.smoothers[:, None] @ left.reshape(-1, *shape)
        if paired:
            smooth = smooth @ last.smoothers[:, None]
        smooth = smooth.reshape(len(smooth), *sums[:2].shape)
        # A row is no longer in the sums that its fold has left.
        z, width, shrinkage = _best_smoothing(sums, smooth, live * (not self.groups), SHRINKAGES)
        slopes, curvatures = smooth[width].reshape(2, -1, len(self.slopes), len(live))
        return Correction(rulers, z, cells, live, slopes, curvatures + shrinkage)

    def held_out(self, correction: Correction) -> Floats:
        """(rows, contrasts): the correction's value for each row, had the row not been summed."""
        cells = correction.cells.astype(np.intp)
        if self.groups:
            values = correction.numerators / correction.denominators
            return np.asarray(values[self.groups.folds, :, cells])
        own = correction.live.take(cells) * self.single
        numerators = correction.numerators[0].take(cells, axis=1) - self.slopes * own
        denominators = correction.denominators[0].take(cells, axis=1) - self.curvatures * own
        return np.asarray(numerators / denominators).T

    def _sums(self, cells: Integers, size: int) -> tuple[Floats, Floats]:
        """(3, folds x contrasts, cells) sums, and the first two without each fold."""
        folds = FOLDS + 1 if self.groups else 1
        places = self.groups.folds * size + cells if self.groups else cells
        sums = np.zeros((3, len(self.slopes), folds * size))
        _sum_by_cell(places, self.slopes, self.curvatures, self.single, sums)
        if not self.groups:
            return sums, sums[:2]
        by_fold = sums.reshape(3, -1, folds, size).swapaxes(1, 2)
        left = np.array([without_each(each, each.sum(axis=0)) for each in by_fold[:2]])
        return np.ascontiguousarray(by_fold).reshape(3, -1, size), left


def _merged_bins(axis: Bins, masses: Floats) -> Bins:
    if len(masses) <= PAIR_BINS:
        return axis
    share = masses.sum() / PAIR_BINS
    ranks = np.cumsum(np.minimum(masses, share))
    ends = np.searchsorted(ranks, ranks[-1] * np.arange(1, PAIR_BINS) / PAIR_BINS) + 1
    spikes = np.flatnonzero(masses > 2 * share)
    kept = np.unique(np.concatenate([[0], ends, spikes, spikes + 1, [len(masses)]]))
    return Bins(column=axis.column, edges=tuple(axis.edges[at] for at in kept), whole=axis.whole)


@kernel
def _sum_by_cell(
    cells: Integers, slopes: Floats, curvatures: Floats, single: Floats, sums: Floats
) -> None:
    """Add slopes, curvatures and each observation's squared slope to (3, contrasts, cells)."""
    for at in range(len(slopes)):
        slope_sums, curvature_sums, square_sums = sums[0, at], sums[1, at], sums[2, at]
        own_slopes, own_curvatures = slopes[at], curvatures[at]
        for row in range(len(cells)):
            cell, slope = cells[row], own_slopes[row]
            slope_sums[cell] += slope
            curvature_sums[cell] += own_curvatures[row]
            square_sums[cell] += slope * slope * single[row]


@kernel
def _best_smoothing(
    sums: Floats, smooth: Floats, live: Floats, shrinkages: tuple[float, ...]
) -> tuple[float, int, float]:
    """The z-score, width and shrinkage at which held-out values agree best with the slopes."""
    best = (-np.inf, 0, shrinkages[0])
    for width in range(len(smooth)):
        for shrinkage in shrinkages:
            agreement, variance = 0.0, 1e-9
            for at in range(sums.shape[1]):
                for cell in range(len(live)):
                    slope, curvature = sums[0, at, cell], sums[1, at, cell]
                    square = sums[2, at, cell]
                    scale = 1 / (smooth[width, 1, at, cell] + shrinkage)
                    value = smooth[width, 0, at, cell] * scale
                    agreement += value * slope - square * scale * live[cell]
                    # A few surprising rows in a cell vary more than its curvature admits.
                    variance += value * value * max(curvature, square)
            if agreement / np.sqrt(variance) > best[0]:
                best = (agreement / np.sqrt(variance), width, shrinkage)
    return best
