"""An additive logistic model over binned columns, fitted one column at a time.

This is local scoring (Hastie and Tibshirani, 1990). A column's effects are `centre + basis @ u`,
where u is normal with mean 0 and an unknown spread t. Given the other columns, let b be the
likelihood's gradient in u at 0, and L its curvature, both in the axes that make L diagonal. Then

    u[k]      = b[k] t^2 / (1 + t^2 L[k])
    log p(t)  = log prior(t) + sum over k of (b[k] u[k] - log(1 + t^2 L[k])) / 2

and u is averaged over t. So a weak column is shrunk harder than a strong one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, totals_by

# The prior of t, in log odds: log-normal, with this median and this deviation of its log.
USUAL_SPREAD, SPREAD_DOUBT = 0.25, 0.5
_LOG_SPREADS = np.linspace(-3.5, 3.5, 29)
_MOST_ROUNDS, _SWEEPS = 30, 3
# Newton's step overshoots where a rare bin is nearly pure, so a round moves an effect this far.
_LONGEST_STEP = 1.5
_SETTLED = 0.01


class AdditiveColumn(NamedTuple):
    # Each row's bin.
    codes: Integers
    centre: Floats
    basis: Floats
    # The bins along which the effect may not fall. It is empty if the column is free.
    rising: Integers


class AdditiveFit(NamedTuple):
    """For each column and bin: its effect on the log odds, and the likelihood's curvature there."""

    effects: list[Floats]
    curvatures: list[Floats]


def backfit(columns: Sequence[AdditiveColumn], positive: Mask, weights: Floats) -> AdditiveFit:
    """Newton's method, with each round's system solved by a few sweeps over the columns."""
    effects = [np.zeros(len(column.centre)) for column in columns]
    scores = np.zeros(len(weights))
    # Shrinking gives up about this much likelihood at most. A round that loses more has overshot.
    allowance = sum(map(len, effects)) / 2

    def loss(scores: Floats) -> float:
        return float(weights @ (np.logaddexp(0, scores) - positive * scores))

    for _ in range(_MOST_ROUNDS):
        scores += best_intercept(scores, positive, weights)
        probability = _logistic(scores)
        slopes = weights * (positive - probability)
        curvature = weights * np.maximum(probability * (1 - probability), 1e-6)
        steps = [_Step(*pair, curvature) for pair in zip(columns, effects, strict=True)]
        moved = np.zeros(len(scores))
        for step in steps * _SWEEPS:
            change = step.improve(slopes).take(step.column.codes)
            moved += change
            slopes -= curvature * change
        length, highest = 1.0, loss(scores) + allowance
        while loss(scores + length * moved) > highest:
            length /= 2
        scores += length * moved
        effects = [
            old + length * (new.effects - old) for old, new in zip(effects, steps, strict=True)
        ]
        if max(step.distance for step in steps) < _SETTLED:
            break
    return AdditiveFit(effects, [step.curvatures for step in steps])


def best_intercept(scores: Floats, positive: Mask, weights: Floats) -> float:
    """The constant to add to the log odds, so that they predict the positive rows' weight."""
    intercept, wanted = 0.0, weights @ positive
    for _ in range(100):
        probability = _logistic(scores + intercept)
        slope = weights @ (probability * (1 - probability)) + 1e-12
        intercept += (step := float(np.clip((wanted - weights @ probability) / slope, -1, 1)))
        if abs(step) < 1e-3:
            break
    return intercept


class _Step:
    """One column's part in a round, during which the likelihood is taken to be quadratic."""

    def __init__(self, column: AdditiveColumn, effects: Floats, curvature: Floats) -> None:
        self.column, self.effects, self._start = column, effects, effects
        self.curvatures = totals_by(column.codes, curvature, len(effects))
        self._shares = self.curvatures / self.curvatures.sum()
        # The intercept takes the effects' mean. A bin without rows stays at that mean.
        basis = (column.basis - self._shares @ column.basis) * (self.curvatures > 0)[:, None]
        strengths, axes = np.linalg.eigh(basis.T @ (self.curvatures[:, None] * basis))
        self._basis = basis @ axes
        variances = (USUAL_SPREAD * np.exp(SPREAD_DOUBT * _LOG_SPREADS))[:, None] ** 2
        damping = 1 + variances * strengths.clip(min=0)
        self._gains = variances / damping
        self._log_prior = -(_LOG_SPREADS**2 + np.log(damping).sum(axis=1)) / 2

    @property
    def distance(self) -> float:
        """The root mean square by which the round has moved the rows' log odds."""
        return float(np.sqrt(self._shares @ (self.effects - self._start) ** 2))

    def improve(self, slopes: Floats) -> Floats:
        """Fit the effects to the rows' `slopes`, and return how they changed."""
        codes, centre, _, rising = self.column
        pulls = totals_by(codes, slopes, len(centre)) + self.curvatures * (self.effects - centre)
        gradient = pulls @ self._basis
        log_chances = self._log_prior + self._gains @ gradient**2 / 2
        chances = np.exp(log_chances - log_chances.max())
        effects = centre + self._basis @ (gradient * (chances @ self._gains) / chances.sum())
        effects = effects.clip(self._start - _LONGEST_STEP, self._start + _LONGEST_STEP)
        if len(rising):
            from scipy.optimize import isotonic_regression

            weights = self.curvatures[rising] + 1e-9
            effects[rising] = isotonic_regression(effects[rising], weights=weights).x
        effects -= (self._shares @ effects) * (self.curvatures > 0)
        change, self.effects = effects - self.effects, effects
        return np.asarray(change)


def _logistic(scores: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-scores.clip(-500, 500))))
