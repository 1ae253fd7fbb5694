"""Counts of the combinations of values in several columns, per class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats, Integers, plain, sums_by, totals_by
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.summary.levels import MOST_CELLS


@dataclass(frozen=True, eq=False)
class CellCounts:
    """`weights` is (combinations, classes). With too many combinations, none is kept."""

    combinations: pa.Table
    weights: Floats

    @property
    def overflowed(self) -> bool:
        return not len(self.weights)

    @classmethod
    def of(cls, table: pa.Table, codes: Integers, weights: Floats, classes: int) -> Self:
        _, firsts, cells = np.unique(row_keys(table), return_index=True, return_inverse=True)
        if len(firsts) * classes > MOST_CELLS:
            return cls(plain(table[:0]), np.zeros((0, classes)))
        counts = totals_by(cells * classes + codes, weights, len(firsts) * classes)
        return cls(plain(table.take(firsts)), counts.reshape(-1, classes))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        table = pa.concat_tables([part.combinations for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        _, firsts, cells = np.unique(row_keys(table), return_index=True, return_inverse=True)
        if len(firsts) * weights.shape[1] > MOST_CELLS or any(part.overflowed for part in parts):
            return cls(table[:0], weights[:0])
        return cls(table.take(firsts), sums_by(cells, weights, len(firsts)))

    def mapped(self, classes: Floats) -> Self:
        """With class i's rows moved to class j and their weights multiplied by `classes[i, j]`."""
        return replace(self, weights=self.weights @ classes)

    def to_table(self) -> pa.Table:
        weights = pa.FixedSizeListArray.from_arrays(self.weights.ravel(), self.weights.shape[1])
        return self.combinations.add_column(0, "weights", weights)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        weights = table.column(0).combine_chunks()
        counts = weights.values.to_numpy().reshape(-1, weights.type.list_size)
        return cls(table.remove_column(0), counts)
