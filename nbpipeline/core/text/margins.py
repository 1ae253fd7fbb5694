"""A learned weight per token, which stops tokens that travel together from counting twice.

This is a linear support vector machine whose penalty on a token falls as the token's naive Bayes
log ratio grows (after Wang and Manning, "Baselines and Bigrams", 2012). Every fit leaves out one
fold of the rows, so that those rows can test it.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, Positions
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.parallel import kernel, map_items
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.letters import batches, sizes
from nbpipeline.core.text.sample import FOLDS, TextSample

PASSES = 4
COST = 1.0
# The text that all fits of a fold may read between them, which bounds time and memory.
TRAINING_BYTES = 4 << 20


def fit_margins(
    sample: TextSample, unit: float, vocabulary: HashIndex, counts: TextCounts
) -> NDArray[np.float32]:
    """(folds, tokens + 1, classes) weights. `unit` is the weight of an average row."""
    classes, plan = len(counts.classes), counts.plan
    labels = [1] if classes == 2 else range(classes)
    sample = sample.take(_affordable(sample, TRAINING_BYTES // max(len(labels), 1)))
    strings, codes, weights = sample.strings, sample.codes, sample.counted / unit
    folds = sample.folds()
    matrix: csr_array = vstack(
        map_items(
            lambda rows: Bags.of(strings[rows], plan).matrix(vocabulary, plan), batches(strings)
        )
    )
    margins = np.zeros((FOLDS, len(vocabulary) + 1, classes), np.float32)

    def fit(job: tuple[int, int]) -> None:
        fold, label = job
        rows = np.flatnonzero((folds != fold) & (weights > 0))
        entries = matrix.indptr, matrix.indices.view(np.uint32)
        inside = codes == label
        ratios = _log_ratios(*entries, rows, inside, weights, len(vocabulary) + 1)
        margins[fold, :, label] = _descend(*entries, matrix.data, rows, inside, weights, ratios)

    map_items(fit, list(product(range(FOLDS), labels)))
    return margins


def _affordable(sample: TextSample, budget: int) -> Integers:
    """Rows within the budget, small classes first, in an order that only their content decides."""
    codes, costs = sample.codes, sizes(sample.strings)
    order = np.lexsort((codes, sample.keys()))
    spent = np.zeros(len(order), np.int64)
    for code in np.unique(codes):
        members = np.flatnonzero(codes[order] == code)
        spent[members] = np.cumsum(costs[order[members]])
    turns = np.argsort(spent, kind="stable")
    return order[np.sort(turns[np.cumsum(costs[order[turns]]) <= budget])]


@kernel
def _log_ratios(
    offsets: Positions,
    tokens: NDArray[np.uint32],
    rows: NDArray[np.intp],
    inside: Mask,
    weights: Floats,
    width: int,
) -> Floats:
    """The size of each token's log ratio between the class and the rest; none for the unknown."""
    amounts, totals = np.zeros((2, width)), np.full(2, 1e-9)
    for row in rows:
        side = int(inside[row])
        totals[side] += weights[row]
        for token in tokens[offsets[row] : offsets[row + 1]]:
            amounts[side, token] += weights[row]
    one_row = 1 / totals.sum()
    ratios: Floats = np.abs(
        np.log((amounts[1] / totals[1] + one_row) / (amounts[0] / totals[0] + one_row))
    )
    ratios[-1] = 0.0
    return ratios


@kernel
def _descend(
    offsets: Positions,
    tokens: NDArray[np.uint32],
    values: Floats,
    rows: NDArray[np.intp],
    inside: Mask,
    weights: Floats,
    ratios: Floats,
) -> Floats:
    """Dual coordinate descent on the squared hinge loss. A token's penalty is 1 / ratio.

    All of a row's values are equal, which the sums below rely on.
    """
    fitted, duals, bias = np.zeros(len(ratios)), np.zeros(len(weights)), 0.0
    for _ in range(PASSES):
        for row in rows:
            held = tokens[offsets[row] : offsets[row + 1]]
            if len(held) == 0:
                continue
            value, sign = values[offsets[row]], 1.0 if inside[row] else -1.0
            total = spread = 0.0
            for token in held:
                total += fitted[token]
                spread += ratios[token]
            slack = 1 / (2 * COST * weights[row])
            gradient = sign * (value * total + bias) - 1 + slack * duals[row]
            step = max(-gradient / (value**2 * spread + 1 + slack), -duals[row])
            if step:
                duals[row] += step
                bias += sign * step
                for token in held:
                    fitted[token] += sign * step * value * ratios[token]
    return fitted
