"""How probabilities become predictions.

With costs, flagging a row whose probability is p saves p * false_negative and wastes
(1 - p) * false_positive on average. The difference is the row's expected saving.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask
from nbpipeline.core.settings import Decision
from nbpipeline.errors import ConfigError

if TYPE_CHECKING:
    from nbpipeline.core.model import Model

# Each row's value of a decision's `cost_expressions`, and NaN where it has none.
RowCosts = Mapping[str, Floats]


def decide(
    model: Model,
    probabilities: Floats,
    decision: Decision,
    costs: RowCosts | None = None,
    eligible: Mask | None = None,
) -> Integers:
    """Each row's predicted class, as a position in `model.classes`.

    Without a rule, it is the likeliest class at the balanced class rates. A rule says which rows
    are positive; the others get the likeliest of the other classes. Only `eligible` rows, which
    are all by default, can be made positive by a rule.
    """
    balanced = probabilities * model.decision_weights
    likeliest: Integers = balanced.argmax(axis=1)
    if decision == Decision():
        return likeliest
    positive = positive_position(model)
    merit = probabilities[:, positive] - (decision.threshold or 0)
    if decision.costs:
        # A row of unknown cost is judged as if there were no rule, and ranks after the others.
        saving = expected_saving(probabilities[:, positive], decision, costs)
        merit = np.where(np.isnan(saving), np.where(likeliest == positive, 0, -1), saving)
    flagged = (merit >= 0) & (True if eligible is None else eligible)
    if decision.top_k is not None:
        flagged &= top_k(np.where(flagged, merit, -1), decision.top_k)
    balanced[:, positive] = -1
    return np.where(flagged, positive, balanced.argmax(axis=1))


def positive_position(model: Model) -> int:
    """The place in `model.classes` of the class that a rule flags."""
    if model.positive is None:
        raise ConfigError(
            "A threshold, costs or top_k says when to predict one class. With "
            f"{len(model.classes)} classes, name that class in positive."
        )
    return model.classes.index(model.positive)


def error_costs(decision: Decision, costs: RowCosts | None, rows: int) -> tuple[Floats, Floats]:
    """What a false positive, and what a false negative, costs in each row."""
    assert decision.costs
    false_positive, false_negative = (
        np.broadcast_to((costs or {})[error] if isinstance(cost, str) else cost, rows)
        for error, cost in decision.costs
    )
    return false_positive, false_negative


def expected_saving(probability: Floats, decision: Decision, costs: RowCosts | None) -> Floats:
    """What flagging each row saves on average, and NaN where a cost is unknown."""
    false_positive, false_negative = error_costs(decision, costs, len(probability))
    return probability * false_negative - (1 - probability) * false_positive


def top_k(merit: Floats, k: int) -> Mask:
    """The `k` rows of highest merit. Of equal rows, the earlier are taken."""
    if k >= len(merit):
        return np.ones(len(merit), bool)
    cut = np.partition(merit, -k)[-k]
    taken: Mask = merit > cut
    taken[np.flatnonzero(merit == cut)[: k - taken.sum()]] = True
    return taken
