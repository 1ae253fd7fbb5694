"""Logistic regression with non-negative weights, by Newton's method.

It minimises -sum over rows i of v[i] log softmax(b + sum over t of w[t] E[t, i])[y[i]] plus a ridge
penalty, subject to w >= 0. E is the evidence, v the rows' weights and b the intercept.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.numeric.arrays import Floats, Integers, Singles
from nbpipeline.core.numeric.parallel import kernel

# Rows x classes that stay in the processor's cache.
_BLOCK_CELLS = 4096

# (components, rows, contrasts). Single precision halves the time, and is far finer than the noise.
Evidence = Singles


class Penalty(NamedTuple):
    """ridge (w - centre)^2 / 2, for each weight w."""

    ridge: Floats
    centre: Floats

    def of(self, weights: Floats) -> float:
        return float(self.ridge @ (weights - self.centre) ** 2 / 2)


class LogisticFit(NamedTuple):
    """Weights and an intercept, with the scores, probabilities and loss that they give."""

    weights: Floats
    intercept: Floats
    scores: Floats
    probabilities: Floats
    loss: float


class LogisticLoss(NamedTuple):
    """The log loss of weighted rows. `hits` is (rows, contrasts), and 1 at each row's class."""

    hits: Floats
    weights: Floats

    @classmethod
    def of(cls, codes: Integers, weights: Floats, classes: int) -> Self:
        scored = np.arange(1 if classes == 2 else 0, classes)
        return cls((codes[:, None] == scored).astype(float), weights)

    def at(self, weights: Floats, intercept: Floats, scores: Floats) -> LogisticFit:
        if scores.shape[1] == 1:
            odds = np.exp(scores.clip(max=500))
            totals, peaks = 1 + odds[:, 0], scores[:, 0] - scores[:, 0].clip(max=500)
        else:
            peaks = scores.max(axis=1)
            odds = np.exp(scores - peaks[:, None])
            totals = odds.sum(axis=1)
        losses = np.log(totals) + peaks - np.einsum("rc,rc->r", self.hits, scores)
        loss = float(np.einsum("r,r", self.weights, losses))
        return LogisticFit(weights, intercept, scores, odds / totals[:, None], loss)

    def slopes(self, fit: LogisticFit) -> Floats:
        """The log likelihood's derivative in each score."""
        return self.weights[:, None] * (self.hits - fit.probabilities)

    def curvatures(self, fit: LogisticFit) -> Floats:
        return self.weights[:, None] * fit.probabilities * (1 - fit.probabilities)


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
        shares, slopes = fit.probabilities, loss.slopes(fit)
        two_classes = shares.shape[1] == 1
        weighted = loss.curvatures(fit) if two_classes else loss.weights[:, None] * shares
        own = np.diag(np.einsum("rc->c", weighted)) - (0 if two_classes else shares.T @ weighted)
        roots, narrow_slopes = np.sqrt(weighted, dtype=np.float32), slopes.astype(np.float32)

        def sums(start: int, stop: int) -> tuple[NDArray[np.floating[Any]], ...]:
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
        parts = [sums(start, start + rows) for start in range(0, len(shares), rows)]
        gradient, hessian, cross = (
            np.sum(part, axis=0, dtype=float) for part in zip(*parts, strict=True)
        )
        inverse = np.linalg.inv(own + (1e-9 + 1e-6 * own.max()) * np.eye(len(own)))
        pull = np.einsum("rc->c", slopes)
        shift, follows = inverse @ pull, inverse @ cross.T
        return cls(
            gradient - cross @ shift, hessian - cross @ follows, shift, follows, pull @ shift / 2
        )


def fit_weights(
    evidence: Evidence, loss: LogisticLoss, penalty: Penalty, fit: LogisticFit
) -> LogisticFit:
    """Newton's method from `fit`."""
    flat = evidence.reshape(len(evidence), fit.scores.size)
    for _ in range(DEFAULTS.most_newton_steps):
        local = NewtonSystem.at(fit, evidence, loss)
        hessian = local.hessian + np.diag(penalty.ridge)
        gradient = local.gradient - penalty.ridge * (fit.weights - penalty.centre)
        step = _bounded_solve(hessian, gradient, fit.weights)
        shift = local.shift - local.follows @ step
        change = (step.astype(flat.dtype) @ flat).reshape(fit.scores.shape) + shift
        for length in 0.5 ** np.arange(12):
            weights = np.maximum(fit.weights + length * step, 0)
            intercept, scores = fit.intercept + length * shift, fit.scores + length * change
            tried = loss.at(weights, intercept, scores)
            if tried.loss + penalty.of(weights) <= fit.loss + penalty.of(fit.weights):
                break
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
