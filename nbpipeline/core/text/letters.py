"""Raw strings to normalised code points, a batch at a time."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from sys import maxunicode
from typing import Any, Self, TypeAlias
from unicodedata import category, name, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.arrays import Mask
from nbpipeline.core.parallel import kernel

Strings: TypeAlias = pa.Array | pa.ChunkedArray
Codes = NDArray[np.uint32]
Positions = NDArray[np.int32]

UNMET, INVISIBLE, SPACE, PUNCTUATION, SYMBOL, NUMBER, LETTER, HAN = range(8)
BLANK, ZERO, APOSTROPHE = map(ord, " 0'")

LONGEST_TEXT = 1_000_000
# A batch's tokens then stay near the processor's cache.
BATCH_BYTES = 1 << 18

# Filled in as characters are met: classifying all of Unicode would take seconds.
_KINDS = np.zeros(maxunicode + 1, np.uint8)
_FOLDED = np.zeros(maxunicode + 1, np.uint32)
_KINDS[[BLANK, ZERO]], _FOLDED[[BLANK, ZERO]] = (SPACE, NUMBER), (BLANK, ZERO)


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
        # Composing last is faster than asking for NFKC, and mends what case folding splits.
        rows = [
            normalize("NFC", normalize("NFKD", text[:LONGEST_TEXT]).casefold()) if text else ""
            for text in strings.to_pylist()
        ]
        raw = code_points("".join(rows))
        _classify(raw)
        shown, offsets = _tidy(raw, np.fromiter(map(len, rows), np.int64, len(rows)), _KINDS)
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


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def decode(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le")


def spell(codes: Codes, starts: Positions, ends: Positions) -> pa.StringArray:
    """The strings codes[start:end], without a Python object for each."""
    gathered, offsets = _gather(codes, starts, ends)
    data = pa.py_buffer(decode(gathered).encode())
    return pa.StringArray.from_buffers(len(starts), pa.py_buffer(offsets), data)


def _classify(raw: Codes) -> None:
    for code in np.unique(raw[_KINDS.take(raw) == UNMET]).tolist():
        kind = _kind(chr(code))
        # The kind is written last, as it tells other threads that the entry is ready.
        _FOLDED[code] = ord(_fold(chr(code), kind))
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
def _tidy(
    raw: Codes, lengths: NDArray[np.int64], kinds: NDArray[np.uint8]
) -> tuple[Codes, Positions]:
    tidy = np.empty(len(raw) + 2 * len(lengths), np.uint32)
    offsets = np.zeros(len(lengths) + 1, np.int32)
    read = size = 0
    for row, length in enumerate(lengths):
        tidy[size], previous = BLANK, SPACE
        size += 1
        for code in raw[read : read + length]:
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
        read += length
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
