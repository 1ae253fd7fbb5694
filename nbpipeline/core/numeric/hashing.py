"""Hashes of rows that depend on their values alone, not on the process, batch or encoding."""

from typing import Any

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Keys, encoded, numbers, whole
from nbpipeline.core.numeric.parallel import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MISSING = np.float64("nan").view(np.uint64)
_BYTE_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
_SIGNLESS, _INFINITY = np.uint64(2**63 - 1), np.float64("inf").view(np.uint64)
# Hashing text takes ten times its size in memory.
_BLOCK_BYTES = 1 << 20


def row_keys(table: pa.Table) -> Keys:
    """A well-mixed 64-bit hash of each row. Null and NaN hash alike, as do 0.0 and -0.0."""
    keys = np.full(table.num_rows, GOLDEN)
    for column, kind in zip(table.columns, table.schema.types, strict=True):
        if pa.types.is_floating(kind.value_type if pa.types.is_dictionary(kind) else kind):
            _absorb_floats(keys, numbers(column).view(np.uint64))
        else:
            keys = _absorbed(keys, _words_of(column))
    return mix(keys)


def mix(keys: Keys) -> Keys:
    """SplitMix64's finaliser: one-to-one, and every bit in moves every bit out."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _absorbed(keys: Any, words: Any) -> Any:
    """The keys after one more column, for numbers or arrays."""
    keys = keys ^ words
    return (keys ^ (keys >> np.uint64(32))) * GOLDEN


_compiled_absorbed = kernel(_absorbed)


@kernel
def _absorb_floats(keys: Keys, bits: Keys) -> None:
    """Floats are most of a table's cells. Ids are not floats, so hashing those needs no kernel."""
    for row in range(len(keys)):
        size = bits[row] & _SIGNLESS
        word = _MISSING if size > _INFINITY else bits[row] if size else size
        keys[row] = _compiled_absorbed(keys[row], word)


def _words_of(column: Any) -> Keys:
    """One 64-bit word for each row of a column that holds no floats."""
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return _integer_words(column)
    levels, positions = encoded(column)
    is_text = pa.types.is_string(levels.type) or pa.types.is_large_string(levels.type)
    if is_text or not pa.types.is_dictionary(column.type):
        level_words = _string_words(levels.cast(pa.large_string()))
    else:
        level_words = _words_of(levels)
    return np.append(level_words, _MISSING).take(positions)


def _integer_words(column: Any) -> Keys:
    values = whole(column).cast(pa.int64(), safe=False).fill_null(int(_MISSING))
    words: Keys = values.to_numpy().view(np.uint64)
    return words


def _string_words(strings: Any) -> Keys:
    """Each string's bytes, eight at a time, mixed with their position and summed."""
    if len(strings) == 0:
        return np.empty(0, np.uint64)
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    if len(strings) > 1 and offsets[-1] - offsets[0] > _BLOCK_BYTES:
        half = len(strings) // 2
        return np.append(_string_words(strings[:half]), _string_words(strings[half:]))
    padded, offsets = data[offsets[0] : offsets[-1]].to_pybytes() + bytes(8), offsets - offsets[0]
    word_at_byte = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))

    lengths = np.diff(offsets)
    counts = lengths // 8 + 1
    firsts = np.cumsum(counts) - counts
    within = 8 * (np.arange(counts.sum()) - np.repeat(firsts, counts))
    left = np.repeat(lengths, counts) - within
    words = word_at_byte[np.repeat(offsets[:-1], counts) + within] & _BYTE_MASKS[left.clip(max=8)]
    sums = np.add.reduceat(mix(words + (left + 1).astype(np.uint64) * GOLDEN), firsts)
    return np.where(strings.is_null().to_numpy(zero_copy_only=False), _MISSING, sums)
