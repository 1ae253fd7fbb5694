"""A block of dense or sparse counts, with the two products that the count families need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.estimators.inputs import Numbers
from nbpipeline.estimators.levels import Codes

# One value for each stored cell of a block.
Cells = NDArray[Any]


class DenseBlock:
    def __init__(self, table: Numbers, start: int, stop: int) -> None:
        self.cells = table.block(start, stop)
        # The column of each place along the last axis of `cells`.
        self.columns = np.arange(table.columns)

    def add_by_class(self, cells: Cells, codes: Codes, weights: Floats, sums: Floats) -> None:
        """Add each row, times its weight, to its class's row of the (classes, columns) `sums`."""
        members = np.zeros((len(sums), len(codes)))
        members[codes, np.arange(len(codes))] = weights
        sums += members @ cells

    def add_products(self, cells: Cells, factors: Floats, joint: Floats) -> None:
        """Add the rows times (columns, classes) `factors` to `joint`."""
        joint += cells @ factors


class SparseBlock:
    """The same for rows of a CSR matrix."""

    def __init__(self, table: Numbers, start: int, stop: int) -> None:
        bounds = table.data.indptr[start : stop + 1]
        self.cells = table.data.data[bounds[0] : bounds[-1]]
        self.columns = table.data.indices[bounds[0] : bounds[-1]]
        self._bounds = (bounds - bounds[0]).astype(np.uintp)

    def add_by_class(self, cells: Cells, codes: Codes, weights: Floats, sums: Floats) -> None:
        _add_by_class(self._bounds, self.columns, cells, codes, weights, sums)

    def add_products(self, cells: Cells, factors: Floats, joint: Floats) -> None:
        _add_products(self._bounds, self.columns, cells, factors, joint)


Block = DenseBlock | SparseBlock


def read_block(table: Numbers, start: int, stop: int) -> tuple[Block, Cells | None]:
    """These rows with missing cells set to zero, and which those were, if any."""
    block = (SparseBlock if table.is_sparse else DenseBlock)(table, start, stop)
    if block.cells.dtype.kind != "f" or np.isfinite(block.cells).all():
        return block, None
    table.refuse_infinity(np.isinf(block.cells), block.columns)
    missing = np.isnan(block.cells)
    block.cells = np.where(missing, 0.0, block.cells)
    return block, missing


# Unsigned indices spare each access the test for a negative index.
@kernel
def _add_by_class(
    bounds: Cells, columns: Cells, cells: Cells, codes: Codes, weights: Floats, sums: Floats
) -> None:
    for i in range(len(codes)):
        k, weight = np.uintp(codes[i]), weights[i]
        for at in range(bounds[i], bounds[i + 1]):
            sums[k, np.uintp(columns[at])] += weight * cells[at]


@kernel
def _add_products(
    bounds: Cells, columns: Cells, cells: Cells, factors: Floats, joint: Floats
) -> None:
    for i in range(len(joint)):
        if joint.shape[1] == 2:  # Two sums stay in registers.
            first = second = 0.0
            for at in range(bounds[i], bounds[i + 1]):
                first += cells[at] * factors[np.uintp(columns[at]), 0]
                second += cells[at] * factors[np.uintp(columns[at]), 1]
            joint[i, 0] += first
            joint[i, 1] += second
        else:
            for at in range(bounds[i], bounds[i + 1]):
                cell, column = cells[at], np.uintp(columns[at])
                for k in range(joint.shape[1]):
                    joint[i, k] += cell * factors[column, k]
