"""Pieces of held-out evidence, and the weights that blend them."""

import numpy as np

from nbpipeline.core.learners.default.trial import Trial
from nbpipeline.core.learners.default.weights import Expansion, Outcomes, Penalty, fit_weights
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats

NEGLIGIBLE = 1e-6


class Stack:
    """The weights are fitted at the sample's class rates, which moves only the intercept."""

    def __init__(self, trial: Trial, room: int) -> None:
        self._trial = trial
        self.outcomes = Outcomes.of(trial.codes, trial.weights, trial.classes)
        rows, intercept = (
            len(trial.codes),
            contrast(np.log(np.bincount(trial.codes, trial.weights))),
        )
        self.blend = self.outcomes.blend(np.zeros(0), intercept, np.tile(intercept, (rows, 1)))
        self._first_curvatures = self.outcomes.curvatures(self.blend)
        self._evidence = np.empty((room, *self.blend.scores.shape), np.float32)
        self._penalties: list[tuple[float, float]] = []

    def add(self, held_out: Floats, ridge: float, centre: float = 0.0) -> int:
        """Add a piece at weight zero, and return its position among the weights."""
        position = len(self._penalties)
        self._evidence[position] = held_out
        self._penalties.append((ridge, centre))
        return position

    def information(self, held_out: Floats) -> float:
        """How much the rows can tell about this piece's weight."""
        if held_out.shape[1] > 1:
            held_out = held_out - held_out.mean(axis=1, keepdims=True)
        return float(np.einsum("rc,rc,rc", self._first_curvatures, held_out, held_out))

    def refit(self) -> None:
        pieces, known = len(self._penalties), self.blend.weights
        start = self.blend._replace(weights=np.pad(known, (0, pieces - len(known))))
        penalty = Penalty(*np.array(self._penalties).reshape(-1, 2).T)
        self.blend = fit_weights(self._evidence[:pieces], self.outcomes, penalty, start)

    def calibrate(self) -> None:
        """Fit the scores to new rows at the true class rates. No piece can be added after."""
        trial, blend = self._trial, self.blend
        slope, none = self._slope(), np.zeros(0)
        weights = trial.stands_for * (trial.weights.sum() / trial.stands_for.sum())
        raised = np.bincount(trial.codes, weights) / np.bincount(trial.codes, trial.weights)
        intercept = blend.intercept + contrast(np.log(raised))
        outcomes = self.outcomes._replace(weights=weights)
        start = outcomes.blend(
            none, intercept, intercept + slope * (blend.scores - blend.intercept)
        )
        fitted = fit_weights(self._evidence[:0], outcomes, Penalty(none, none), start)
        self.blend = fitted._replace(weights=slope * blend.weights * (blend.weights > NEGLIGIBLE))

    def _slope(self) -> float:
        """The share of the scores' spread that is signal rather than error in the weights.

        The terms never saw their rows, but the weights did, which tells when there are few rows.
        """
        used = np.flatnonzero(self.blend.weights)
        if not len(used):
            return 1.0
        evidence, weights = self._evidence[: len(self._penalties)], self.blend.weights
        hessian = Expansion.at(self.blend, evidence, self.outcomes).hessian
        signal, hessian = abs(float(weights @ hessian @ weights)), hessian[np.ix_(used, used)]
        ridges = np.array(self._penalties)[used, 0]
        freedom = np.trace(np.linalg.solve(hessian + np.diag(ridges), hessian))
        return float(signal / (signal + max(freedom, 1e-12)))
