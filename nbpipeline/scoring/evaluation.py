"""How good a model is on labelled rows that it did not learn from."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from nbpipeline.core.diagnostics import metrics
from nbpipeline.core.model import Model
from nbpipeline.core.model.decision import decide, expected_saving
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.results import Quality
from nbpipeline.core.settings import Decision
from nbpipeline.core.summary import WeightedSample
from nbpipeline.scoring.extras import row_costs


def evaluate(
    tests: Iterable[tuple[Model, WeightedSample]],
    class_rows: Mapping[str, float],
    decision: Decision,
    days: float,
) -> Quality:
    """Pools each model's predictions for its own sample.

    `class_rows` gives the base rates. Each sample stands for `days` days of rows, which is what a
    daily capacity is spread over.
    """
    classes = tuple(class_rows)
    probabilities, predicted, samples = [], [], []
    for model, sample in tests:
        places = np.array([classes.index(label) for label in model.classes])
        own, positive = model.probabilities(sample.table), model.positive
        predicted.append(places[sample_predictions(model, own, sample, decision, days)])
        if model.classes != classes:
            own, known = np.zeros((len(own), len(classes))), own
            own[:, places] = known
        probabilities.append(own)
        samples.append(sample)
        # The next model may be trained only now, and a model of text is large.
        del model
    base_rates = np.array(list(class_rows.values()))
    return metrics.quality(
        classes,
        positive,
        pa.concat_arrays([sample.labels for sample in samples]),
        np.concatenate(probabilities) if len(samples) > 1 else probabilities[0],
        np.concatenate(predicted),
        base_rates / base_rates.sum(),
        np.concatenate([sample.weights for sample in samples]),
        np.concatenate([sample.rows for sample in samples]),
    )


def sample_predictions(
    model: Model, probabilities: Floats, sample: WeightedSample, decision: Decision, days: float
) -> Integers:
    """The decision for a sample that stands for `days` days, with the capacity that is its due."""
    costs = row_costs(decision, sample.table)
    if decision.top_k is not None and model.positive is not None:
        merit = probabilities[:, model.classes.index(model.positive)]
        if decision.costs:
            merit = np.nan_to_num(expected_saving(merit, decision, costs))
        taken = np.cumsum(sample.rows[np.argsort(-merit, kind="stable")])
        within = np.searchsorted(taken, decision.top_k * days, side="right")
        decision = decision.model_copy(update={"top_k": max(1, int(within))})
    return decide(model, probabilities, decision, costs)
