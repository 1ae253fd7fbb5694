"""A number column's fine histogram, per class.

Each float is keyed by the integer that sorts as it does, and low bits are dropped until few
enough buckets are occupied. The buckets therefore depend on the set of values alone, so merges
agree in any order, and a column with few distinct values is kept exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats, Integers, Keys, ratio, read_only
from nbpipeline.core.numeric.hashing import GOLDEN
from nbpipeline.core.numeric.parallel import kernel

# Larger values, such as a sentinel of 1.8e308, count as this, whose square is still finite.
LARGEST = 1e100
MOST_NEGATIVE_CODES, FEWEST_AMOUNTS = 5, 8

BUCKETS, FEWEST_BUCKETS = 2048, 512
# The most buckets x classes of an ordinary histogram.
MOST_CELLS = 1 << 16

_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class Histogram:
    """`weights`, `means` and squared `deviations` are (buckets, classes), in ascending order.

    NaN and infinite values count as `missing`. The `special` values are codes and not amounts, so
    they are in no bucket; `special_weights` is (special values, classes).
    """

    limit: int
    shift: int
    keys: Keys
    weights: Floats
    means: Floats
    deviations: Floats
    missing: Floats
    special: tuple[float, ...]
    special_weights: Floats

    @classmethod
    def of(
        cls,
        values: Floats,
        codes: Integers,
        weights: Floats,
        classes: int,
        limit: int,
        special: tuple[float, ...] = (),
    ) -> Self:
        apart = np.zeros((len(special), classes))
        for counts, value in zip(apart, special, strict=True):
            counts += np.bincount(codes, weights * (found := values == value), classes)
            values, weights = read_only(np.where(found, np.nan, values)), weights * ~found
        most = _most_buckets(limit, classes)
        room, shift = min(2 * most, len(values)) + 1, 0
        while True:
            slots = np.full(8 << room.bit_length(), -1, np.int32)
            keys, cells = np.empty(room, np.uint64), np.zeros((room + 1, classes, 4))
            used = _tally(values, codes, weights, shift, slots, keys, cells)
            order = np.argsort(keys[:used])
            if used < room:
                break
            shift += _bits_to_drop(keys[order], most)
        missing = cells[-1, :, 0]
        mass, anchors, sums, squares = np.moveaxis(cells[order], 2, 0)
        offsets = ratio(sums, mass)
        deviations = np.maximum(squares - sums * offsets, 0)
        fine = cls(
            limit, shift, keys[order], mass, anchors + offsets, deviations, missing, special, apart
        )
        return cls.merge([fine])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        limit, shift = parts[0].limit, max(part.shift for part in parts)
        keys = np.concatenate([part.keys >> np.uint64(shift - part.shift) for part in parts])
        dropped = _bits_to_drop(np.sort(keys), _most_buckets(limit, len(parts[0].missing)))
        keys, buckets = np.unique(keys >> np.uint64(dropped), return_inverse=True)
        weights, means, deviations = pooled = np.zeros((3, len(keys), len(parts[0].missing)))
        _pool(
            pooled,
            buckets,
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.deviations for part in parts]),
        )
        missing = np.sum([part.missing for part in parts], axis=0)
        apart = parts[0].special, np.sum([part.special_weights for part in parts], axis=0)
        return cls(limit, shift + dropped, keys, weights, means, deviations, missing, *apart)

    @property
    def settings(self) -> str:
        special = "".join(f", with the special value {value!r}" for value in self.special)
        return f"a number in up to {self.limit:,} buckets{special}"

    def mapped(self, classes: Floats) -> Self:
        """With class i's rows moved to class j and their weights multiplied by `classes[i, j]`."""
        weights = self.weights @ classes
        used = weights.any(axis=1)
        return replace(
            self,
            keys=self.keys[used],
            weights=weights[used],
            means=self.means[used] @ (classes > 0),
            deviations=self.deviations[used] @ classes,
            missing=self.missing @ classes,
            special_weights=self.special_weights @ classes,
        )

    def with_negative_codes(self) -> Self:
        """Treat a few negative whole numbers below a column of amounts as special values.

        Values that lead up to zero, as -2 and -1 do, are more likely the tail of the amounts.
        """
        count = int((self.centres < 0).sum())
        if not 0 < count <= MOST_NEGATIVE_CODES or len(self.keys) - count < FEWEST_AMOUNTS:
            return self
        codes = self.centres[:count].round()
        exact = (
            np.allclose(self.centres[:count], codes, 1e-12, 0) and not self.deviations[:count].any()
        )
        if not exact or (count > 1 and codes[-2] == -2):
            return self
        rest = {
            name: getattr(self, name)[count:] for name in ("keys", "weights", "means", "deviations")
        }
        apart = np.vstack([self.special_weights, self.weights[:count]])
        return replace(
            self, special=(*self.special, *codes.tolist()), special_weights=apart, **rest
        )

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that each bucket can hold."""
        lowest = self.keys << np.uint64(self.shift)
        return _value_of(lowest), _value_of(lowest + np.uint64((1 << self.shift) - 1))

    @cached_property
    def centres(self) -> Floats:
        """Each bucket's mean over all classes."""
        shares = ratio(self.weights, self.weights.sum(axis=1, keepdims=True))
        return read_only(np.clip((shares * self.means).sum(axis=1), *self.bounds))

    @property
    def whole(self) -> bool:
        """Whether the values are known to be whole numbers."""
        return self.shift == 0 and bool((self.centres == np.floor(self.centres)).all())

    def to_table(self) -> pa.Table:
        """One row a bucket, after those for the settings and missing values, and special values."""
        header = np.uint64(len(self.special) << 40 | self.limit << 8 | self.shift)
        columns = {
            "key": np.hstack([header, np.array(self.special, float).view(np.uint64), self.keys])
        }
        apart = np.vstack([self.missing, self.special_weights])
        for name, first in ("weights", apart), ("means", 0 * apart), ("deviations", 0 * apart):
            cells = np.append(first, getattr(self, name))
            columns[name] = pa.FixedSizeListArray.from_arrays(cells, len(self.missing))
        return pa.table(columns)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        keys = table["key"].to_numpy()
        weights, means, deviations = (
            column.chunk(0).values.to_numpy().reshape(len(keys), -1) for column in table.columns[1:]
        )
        first, (limit, shift) = 1 + (int(keys[0]) >> 40), divmod(int(keys[0]) % (1 << 40), 1 << 8)
        buckets = keys[first:], weights[first:], means[first:], deviations[first:]
        special = tuple(keys[1:first].view(float).tolist())
        return cls(limit, shift, *buckets, weights[0], special, weights[1:first])


