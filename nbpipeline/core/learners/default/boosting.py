"""Newton boosting of tables (Friedman, Hastie and Tibshirani, 2000), cross-validated as it runs.

One model is kept for each fold, and learns from the other folds. With G and H the sums of the log
likelihood's gradient and curvature over a cell's training rows, a step adds to the cell

    v = step * K G / (K H + ridge)

K smooths along each number's axis. With G' and H' the same sums over the fold's own rows, the
held-out gain of the best step is z^2 / 2, where z = sum(v G') / sqrt(sum(v^2 H')). The bandwidths
and the ridge maximise z. The final table is the mean of the folds' tables.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.learners.default.grids import Grid
from nbpipeline.core.learners.holdout import BOOSTING_FOLDS as FOLDS
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.learners.smoothing import neighbours
from nbpipeline.core.numeric.arrays import Floats, Singles
from nbpipeline.core.numeric.parallel import kernel, summing_kernel


class Step(NamedTuple):
    """A table for each fold's model, as (contrasts, folds, cells), and its held-out z-score."""

    z: float
    values: Singles


class FoldModels:
    """Each fold's model, held as its (contrasts, folds, rows) probabilities for every row."""

    def __init__(self, sample: FoldedSample, hits: Floats, probabilities: Floats) -> None:
        self._folds, self._weights = sample.folds, sample.weights.astype(np.float32)
        self._hits = np.ascontiguousarray(hits.T, np.float32)
        start = probabilities.T.astype(np.float32).clip(1e-12, 1 - 1e-6)
        self._probabilities = np.ascontiguousarray(np.repeat(start[:, None], FOLDS, axis=1))

    def residuals(self, fold: int) -> tuple[Singles, Singles]:
        """Return the (contrasts, rows) gradients and curvatures under one fold's model."""
        chances = self._probabilities[:, fold]
        return self._weights * (self._hits - chances), self._weights * chances * (1 - chances)

    def best_step(self, grid: Grid) -> Step:
        by_cell = np.zeros((len(self._hits), grid.size + 1, 2, 2, FOLDS), np.float32)
        for chances, hits, sums in zip(self._probabilities, self._hits, by_cell, strict=True):
            _sum_by_cell(grid.cells, self._folds, self._weights, hits, chances, sums.ravel())
        # Each is (gradient or curvature, contrasts, folds, cells).
        trained, tested = np.ascontiguousarray(by_cell[:, :-1].transpose(2, 3, 0, 4, 1))

        def test(sums: Singles) -> tuple[tuple[float, float, float], Singles]:
            return _test(sums.reshape(2, -1), tested.reshape(2, -1), DEFAULTS.table_ridges), sums

        best = test(trained)
        widths = DEFAULTS.column_bandwidths if len(grid.shape) == 1 else DEFAULTS.table_bandwidths
        for at, column in enumerate(grid.columns):
            if grid.occupied is None and column.ordered > 2:
                sharp = best[1].reshape(-1, grid.shape[at], math.prod(grid.shape[at + 1 :]))
                for smoother in _smoothers(column.ordered, grid.shape[at], widths):
                    last = sharp.shape[2] == 1
                    smooth = sharp[:, :, 0] @ smoother if last else smoother @ sharp
                    best = max(best, test(smooth), key=lambda each: each[0][0])
        (z, ridge, length), sums = best
        gradients, curvatures = sums.reshape(trained.shape)
        length = DEFAULTS.learning_rate * min(length, DEFAULTS.longest_step)
        return Step(z, (length * gradients / (curvatures + ridge)).clip(-5, 5))

    def take(self, grid: Grid, tables: Singles, held_out: Singles) -> None:
        """Add a table to each model, and their held-out values to the (contrasts, rows) array."""
        values = np.zeros((*tables.shape[:2], grid.size + 1), np.float32)
        values[:, :, :-1] = tables
        _add_held_out(grid.cells, self._folds, values, held_out)
        _multiply_odds(grid.cells, np.exp(values), self._probabilities)


