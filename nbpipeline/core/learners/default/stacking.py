"""Components of held-out evidence, the weights that combine them, and their calibration."""

import numpy as np

from nbpipeline.core.learners.default.evidence import Evidence, spans
from nbpipeline.core.learners.default.logistic import (
    LogisticFit,
    LogisticLoss,
    NewtonSystem,
    Penalty,
    Scores,
    fit_weights,
    probabilities,
)
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.smoothing import RowEvidence
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats

NEGLIGIBLE = 1e-6
# Past this many rows x contrasts, the scores are held in single precision.
DOUBLE_CELLS = 1 << 22


class Stacker:
    """The weights are fitted at the sample's class rates, which moves only the intercept."""

    def __init__(self, sample: FoldedSample, room: int) -> None:
        self._trial = sample
        self.loss = LogisticLoss(sample.codes, sample.weights)
        rows, rates = len(sample.codes), np.bincount(sample.codes, sample.weights)
        intercept = contrast(np.log(rates))
        precision = float if rows * len(intercept) <= DOUBLE_CELLS else np.float32
        scores = np.tile(intercept.astype(precision), (rows, 1))
        self.fit = self.loss.at(np.zeros(0), intercept, scores)
        self._base_rates = probabilities(intercept[None])[0]
        self._evidence = Evidence(room, *scores.shape)
        self._penalties: list[tuple[float, float]] = []

    def add(self, held_out: RowEvidence, ridge: float, centre: float = 0.0) -> int:
        """Add a component at weight zero, and return its position among the weights."""
        position = len(self._penalties)
        self._evidence.add(held_out)
        self._penalties.append((ridge, centre))
        return position

    def information(self, held_out: RowEvidence) -> float:
        """Return the Fisher information about this component's weight, at the base rates."""
        squares = np.zeros(len(self._base_rates))
        for rows in spans(*self.fit.scores.shape):
            own = held_out(rows)
            own = own - own.mean(axis=1, keepdims=True) if own.shape[1] > 1 else own
            squares += self.loss.weights[rows] @ own**2
        return float(squares @ (self._base_rates * (1 - self._base_rates)))

    def move(self, weights: Floats) -> None:
        """Set the weights, and fit the intercept to them."""
        fit = self.fit
        change = weights - np.pad(fit.weights, (0, len(weights) - len(fit.weights)))
        scores = fit.scores + self._evidence.weighted_sum(change)
        self.fit = self._with_intercept(self.loss, fit.intercept, scores)._replace(weights=weights)

    def refit(self) -> None:
        components, known = len(self._penalties), self.fit.weights
        start = self.fit._replace(weights=np.pad(known, (0, components - len(known))))
        penalty = Penalty(*np.array(self._penalties).reshape(-1, 2).T)
        self.fit = fit_weights(self._evidence, self.loss, penalty, start)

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
        scores = slope * fit.scores
        scores += intercept - slope * fit.intercept
        fitted = self._with_intercept(loss, intercept, scores)
        self.fit = fitted._replace(weights=slope * fit.weights * (fit.weights > NEGLIGIBLE))

    def _with_intercept(self, loss: LogisticLoss, intercept: Floats, scores: Scores) -> LogisticFit:
        none = np.zeros(0)
        return fit_weights(
            Evidence(0, *scores.shape), loss, Penalty(none, none), loss.at(none, intercept, scores)
        )

    def _slope(self) -> float:
        """Return the factor that shrinks the scores for the error in their weights.

        It is s / (s + d), where s = w'Hw and d is the effective degrees of freedom: a form of the
        heuristic shrinkage of van Houwelingen and le Cessie (1990). It matters with few rows.
        """
        used = np.flatnonzero(self.fit.weights)
        if not len(used):
            return 1.0
        weights = self.fit.weights
        hessian = NewtonSystem.at(self.fit, self._evidence, self.loss).hessian
        signal, hessian = abs(float(weights @ hessian @ weights)), hessian[np.ix_(used, used)]
        ridges = np.array(self._penalties)[used, 0]
        freedom = np.trace(np.linalg.solve(hessian + np.diag(ridges), hessian))
        return float(signal / (signal + max(freedom, 1e-12)))
