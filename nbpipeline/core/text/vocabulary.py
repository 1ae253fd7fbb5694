"""Tokens as 64-bit keys, and the table that numbers them.

A token never becomes a Python string, which is where the time of other vectorisers goes.
"""

from typing import Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.text.letters import Codes, Positions, code_points

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_FREE = -1


class Vocabulary:
    """Numbers distinct keys in the order met. `firsts[i]` is where key number i was first met."""

    def __init__(self, keys: Keys) -> None:
        self._slots, self._keys, self.firsts, self.numbers = _number(keys)

    @classmethod
    def of(cls, tokens: pa.Array) -> Self:
        return cls(token_keys(tokens))

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, keys: Keys) -> Positions:
        """Each key's number, or len(self) for a key that is not here."""
        return _find(self._slots, self._keys, keys)


def token_keys(tokens: pa.Array) -> Keys:
    """The keys of tokens that are spelt out, as stored counts and models have them."""
    codes, ends = code_points(tokens)
    return span_keys(codes, ends - np.diff(ends, prepend=np.int32(0)), ends)


@kernel
def span_keys(codes: Codes, starts: Positions, ends: Positions) -> Keys:
    keys = np.empty(len(starts), np.uint64)
    for span in range(len(starts)):
        key = _GOLDEN_RATIO
        for at in range(starts[span], ends[span]):
            key = (key ^ np.uint64(codes[at])) * _GOLDEN_RATIO
            key ^= key >> _HALF
        keys[span] = key
    return keys


@kernel
def distinct(keys: Keys, offsets: Positions) -> tuple[Positions, Positions, Positions]:
    """Each row's distinct keys: where they first occur, how often, and the rows' new offsets."""
    firsts, counts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    kept = np.zeros_like(offsets)
    size = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        slots, seen, found = _table(2 * (stop - start)), np.empty(stop - start, np.uint64), 0
        for at in range(start, stop):
            slot = _slot(slots, seen, keys[at])
            if slots[slot] == _FREE:
                slots[slot], seen[found] = found, keys[at]
                firsts[size + found], counts[size + found] = at, 1
                found += 1
            else:
                counts[size + slots[slot]] += 1
        size += found
        kept[row + 1] = size
    return firsts[:size], counts[:size], kept


@kernel
def _number(keys: Keys) -> tuple[Positions, Keys, Positions, Positions]:
    slots, seen, size = _table(len(keys)), np.empty_like(keys), 0
    firsts, numbers = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    for at, key in enumerate(keys):
        slot = _slot(slots, seen, key)
        if slots[slot] == _FREE:
            slots[slot], seen[size], firsts[size] = size, key, at
            size += 1
        numbers[at] = slots[slot]
    return slots, seen[:size], firsts[:size], numbers


@kernel
def _find(slots: Positions, seen: Keys, keys: Keys) -> Positions:
    numbers = np.empty(len(keys), np.int32)
    for at, key in enumerate(keys):
        number = slots[_slot(slots, seen, key)]
        numbers[at] = len(seen) if number == _FREE else number
    return numbers


@kernel
def _table(keys: int) -> Positions:
    """Free slots, a power of two of them, that `keys` keys fill at most half of."""
    size = 2
    while size < 2 * keys:
        size *= 2
    return np.full(size, _FREE, np.int32)


@kernel
def _slot(slots: Positions, seen: Keys, key: np.uint64) -> np.int64:
    """The slot that holds the number of `key`, or the free one where it belongs."""
    mask = len(slots) - 1
    slot = np.int64(key) & mask
    while slots[slot] != _FREE and seen[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot
