"""How probabilities become predictions."""

import numpy as np

from nbpipeline.core.model import Model
from nbpipeline.core.numeric.arrays import Floats, Integers, Mask
from nbpipeline.core.settings import Decision
from nbpipeline.errors import ConfigError


def decide(model: Model, probabilities: Floats, decision: Decision) -> Integers:
    """Each row's predicted class, as a position in `model.classes`.

    Without a rule, it is the likeliest class at the balanced class rates. A rule says which rows
    are positive; the others get the likeliest of the other classes.
    """
    balanced = probabilities * model.decision_weights
    if decision == Decision():
        predicted: Integers = balanced.argmax(axis=1)
        return predicted
    if model.positive is None:
        raise ConfigError(
            "A threshold, costs or top_k says when to predict one class. With "
            f"{len(model.classes)} classes, name that class in positive."
        )
    positive = model.classes.index(model.positive)
    balanced[:, positive] = -1
    flagged = _flagged(probabilities[:, positive], decision)
    return np.where(flagged, positive, balanced.argmax(axis=1))


def top_k(probability: Floats, k: int) -> Mask:
    """The `k` rows of highest probability. Of equal rows, the earlier are taken."""
    if k >= len(probability):
        return np.ones(len(probability), bool)
    cut = np.partition(probability, -k)[-k]
    taken: Mask = probability > cut
    taken[np.flatnonzero(probability == cut)[: k - taken.sum()]] = True
    return taken


def _flagged(probability: Floats, decision: Decision) -> Mask:
    if decision.top_k is not None:
        return top_k(probability, decision.top_k)
    if costs := decision.costs:
        return probability * costs.false_negative >= (1 - probability) * costs.false_positive
    return probability >= (decision.threshold or 0)