def _most_buckets(limit: int, classes: int) -> int:
    """It never rises with the classes, which a merge can only add to. A finer `limit` stands."""
    return limit if limit > BUCKETS else min(limit, max(MOST_CELLS // classes, FEWEST_BUCKETS))


def _value_of(keys: Keys) -> Floats:
    values: Floats = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    return values


def _bits_to_drop(sorted_keys: Keys, limit: int) -> int:
    """The fewest low bits to drop so that at most `limit` keys differ."""
    if len(sorted_keys) <= limit:
        return 0
    # Two neighbours stay apart for as long as the highest bit in which they differ is kept.
    differences = sorted_keys[1:] ^ sorted_keys[:-1]
    return int(np.partition(differences, -limit)[-limit]).bit_length()


@kernel
def _pool(
    pooled: Floats, buckets: Integers, weights: Floats, means: Floats, deviations: Floats
) -> None:
    """Chan, Golub and LeVeque's update of weight, mean and squared deviation, bucket by bucket."""
    for row, bucket in enumerate(buckets):
        for code in range(weights.shape[1]):
            weight, before = weights[row, code], pooled[0, bucket, code]
            if weight > 0:
                gap = means[row, code] - pooled[1, bucket, code]
                share = weight / (before + weight)
                pooled[0, bucket, code] += weight
                pooled[1, bucket, code] += gap * share
                pooled[2, bucket, code] += deviations[row, code] + before * share * gap * gap


@kernel
def _tally(
    values: Floats,
    codes: Integers,
    weights: Floats,
    shift: int,
    slots: Integers,
    keys: Keys,
    cells: Floats,
) -> int:
    """Fill `keys` and `cells` in one pass, through the hash table `slots`; stop if they are full.

    A cell holds its weight, its first value, and the sums of distances and squared distances from
    that value, which keep their precision however far from zero it lies. The last cells are for
    missing values. Returns the number of keys.
    """
    last_slot, spare_bits = len(slots) - 1, np.uint64(64 - round(math.log2(len(slots))))
    used = 0
    for row in range(len(values)):
        value, code, weight = values[row] + 0.0, codes[row], weights[row]
        if not np.isfinite(value):
            cells[-1, code, 0] += weight
            continue
        value = min(max(value, -LARGEST), LARGEST)
        word = np.float64(value).view(np.int64)
        key = (np.uint64(word ^ (word >> 63)) ^ (_SIGN & ~np.uint64(word))) >> np.uint64(shift)
        slot = np.int64(((key ^ (key >> np.uint64(32))) * GOLDEN) >> spare_bits)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & last_slot
        if slots[slot] < 0:
            slots[slot], keys[used] = used, key
            used += 1
            if used == len(keys):
                break
        bucket = slots[slot]
        if cells[bucket, code, 0] == 0:
            cells[bucket, code, 1] = value
        distance = value - cells[bucket, code, 1]
        cells[bucket, code, 0] += weight
        cells[bucket, code, 2] += weight * distance
        cells[bucket, code, 3] += weight * distance * distance
    return used
