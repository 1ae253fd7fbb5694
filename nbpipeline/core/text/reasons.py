"""From the evidence of tokens to the words that a reader would point at."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nbpipeline.core.numeric.arrays import Floats, Positions
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.letters import Letters, spell
from nbpipeline.core.text.plan import TextPlan
from nbpipeline.core.text.spans import Spans, words
from nbpipeline.core.text.vocabulary import span_keys

WORDS_NAMED = 3
LONGEST_NAMED = 30
# A word is named only if it contributes at least this share of what the row's strongest does.
WORTH_NAMING = 0.2


@dataclass(frozen=True)
class WordContributions:
    """Each row's distinct words. A token's evidence is shared among the words that it overlaps."""

    letters: Letters
    spans: Spans
    contributions: Floats

    @classmethod
    def of(
        cls, bags: Bags, plan: TextPlan, matrix: csr_array, weights: Floats, directions: Floats
    ) -> Self:
        letters = bags.letters
        starts, ends, offsets = bags.spans if plan.tokens == "words" else words(letters)
        rows = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint64), np.diff(offsets))
        met = HashIndex(span_keys(letters.codes, starts, ends) + rows)
        word_at = _word_at(len(letters.codes), starts, ends, met.numbers)
        contrasts = np.array(directions, np.float64, order="C")
        token_contributions = _contributions(
            bags.offsets, matrix.indices, matrix.data, weights, contrasts
        )
        tokens = bags.spans.starts.take(bags.firsts), bags.spans.ends.take(bags.firsts)
        kept = np.searchsorted(met.firsts, offsets).astype(np.int32)
        spans = Spans(starts.take(met.firsts), ends.take(met.firsts), kept)
        return cls(letters, spans, _share(token_contributions, *tokens, word_at, len(met)))

    def words(self, chosen: Positions | slice = slice(None)) -> pa.StringArray:
        """Words as a reader sees them: in quotes and in the writer's script, or `a number`."""
        starts, ends = self.spans.starts[chosen], self.spans.ends[chosen]
        spelt = spell(self.letters.shown, starts, np.minimum(ends, starts + LONGEST_NAMED))
        closing = pc.if_else(ends - starts > LONGEST_NAMED, '…"', '"')
        quoted = pc.binary_join_element_wise('"', spelt, closing, "")
        return pc.if_else(pc.equal(spelt, "0"), "a number", quoted)

    def phrases(self) -> pa.StringArray:
        chosen, offsets = _strongest(self.contributions, self.spans.offsets)
        listed = pc.binary_join(pa.ListArray.from_arrays(offsets, self.words(chosen)), ", ")
        named = pc.if_else(np.diff(offsets) > 0, listed, "no telling words")
        phrases = pc.binary_join_element_wise("has", named, " ")
        return pc.if_else(self.letters.written, phrases, "is missing")


@kernel
def _word_at(letters: int, starts: Positions, ends: Positions, numbers: Positions) -> Positions:
    """The word that each letter belongs to, or -1."""
    word_at = np.full(letters, -1, np.int32)
    for span, number in enumerate(numbers):
        word_at[starts[span] : ends[span]] = number
    return word_at


@kernel
def _contributions(
    offsets: Positions, tokens: Positions, values: Floats, weights: Floats, directions: Floats
) -> Floats:
    contributions = np.zeros(len(tokens))
    for row in range(len(directions)):
        for label, sign in enumerate(directions[row]):
            if sign:
                for entry in range(offsets[row], offsets[row + 1]):
                    contributions[entry] += sign * values[entry] * weights[tokens[entry], label]
    return contributions


@kernel
def _share(
    token_contributions: Floats, starts: Positions, ends: Positions, word_at: Positions, count: int
) -> Floats:
    contributions = np.zeros(count)
    for entry, contribution in enumerate(token_contributions):
        in_words = 0
        for at in range(starts[entry], ends[entry]):
            in_words += word_at[at] >= 0
        for at in range(starts[entry], ends[entry]):
            if word_at[at] >= 0:
                contributions[word_at[at]] += contribution / in_words
    return contributions


@kernel
def _strongest(contributions: Floats, offsets: Positions) -> tuple[Positions, Positions]:
    """The words to name in each row, the strongest first, and the rows' offsets among them."""
    left = contributions.copy()
    chosen, kept = np.empty(len(contributions), np.int32), np.zeros_like(offsets)
    size = 0
    for row in range(len(offsets) - 1):
        start, stop, least = offsets[row], offsets[row + 1], 0.0
        for _ in range(min(WORDS_NAMED, stop - start)):
            best = start + left[start:stop].argmax()
            if left[best] <= least:
                break
            least = max(least, WORTH_NAMING * left[best])
            chosen[size], left[best] = best, 0.0
            size += 1
        kept[row + 1] = size
    return chosen[:size], kept
