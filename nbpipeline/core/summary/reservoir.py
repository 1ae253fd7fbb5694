"""A bounded sample of each class's rows that does not depend on their order.

This is bottom-k sampling (Cohen and Kaplan, 2007): a class keeps the distinct rows with the
smallest hashes, each with the number of its copies. A row in a merged sample was in the sample of
every part that held it, so that number is exact. A very common row is always kept and represents
only itself; otherwise the sample would depend heavily on whether that one hash is small.

Rows that share an id form a group, and are sampled together so that they can be held out together.
A class takes a few rows of each group, in order of the ids' hashes, and more while there is room.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import (
    Floats,
    Integers,
    Keys,
    Mask,
    plain,
    ratio,
    totals_by,
    unique_keys,
)
from nbpipeline.core.numeric.hashing import mix, row_keys

# The most rows, and rows x columns, of a large sample and of an ordinary one. Only a model with
# interactions needs the large one. Its work grows with the classes, so their rows shrink faster.
MOST_ROWS, MOST_CELLS = 1 << 18, 1 << 22
ORDINARY_ROWS, ORDINARY_CELLS = 1 << 15, 1 << 23
FEWEST_CLASS_ROWS = 256
FEWEST_GROUP_ROWS = 3
# Up to this many distinct rows are a table of frequencies, however they repeat.
FEW_ROWS = 64
# From this many rows for each distinct one, repeats matter.
LEAST_REPEATS = 1.1
# A row is common from this share of its class. It is tracked from a far smaller share, so that
# parts in which it happens to be scarcer still count its copies.
COMMON_SHARE = 1 / 1024
TRACKED_SHARE = COMMON_SHARE / 8

_BOOKKEEPING = ("codes", "groups", "keys", "copies", "weights", "spare")


class WeightedSample(NamedTuple):
    """Rows whose `weights` add up, within each class, to the weight of all its rows.

    `rows` is how many rows each stands for, whatever their weight.
    """

    table: pa.Table
    labels: Any
    weights: Floats
    rows: Floats


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Distinct rows in order of class code, group and key. A row without an id is its own group.

    A row's weight is that of all its copies. Between them, a group's rows carry as `spare` the
    weight of its rows that were not kept.
    """

    table: pa.Table
    codes: Integers
    groups: Keys
    keys: Keys
    copies: Floats
    weights: Floats
    spare: Floats
    large: bool = False

    @classmethod
    def empty(cls, table: pa.Table) -> Self:
        none, keys = np.zeros(0), np.zeros(0, np.uint64)
        return cls(plain(table[:0]), none.astype(np.int32), keys, keys, none, none, none)

    @classmethod
    def of(
        cls,
        table: pa.Table,
        codes: Integers,
        hashes: Keys,
        ids: Keys | None,
        weights: Floats,
        large: bool = False,
    ) -> Self:
        rows, groups = np.bincount(codes).astype(float), hashes if ids is None else ids
        limit = _class_limit(len(rows), table.num_columns, large)
        members = [np.flatnonzero(codes == code) for code in range(len(rows))]
        near = np.concatenate([own[_candidates(groups[own], limit)] for own in members])
        keys, ones = (
            hashes[near] if ids is None else mix(hashes[near] + ids[near]),
            np.ones(len(near)),
        )
        kept, bookkeeping = _select(
            rows, limit, codes[near], groups[near], keys, ones, weights[near], 0 * ones
        )
        return cls(plain(table.take(near[kept])), *bookkeeping, large)

    @classmethod
    def merge(cls, parts: Sequence[Self], rows: Floats) -> Self:
        """`rows` is the number of rows in each class. The result is large only if all parts are."""
        table, large = (
            pa.concat_tables([part.table for part in parts]),
            all(part.large for part in parts),
        )
        joined = (np.concatenate([getattr(part, name) for part in parts]) for name in _BOOKKEEPING)
        kept, bookkeeping = _select(
            rows, _class_limit(len(rows), table.num_columns, large), *joined
        )
        return cls(table.take(kept).combine_chunks(), *bookkeeping, large)

    @property
    def known(self) -> Floats:
        """Each row's own weight, plus that of its group's rows that were not kept."""
        return self.weights + self.spare

    def lists_rows_once(self) -> bool:
        """Whether, like a table of frequencies, it has few rows or hardly any twice in a class."""
        hashes = row_keys(self.table)
        lines = len(unique_keys(hashes + self.codes.astype(np.uint64)))
        hardly_repeated = bool(self.copies.sum() < LEAST_REPEATS * lines)
        return hardly_repeated or len(unique_keys(hashes)) <= FEW_ROWS

    def take(self, rows: Integers) -> Self:
        bookkeeping = {name: getattr(self, name)[rows] for name in _BOOKKEEPING}
        return replace(self, table=self.table.take(rows), **bookkeeping)

    def drawn(self, rows: Floats, totals: Floats) -> tuple[Self, Floats]:
        """Return the rows to learn from, and weights that add up to each class's total."""
        common = _reach(self.copies, rows[self.codes], COMMON_SHARE)
        limit = _class_limit(len(rows), self.table.num_columns, self.large)
        kept = common | _within_limit(self.codes, self.groups, limit)
        runs = _runs(self.codes, self.groups)
        lost = totals_by(runs, self.spare + self.weights * ~kept)
        spare = self.weights * ratio(lost, totals_by(runs, self.weights * kept))[runs]
        sample, common = replace(self, spare=spare), common[kept]
        sample = sample if kept.all() else sample.take(np.flatnonzero(kept))
        certain = np.bincount(sample.codes, sample.known * common, len(rows))
        chanced = np.bincount(sample.codes, sample.known * ~common, len(rows))
        factors = np.maximum((totals - certain) / np.where(chanced > 0, chanced, np.inf), 1)
        return sample, sample.known * np.where(common, 1, factors[sample.codes])

    def expanded(
        self, weights: Floats, class_rows: Floats, classes: tuple[str, ...]
    ) -> WeightedSample:
        """Repeat each row once for each copy, or for a share of its copies in a large class."""
        limit = _class_limit(len(classes), self.table.num_columns, self.large)
        sizes = self.copies * weights / self.weights
        rates = limit / np.maximum(np.bincount(self.codes, sizes), limit)
        repeats = np.clip(np.rint(sizes * rates[self.codes]), 1, np.ceil(self.copies))
        rows = np.repeat(np.arange(len(weights)), repeats.astype(int))
        table = self.table if len(rows) == len(weights) else self.table.take(rows)
        counts = sizes * ratio(class_rows, totals_by(self.codes, sizes, len(classes)))[self.codes]
        labels = pa.array(classes, pa.string()).take(self.codes[rows])
        return WeightedSample(table, labels, (weights / repeats)[rows], (counts / repeats)[rows])

    def mapped(self, classes: Floats) -> Self:
        """With class i's rows moved to class j and their weights multiplied by `classes[i, j]`."""
        factors = classes.max(axis=1)[self.codes]
        codes = classes.argmax(axis=1).astype(np.int32)[self.codes]
        moved = replace(
            self, codes=codes, weights=self.weights * factors, spare=self.spare * factors
        )
        return moved if factors.all() else moved.take(np.flatnonzero(factors))

    def to_tables(self) -> tuple[pa.Table, pa.Table]:
        return self.table, pa.table({name: getattr(self, name) for name in _BOOKKEEPING})

    @classmethod
    def from_tables(cls, table: pa.Table, bookkeeping: pa.Table, large: bool) -> Self:
        return cls(
            table, large=large, **{name: bookkeeping[name].to_numpy() for name in _BOOKKEEPING}
        )


