"""A bounded sample of each class's rows that does not depend on their order.

A class keeps the distinct rows with the smallest hashes, each with the number of its copies. A row
that is in the merged sample was in the sample of every part that held it, so that number is exact.
A very common row would make the sample swing on whether its one hash is small, so it is kept
whatever its hash, and stands for itself alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.arrays import Floats, Integers, Keys, Mask, plain

MOST_ROWS = 1 << 15
MOST_CELLS = 1 << 23
FEWEST_CLASS_ROWS = 256
# A row is common from this share of its class. It is tracked from a far smaller share, so that
# parts in which it happens to be scarcer still count its copies.
COMMON_SHARE = 1 / 1024
TRACKED_SHARE = COMMON_SHARE / 8


class Sample(NamedTuple):
    """Rows whose `weights` add up, within each class, to the weight of all its rows."""

    table: pa.Table
    labels: Any
    weights: Floats


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Distinct rows in order of class code and key. A row's weight is that of all its copies."""

    table: pa.Table
    codes: Integers
    keys: Keys
    copies: Floats
    weights: Floats

    @classmethod
    def empty(cls, table: pa.Table) -> Self:
        none = np.zeros(0)
        return cls(plain(table[:0]), none.astype(np.int32), none.astype(np.uint64), none, none)

    @classmethod
    def of(
        cls, table: pa.Table, codes: Integers, keys: Keys, weights: Floats, rows: Floats
    ) -> Self:
        """`rows` is the number of rows in each class."""
        limit = _class_limit(len(rows), table.num_columns)
        members = [np.flatnonzero(codes == code) for code in range(len(rows))]
        near = np.concatenate([own[_candidates(keys[own], limit)] for own in members])
        ones = np.ones(len(near))
        found = cls(plain(table.take(near)), codes[near], keys[near], ones, weights[near])
        return cls.merge([found], rows)

    @classmethod
    def merge(cls, parts: Sequence[Self], rows: Floats) -> Self:
        codes = np.concatenate([part.codes for part in parts])
        keys = np.concatenate([part.keys for part in parts])
        copies = np.concatenate([part.copies for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        order = np.argsort(keys)
        order = order[np.argsort(codes[order].astype(np.uint16), kind="stable")]
        codes, keys = codes[order], keys[order]
        starts = np.flatnonzero(_starts_run(keys) | _starts_run(codes))
        copies, weights = (np.add.reduceat(each[order], starts) for each in (copies, weights))

        table = pa.concat_tables([part.table for part in parts])
        codes, keys = codes[starts], keys[starts]
        kept = _among_smallest(codes, _class_limit(len(rows), table.num_columns))
        kept |= _reach(copies, rows[codes], TRACKED_SHARE)
        table = table.take(order[starts[kept]]).combine_chunks()
        return cls(table, codes[kept], keys[kept], copies[kept], weights[kept])

    def take(self, rows: Integers) -> Self:
        codes, keys = self.codes[rows], self.keys[rows]
        return type(self)(self.table.take(rows), codes, keys, self.copies[rows], self.weights[rows])

    def drawn(self, rows: Floats, totals: Floats) -> tuple[Self, Floats]:
        """The fair sample, and its weights raised so that each class's add up to `totals`."""
        common = _reach(self.copies, rows[self.codes], COMMON_SHARE)
        limit = _class_limit(len(rows), self.table.num_columns)
        kept = common | _among_smallest(self.codes, limit)
        fair = self if kept.all() else self.take(np.flatnonzero(kept))
        common = common[kept]
        certain = np.bincount(fair.codes, fair.weights * common, len(rows))
        chanced = np.bincount(fair.codes, fair.weights * ~common, len(rows))
        factors = np.maximum((totals - certain) / np.where(chanced > 0, chanced, np.inf), 1)
        return fair, fair.weights * np.where(common, 1, factors[fair.codes])

    def expanded(self, weights: Floats, classes: tuple[str, ...]) -> Sample:
        """With each row repeated for its copies, or for a share of them in a large class."""
        limit = _class_limit(len(classes), self.table.num_columns)
        stands_for = self.copies * weights / self.weights
        rates = limit / np.maximum(np.bincount(self.codes, stands_for), limit)
        repeats = np.clip(np.rint(stands_for * rates[self.codes]), 1, np.ceil(self.copies))
        rows = np.repeat(np.arange(len(weights)), repeats.astype(int))
        table = self.table if len(rows) == len(weights) else self.table.take(rows)
        labels = pa.array(classes, pa.string()).take(self.codes[rows])
        return Sample(table, labels, (weights / repeats)[rows])

    def mapped(self, classes: Floats) -> Self:
        """With class i's rows moved to class j and their weights multiplied by `classes[i, j]`."""
        factors = classes.max(axis=1)[self.codes]
        codes = classes.argmax(axis=1).astype(np.int32)[self.codes]
        moved = replace(self, codes=codes, weights=self.weights * factors)
        return moved if factors.all() else moved.take(np.flatnonzero(factors))

    def to_tables(self) -> tuple[pa.Table, pa.Table]:
        names = ("codes", "keys", "copies", "weights")
        return self.table, pa.table({name: getattr(self, name) for name in names})

    @classmethod
    def from_tables(cls, table: pa.Table, bookkeeping: pa.Table) -> Self:
        return cls(table, *(column.to_numpy() for column in bookkeeping.columns))


def _class_limit(classes: int, columns: int) -> int:
    # It never rises with the number of classes, which a merge can only increase.
    rows = min(MOST_ROWS, MOST_CELLS // max(columns, 1))
    return max(rows // max(classes, 2), FEWEST_CLASS_ROWS)


def _reach(copies: Floats | Integers, class_rows: Floats | int, share: float) -> Mask:
    return (copies > 1) & (copies >= share * class_rows)


def _starts_run(values: Keys | Integers) -> Mask:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _among_smallest(sorted_codes: Integers, limit: int) -> Mask:
    smallest = np.ones(len(sorted_codes), bool)
    smallest[limit:] = sorted_codes[limit:] != sorted_codes[:-limit]
    return smallest


def _candidates(keys: Keys, limit: int) -> Mask:
    """Which of one class's rows its reservoir will keep, found without moving any."""
    if len(keys) <= limit:
        return np.ones(len(keys), bool)
    distinct, copies = np.unique(keys, return_counts=True)
    tracked = distinct[limit:][_reach(copies[limit:], len(keys), TRACKED_SHARE)]
    wanted: Mask = keys <= distinct[:limit][-1]
    return wanted | np.isin(keys, tracked) if len(tracked) else wanted
