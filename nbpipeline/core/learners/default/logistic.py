"""Logistic regression with non-negative weights, by Newton's method.

It minimises -sum over rows i of v[i] log softmax(b + sum over t of w[t] E[t, i])[y[i]] plus a ridge
penalty, subject to w >= 0. E is the evidence, v the rows' weights and b the intercept.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.learners.default.evidence import Evidence, spans
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.numeric.arrays import Floats, Integers, Singles
from nbpipeline.core.numeric.parallel import kernel

# Rows x classes that stay in the processor's cache.
_BLOCK_CELLS = 4096

Scores = NDArray[np.floating[Any]]


class Penalty(NamedTuple):
    """ridge (w - centre)^2 / 2, for each weight w."""

    ridge: Floats
    centre: Floats

    def of(self, weights: Floats) -> float:
        return float(self.ridge @ (weights - self.centre) ** 2 / 2)


class LogisticFit(NamedTuple):
    """Weights and an intercept, with the (rows, contrasts) scores and the loss that they give."""

    weights: Floats
    intercept: Floats
    scores: Scores
    loss: float


class LogisticLoss(NamedTuple):
    """The log loss of weighted rows, whose classes are `codes`."""

    codes: Integers
    weights: Floats

    def of(self, rows: slice) -> Self:
        return type(self)(self.codes[rows], self.weights[rows])

    def hits(self, contrasts: int) -> Floats:
        """(rows, contrasts), and 1 at each row's class."""
        scored = np.arange(contrasts) + (contrasts == 1)
        return np.asarray(self.codes[:, None] == scored, float)

    def at(self, weights: Floats, intercept: Floats, scores: Scores) -> LogisticFit:
        loss = sum(self.of(rows)._total(scores[rows]) for rows in spans(*scores.shape))
        return LogisticFit(weights, intercept, scores, loss)

    def _total(self, scores: Scores) -> float:
        _, totals, peaks = _exponentiated(scores)
        two_classes = scores.shape[1] == 1
        own = (
            scores[:, 0] * self.codes if two_classes else scores[np.arange(len(scores)), self.codes]
        )
        return float(np.einsum("r,r", self.weights, np.log(totals) + peaks - own))


def probabilities(scores: Scores) -> Floats:
    """(rows, contrasts): of two classes, only the second's."""
    odds, totals, _ = _exponentiated(scores)
    odds /= totals[:, None]
    return odds


def _exponentiated(given: Scores) -> tuple[Floats, Floats, Floats]:
    """exp(scores - peaks), its sum over all classes, and the peaks that keep it finite."""
    scores = np.asarray(given, float)
    if scores.shape[1] == 1:
        odds = np.exp(bounded := scores.clip(max=500))
        return odds, 1 + odds[:, 0], scores[:, 0] - bounded[:, 0]
    peaks = scores.max(axis=1)
    odds = np.exp(scores - peaks[:, None])
    return odds, odds.sum(axis=1), peaks


class NewtonSystem(NamedTuple):
    """The log likelihood to second order in the weights, with the intercept kept at its best.

    A `step` in the weights moves that intercept by `shift - follows @ step`.
    """

    gradient: Floats
    hessian: Floats
    shift: Floats
    follows: Floats
    shift_gain: float

    @classmethod
    def at(cls, fit: LogisticFit, evidence: Evidence, loss: LogisticLoss) -> Self:
        parts = (
            _sums(fit.scores[rows], evidence.of(rows), loss.of(rows))
            for rows in spans(*fit.scores.shape)
        )
        pull, own, gradient, hessian, cross = _added(parts)
        inverse = np.linalg.inv(own + (1e-9 + 1e-6 * own.max()) * np.eye(len(own)))
        shift, follows = inverse @ pull, inverse @ cross.T
        return cls(
            gradient - cross @ shift,
            hessian - cross @ follows,
            shift,
            follows,
            float(pull @ shift / 2),
        )


def _sums(scores: Scores, evidence: Singles, loss: LogisticLoss) -> list[Floats]:
    """The gradient and Hessian in the intercept, those in the weights, and the mixed part."""
    shares, weights = probabilities(scores), loss.weights[:, None]
    two_classes = shares.shape[1] == 1
    slopes = weights * (loss.hits(shares.shape[1]) - shares)
    weighted = weights * shares * (1 - shares) if two_classes else weights * shares
    own = np.diag(np.einsum("rc->c", weighted)) - (0 if two_classes else shares.T @ weighted)
    roots, narrow_slopes = np.sqrt(weighted, dtype=np.float32), slopes.astype(np.float32)

    def sums(start: int, stop: int) -> Sequence[Scores]:
        block, root = evidence[:, start:stop], roots[start:stop]
        flat = (len(block), root.size)
        gradient = block.reshape(flat) @ narrow_slopes[start:stop].ravel()
        if not two_classes:
            means = np.einsum("trc,rc->tr", block, shares[start:stop].astype(np.float32))
            block = block - means[:, :, None]
        spread = block * root
        cross = spread[:, :, 0] @ root if two_classes else np.einsum("trc,rc->tc", spread, root)
        return gradient, spread.reshape(flat) @ spread.reshape(flat).T, cross

    rows = max(_BLOCK_CELLS // shares.shape[1], 256)
    blocks = (sums(start, start + rows) for start in range(0, len(shares), rows))
    return [np.einsum("rc->c", slopes), own, *_added(blocks)]


def _added(parts: Iterator[Sequence[Scores]]) -> list[Floats]:
    totals = [each.astype(float) for each in next(parts)]
    for part in parts:
        for total, each in zip(totals, part, strict=True):
            total += each
    return totals


def fit_weights(
    evidence: Evidence, loss: LogisticLoss, penalty: Penalty, fit: LogisticFit
) -> LogisticFit:
    """Newton's method from `fit`."""
    for _ in range(DEFAULTS.most_newton_steps):
        local = NewtonSystem.at(fit, evidence, loss)
        hessian = local.hessian + np.diag(penalty.ridge)
        gradient = local.gradient - penalty.ridge * (fit.weights - penalty.centre)
        step = _bounded_solve(hessian, gradient, fit.weights)
        shift = local.shift - local.follows @ step
        # In place, since with many classes the scores are large.
        scores = evidence.weighted_sum(step).astype(fit.scores.dtype, copy=False)
        scores += shift
        scores += fit.scores
        for length in 0.5 ** np.arange(12):
            weights = np.maximum(fit.weights + length * step, 0)
            tried = loss.at(weights, fit.intercept + length * shift, scores)
            if tried.loss + penalty.of(weights) <= fit.loss + penalty.of(fit.weights):
                break
            scores += fit.scores
            scores /= 2
        else:
            break
        fit = tried
        promised = gradient @ step - step @ hessian @ step / 2 + local.shift_gain
        if promised < DEFAULTS.tolerance * fit.loss:
            break
    return fit


@kernel
def _bounded_solve(hessian: Floats, gradient: Floats, weights: Floats) -> Floats:
    """The step s of least s'Hs/2 - g's that leaves no weight negative, by coordinate descent."""
    step, left = np.zeros(len(weights)), gradient.copy()
    for _ in range(500):
        gained = 0.0
        for component in range(len(weights)):
            curvature = max(hessian[component, component], 1e-12)
            move = max(left[component] / curvature, -weights[component] - step[component])
            if move != 0:
                step[component] = max(step[component] + move, -weights[component])
                gained += curvature * move * move
                for other in range(len(weights)):
                    left[other] -= move * hessian[component, other]
        if gained < 1e-6:
            break
    return step
