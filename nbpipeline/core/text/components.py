"""The default text model: naive Bayes evidence by kind of token, and a weight for each token.

The evidence comes in components whose weights are fitted with those of the other columns:

- one per length and rarity of token, as overlapping and rare tokens deserve unequal trust;
- one for the per-token weights of `margins`, which undo what correlated tokens count twice;
- one for whether the row has text at all.

Each is a sum over the row's tokens, so the weighted components fold into one number per token.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, Positions, Singles
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.parallel import kernel, map_items
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.letters import batches
from nbpipeline.core.text.margins import fit_margins
from nbpipeline.core.text.sample import TextSample
from nbpipeline.core.text.spans import LONGEST_GRAM
from nbpipeline.core.text.term import TextTerm

# A token in one row says next to nothing, and most tokens are in one row.
MIN_DOCUMENTS = 2
RARE, COMMON = 10, 100
RARITIES = 3
DECIMALS = 4
# A rate is at least one over the rows, so a product of this many cannot underflow.
_MOST_FACTORS = 16


class _Statistics(NamedTuple):
    """Counts in units of the mean row weight, so that the weights' own unit never matters."""

    amounts: Floats
    documents: NDArray[np.int64]
    first_components: NDArray[np.int64]
    written: Floats
    blank: Floats


@dataclass(frozen=True)
class TextComponents:
    """`held_out` is (components, rows, classes): each sample row's evidence, learnt without it."""

    held_out: Floats
    _counts: TextCounts
    _statistics: _Statistics
    _margins: Singles

    def term(self, component_weights: Floats) -> TextTerm:
        """The term whose evidence is the weighted sum of the components."""
        amounts, documents, first_components, written, blank = self._statistics
        trust = component_weights[first_components + _rarity(documents)]
        evidence = _log_rate(amounts, written, amounts.sum(axis=1, keepdims=True), written.sum())
        weights = trust[:, None] * evidence + component_weights[-2] * self._margins
        # Only differences between classes matter, and zeros and short numbers keep the file small.
        weights = np.round(weights - weights[:, :1], DECIMALS) + 0.0
        telling = weights.any(axis=1)
        with_text, without = component_weights[-1] * _presence(written, blank)
        return TextTerm(
            likelihood=f"weighted {self._counts.plan.tokens}",
            plan=self._counts.plan,
            written=with_text.tolist(),
            blank=without.tolist() if blank.any() else None,
            tokens=self._counts.tokens.filter(telling).to_pylist(),
            weights=weights[telling].T,
        )


def fit_components(counts: TextCounts, sample: TextSample) -> TextComponents:
    plan = counts.plan
    counts = counts.commonest(plan.vocabulary, MIN_DOCUMENTS)
    unit = sum(counts.totals.written) / counts.totals.documents if counts.totals.documents else 1.0
    statistics, vocabulary = _statistics(counts, unit), HashIndex(counts.keys)
    margins = fit_margins(sample, unit, vocabulary, counts)
    folds = sample.folds()
    removed, copies = sample.removals(len(counts.classes))
    removed /= unit
    kinds = RARITIES * (LONGEST_GRAM if plan.tokens == "characters" else 1)
    held_out = np.zeros((len(folds), kinds + 2, len(counts.classes)))

    def hold_out(rows: slice) -> None:
        bags, into = Bags.of(sample.strings[rows], plan), held_out[rows]
        entries = bags.offsets, vocabulary.find(bags.keys)
        _leave_out(*entries, removed[rows], copies[rows], statistics, margins, folds[rows], into)
        into *= bags.damping[:, None, None]
        into[:, -1] = _held_out_presence(statistics, bags.letters.written, removed[rows])

    map_items(hold_out, batches(sample.strings))
    held_out -= held_out.mean(axis=2, keepdims=True)
    return TextComponents(
        held_out.transpose(1, 0, 2), counts, statistics, margins.mean(axis=0)[:-1]
    )


def _statistics(counts: TextCounts, unit: float) -> _Statistics:
    lengths = np.asarray(pc.utf8_length(counts.tokens), np.int64) - counts.plan.min_length
    return _Statistics(
        counts.amounts / unit,
        counts.documents,
        lengths * (RARITIES if counts.plan.tokens == "characters" else 0),
        np.divide(counts.totals.written, unit),
        np.divide(counts.totals.blank, unit),
    )


def _presence(written: Floats, blank: Floats) -> Floats:
    """Evidence of having text and of lacking it, for counts whose last axis is the class."""
    cells, rows = np.stack([written, blank]), written + blank
    everyone, total = cells.sum(axis=-1, keepdims=True), rows.sum(axis=-1, keepdims=True)
    usual: Floats = _log_rate(everyone, total, everyone, total)
    return np.asarray(_log_rate(cells, rows, everyone, total) - usual)


def _held_out_presence(statistics: _Statistics, written: Mask, removed: Floats) -> Floats:
    has_text = written[:, None]
    with_text, without = _presence(
        np.maximum(statistics.written - removed * has_text, 0),
        np.maximum(statistics.blank - removed * ~has_text, 0),
    )
    evidence: Floats = np.where(has_text, with_text, without)
    return evidence


def _log_rate(amount: Any, rows: Any, everyone: Any, all_rows: Any) -> Any:
    return np.log(_rate(amount, rows, everyone, all_rows))


def _rate(amount: Any, rows: Any, everyone: Any, all_rows: Any) -> Any:
    """The share of a class's rows that hold a token, for numbers or arrays.

    One average row is added to the class, which steadies small classes. Then one row in all is
    added to the share, so that a rare token says little and says it of no class in particular.
    """
    one_row = 1 / np.maximum(all_rows, 1.0)
    return (amount + everyone * one_row) / (rows + 1) + one_row


def _rarity(documents: Any) -> Any:
    return 1 * (documents > RARE) + 1 * (documents > COMMON)


_compiled_rate, _compiled_rarity = kernel(_rate), kernel(_rarity)


@kernel
def _leave_out(
    offsets: Positions,
    tokens: Positions,
    removed: Floats,
    copies: Integers,
    statistics: _Statistics,
    margins: NDArray[np.float32],
    folds: Integers,
    into: Floats,
) -> None:
    """Add up each row's tokens, with the row itself taken out of every count."""
    amounts, documents, first_components, written, _ = statistics
    # A logarithm costs as much as all the rest, so it is taken of a product of several rates.
    products, factors = np.ones(into.shape[1:]), np.zeros(into.shape[1], np.int64)
    for row in range(len(removed)):
        class_rows = np.maximum(written - removed[row], 0.0)
        all_rows, left = class_rows.sum(), np.empty(len(written))
        for token in tokens[offsets[row] : offsets[row + 1]]:
            if token == len(documents) or documents[token] - copies[row] < MIN_DOCUMENTS:
                continue
            component = first_components[token] + _compiled_rarity(documents[token] - copies[row])
            everyone = 0.0
            for label in range(len(written)):
                left[label] = max(amounts[token, label] - removed[row, label], 0.0)
                everyone += left[label]
            for label in range(len(written)):
                rate = _compiled_rate(left[label], class_rows[label], everyone, all_rows)
                products[component, label] *= rate
                into[row, -2, label] += margins[folds[row], token, label]
            factors[component] += 1
            if factors[component] % _MOST_FACTORS == 0:
                _add_logarithms(products[component], into[row, component])
        for component in range(len(products)):
            _add_logarithms(products[component], into[row, component])
            factors[component] = 0


@kernel
def _add_logarithms(products: Floats, sums: Floats) -> None:
    for label in range(len(products)):
        sums[label] += np.log(products[label])
        products[label] = 1.0
