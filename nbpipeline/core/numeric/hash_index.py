"""A hash table that numbers 64-bit keys, such as those of tokens or of a table's cells."""

import numpy as np

from nbpipeline.core.numeric.arrays import Integers, Keys, Positions
from nbpipeline.core.numeric.hashing import GOLDEN
from nbpipeline.core.numeric.parallel import kernel

_FREE = -1


class HashIndex:
    """Numbers distinct keys in the order met. `firsts[i]` is where key number i was first met."""

    def __init__(self, keys: Keys, roominess: int = 1) -> None:
        """A table with `roominess` times the usual slots has fewer collisions, and finds faster."""
        self._slots, self._keys, self.firsts, self.numbers = _number(keys, roominess)

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, keys: Keys) -> Positions:
        """Each key's number, or len(self) for a key that is not here."""
        return _find(self._slots, self._keys, keys) if len(self) else np.zeros(len(keys), np.int32)


def scrambled(numbers: Integers) -> Keys:
    """Turn distinct 64-bit integers into keys whose low bits differ, as the index needs."""
    return (numbers.view(np.uint64) * GOLDEN).byteswap(inplace=True)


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
def _number(keys: Keys, roominess: int) -> tuple[Positions, Keys, Positions, Positions]:
    slots, seen, size = _table(roominess * len(keys)), np.empty_like(keys), 0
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
    numbers, mask = np.empty(len(keys), np.int32), np.uint64(len(slots) - 1)
    for at, key in enumerate(keys):
        slot = key & mask
        # One test covers both a match and a free slot, so the processor need not guess which.
        while min(seen[np.uint32(max(slots[slot], 0))] ^ key, np.uint64(slots[slot] - _FREE)):
            slot = (slot + np.uint64(1)) & mask
        numbers[at] = min(np.uint32(slots[slot]), np.uint32(len(seen)))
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
