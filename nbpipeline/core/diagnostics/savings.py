"""The money that a decision saved, against flagging no row at all."""

import numpy as np

from nbpipeline.core.model.decision import RowCosts, error_costs, expected_saving
from nbpipeline.core.numeric.arrays import Floats, Mask
from nbpipeline.core.results import Savings
from nbpipeline.core.settings import Decision


def measure_savings(
    decision: Decision,
    costs: RowCosts,
    probability: Floats,
    positive: Mask,
    flagged: Mask,
    weights: Floats,
) -> Savings:
    expected = expected_saving(probability, decision, costs)
    known = np.isfinite(expected)
    false_positive, false_negative = error_costs(decision, costs, len(probability))

    def total(amounts: Floats, rows: Mask) -> float:
        return float(weights[known & rows] @ amounts[known & rows])

    return Savings(
        rows=weights[known].sum(),
        unknown_costs=weights[~known].sum(),
        flagged=weights[known & flagged].sum(),
        at_stake=total(false_negative, positive),
        prevented=total(false_negative, positive & flagged),
        wasted=total(false_positive, ~positive & flagged),
        expected=total(expected, flagged),
    )
