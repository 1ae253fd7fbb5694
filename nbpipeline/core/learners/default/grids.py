"""The cells of interaction tables: each column at a few resolutions, and their crossings."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.learners.empirical import EstimatedTable, class_emphasis
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.model.terms import Axis, Bins, Levels, TableTerm
from nbpipeline.core.model.terms.base import per_class
from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, Positions
from nbpipeline.core.numeric.hash_index import HashIndex, scrambled
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.numeric.quantiles import quantile_starts


class BinnedColumn(NamedTuple):
    """A column's axis, and the position of each sampled row among the axis's `live` codes.

    Only live codes get evidence, and other rows have position -1. The first `ordered` positions
    are neighbouring bins of a number.
    """

    axis: Axis
    live: Integers
    positions: Positions
    ordered: int

    @classmethod
    def of(cls, axis: Axis, is_live: Mask, sample: FoldedSample) -> Self:
        positions = np.where(is_live, np.cumsum(is_live) - 1, -1).astype(np.int32)
        ordered = len(axis.inner) if isinstance(axis, Bins) else 0
        return cls(axis, np.flatnonzero(is_live), positions.take(sample.codes_on(axis)), ordered)


class Resolutions:
    """A column as its own term bins it, and in the `fine` and `coarse` bins of interactions."""

    def __init__(self, table: EstimatedTable, sample: FoldedSample) -> None:
        self._axis, self._masses, self._sample = table.axes[0], table.counts.sum(axis=1), sample
        masses = self._masses[self._axis.inner]
        self._emphasised = table.counts @ class_emphasis(table.counts.sum(axis=0))
        self._common = masses >= max(masses.sum() * DEFAULTS.rare_share, DEFAULTS.rare_rows)
        rare = masses[~self._common].sum() > DEFAULTS.most_dropped * self._masses.sum()
        # Where rare levels hold many of the rows, as with product codes, none can be left out.
        self.has_long_tail = isinstance(self._axis, Levels) and bool(rare)

    @cached_property
    def own(self) -> BinnedColumn:
        return self._binned(self._axis)

    @cached_property
    def fine(self) -> BinnedColumn:
        axis = self._axis
        if isinstance(axis, Bins):
            return self._merged(axis, DEFAULTS.fine_bins)
        if self.has_long_tail or self._common.all():
            return self.own
        levels = tuple(axis.levels[at] for at in np.flatnonzero(self._common))
        return self._binned(Levels(column=axis.column, levels=levels))

    @cached_property
    def coarse(self) -> BinnedColumn:
        axis = self._axis
        return self._merged(axis, DEFAULTS.coarse_bins) if isinstance(axis, Bins) else self.fine

    def _merged(self, axis: Bins, scale: float) -> BinnedColumn:
        bins = max(round(scale * len(self._sample.codes) ** 0.125), 3)
        # A number with few values, such as the day of the month, may be a code. Given enough rows,
        # its values stay apart.
        few = min(DEFAULTS.few_values, len(self._sample.codes) // DEFAULTS.rows_per_value)
        if len(axis.inner) <= max(bins, few):
            return self.own
        starts = quantile_starts(self._emphasised[axis.inner], bins)
        edges = tuple(axis.edges[at] for at in (0, *starts, -1))
        return self._binned(
            Bins(column=axis.column, edges=edges, whole=axis.whole, special=axis.special)
        )

    def _binned(self, axis: Axis) -> BinnedColumn:
        is_live = np.zeros(axis.size, bool)
        is_live[axis.inner] = True
        is_live[axis.missing :] = self._masses[self._axis.missing :] > 0
        return BinnedColumn.of(axis, is_live, self._sample)


class Grid:
    """The crossing of one to three columns. `cells` is each sampled row's cell, of `size`.

    A grid of over `most_dense` cells is sparse: it numbers only the cells that hold a row. Rows
    that get no evidence are in one further cell, numbered `size`.
    """

    def __init__(self, columns: list[Resolutions], most_dense: int) -> None:
        self.columns = [columns[0].own] if len(columns) == 1 else [each.fine for each in columns]
        if len(columns) > 1 and math.prod(self.shape) > most_dense:
            self.columns = [each.coarse for each in columns]
        self.size = math.prod(self.shape)
        first, *others = (each.positions for each in self.columns)
        (second, third, *_), (height, width, depth, *_) = (*others, None, None), (*self.shape, 1, 1)
        self.cells = np.empty(len(first), np.uint64)
        cross(first, second, third, height, width, depth, self.cells)
        self.occupied: NDArray[np.uint64] | None = None
        if len(columns) > 1 and self.size > most_dense:
            # The further cell is numbered first, and then moved to the end.
            keys = np.append(np.uint64(self.size), self.cells)
            index = HashIndex(scrambled(keys))
            self.occupied, self.size = keys[index.firsts[1:]], len(index) - 1
            self.cells = np.roll(np.arange(len(index), dtype=np.uint64), 1).take(index.numbers[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(column.live) for column in self.columns)

    def term(self, contrasts: Floats) -> TableTerm:
        """Return the term with these (size, contrasts) values, laid out on the columns' axes."""
        axes, values = tuple(column.axis for column in self.columns), per_class(contrasts)
        sizes, likelihood = (
            [axis.size for axis in axes],
            ("empirical", "pair", "triple")[len(axes) - 1],
        )
        if self.occupied is None:
            full = np.zeros((*sizes, values.shape[1]))
            full[np.ix_(*(column.live for column in self.columns))] = values.reshape(
                *self.shape, -1
            )
            return TableTerm.within_range(axes, full.reshape(-1, values.shape[1]), likelihood)
        order = np.argsort(self.occupied)
        positions = np.unravel_index(self.occupied[order].astype(np.intp), self.shape)
        codes = [column.live[at] for column, at in zip(self.columns, positions, strict=True)]
        cells = np.ravel_multi_index(codes, sizes)
        return TableTerm(likelihood=likelihood, axes=axes, cells=cells, values=values[order])


@kernel
def cross(
    first: Positions,
    second: Positions | None,
    third: Positions | None,
    height: int,
    width: int,
    depth: int,
    cells: NDArray[np.uint64],
) -> None:
    """Write each row's row-major cell, or the number of cells if a position is -1."""
    for row in range(len(cells)):
        a = first[row]
        b = 0 if second is None else second[row]
        c = 0 if third is None else third[row]
        cells[row] = height * width * depth if (a | b | c) < 0 else (a * width + b) * depth + c