@lru_cache(maxsize=256)
def _smoothers(ordered: int, size: int, widths: tuple[float, ...]) -> Singles:
    """Return (widths, size, size) symmetric kernels. Missing and special values stay apart."""
    smoothers = np.tile(np.eye(size, dtype=np.float32), (len(widths), 1, 1))
    smoothers[:, :ordered, :ordered] = neighbours(ordered, widths)
    return smoothers


@kernel
def _sum_by_cell(
    cells: NDArray[np.uint64],
    folds: NDArray[np.uint8],
    weights: Singles,
    hits: Singles,
    chances: Singles,
    sums: Singles,
) -> None:
    """Fill `sums`, a flat (cells, trained or tested, gradient or curvature, folds) array."""
    for row in range(len(cells)):
        start, weight, hit, own = (
            cells[row] * np.uint64(4 * FOLDS),
            weights[row],
            hits[row],
            folds[row],
        )
        for fold in range(FOLDS):
            at = start + np.uint64(fold + 2 * FOLDS * (own == fold))
            chance = chances[fold, row]
            sums[at] += weight * (hit - chance)
            sums[at + np.uint64(FOLDS)] += weight * (chance - chance * chance)
        # An overconfident model's curvature understates the variance of its gradients, so the
        # tested rows get the mean of the curvature and the squared gradient.
        chance = chances[own, row]
        surprise = (hit - chance) * (hit - chance) - (chance - chance * chance)
        sums[start + np.uint64(3 * FOLDS + own)] += np.float32(0.5) * weight * surprise


@summing_kernel
def agreement(trained: Singles, tested: Singles, ridge: np.float32) -> tuple[Any, Any]:
    """Return sum(v G') and sum(v^2 H'), from two (gradient or curvature, cells) arrays."""
    covariance, variance = np.float32(0), np.float32(0)
    for at in range(trained.shape[1]):
        value = trained[0, at] / (trained[1, at] + ridge)
        covariance += value * tested[0, at]
        variance += value * value * tested[1, at]
    return covariance, variance


@kernel
def _test(
    trained: Singles, tested: Singles, ridges: tuple[float, ...]
) -> tuple[float, float, float]:
    """Return the best z-score among the ridges, that ridge, and the best length of its step."""
    best = (-np.inf, ridges[0], 0.0)
    for ridge in ridges:
        covariance, variance = agreement(trained, tested, np.float32(ridge))
        z = covariance / np.sqrt(variance + 1e-9)
        if z > best[0]:
            best = (z, ridge, covariance / (variance + 2.0))
    return best


@kernel
def _add_held_out(
    cells: NDArray[np.uint64], folds: NDArray[np.uint8], values: Singles, held_out: Singles
) -> None:
    for at in range(len(values)):
        for row in range(len(cells)):
            held_out[at, row] += values[at, folds[row], cells[row]]


@kernel
def _multiply_odds(cells: NDArray[np.uint64], factors: Singles, probabilities: Singles) -> None:
    """Multiply each probability by its cell's factor and renormalise, which needs no exp a row."""
    contrasts, one = len(factors), np.float32(1)
    totals, gathered = np.empty(len(cells), np.float32), np.empty(len(cells), np.float32)
    for fold in range(FOLDS):
        for at in range(contrasts):
            own, chances = factors[at, fold], probabilities[at, fold]
            for row in range(len(cells)):
                gathered[row] = own[cells[row]]
            if contrasts == 1:
                for row in range(len(cells)):
                    raised = chances[row] * gathered[row]
                    chances[row] = raised / (raised + (one - chances[row]))
            else:
                for row in range(len(cells)):
                    chances[row] *= gathered[row]
                    totals[row] = chances[row] + totals[row] if at else chances[row]
        if contrasts > 1:
            for at in range(contrasts):
                for row in range(len(cells)):
                    probabilities[at, fold, row] /= totals[row]
