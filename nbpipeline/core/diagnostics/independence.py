"""The check of naive Bayes' one assumption: within a class, is P(A and B) close to P(A) P(B)?

Each column is cut into a few levels, and each pair's table of levels is tested.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.results import Dependence
from nbpipeline.core.settings import Recipe
from nbpipeline.core.transforms.normality import chosen_rows

if TYPE_CHECKING:
    from nbpipeline.core.summary import WeightedSample

Codes = NDArray[np.uint8]

# Numbers: five quantile bins and "missing". Categories: the five commonest levels and "other".
LEVELS = 6
FEWEST_ROWS = 30
# The rows are shared among the classes, down to a few hundred each.
MOST_ROWS = 6_000
MOST_COLUMNS = 100


def dependence(sample: "WeightedSample", recipe: Recipe, most: int = 20) -> tuple[Dependence, ...]:
    """The `most` dependent pairs of number and category columns, largest Cramér's V first.

    A pair can appear once for each class. The p-value is Pearson's chi-square test, uncorrected.
    """
    kinds = {name: f.type for name, f in recipe.features.items() if f.type != "text"}
    names, labels = list(kinds), sorted(pc.unique(sample.labels).to_pylist())
    found: list[Dependence] = []
    features = sample.table.select(names)
    for label in labels if len(names) > 1 else ():
        rows = np.flatnonzero(np.asarray(pc.equal(sample.labels, label)) & (sample.weights > 0))
        if len(rows) < FEWEST_ROWS:
            continue
        rows = rows[chosen_rows(len(rows), max(MOST_ROWS // len(labels), 300))]
        table = features.take(rows)
        codes = np.array([_CODERS[kind](table[name]) for name, kind in kinds.items()])
        kept = _promising(codes)
        found += _pairs([names[i] for i in kept], codes[kept], sample.weights[rows], label, most)
    return tuple(sorted(found, key=lambda pair: -pair.cramers_v)[:most])


def _number_codes(column: pa.ChunkedArray) -> Codes:
    values = column.to_numpy()
    missing = np.isnan(values)
    known = np.sort(values)[: len(values) - np.count_nonzero(missing)]
    if not len(known):
        return np.zeros(len(values), np.uint8)
    edges = known[np.arange(1, LEVELS - 1) * len(known) // (LEVELS - 1)]
    # A column that mostly holds its largest value must still be split.
    edges = np.minimum(edges, np.nextafter(known[-1], -np.inf))
    codes: Codes = (values > edges[:, None]).sum(axis=0, dtype=np.uint8)
    codes[missing] = LEVELS - 1
    return codes


def _category_codes(column: pa.ChunkedArray) -> Codes:
    levels = column.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
    indices = levels.indices.to_numpy()
    ranks = np.argsort(np.argsort(-np.bincount(indices), kind="stable"))
    codes: Codes = np.minimum(ranks, LEVELS - 1).astype(np.uint8)[indices]
    return codes


_CODERS = {"number": _number_codes, "category": _category_codes}


def _promising(codes: Codes) -> NDArray[np.intp]:
    """The columns to tabulate: in a wide table, those most correlated with some other column."""
    if len(codes) <= MOST_COLUMNS:
        return np.arange(len(codes))
    centred = codes - codes.mean(axis=1, keepdims=True, dtype=np.float32)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    correlations = np.abs(centred @ centred.T)
    np.fill_diagonal(correlations, 0)
    return np.sort(np.argsort(-correlations.max(axis=1), kind="stable")[:MOST_COLUMNS])


def _pairs(
    names: list[str], codes: Codes, weights: Floats, label: str, most: int
) -> list[Dependence]:
    from scipy.special import chdtrc

    weights = weights / weights.max()
    rows = max(weights.sum() ** 2 / (weights @ weights), 2.0)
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


@kernel
def _mean_square_contingency(codes: Codes, weights: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Chi-square over the number of rows for each pair i < j of columns, and their level counts."""
    margins = np.zeros((len(codes), LEVELS))
    levels = np.zeros(len(codes), np.intp)
    phi_squared = np.zeros((len(codes), len(codes)))
    table = np.empty((LEVELS, LEVELS))
    for j in range(len(codes)):
        for row in range(len(weights)):
            margins[j, codes[j, row]] += weights[row]
        for level in range(LEVELS):
            levels[j] += margins[j, level] > 0
        for i in range(j):
            table[:] = 0.0
            for row in range(len(weights)):
                table[codes[i, row], codes[j, row]] += weights[row]
            phi_squared[i, j] = _phi_squared(table, margins[i], margins[j])
    return phi_squared, levels


@kernel
def _phi_squared(table: Floats, down: Floats, across: Floats) -> float:
    total = 0.0
    for a in range(LEVELS):
        for b in range(LEVELS):
            if table[a, b] > 0:
                total += table[a, b] ** 2 / (down[a] * across[b])
    return max(total - 1, 0.0)