def _class_limit(classes: int, columns: int, large: bool) -> int:
    # It never rises with the number of classes, which a merge can only increase.
    classes, columns = max(classes, 2), max(columns, 1)
    ordinary = min(MOST_ROWS, ORDINARY_ROWS, ORDINARY_CELLS // columns) // classes
    larger = min(MOST_ROWS, MOST_CELLS // columns) // (classes * (classes - 1))
    return max(ordinary, larger if large else 0, FEWEST_CLASS_ROWS)


def _select(
    rows: Floats, limit: int, *bookkeeping: Any
) -> tuple[Integers, tuple[Integers, Keys, Keys, Floats, Floats, Floats]]:
    """Add equal rows together, and return the positions and bookkeeping of those that are kept."""
    codes, groups, keys, *amounts = bookkeeping
    order = _in_order(codes, groups, keys)
    starts = _starts_run(keys[order]) | _starts_run(codes[order])
    firsts, distinct = order[starts], np.empty_like(order)
    distinct[order] = np.cumsum(starts) - 1
    copies, weights, spare = (totals_by(distinct, each) for each in amounts)

    codes, groups = codes[firsts], groups[firsts]
    kept = _within_limit(codes, groups, limit) | _reach(copies, rows[codes], TRACKED_SHARE)
    runs, firsts = _runs(codes, groups), firsts[kept]
    spare = totals_by(runs, spare + weights * ~kept)[runs[kept]] * _starts_run(runs[kept])
    return firsts, (codes[kept], groups[kept], keys[firsts], copies[kept], weights[kept], spare)


def _reach(copies: Floats | Integers, class_rows: Floats | int, share: float) -> Mask:
    return (copies > 1) & (copies >= share * class_rows)


def _starts_run(values: Keys | Integers) -> Mask:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _runs(codes: Integers, groups: Keys) -> Integers:
    """Each sorted row's number among the groups, counting a group once for each of its classes."""
    return np.cumsum(_starts_run(codes) | _starts_run(groups)) - 1


def _in_order(codes: Integers, groups: Keys, keys: Keys) -> Integers:
    order = np.argsort(groups)
    if (_starts_run(keys[order]) & ~_starts_run(groups[order])).any():
        order = np.argsort(keys)
        order = order[np.argsort(groups[order], kind="stable")]
    return order[np.argsort(codes[order].astype(np.uint16), kind="stable")]


def _within_limit(codes: Integers, groups: Keys, limit: int) -> Mask:
    """Mark each class's first `limit` sorted rows. A merge can never promote an unmarked row."""
    first = np.ones(len(codes), bool)
    first[limit:] = codes[limit:] != codes[:-limit]
    if not (starts := _starts_run(codes) | _starts_run(groups)).all():
        places = np.arange(len(codes))
        ranks = places - np.maximum.accumulate(places * starts)
        first[np.lexsort((np.maximum(ranks, FEWEST_GROUP_ROWS - 1), codes))] = first.copy()
    return first


def _candidates(keys: Keys, limit: int) -> Mask:
    """Mark the rows of one class that its reservoir might keep, so that only those are copied."""
    if len(keys) <= limit:
        return np.ones(len(keys), bool)
    distinct, copies = np.unique(keys, return_counts=True)
    tracked = distinct[limit:][_reach(copies[limit:], len(keys), TRACKED_SHARE)]
    wanted: Mask = keys <= distinct[:limit][-1]
    return wanted | np.isin(keys, tracked) if len(tracked) else wanted
