"""How often each token occurs in each class: the mergeable summary of a text column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Floats, Integers, Keys, Positions, ratio, sums_by
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.parallel import kernel, map_items
from nbpipeline.core.results import Result
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.letters import Strings, batches
from nbpipeline.core.text.plan import TextPlan
from nbpipeline.core.text.vocabulary import token_keys
from nbpipeline.errors import DataError

# These bound the memory in use, whatever the number of rows or parts.
_BATCHES_AT_ONCE = 4
_CAPACITIES_AT_ONCE = 4


class TextTotals(Result):
    """The rows behind the counts. `written` and `blank` are weights per class."""

    plan: TextPlan
    classes: tuple[str, ...]
    documents: int
    written: tuple[float, ...]
    blank: tuple[float, ...]

    @classmethod
    def of(
        cls,
        plan: TextPlan,
        classes: tuple[str, ...],
        documents: float,
        written: Floats,
        blank: Floats,
    ) -> Self:
        return cls(
            plan=plan,
            classes=classes,
            documents=round(documents),
            written=tuple(written.tolist()),
            blank=tuple(blank.tolist()),
        )


@dataclass(frozen=True, eq=False)
class TextCounts:
    """Per token, the rows that hold it (`documents`) and its weighted `amounts` in each class.

    Tokens are in the order of their keys. While the rows hold at most `plan.capacity` distinct
    tokens, any batching, grouping and order gives the same counts. Beyond that, each merge keeps
    the tokens that are in most rows, so a token loses the occurrences in the parts that dropped it.
    """

    totals: TextTotals
    tokens: pa.StringArray
    keys: Keys
    documents: NDArray[np.int64]
    # The amounts, as small integers if they are whole. With many classes they are most of the size.
    cells: NDArray[Any]

    @property
    def amounts(self) -> Floats:
        return np.asarray(self.cells, np.float64)

    @property
    def plan(self) -> TextPlan:
        return self.totals.plan

    @property
    def settings(self) -> str:
        return f"text with {self.plan}"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.totals.classes

    @classmethod
    def of(
        cls,
        strings: Strings,
        class_codes: Integers,
        classes: tuple[str, ...],
        weights: Floats | None,
        plan: TextPlan,
    ) -> TextCounts:
        codes = class_codes.astype(np.int64)
        weighed = np.ones(len(codes)) if weights is None else weights.astype(np.float64)
        if not (counted := weighed > 0).all():
            strings, codes, weighed = strings.filter(counted), codes[counted], weighed[counted]

        def count(rows: slice) -> TextCounts:
            return _count(Bags.of(strings[rows], plan), codes[rows], classes, weighed[rows], plan)

        def parts(runs: list[slice]) -> Iterator[TextCounts]:
            for first in range(0, len(runs), _BATCHES_AT_ONCE):
                yield from map_items(count, runs[first : first + _BATCHES_AT_ONCE])

        return cls.merge(parts(batches(strings)))

    @staticmethod
    def merge(parts: Iterable[TextCounts]) -> TextCounts:
        """The sum of one or more parts."""
        waiting: list[TextCounts] = []
        for part in parts:
            if sum(len(held.keys) for held in waiting) > _CAPACITIES_AT_ONCE * part.plan.capacity:
                waiting = [_add(waiting)]
            waiting.append(part)
        return _add(waiting)

    def mapped(self, classes: Floats) -> Self:
        """Multiply class c's weights by the largest of `classes[c]`. Zero drops its rows."""
        if ((factors := classes.max(axis=1)) == 1).all():
            return self
        written, dropped = np.array(self.totals.written), factors == 0
        amounts = self.amounts
        share = 1 - ratio(amounts @ dropped, amounts.sum(axis=1))
        totals = TextTotals.of(
            self.plan,
            self.classes,
            self.totals.documents * (1 - written @ dropped / (written.sum() or 1)),
            written * factors,
            self.totals.blank * factors,
        )
        documents = np.rint(self.documents * share).astype(np.int64)
        return replace(self, totals=totals, documents=documents, cells=amounts * factors)

    def without(self, part: TextCounts) -> Self:
        """These counts less those of some of their own rows, which have the same classes."""
        numbers = HashIndex(part.keys).find(self.keys)
        totals = TextTotals.of(
            self.plan,
            self.classes,
            self.totals.documents - part.totals.documents,
            np.subtract(self.totals.written, part.totals.written).clip(0),
            np.subtract(self.totals.blank, part.totals.blank).clip(0),
        )
        documents = self.documents - np.append(part.documents, 0)[numbers]
        amounts = self.amounts - np.pad(part.amounts, [(0, 1), (0, 0)])[numbers]
        return replace(self, totals=totals, documents=documents, cells=amounts.clip(0))

    def commonest(self, most: int, min_documents: int = 1) -> Self:
        """Only the `most` tokens that are in most rows. Ties go by key, never by class."""
        kept = np.flatnonzero(self.documents >= min_documents)
        if len(kept) > most:
            kept = np.sort(kept[np.argsort(-self.documents[kept], kind="stable")[:most]])
        return self if len(kept) == len(self.keys) else self._take(kept)

    def _take(self, tokens: NDArray[np.intp]) -> Self:
        return replace(
            self,
            tokens=self.tokens.take(tokens),
            keys=self.keys.take(tokens),
            documents=self.documents.take(tokens),
            cells=self.cells.take(tokens, axis=0),
        )

    def to_table(self) -> pa.Table:
        """A row per token, after one that holds the totals as JSON."""
        offsets = np.r_[0, np.arange(len(self.keys) + 1) * len(self.classes)].astype(np.int32)
        return pa.table(
            {
                "token": pa.concat_arrays([pa.array([self.totals.model_dump_json()]), self.tokens]),
                "documents": np.r_[self.totals.documents, self.documents],
                "amounts": pa.ListArray.from_arrays(offsets, self.amounts.ravel()),
            }
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        totals = TextTotals.model_validate_json(table["token"][0].as_py())
        tokens = table["token"].cast(pa.string()).combine_chunks()[1:]
        amounts = np.array(table["amounts"].combine_chunks().flatten())
        return cls(
            totals,
            tokens,
            token_keys(tokens),
            np.array(table["documents"])[1:],
            _narrowed(amounts.reshape(len(tokens), len(totals.classes))),
        )


def _count(
    bags: Bags, codes: NDArray[np.int64], classes: tuple[str, ...], weights: Floats, plan: TextPlan
) -> TextCounts:
    """One batch's counts, with the tokens in the order met."""
    met = HashIndex(bags.keys)
    documents, amounts = np.zeros(len(met), np.int64), np.zeros((len(met), len(classes)))
    counts = np.ones_like(bags.counts) if plan.counting == "presence" else bags.counts
    _tally(bags.offsets, met.numbers, counts, codes, weights, documents, amounts)
    written = bags.letters.written
    rows = sums_by(codes, weights[:, None] * np.c_[written, ~written], len(classes)).T
    totals = TextTotals.of(plan, classes, int(written.sum()), *rows)
    return TextCounts(totals, bags.spelt(met.firsts), bags.keys[met.firsts], documents, amounts)


def _add(parts: Sequence[TextCounts]) -> TextCounts:
    if len(settings := {part.settings for part in parts}) > 1:
        raise DataError(f"These counts cannot be merged: {', and '.join(sorted(settings))}.")
    classes = tuple(sorted({label for part in parts for label in part.classes}))
    keys = np.concatenate([part.keys for part in parts])
    met = HashIndex(keys)
    documents, amounts = np.zeros(len(met), np.int64), np.zeros((len(met), len(classes)))
    written, blank = np.zeros((2, len(classes)))
    cuts = np.cumsum([len(part.keys) for part in parts])[:-1]
    for part, numbers in zip(parts, np.split(met.numbers, cuts), strict=True):
        documents[numbers] += part.documents
        for own, label in enumerate(part.classes):
            column = classes.index(label)
            amounts[:, column][numbers] += part.cells[:, own]
            written[column] += part.totals.written[own]
            blank[column] += part.totals.blank[own]
    rows = sum(part.totals.documents for part in parts)
    totals = TextTotals.of(parts[0].plan, classes, rows, written, blank)
    tokens = pa.concat_arrays([part.tokens for part in parts]).take(met.firsts)
    added = TextCounts(totals, tokens, keys.take(met.firsts), documents, _narrowed(amounts))
    return added._take(np.argsort(added.keys)).commonest(totals.plan.capacity)


def _narrowed(amounts: Floats) -> NDArray[Any]:
    if not (largest := amounts.max(initial=0)) < 2**32:
        return amounts
    whole = amounts.astype(np.min_scalar_type(int(largest)))
    return whole if np.array_equal(whole, amounts) else amounts


@kernel
def _tally(
    offsets: Positions,
    tokens: Positions,
    counts: Positions,
    codes: NDArray[np.int64],
    weights: Floats,
    documents: NDArray[np.int64],
    amounts: Floats,
) -> None:
    for row, code in enumerate(codes):
        for entry in range(offsets[row], offsets[row + 1]):
            documents[tokens[entry]] += 1
            amounts[tokens[entry], code] += weights[row] * counts[entry]
