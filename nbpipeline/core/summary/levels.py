"""A category column's counts, per class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, Integers, encoded, sums_by, totals_by

# Levels times classes. Dropping only the rare levels would make merges depend on their order.
MOST_CELLS = 1 << 19


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """`weights` is (levels, classes), for the sorted `levels`.

    A column that has `overflowed` keeps no levels; the sample then stands in for its counts.
    """

    levels: Any
    weights: Floats
    missing: Floats
    overflowed: bool = False

    @classmethod
    def of(
        cls, column: Any, codes: Integers, weights: Floats, classes: int, limit: float = MOST_CELLS
    ) -> Self:
        levels, positions = encoded(column)
        used = np.bincount(positions, minlength=len(levels) + 1) > 0
        used[-1] = True
        levels = levels.filter(used[:-1]).cast(pa.string())
        if len(levels) * classes > limit:
            return cls._overflow(classes)
        cells = ((np.cumsum(used) - 1) * classes).take(positions) + codes
        counts = totals_by(cells, weights, (len(levels) + 1) * classes).reshape(-1, classes)
        return cls.merge([cls(levels, counts[:-1], counts[-1])], limit)

    @classmethod
    def merge(cls, parts: Sequence[Self], limit: float = MOST_CELLS) -> Self:
        classes = len(parts[0].missing)
        levels, positions = encoded(pa.concat_arrays([part.levels for part in parts]))
        if len(levels) * classes > limit or any(part.overflowed for part in parts):
            return cls._overflow(classes)
        stacked = np.concatenate([part.weights for part in parts])
        counts = sums_by(positions, stacked, len(levels) + 1)
        order = pc.sort_indices(levels).to_numpy()
        missing = counts[-1] + np.sum([part.missing for part in parts], axis=0)
        return cls(levels.take(order), counts[order], missing)

    @classmethod
    def _overflow(cls, classes: int) -> Self:
        return cls(pa.array([], pa.string()), np.zeros((0, classes)), np.zeros(classes), True)

    @property
    def settings(self) -> str:
        return "a category"

    def mapped(self, classes: Floats) -> Self:
        """With class i's rows moved to class j and their weights multiplied by `classes[i, j]`."""
        weights = self.weights @ classes
        used = weights.any(axis=1)
        levels, missing = self.levels.filter(used), self.missing @ classes
        return replace(self, levels=levels, weights=weights[used], missing=missing)

    def to_table(self) -> pa.Table:
        """One row a level, after a null level for the missing values. No rows if overflowed."""
        levels = pa.concat_arrays([pa.nulls(1, pa.string()), self.levels])
        cells = np.append(self.missing, self.weights)
        weights = pa.FixedSizeListArray.from_arrays(cells, len(self.missing))
        table = pa.table({"level": levels, "weights": weights})
        return table.schema.empty_table() if self.overflowed else table

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        classes = table["weights"].type.list_size
        if table.num_rows == 0:
            return cls._overflow(classes)
        counts = table["weights"].chunk(0).values.to_numpy().reshape(-1, classes)
        return cls(table["level"].chunk(0)[1:], counts[1:], counts[0])
