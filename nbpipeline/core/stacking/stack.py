"""Pieces of held-out evidence, and the weights that blend them."""

import numpy as np

from nbpipeline.core.arrays import Floats
from nbpipeline.core.stacking.trial import Trial
from nbpipeline.core.stacking.weights import Outcomes, Penalty, fit_weights
from nbpipeline.core.terms.base import contrast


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
        self._evidence = np.empty((room, *self.blend.scores.shape), np.float32)
        self._penalties: list[tuple[float, float, float]] = []

    def add(self, held_out: Floats, ridge: float, centre: float = 0.0, toll: float = 0.0) -> int:
        """Add a piece at weight zero, and return its position among the weights."""
        position = len(self._penalties)
        self._evidence[position] = held_out
        self._penalties.append((ridge, centre, toll))
        return position

    def refit(self) -> None:
        pieces, known = len(self._penalties), self.blend.weights
        start = self.blend._replace(weights=np.pad(known, (0, pieces - len(known))))
        penalty = Penalty(*np.array(self._penalties).reshape(-1, 3).T)
        self.blend = fit_weights(self._evidence[:pieces], self.outcomes, penalty, start)

    def calibrated_intercept(self) -> Floats:
        """The intercept at which held-out probabilities add up to each class's true rate."""
        trial, blend = self._trial, self.blend
        weights = trial.stands_for * (trial.weights.sum() / trial.stands_for.sum())
        outcomes = self.outcomes._replace(weights=weights)
        raised = np.bincount(trial.codes, weights) / np.bincount(trial.codes, trial.weights)
        shift, none = contrast(np.log(raised)), np.zeros(0)
        start = outcomes.blend(none, blend.intercept + shift, blend.scores + shift)
        return fit_weights(self._evidence[:0], outcomes, Penalty(none, none, none), start).intercept
