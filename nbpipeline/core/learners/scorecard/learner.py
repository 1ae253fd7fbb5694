"""From a summary to a scorecard.

1. Each column is cut into narrow bins, without a look at the labels.
2. Each column's naive Bayes evidence is estimated from its counts.
3. All columns' effects are fitted together, smoothly along each number, and are drawn towards a
   share of that evidence.
4. Bins of like effect are merged. As the effects are smooth, a cut does not chase noise.
5. The effects are rounded to whole points, and the base points are fitted to the class rates.
"""

from functools import partial

import numpy as np

from nbpipeline.core.learners.scorecard.backfitting import AdditiveColumn, backfit, best_intercept
from nbpipeline.core.learners.scorecard.card import card_bins
from nbpipeline.core.learners.scorecard.coarse_classing import merged_effects
from nbpipeline.core.learners.scorecard.fine_classing import FineColumn, fine_column
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model import Model
from nbpipeline.core.model.scorecard import Scorecard
from nbpipeline.core.model.terms import Bins, TableTerm
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.core.summary.balancing import positive_class
from nbpipeline.errors import ConfigError

# Columns overlap, so before any fit a column is expected to add this share of its own evidence.
NAIVE_SHARE = 0.4


def learn(training: Training) -> Model:
    _check(training)
    summary, holdout, scale = training.summary, training.holdout, training.recipe.model.scorecard
    positive = summary.classes.index(positive_class(summary.classes, training.recipe) or "")
    hits, is_positive = holdout.codes == positive, np.eye(2)[positive]
    columns = [fine_column(summary, name, holdout.unit) for name in training.recipe.features]
    with one_blas_thread():
        binned = [_binned(training, column, positive) for column in columns]
        smooth = backfit(binned, hits, holdout.weights)
    merged = map(partial(merged_effects, most=scale.bins), columns, *smooth, strict=True)
    points = [np.rint(-scale.factor * effects).astype(np.int64) for effects in merged]

    model = training.model(
        _term(column, np.outer(-own / scale.factor, is_positive))
        for column, own in zip(columns, points, strict=True)
    )
    totals = np.sum([own[column.codes] for column, own in zip(binned, points, strict=True)], axis=0)
    intercept = best_intercept(-totals / scale.factor, hits, holdout.population_weights)
    # That intercept fits the summary's class rates. The model's prior has the ones that hold.
    correction = model.prior - np.log(summary.totals)
    intercept += correction[positive] - correction[1 - positive]
    base = round(scale.even_points - scale.factor * intercept)

    rates = np.divide(summary.balancing.before, summary.totals) if summary.balancing else 1
    bins = (
        card_bins(column, (column.counts * rates)[:, [positive, 1 - positive]], own)
        for column, own in zip(columns, points, strict=True)
    )
    card = Scorecard(scale=scale, base=base, bins=tuple(one for own in bins for one in own))
    prior = is_positive * (scale.even_points - base) / scale.factor
    return Model(**dict(model) | {"prior": prior, "scorecard": card})


def _check(training: Training) -> None:
    recipe, classes = training.recipe, training.summary.classes
    if len(classes) != 2:
        raise ConfigError(
            f"Only binary classification is supported. A scorecard cannot have {len(classes)} "
            "classes, so make the target a condition, or use the default method."
        )
    if recipe.model.joint:
        raise ConfigError("A scorecard has no joint terms. Drop joint, or derive one column.")
    for name, feature in recipe.features.items():
        if feature.type == "text":
            raise ConfigError(
                f"A scorecard cannot use the text column {name!r}. List the other features, or "
                "make it a category."
            )
        if feature.type == "number" and feature.likelihood not in ("auto", "empirical"):
            raise ConfigError(
                f"A scorecard cuts {name!r} into bins, so drop its {feature.likelihood} likelihood."
            )


def _binned(training: Training, column: FineColumn, positive: int) -> AdditiveColumn:
    """The sample's rows by bin, with the effects that are expected before the joint fit."""
    holdout, size = training.holdout, len(column.counts)
    direction = training.recipe.features[column.axis.column].monotone
    rising = np.arange(column.mergeable if direction else 0)
    rising = rising[::-1] if direction == "decreasing" else rising
    # The counts, as one weighted row for each bin and class.
    bins, classes = np.divmod(np.arange(2 * size), 2)
    counted = AdditiveColumn(bins, np.zeros(size), column.basis, rising)
    alone = backfit([counted], classes == positive, (column.counts / holdout.unit).ravel())
    codes = column.bins[holdout.rows.codes(column.axis)]
    return AdditiveColumn(codes, NAIVE_SHARE * alone.effects[0], column.basis, rising)


def _term(column: FineColumn, evidence: Floats) -> TableTerm:
    """`evidence` is (fine bins, classes). A number keeps only the edges at which it changes."""
    axis = column.axis
    bins: Integers = column.bins
    if isinstance(axis, Bins) and axis.edges:
        kept = np.diff(evidence[bins[: axis.missing]].sum(axis=1)) != 0
        kept[[0, -1]] = True
        bins = np.delete(bins, 1 + np.flatnonzero(~kept))
        axis = Bins(**dict(axis) | {"edges": tuple(np.compress(kept, axis.edges).tolist())})
    return TableTerm(likelihood="points", axes=(axis,), values=evidence[bins] + 0.0)
