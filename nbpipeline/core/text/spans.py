"""Where the tokens of a text lie: its words, or its runs of a few characters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Mask, Positions
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.text.letters import (
    APOSTROPHE,
    BLANK,
    HAN,
    LETTER,
    NUMBER,
    SPACE,
    SYMBOL,
    Letters,
    decode,
)

LONGEST_GRAM = 4
# Chinese words, idioms included, are rarely longer.
LONGEST_SPACED_WORD = 4


class Spans(NamedTuple):
    """Token j is starts[j]:ends[j] of the letters. Row i has tokens offsets[i]:offsets[i + 1]."""

    starts: Positions
    ends: Positions
    offsets: Positions


def grams(letters: Letters, min_length: int = 1) -> Spans:
    """Every run of `min_length` to LONGEST_GRAM characters, spaces and punctuation included."""
    return Spans(*_grams(letters.offsets, min_length, max(min_length, LONGEST_GRAM)))


def words(letters: Letters, min_length: int = 1) -> Spans:
    """Runs of letters, Chinese words, numbers, and symbols such as £ or an emoji.

    A number is kept whatever `min_length` is.
    """
    kinds = letters.kinds.copy()
    inside = (letters.codes[1:-1] == APOSTROPHE) & (kinds[:-2] == LETTER) & (kinds[2:] == LETTER)
    kinds[1:-1][inside] = LETTER
    # Position i is an edge if a word cannot run on from i - 1 to i.
    edge = kinds == SYMBOL
    edge[1:] |= kinds[1:] != kinds[:-1]
    if (kinds == HAN).any():
        edge[_segment(letters)] = True
    edges = np.flatnonzero(edge).astype(np.int32)
    starts, ends = edges[:-1], edges[1:]
    kind = kinds.take(starts)
    kept = np.flatnonzero((kind >= SYMBOL) & ((ends - starts >= min_length) | (kind == NUMBER)))
    starts, ends = starts.take(kept), ends.take(kept)
    return Spans(starts, ends, np.searchsorted(starts, letters.offsets).astype(np.int32))


def _segment(letters: Letters) -> NDArray[np.intp]:
    """Where the segmenter starts a word. It is called once, on all runs of Chinese together."""
    import rjieba

    chinese = (letters.kinds == HAN) & _unsegmented(letters.kinds, letters.offsets)
    with_gaps = np.flatnonzero(chinese | np.roll(chinese, 1))
    pieces = rjieba.cut(decode(np.where(chinese, letters.codes, BLANK)[with_gaps]))
    lengths = np.fromiter(map(len, pieces), np.intp, len(pieces))
    return with_gaps.take(np.cumsum(lengths) - lengths)


@kernel
def _unsegmented(kinds: NDArray[np.uint8], offsets: Positions) -> Mask:
    """False throughout a row whose Chinese is already in words: short runs with spaces between."""
    unsegmented = np.empty(len(kinds), np.bool_)
    for row in range(len(offsets) - 1):
        run = longest = 0
        spaced = False
        for at in range(offsets[row] + 1, offsets[row + 1] - 1):
            spaced |= run > 0 and kinds[at] == SPACE and kinds[at + 1] == HAN
            run = run + 1 if kinds[at] == HAN else 0
            longest = max(longest, run)
        unsegmented[offsets[row] : offsets[row + 1]] = not spaced or longest > LONGEST_SPACED_WORD
    return unsegmented


@kernel
def _grams(rows: Positions, shortest: int, longest: int) -> tuple[Positions, Positions, Positions]:
    starts = np.empty(rows[-1] * (longest - shortest + 1), np.int32)
    ends = np.empty_like(starts)
    offsets = np.zeros_like(rows)
    size = 0
    for row in range(len(rows) - 1):
        for length in range(shortest, longest + 1):
            for start in range(rows[row], rows[row + 1] - length + 1):
                starts[size], ends[size] = start, start + length
                size += 1
        offsets[row + 1] = size
    return starts[:size], ends[:size], offsets
