"""Rows of text as bags of tokens."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nbpipeline.core.numeric.arrays import Floats, Keys, Positions
from nbpipeline.core.numeric.hash_index import HashIndex, distinct
from nbpipeline.core.text.letters import Letters, Strings, spell
from nbpipeline.core.text.plan import TextPlan
from nbpipeline.core.text.spans import Spans, grams, words
from nbpipeline.core.text.vocabulary import span_keys


@dataclass(frozen=True)
class Bags:
    """One entry per row and distinct token. Row i has the entries offsets[i]:offsets[i + 1]."""

    letters: Letters
    spans: Spans
    # The span where each entry's token first occurs in its row.
    firsts: Positions
    keys: Keys
    counts: Positions
    offsets: Positions

    @classmethod
    def of(cls, strings: Strings, plan: TextPlan) -> Self:
        letters = Letters.of(strings)
        spans = (words if plan.tokens == "words" else grams)(letters, plan.min_length)
        keys = span_keys(letters.codes, spans.starts, spans.ends)
        firsts, counts, offsets = distinct(keys, spans.offsets)
        return cls(letters, spans, firsts, keys.take(firsts), counts, offsets)

    def each(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """A row's value, once for each of its entries."""
        return np.repeat(per_row, np.diff(self.offsets))

    def spelt(self, entries: Positions) -> pa.StringArray:
        spans = self.firsts.take(entries)
        return spell(self.letters.codes, self.spans.starts.take(spans), self.spans.ends.take(spans))

    @property
    def damping(self) -> Floats:
        """Per row, one over the root of its distinct tokens, since they repeat one another."""
        return 1 / np.sqrt(np.maximum(np.diff(self.offsets), 1))

    def matrix(self, vocabulary: HashIndex, plan: TextPlan, idf: Floats | None = None) -> csr_array:
        """Rows by tokens, counted as the plan says. The last column takes the unknown tokens."""
        columns = vocabulary.find(self.keys)
        shape = (len(self.offsets) - 1, len(vocabulary) + 1)
        if plan.default:
            values = self.each(self.damping)
        elif plan.counting == "presence":
            values = np.ones(len(columns))
        elif idf is None:
            values = self.counts.astype(np.float64)
        else:
            values = self.counts * idf.take(columns)
            squares = np.bincount(self.each(np.arange(shape[0])), values**2, shape[0])
            values /= self.each(np.sqrt(np.where(squares > 0, squares, 1)))
        return csr_array((values, columns, self.offsets), shape)
