"""Balancing the classes of a summary, by weights or by seeded resampling.

A class's likelihoods do not depend on its size. Weights therefore leave the counts alone, and only
the decision moves; resampling also changes which rows are counted.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary.summary import Balancing, Summary
from nbpipeline.errors import ConfigError, DataError, suggest


def balance(summary: Summary, recipe: Recipe) -> Summary:
    """Return the summary at the class shares that the recipe asks for, recording the true ones."""
    method, totals = (
        balance_method(summary.classes, recipe),
        np.array([*summary.class_rows.values()]),
    )
    if method == "none" or len(summary.classes) < 2:
        return summary
    shares = _shares(summary.classes, recipe)
    sizes = totals / shares
    after = shares * {"oversample": sizes.max(), "undersample": sizes.min()}.get(
        method, totals.sum()
    )
    if method != "weights":
        summary = _resampled(summary, after / totals, recipe)
    balancing = Balancing(before=tuple(totals), after=tuple(after), resampled=method != "weights")
    return replace(summary, balancing=balancing)


def balance_method(classes: tuple[str, ...], recipe: Recipe) -> str:
    """Return the method that balances these classes, with `auto` resolved."""
    if recipe.balance.method != "auto":
        return recipe.balance.method
    return "none" if recipe.positive is None and len(classes) > 2 else "weights"


def positive_class(classes: tuple[str, ...], recipe: Recipe) -> str | None:
    """The class that the recipe names, or else the second of two."""
    if recipe.positive is None:
        return classes[1] if len(classes) == 2 else None
    if recipe.positive not in classes:
        hint = suggest(recipe.positive, classes)
        raise DataError(f"No training row has the positive class {recipe.positive!r}. {hint}")
    return recipe.positive


def _shares(classes: tuple[str, ...], recipe: Recipe) -> Floats:
    share = recipe.balance.share
    if share is None:
        return np.full(len(classes), 1 / len(classes))
    positive = positive_class(classes, recipe)
    if positive is None:
        raise ConfigError("The balance's share is that of one class. Name that class in positive.")
    others = (1 - share) / (len(classes) - 1)
    return np.array([share if label == positive else others for label in classes])


def _resampled(summary: Summary, rates: Floats, recipe: Recipe) -> Summary:
    """Resample each class at its rate, drawing from the summary's sample.

    If a draw needs more rows than the sample holds, the class keeps its counts over all rows. They
    are the draw's expected value, and so large a draw would hardly differ from it.
    """
    sample, population_weights = summary.drawn
    observations, thinning = summary.observations, population_weights / sample.weights
    random = np.random.default_rng(recipe.balance.seed)
    draws, redrawn = observations.copy(), np.zeros(len(rates), bool)
    for code, rate in enumerate(rates):
        own = sample.codes == code
        # Common rows were kept with certainty, so bring them down to the rate of the others.
        pool = np.ceil(observations[own] * thinning[own] / thinning[own].max()).astype(np.int64)
        wanted = max(round(rate * (observations[own] @ thinning[own])), 1)
        if rate < 1 and wanted < pool.sum():
            draws[own], redrawn[code] = random.multivariate_hypergeometric(pool, wanted), True
        elif rate > 1 and wanted > pool.sum() and np.isclose(thinning[own].max(), 1):
            extra = random.multinomial(wanted - pool.sum(), pool / pool.sum())
            draws[own], redrawn[code] = pool + extra, True

    weights = draws * sample.weights / observations
    labels = pa.array(summary.classes).take(sample.codes)
    new = Summary.of(sample.table, labels, recipe, weights=weights * redrawn[sample.codes])
    merged = Summary.merge([summary.mapped(summary.classes, np.diag(1.0 - redrawn)), new])
    # The draws of one row are still one observation: holding it out must hold out all of them.
    spare = sample.spare * ~redrawn[sample.codes]
    sample = replace(sample, copies=np.minimum(draws, observations), weights=weights, spare=spare)
    rows = np.where(redrawn, np.bincount(sample.codes, sample.copies), summary.rows)
    return replace(merged, rows=rows, reservoir=sample.take(np.flatnonzero(draws)))
