"""Components of held-out evidence, the weights that combine them, and their calibration."""

import numpy as np

from nbpipeline.core.learners.default.logistic import (
    LogisticFit,
    LogisticLoss,
    NewtonSystem,
    Penalty,
    fit_weights,
)
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats, Singles

NEGLIGIBLE = 1e-6


class Stacker:
    """The weights are fitted at the sample's class rates, which moves only the intercept."""

    def __init__(self, sample: FoldedSample, room: int) -> None:
        self._trial = sample
        self.loss = LogisticLoss.of(sample.codes, sample.weights, sample.classes)
        rows, rates = len(sample.codes), np.bincount(sample.codes, sample.weights)
        intercept = contrast(np.log(rates))
        self.fit = self.loss.at(np.zeros(0), intercept, np.tile(intercept, (rows, 1)))
        self._first_curvatures = self.loss.curvatures(self.fit)
        self._evidence = np.empty((room, *self.fit.scores.shape), np.float32)
        self._penalties: list[tuple[float, float]] = []

    def add(self, held_out: Floats | Singles, ridge: float, centre: float = 0.0) -> int:
        """Add a component at weight zero, and return its position among the weights."""
        position = len(self._penalties)
        self._evidence[position] = held_out
        self._penalties.append((ridge, centre))
        return position

    def information(self, held_out: Floats) -> float:
        """Return the Fisher information about this component's weight, at the base rates."""
        if held_out.shape[1] > 1:
            held_out = held_out - held_out.mean(axis=1, keepdims=True)
        return float(np.einsum("rc,rc,rc", self._first_curvatures, held_out, held_out))

    def move(self, weights: Floats) -> None:
        """Set the weights, and fit the intercept to them."""
        evidence, fit = self._evidence[: len(weights)], self.fit
        change = weights - np.pad(fit.weights, (0, len(weights) - len(fit.weights)))
        moved = np.flatnonzero(change)
        scores = fit.scores + np.tensordot(change[moved].astype(np.float32), evidence[moved], 1)
        self.fit = self._with_intercept(self.loss, fit.intercept, scores)._replace(weights=weights)

    def refit(self) -> None:
        components, known = len(self._penalties), self.fit.weights
        start = self.fit._replace(weights=np.pad(known, (0, components - len(known))))
        penalty = Penalty(*np.array(self._penalties).reshape(-1, 2).T)
        self.fit = fit_weights(self._evidence[:components], self.loss, penalty, start)

    def calibrate(self) -> None:
        """Fit the scores to new rows at the true class rates. No component can be added after."""
        sample, fit = self._trial, self.fit
        slope = self._slope()
        weights = sample.population_weights * (
            sample.weights.sum() / sample.population_weights.sum()
        )
        rates = np.bincount(sample.codes, weights) / np.bincount(sample.codes, sample.weights)
        intercept = fit.intercept + contrast(np.log(rates))
        loss = self.loss._replace(weights=weights)
        fitted = self._with_intercept(
            loss, intercept, intercept + slope * (fit.scores - fit.intercept)
        )
        self.fit = fitted._replace(weights=slope * fit.weights * (fit.weights > NEGLIGIBLE))

    def _with_intercept(self, loss: LogisticLoss, intercept: Floats, scores: Floats) -> LogisticFit:
        none = np.zeros(0)
        return fit_weights(
            self._evidence[:0], loss, Penalty(none, none), loss.at(none, intercept, scores)
        )

    def _slope(self) -> float:
        """Return the factor that shrinks the scores for the error in their weights.

        It is s / (s + d), where s = w'Hw and d is the effective degrees of freedom: a form of the
        heuristic shrinkage of van Houwelingen and le Cessie (1990). It matters with few rows.
        """
        used = np.flatnonzero(self.fit.weights)
        if not len(used):
            return 1.0
        evidence, weights = self._evidence[: len(self._penalties)], self.fit.weights
        hessian = NewtonSystem.at(self.fit, evidence, self.loss).hessian
        signal, hessian = abs(float(weights @ hessian @ weights)), hessian[np.ix_(used, used)]
        ridges = np.array(self._penalties)[used, 0]
        freedom = np.trace(np.linalg.solve(hessian + np.diag(ridges), hessian))
        return float(signal / (signal + max(freedom, 1e-12)))
