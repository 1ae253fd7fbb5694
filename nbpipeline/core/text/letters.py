"""Raw strings to normalised code points, a batch at a time."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from sys import maxunicode
from typing import Any, Self
from unicodedata import category, name, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Mask, Positions, whole
from nbpipeline.core.numeric.parallel import kernel

type Strings = pa.Array | pa.ChunkedArray
Codes = NDArray[np.uint32]

UNMET, INVISIBLE, SPACE, PUNCTUATION, SYMBOL, NUMBER, LETTER, HAN = range(8)
BLANK, ZERO, APOSTROPHE = map(ord, " 0'")

LONGEST_TEXT = 1_000_000
# A batch's tokens then stay near the processor's cache.
BATCH_BYTES = 1 << 18

# Filled in as characters are met: classifying all of Unicode would take seconds.
_KINDS = np.zeros(maxunicode + 1, np.uint8)
_NORMAL, _FOLDED = np.zeros((2, maxunicode + 1), np.uint32)
_KINDS[[BLANK, ZERO]] = SPACE, NUMBER
_NORMAL[[BLANK, ZERO]] = _FOLDED[[BLANK, ZERO]] = BLANK, ZERO
# In _NORMAL, a character that normalises to several or may join its neighbour.
_NEEDS_CONTEXT = 0


@dataclass(frozen=True)
class Letters:
    """Rows of text, end to end. Row i is offsets[i]:offsets[i + 1].

    A row is case-folded NFKC with "0" for each run of digits, one space for each run of white
    space, and a space at either end. A missing or blank row is empty. `codes` are what the model
    compares, with Chinese in its simplified form; `shown` keep the writer's form, for reasons.
    """

    codes: Codes
    shown: Codes
    kinds: NDArray[np.uint8]
    offsets: Positions

    @classmethod
    def of(cls, strings: Strings) -> Self:
        shown, offsets = _tidy(*_normalised(strings), _KINDS)
        return cls(_FOLDED.take(shown), shown, _KINDS.take(shown), offsets)

    @property
    def written(self) -> Mask:
        """Which rows hold any text."""
        return np.diff(self.offsets) > 0


def batches(strings: Strings) -> list[slice]:
    """Runs of rows that hold about BATCH_BYTES each. There is always at least one."""
    cuts = 1 + np.flatnonzero(np.diff(np.cumsum(sizes(strings)) // BATCH_BYTES))
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(strings)])]


def sizes(strings: Strings) -> NDArray[np.int64]:
    """Each row's bytes, with the space that it gains at either end."""
    lengths = pc.binary_length(strings.cast(pa.large_string())).fill_null(0)
    return np.asarray(lengths, np.int64) + 2


def code_points(strings: Strings) -> tuple[Codes, Positions]:
    """Strings without nulls, end to end, and where each one ends."""
    array = whole(strings).cast(pa.string())
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(array)], array), "")[0].as_py()
    codes = np.frombuffer(bytearray(joined, "utf-32-le"), np.uint32)
    return codes, np.cumsum(pc.utf8_length(array).to_numpy(), dtype=np.int32)


def decode(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le")


def spell(codes: Codes, starts: Positions, ends: Positions) -> pa.StringArray:
    """The strings codes[start:end], without a Python object for each."""
    gathered, offsets = _gather(codes, starts, ends)
    data = pa.py_buffer(decode(gathered).encode())
    return pa.StringArray.from_buffers(len(starts), pa.py_buffer(offsets), data)


def _normalised(strings: Strings) -> tuple[Codes, Positions]:
    """A table normalises most rows. The few that it cannot are passed to Python first."""
    array = whole(strings).cast(pa.string()).fill_null("")
    if array.nbytes > LONGEST_TEXT:
        array = pc.utf8_slice_codeunits(array, 0, LONGEST_TEXT)
    raw, ends = code_points(array)
    normal = _NORMAL.take(_met(raw))
    awkward = np.zeros(len(array), bool)
    awkward[np.searchsorted(ends, np.flatnonzero(normal == _NEEDS_CONTEXT), "right")] = True
    if not awkward.any():
        return normal, ends
    mended = pa.array([_normalise(text) for text in array.filter(awkward).to_pylist()])
    raw, ends = code_points(pc.replace_with_mask(array, pa.array(awkward), mended))
    normal = _NORMAL.take(_met(raw))
    return np.where(normal == _NEEDS_CONTEXT, raw, normal), ends


def _normalise(text: str) -> str:
    # Composing last mends what case folding splits.
    return normalize("NFC", normalize("NFKD", text).casefold())


def _met(codes: Codes) -> Codes:
    """The same codes, once the tables know each of them and its normal form."""
    for code in np.unique(codes[_KINDS.take(codes) == UNMET]).tolist():
        _learn(chr(code))
    return codes


def _learn(character: str) -> None:
    code, kind, normal = ord(character), _kind(character), _normalise(character)
    if len(normal) == 1 and normal != character:
        _learn(normal)
    joins = category(normal[0])[0] == "M" or name(normal[0], "").startswith("HANGUL J")
    _NORMAL[code] = _NEEDS_CONTEXT if joins or len(normal) > 1 else ord(normal)
    _FOLDED[code] = ord(_fold(character, kind))
    # The kind comes last, as it tells other threads that the entry is ready.
    _KINDS[code] = kind


def _kind(character: str) -> int:
    group, title = category(character), name(character, "")
    if group == "Cf" or title.startswith("VARIATION SELECTOR"):
        return INVISIBLE
    if group[0] == "Z" or group == "Cc":
        return SPACE
    if group == "Nd":
        return NUMBER
    if group[0] in "LMN":
        return HAN if title.startswith("CJK") else LETTER
    return SYMBOL if group in ("Sc", "So", "Cn") else PUNCTUATION


def _fold(character: str, kind: int) -> str:
    if kind == HAN:
        return str(_simplifier().convert(character))[0]
    return "'" if character == "’" else character


@cache
def _simplifier() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")


@kernel
def _tidy(normal: Codes, ends: Positions, kinds: NDArray[np.uint8]) -> tuple[Codes, Positions]:
    tidy = np.empty(len(normal) + 2 * len(ends), np.uint32)
    offsets = np.zeros(len(ends) + 1, np.int32)
    start = size = 0
    for row, end in enumerate(ends):
        tidy[size], previous = BLANK, SPACE
        size += 1
        for code in normal[start:end]:
            kind = int(kinds[code])
            if kind == INVISIBLE or (kind == previous and kind in (SPACE, NUMBER)):
                continue
            tidy[size] = BLANK if kind == SPACE else ZERO if kind == NUMBER else code
            previous = kind
            size += 1
        if previous != SPACE:
            tidy[size] = BLANK
            size += 1
        if size == offsets[row] + 1:
            size -= 1
        offsets[row + 1] = size
        start = end
    return tidy[:size], offsets


@kernel
def _gather(codes: Codes, starts: Positions, ends: Positions) -> tuple[Codes, Positions]:
    """The spans end to end, and the offsets that they will have in UTF-8."""
    gathered = np.empty((ends - starts).sum(), np.uint32)
    offsets = np.zeros(len(starts) + 1, np.int32)
    size = encoded = 0
    for span in range(len(starts)):
        for at in range(starts[span], ends[span]):
            code = gathered[size] = codes[at]
            encoded += 1 + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF)
            size += 1
        offsets[span + 1] = encoded
    return gathered, offsets
