"""The check of naive Bayes' one assumption: within a class, is P(A and B) close to P(A) P(B)?

Each column is cut into a few levels, and each pair's table of levels is tested.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, Integers, encoded, numbers
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.core.numeric.quantiles import quantile_edges
from nbpipeline.core.results import Dependence
from nbpipeline.core.settings import Kind, Recipe
from nbpipeline.core.summary import WeightedSample
from nbpipeline.core.transforms.normality import chosen_rows

# A number gets about this many quantile bins, and a category its commonest levels and "other".
LEVELS = 5
FEWEST_ROWS = 30
# The rows are shared among the classes, down to a few hundred each.
MOST_ROWS = 6_000
MOST_COLUMNS = 100


def dependence(sample: WeightedSample, recipe: Recipe, most: int = 20) -> tuple[Dependence, ...]:
    """The `most` dependent pairs of number and category columns, largest Cramér's V first.

    A pair can appear once for each class. The p-value is Pearson's chi-square test, uncorrected.
    """
    kinds = {name: f.type for name, f in recipe.features.items() if f.type != "text"}
    names, labels = list(kinds), sorted(pc.unique(sample.labels).to_pylist())
    found: list[Dependence] = []
    for label in labels if len(names) > 1 else ():
        rows = np.flatnonzero(np.asarray(pc.equal(sample.labels, label)) & (sample.weights > 0))
        if len(rows) < FEWEST_ROWS:
            continue
        rows = rows[chosen_rows(len(rows), max(MOST_ROWS // len(labels), 300))]
        codes = np.array(
            [_codes(sample.table[name].take(rows), kind) for name, kind in kinds.items()]
        )
        kept = _promising(codes)
        found += _pairs([names[i] for i in kept], codes[kept], sample.weights[rows], label, most)
    return tuple(sorted(found, key=lambda pair: -pair.cramers_v)[:most])


def _codes(column: pa.ChunkedArray, kind: Kind) -> Integers:
    """Number the column's levels from 0, without gaps. Missing is a level too."""
    if kind == "number":
        values = numbers(column)
        codes = np.searchsorted(quantile_edges(values, LEVELS), values, "right")
    else:
        _, levels = encoded(column.cast(pa.string()))
        codes = np.argsort(np.argsort(-np.bincount(levels), kind="stable")).clip(max=LEVELS)[levels]
    return (np.cumsum(np.bincount(codes) > 0, dtype=np.int16) - 1)[codes]


def _promising(codes: Integers) -> Integers:
    """The columns to tabulate: in a wide table, those most correlated with some other column."""
    if len(codes) <= MOST_COLUMNS:
        return np.arange(len(codes))
    centred = codes - codes.mean(axis=1, keepdims=True, dtype=np.float32)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    correlations = np.abs(scaled @ scaled.T)
    np.fill_diagonal(correlations, 0)
    return np.sort(np.argsort(-correlations.max(axis=1), kind="stable")[:MOST_COLUMNS])


def _pairs(
    names: list[str], codes: Integers, weights: Floats, label: str, most: int
) -> list[Dependence]:
    from scipy.special import chdtrc

    weights = weights / weights.max()
    rows = max(float(weights.sum() ** 2 / (weights @ weights)), 2.0)
    phi_squared, levels = _mean_square_contingency(codes, weights)
    first, second = np.nonzero(np.triu(np.outer(levels > 1, levels > 1), k=1))
    phi_squared = phi_squared[first, second]
    freedom = (levels[first] - 1) * (levels[second] - 1)
    # Bergsma's correction (2013): without it, small classes would look dependent by chance alone.
    smaller = np.minimum(levels[first], levels[second]) - 1
    largest = np.maximum(smaller - smaller**2 / (rows - 1), 1e-9)
    effects = np.sqrt(np.clip((phi_squared - freedom / (rows - 1)) / largest, 0, 1))
    return [
        Dependence(
            columns=(names[first[i]], names[second[i]]),
            label=label,
            cramers_v=effects[i],
            p_value=chdtrc(freedom[i], rows * phi_squared[i]),
        )
        for i in np.argsort(-effects, kind="stable")[:most]
    ]


def _mean_square_contingency(codes: Integers, weights: Floats) -> tuple[Floats, Integers]:
    """Return chi-square / rows for each pair of columns, and each column's number of levels."""
    levels = codes.max(axis=1) + 1
    starts = np.cumsum(levels) - levels
    indicators = np.zeros((levels.sum(), len(weights)))
    indicators[codes + starts[:, None], np.arange(len(weights))] = np.sqrt(weights)
    with one_blas_thread():
        counts = indicators @ indicators.T
    ratios = counts**2 / np.outer(counts.diagonal(), counts.diagonal())
    return (np.add.reduceat(np.add.reduceat(ratios, starts), starts, axis=1) - 1).clip(0), levels
