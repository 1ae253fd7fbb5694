"""One non-negative weight for each piece of evidence, by penalised conditional likelihood."""

from typing import NamedTuple

import numpy as np

from nbpipeline.core.arrays import Floats, Integers
from nbpipeline.core.parallel import kernel

# Newton's method stops once a step promises less log likelihood than this.
ENOUGH = 0.5
MOST_STEPS = 30


class Penalty(NamedTuple):
    """ridge (w - centre)^2 / 2 + toll w, for each weight w."""

    ridge: Floats
    centre: Floats
    toll: Floats

    def of(self, weights: Floats) -> float:
        return float(self.ridge @ (weights - self.centre) ** 2 / 2 + self.toll @ weights)


class Blend(NamedTuple):
    """Weights and an intercept, with the scores, probabilities and loss that they give."""

    weights: Floats
    intercept: Floats
    scores: Floats
    probabilities: Floats
    loss: float


class Outcomes(NamedTuple):
    """Weighted rows' classes. Scores are contrasts: one column for two classes, else one each."""

    hits: Floats
    weights: Floats

    @classmethod
    def of(cls, codes: Integers, weights: Floats, classes: int) -> "Outcomes":
        scored = np.arange(1 if classes == 2 else 0, classes)
        return cls((codes[:, None] == scored).astype(float), weights)

    def blend(self, weights: Floats, intercept: Floats, scores: Floats) -> Blend:
        if scores.shape[1] == 1:
            odds = np.exp(scores.clip(max=500))
            totals, peaks = 1 + odds[:, 0], scores[:, 0] - scores[:, 0].clip(max=500)
        else:
            peaks = scores.max(axis=1)
            odds = np.exp(scores - peaks[:, None])
            totals = odds.sum(axis=1)
        losses = np.log(totals) + peaks - np.einsum("rc,rc->r", self.hits, scores)
        loss = float(np.einsum("r,r", self.weights, losses))
        return Blend(weights, intercept, scores, odds / totals[:, None], loss)

    def slopes(self, blend: Blend) -> Floats:
        """The log likelihood's derivative in each score."""
        return self.weights[:, None] * (self.hits - blend.probabilities)

    def curvatures(self, blend: Blend) -> Floats:
        return self.weights[:, None] * blend.probabilities * (1 - blend.probabilities)


def fit_weights(evidence: Floats, outcomes: Outcomes, penalty: Penalty, start: Blend) -> Blend:
    """Newton's method from `start`, for `evidence` of shape (pieces, rows, contrasts)."""
    blend, flat = start, evidence.reshape(len(evidence), start.scores.size)
    for _ in range(MOST_STEPS):
        step, shift, promise = _newton_step(evidence, outcomes, penalty, blend)
        change = (step.astype(flat.dtype) @ flat).reshape(blend.scores.shape) + shift
        for length in 0.5 ** np.arange(12):
            weights = np.maximum(blend.weights + length * step, 0)
            tried = outcomes.blend(
                weights, blend.intercept + length * shift, blend.scores + length * change
            )
            if tried.loss + penalty.of(weights) <= blend.loss + penalty.of(blend.weights):
                blend = tried
                break
        else:
            break
        if promise < ENOUGH:
            break
    return blend


def _newton_step(
    evidence: Floats, outcomes: Outcomes, penalty: Penalty, blend: Blend
) -> tuple[Floats, Floats, float]:
    """The change in the weights and in the intercept, and the gain that they promise."""
    slopes, shares = outcomes.slopes(blend), blend.probabilities
    pieces, kind = len(evidence), evidence.dtype
    if shares.shape[1] == 1:
        roots = np.sqrt(outcomes.curvatures(blend)).astype(kind)
        spread, own = evidence * roots, np.array([[np.einsum("rc,rc", roots, roots)]], float)
        cross = spread[:, :, 0] @ roots
    else:
        weighted = outcomes.weights[:, None] * shares
        roots = np.sqrt(weighted).astype(kind)
        spread = evidence - np.einsum("trc,rc->tr", evidence, shares.astype(kind))[:, :, None]
        spread *= roots
        own = np.diag(weighted.sum(axis=0)) - shares.T @ weighted
        cross = np.einsum("trc,rc->tc", spread, roots)
    spread = spread.reshape(pieces, slopes.size)
    inverse = np.linalg.inv(own + (1e-9 + 1e-6 * own.max()) * np.eye(len(own)))

    # The intercept is free, so it is solved for and put in.
    pull = slopes.sum(axis=0)
    hessian = spread @ spread.T - cross @ inverse @ cross.T + np.diag(penalty.ridge)
    gradient = evidence.reshape(spread.shape) @ slopes.astype(kind).ravel() - cross @ inverse @ pull
    gradient -= penalty.ridge * (blend.weights - penalty.centre) + penalty.toll
    step = _bounded_solve(hessian, gradient, blend.weights)
    promise = gradient @ step - step @ hessian @ step / 2 + pull @ inverse @ pull / 2
    return step, inverse @ (pull - cross.T @ step), float(promise)


@kernel
def _bounded_solve(hessian: Floats, gradient: Floats, weights: Floats) -> Floats:
    """The step s of least s'Hs/2 - g's that leaves no weight negative, by coordinate descent."""
    step, left = np.zeros(len(weights)), gradient.copy()
    for _ in range(500):
        gained = 0.0
        for piece in range(len(weights)):
            curvature = max(hessian[piece, piece], 1e-12)
            move = max(left[piece] / curvature, -weights[piece] - step[piece])
            if move != 0:
                step[piece] = max(step[piece] + move, -weights[piece])
                gained += curvature * move * move
                for other in range(len(weights)):
                    left[other] -= move * hessian[piece, other]
        if gained < 1e-6:
            break
    return step
