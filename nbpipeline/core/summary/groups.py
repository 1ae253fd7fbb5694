"""Groups of related rows, which are held out together so that none predicts its own relatives.

They are the rows of one id, or else equal rows that are too many to be a coincidence. Where there
are such groups, evidence is tested on folds of whole groups instead of on single rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats, Integers, Keys, Mask, encoded, totals_by
from nbpipeline.core.numeric.folds import fold_of
from nbpipeline.core.numeric.hashing import mix, row_keys
from nbpipeline.core.summary.reservoir import FEW_ROWS, LEAST_REPEATS, Reservoir
from nbpipeline.core.text.sample import MOST_COPIES_HELD_OUT

FOLDS = 10
# A number column with more values is a measurement, which does not repeat by chance.
FEW_VALUES = 128
# Repeats are no coincidence if they are this many times what independent columns would give.
EXCESS = 2
# A class may consist of this many rows that recur, without their being copies.
FEW_TEMPLATES = 5


class Groups(NamedTuple):
    """Each row's group and fold. Fold number `FOLDS` has the rows that are never held out.

    `correlation` is the correlation between the labels of a group's rows.
    """

    members: Integers
    folds: Integers
    correlation: float

    @classmethod
    def of(cls, sample: Reservoir, rows: Floats) -> Self | None:
        """Find the groups, if there are any. `rows` counts each sampled row's observations."""
        codes = sample.codes
        named = (sample.groups != sample.keys).any()
        if named and _repeat(sample.groups, sample.copies):
            ids, members = np.unique(sample.groups, return_inverse=True)
            if _matter(totals_by(members, sample.copies)[members], codes, sample.copies):
                return cls(
                    members, fold_of(mix(ids), FOLDS)[members], _label_correlation(members, sample)
                )
        hashes = row_keys(sample.table) if named else sample.keys
        if not _repeat(hashes, rows):
            return None
        distinct, members = np.unique(hashes, return_inverse=True)
        if len(distinct) <= FEW_ROWS:
            return None
        sizes = totals_by(members, rows)[members]
        copied = _copied(sample, members, rows, sizes)
        if not _matter(np.where(copied, sizes, 1), codes, rows):
            return None
        folds = fold_of(mix(distinct), FOLDS)[members]
        return cls(members, np.where(copied | (sizes <= 1), folds, FOLDS), 1.0)

    @property
    def held(self) -> Mask:
        return self.folds < FOLDS

    def together(self, places: Integers, amounts: Floats) -> Floats:
        """For each row, the sum of the amounts of its group's rows in the same class or cell."""
        return _together(self.members, places, amounts)


def copied_rows(table: pa.Table, labels: Any, hashes: Keys) -> Mask:
    """The rows that must share a test fold with their equals, because those are mere copies.

    Equal rows that were observed separately, as in a table of a few categories, may be parted.
    """
    ones = np.ones(len(hashes))
    if not len(hashes) or not _repeat(hashes, ones):
        return np.zeros(len(hashes), bool)
    _, codes = np.unique(encoded(labels)[1], return_inverse=True)
    rows = totals_by(codes, ones)
    sample, _ = Reservoir.of(table, codes, hashes, None, ones).drawn(rows, rows)
    if not (groups := Groups.of(sample, sample.copies)):
        return np.zeros(len(hashes), bool)
    return np.isin(hashes, sample.keys[~groups.held], invert=True)


def without_each(by_fold: Floats, whole: Floats) -> Floats:
    """What is left of `whole` as each fold is held out. The last is `whole` itself."""
    return np.concatenate([whole - by_fold[:FOLDS], whole[None]])


def _repeat(hashes: Keys, rows: Floats) -> bool:
    return bool(rows.max() > 1 or not np.diff(np.sort(hashes)).all())


def _together(members: Integers, places: Integers, amounts: Floats) -> Floats:
    _, pairs = np.unique(members * (places.max() + 1) + places, return_inverse=True)
    return totals_by(pairs, amounts)[pairs]


def _matter(sizes: Floats, codes: Integers, rows: Floats) -> bool:
    """Return whether, in some class, the average row's group has over `LEAST_REPEATS` rows."""
    return bool((totals_by(codes, sizes * rows) > LEAST_REPEATS * totals_by(codes, rows)).any())


def _label_correlation(members: Integers, sample: Reservoir) -> float:
    """How much more often than by chance two rows of a group have one label, from 0 to 1."""
    rows, codes = sample.copies, sample.codes
    others = totals_by(members, rows)[members] - 1
    alike = _together(members, codes, rows) - 1
    shares = totals_by(codes, rows) / rows.sum()
    by_chance = (rows * others) @ shares[codes]
    room = np.maximum(rows @ others - by_chance, 1e-9)
    return float(np.clip((rows @ alike - by_chance) / room, 0, 1))


def _copied(sample: Reservoir, members: Integers, rows: Floats, sizes: Floats) -> Mask:
    """Mark the rows whose equals are copies, and not separate observations of the same values."""
    codes, shares = sample.codes, rows / sizes
    repeated = totals_by(codes, shares * (sizes > 1))
    # Separate observations differ in their labels, and copies do not.
    suspect = (sizes > 1) & (_together(members, codes, rows) == sizes)
    if (2 * totals_by(codes, shares * suspect) < repeated).any():
        return np.zeros(len(rows), bool)
    unlikely = EXCESS * _expected(sample.table, rows) < sizes - 1
    if (2 * totals_by(codes, shares * (suspect & unlikely)) < repeated).any():
        return np.zeros(len(rows), bool)
    # Where most rows are unique, one that repeats often is a template that new data will hold too.
    mostly = 2 * repeated > totals_by(codes, shares)
    usual = mostly.all() | (mostly & (repeated > FEW_TEMPLATES))[codes]
    return np.asarray(unlikely & (usual | (sizes <= MOST_COPIES_HELD_OUT)))


def _expected(table: pa.Table, rows: Floats) -> Floats:
    """How often each row would occur if the columns were independent."""
    expected = np.full(len(rows), rows.sum())
    for name in table.column_names:
        values, places = np.unique(row_keys(table.select([name])), return_inverse=True)
        if pa.types.is_floating(table[name].type) and len(values) > FEW_VALUES:
            return np.zeros(len(rows))
        expected *= totals_by(places, rows)[places] / rows.sum()
    return expected
