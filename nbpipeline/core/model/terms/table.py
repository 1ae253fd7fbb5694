"""A term that looks its evidence up: one column's bins or levels, or several columns' cells."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from nbpipeline.core.model.terms.axes import Axis, EncodedRows
from nbpipeline.core.model.terms.base import Term, contrast
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.hash_index import HashIndex, scrambled
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.numeric.stored import Stored

StoredCells = Annotated[
    Integers,
    PlainValidator(lambda cells: np.asarray(cells, dtype=np.int64)),
    PlainSerializer(lambda cells: cells.tolist()),
]


class TableTerm(Term):
    """`values` is (cells, classes), with the cells in row-major order over the axes.

    A sparse table lists in `cells`, ascending, the cells that it has values for. The others give
    no evidence. It has none beyond the training range, where the nearest bin is used instead.
    """

    kind: Literal["table"] = "table"
    axes: tuple[Annotated[Axis, Field(discriminator="kind")], ...]
    values: Stored
    cells: StoredCells | None = None

    @classmethod
    def within_range(cls, axes: tuple[Axis, ...], values: Floats, likelihood: str) -> Self:
        """A term that gives a number beyond the training range the evidence at its edge."""
        cells = values.reshape(*(axis.size for axis in axes), -1)
        for at, axis in enumerate(axes):
            cells = cells.take(axis.nearest, axis=at)
        return cls(likelihood=likelihood, axes=axes, values=cells.reshape(values.shape))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(axis.column for axis in self.axes)

    @property
    def grid(self) -> tuple[Axis, ...]:
        return self.axes

    @property
    def active(self) -> bool:
        return bool(self.values.any())

    def log_likelihoods(self, rows: EncodedRows) -> Floats:
        values = (
            self.values if self.cells is None else np.vstack([self.values, 0 * self.values[:1]])
        )
        return values.take(self._places(rows), axis=0)

    def contrasts(self, rows: EncodedRows) -> Floats:
        return self._contrasts.take(self._places(rows), axis=0, mode="clip")

    def add_to(self, scores: Floats, rows: EncodedRows) -> None:
        if scores.shape[1] > 1:
            return super().add_to(scores, rows)
        if self.cells is not None or len(self.axes) > 3:
            # One type of position, so that the kernel is compiled once.
            places = self._places(rows).astype(np.int64, copy=False)
            return _add_cells(places, None, None, 1, 1, self._contrasts.ravel(), scores.ravel())
        first, *others = (rows.codes(axis) for axis in self.axes)
        second, third = (*others, None, None)[:2]
        width, depth = (*(axis.size for axis in self.axes[1:]), 1, 1)[:2]
        return _add_cells(
            first, second, third, width, depth, self._contrasts.ravel(), scores.ravel()
        )

    def shifted(self, gap: Floats) -> Self:
        """Add `gap` to every cell that gives evidence."""
        return self.changed(values=self.values + gap * self.values.any(axis=1, keepdims=True))

    def weighted(self, weight: float) -> Self:
        return self.changed(values=self.values * weight, weight=self.weight * weight)

    def _places(self, rows: EncodedRows) -> Integers:
        """Return each row's position in `values`, or one past the end if it has none."""
        if self.cells is None:
            return rows.cells(self.axes)
        return self._index.find(scrambled(rows.cells(self.axes, within_range=True)))

    @cached_property
    def _index(self) -> HashIndex:
        assert self.cells is not None
        return HashIndex(scrambled(self.cells), roominess=4)

    @cached_property
    def _contrasts(self) -> Floats:
        contrasts = contrast(self.values)
        return np.vstack([contrasts, np.zeros(contrasts.shape[1])])


@kernel
def _add_cells(
    first: Integers,
    second: Integers | None,
    third: Integers | None,
    width: int,
    depth: int,
    values: Floats,
    scores: Floats,
) -> None:
    for row in range(len(scores)):
        cell = first[row] * width + (0 if second is None else second[row])
        scores[row] += values[np.uint64(cell * depth + (0 if third is None else third[row]))]
