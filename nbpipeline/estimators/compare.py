"""Cross-validated quality of the default model, the textbook one and the five families."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from nbpipeline.core.diagnostics.metrics import quality
from nbpipeline.core.learners.fitting import train
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.folds import hash_folds
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.results import Quality
from nbpipeline.core.settings import Family, Feature, Method, ModelSettings, Recipe
from nbpipeline.core.summary import Summary, WeightedSample, summary_settings
from nbpipeline.core.summary.groups import copied_rows
from nbpipeline.errors import ConfigError, DataError


class Comparison(NamedTuple):
    """One method's mean figures over the folds. If it cannot be fitted, `note` says why.

    `accuracy` is that of the likeliest class, whatever the balance and the decision rule.
    """

    method: Method
    auc: float | None
    log_loss: float | None
    accuracy: float | None
    note: str = ""


def compare(
    table: pa.Table,
    labels: Any,
    recipe: Recipe,
    order: Integers | None = None,
    folds: int = 5,
    *,
    weights: Floats | None = None,
) -> list[Comparison]:
    """Test every method on the same folds of the labelled rows. Only training rows are balanced.

    With `order`, each row's day number, the rows are cut into `folds` + 1 runs of whole days, and
    each run is predicted from those before it. Otherwise a row's hash decides its fold.
    """
    if folds < 2:
        raise ConfigError(f"A comparison needs at least 2 folds, not {folds}.")
    weights = np.ones(len(table)) if weights is None else weights
    used = np.asarray(labels.is_valid()) & (weights > 0)
    table, labels = (
        table.select(list(recipe.features)).filter(used),
        labels.cast(pa.string()).filter(used),
    )
    if len(labels.unique()) < 2:
        raise DataError("A comparison needs labelled rows of at least two classes.")
    if order is None:
        separate = ~copied_rows(table, labels, keys := row_keys(table))
        # With the label in the key, the order of equal rows cannot change what a fold holds.
        keys[separate] = row_keys(table.append_column("", labels))[separate]
        places = hash_folds(keys, folds, separate)
    else:
        places = _runs_of_days(order[used], folds + 1)
    members = (np.flatnonzero(places == place) for place in np.unique(places))
    parts = [
        WeightedSample(table.take(at), labels.take(at), weights[used][at], np.ones(len(at)))
        for at in members
    ]

    # Each part is summarised once for all the folds, and for all the methods that count alike.
    windows: dict[str, list[Summary]] = {}
    comparisons = []
    has_text = any(feature.type == "text" for feature in recipe.features.values())
    for method in get_args(Method):
        if method == "scorecard" and (has_text or len(labels.unique()) > 2):
            continue
        own = _with_method(recipe, method)
        if (counting := json.dumps(summary_settings(own))) not in windows:
            summaries = [Summary.of(p.table, p.labels, own, weights=p.weights) for p in parts]
            windows[counting] = [
                Summary.merge(summaries[:i] + (summaries[i + 1 :] if order is None else []))
                for i in range(len(parts))
            ]
        first = 0 if order is None else 1
        comparisons.append(_cross_validated(own, windows[counting][first:], parts[first:]))
    return comparisons


def _runs_of_days(days: Integers, runs: int) -> Integers:
    """Runs with about equal numbers of rows. A day is never split."""
    distinct, places, sizes = np.unique(days, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise DataError("Time-ordered folds need labelled rows from at least two days.")
    run_of_day: Integers = (2 * sizes.cumsum() - sizes) * runs // (2 * len(days))
    return run_of_day[places]


def _with_method(recipe: Recipe, method: Method) -> Recipe:
    """A family is tested in its plain form: without transforms, joints or other likelihoods."""
    if method not in get_args(Family):
        model = recipe.model.model_copy(update={"method": method})
        return recipe.model_copy(update={"model": model})
    given = recipe.model
    model = ModelSettings(
        method=method, transform="none", smoothing=given.smoothing, priors=given.priors
    )
    features = {
        name: Feature(type=f.type, window=None, text=f.text) for name, f in recipe.features.items()
    }
    return recipe.model_copy(update={"model": model, "features": features})


def _cross_validated(
    recipe: Recipe, windows: Sequence[Summary], tests: Sequence[WeightedSample]
) -> Comparison:
    found, refusal = [], ""
    for window, test in zip(windows, tests, strict=True):
        try:
            found.append(_tested(recipe, window, test))
        except (ConfigError, DataError) as error:
            refusal = str(error)
    if not found:
        return Comparison(recipe.model.method, None, None, None, refusal)
    qualities, accuracies = zip(*found, strict=True)
    aucs = [each.auc for each in qualities if each.auc is not None]
    return Comparison(
        recipe.model.method,
        auc=float(np.mean(aucs)) if aucs else None,
        log_loss=float(np.mean([each.log_loss for each in qualities])),
        accuracy=float(np.mean(accuracies)),
        note=refusal and f"Only {len(found)} of {len(tests)} folds. {refusal}",
    )


def _tested(recipe: Recipe, window: Summary, test: WeightedSample) -> tuple[Quality, float]:
    model = train(window, recipe)
    probabilities = model.probabilities(test.table)
    predicted, base_rates = probabilities.argmax(axis=1), window.totals / window.totals.sum()
    right = np.array(model.classes)[predicted] == test.labels.to_numpy(zero_copy_only=False)
    found = quality(
        model.classes,
        model.positive,
        test.labels,
        probabilities,
        predicted,
        base_rates,
        test.weights,
    )
    return found, float(np.average(right, weights=test.weights))
