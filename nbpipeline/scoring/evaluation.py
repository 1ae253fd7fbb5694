"""How good a model is on labelled rows that it did not learn from."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.core.diagnostics import metrics
from nbpipeline.core.model import Model
from nbpipeline.core.model.decision import decide
from nbpipeline.core.results import Quality
from nbpipeline.core.settings import Decision
from nbpipeline.core.summary import WeightedSample


def evaluate(
    tests: Sequence[tuple[Model, WeightedSample]],
    class_rows: Mapping[str, float],
    decision: Decision,
    days: float,
) -> Quality:
    """Pools each model's predictions for its own sample.

    `class_rows` gives the base rates. Each sample stands for `days` days of rows, which is what a
    daily capacity is spread over.
    """
    classes = tuple(class_rows)
    probabilities, predicted = [], []
    for model, sample in tests:
        places = np.array([classes.index(label) for label in model.classes])
        own = model.probabilities(sample.table)
        probabilities.append(np.zeros((len(own), len(classes))))
        probabilities[-1][:, places] = own
        rule = _for_sample(decision, model, own, sample.weights, days)
        predicted.append(places[decide(model, own, rule)])
    base_rates = np.array(list(class_rows.values()))
    return metrics.quality(
        classes,
        tests[0][0].positive,
        pa.concat_arrays([sample.labels for _, sample in tests]),
        np.concatenate(probabilities),
        np.concatenate(predicted),
        base_rates / base_rates.sum(),
        np.concatenate([sample.weights for _, sample in tests]),
    )


def _for_sample(
    decision: Decision,
    model: Model,
    probabilities: NDArray[np.float64],
    weights: NDArray[np.float64],
    days: float,
) -> Decision:
    if decision.top_k is None or model.positive is None:
        return decision
    ranked = np.argsort(-probabilities[:, model.classes.index(model.positive)], kind="stable")
    within = np.searchsorted(np.cumsum(weights[ranked]), decision.top_k * days, side="right")
    return Decision(top_k=max(1, int(within)))
