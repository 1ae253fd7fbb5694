"""Hashes of rows that depend on their values alone, not on the process, batch or encoding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Keys, encoded, numbers, whole

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MISSING = np.float64("nan").view(np.uint64)
_BYTE_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
# Small enough that a block's keys stay in the processor's cache from column to column.
_BLOCK_ROWS = 1 << 15
# Hashing text takes ten times its size in memory.
_BLOCK_BYTES = 1 << 20


def row_keys(table: pa.Table) -> Keys:
    """A well-mixed 64-bit hash of each row. Null and NaN hash alike, as do 0.0 and -0.0."""
    keys = np.full(table.num_rows, GOLDEN)
    columns = [_words_of(column) for column in table.columns]
    for start in range(0, len(keys), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = keys[rows]
        for words in columns:
            block ^= words(rows)
            block ^= block >> 32
            block *= GOLDEN
        block[:] = mix(block)
    return keys


def mix(keys: Keys) -> Keys:
    """SplitMix64's finaliser: one-to-one, and every bit in moves every bit out."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _words_of(column: Any) -> Callable[[slice], Keys]:
    """A function that gives one 64-bit word for each of the column's rows in a slice."""
    if pa.types.is_floating(column.type):
        return lambda rows: _float_words(column[rows])
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return lambda rows: _integer_words(column[rows])
    levels, positions = encoded(column)
    is_text = pa.types.is_string(levels.type) or pa.types.is_large_string(levels.type)
    if is_text or not pa.types.is_dictionary(column.type):
        level_words = _string_words(levels.cast(pa.large_string()))
    else:
        level_words = _words_of(levels)(slice(None))
    words = np.append(level_words, _MISSING)
    return lambda rows: words.take(positions[rows])


def _float_words(column: Any) -> Keys:
    values = numbers(column) + 0.0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)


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
