"""A term that looks its evidence up: one column's bins or levels, or several columns' cells."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from nbpipeline.core.model.terms.axes import Axis, EncodedRows
from nbpipeline.core.model.terms.base import Stored, Term, contrast
from nbpipeline.core.numeric.arrays import Floats


class TableTerm(Term):
    """`values` is (cells, classes), with the cells in row-major order over the axes."""

    kind: Literal["table"] = "table"
    axes: tuple[Annotated[Axis, Field(discriminator="kind")], ...]
    values: Stored

    @classmethod
    def within_range(cls, axes: tuple[Axis, ...], values: Floats, likelihood: str) -> Self:
        """A term that gives a number beyond the training range the evidence at its edge."""
        cells = values.reshape(*(axis.size for axis in axes), -1)
        nearest = cells[np.ix_(*(axis.nearest for axis in axes))]
        return cls(likelihood=likelihood, axes=axes, values=nearest.reshape(values.shape))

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
        return self.values.take(rows.cells(self.axes), axis=0)

    def contrasts(self, rows: EncodedRows) -> Floats:
        return self._contrasts.take(rows.cells(self.axes), axis=0, mode="clip")

    def shifted(self, gap: Floats) -> Self:
        """Add `gap` to every cell that gives evidence."""
        return self.changed(values=self.values + gap * self.values.any(axis=1, keepdims=True))

    def weighted(self, weight: float) -> Self:
        return self.changed(values=self.values * weight, weight=self.weight * weight)

    @cached_property
    def _contrasts(self) -> Floats:
        return contrast(self.values)
