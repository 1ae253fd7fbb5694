"""Names for array types, and the way from Arrow columns to them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Positions = NDArray[np.int32]
Integers = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]


def whole(column: Any) -> Any:
    """An Arrow column as one array, without a copy if it is one already."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: Any) -> Floats:
    """A number column as read-only floats, with NaN for null."""
    array = whole(column)
    array = array if array.type == pa.float64() else array.cast(pa.float64())
    return read_only(array.to_numpy(zero_copy_only=False))


def read_only(values: Floats) -> Floats:
    """Arrow's arrays are read-only, and a kernel would be compiled anew for a writable one."""
    values.flags.writeable = False
    return values


def encoded(column: Any) -> tuple[Any, NDArray[np.int32]]:
    """A column's levels, and each row's position among them; null is one past the last.

    The levels of a column that came as a dictionary may be unused, repeated or null.
    """
    array = whole(column)
    if pa.types.is_dictionary(array.type) and len(array.dictionary) > len(array):
        array = array.dictionary_decode()
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    positions = array.indices.cast(pa.int32())
    if positions.null_count:
        positions = positions.fill_null(len(array.dictionary))
    return array.dictionary, positions.to_numpy()


def plain(table: pa.Table) -> pa.Table:
    """In one encoding, so that tables concatenate and equal ones give equal bytes."""
    columns = [
        np.where(np.isfinite(values := numbers(column)), values + 0.0, np.nan)
        if pa.types.is_floating(column.type)
        else whole(column).cast(pa.string())
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)


def unique_keys(keys: Keys) -> Keys:
    """The distinct keys, ascending. On hashes, sorting is many times as fast as `np.unique`."""
    ordered = np.sort(keys)
    firsts = np.ones(len(keys), bool)
    firsts[1:] = ordered[1:] != ordered[:-1]
    return ordered[firsts]


def sums_by(groups: Integers, values: Floats, size: int) -> Floats:
    """The rows of `values` (n, k) summed within each group: (size, k)."""
    width = values.shape[1]
    cells = groups[:, None] * width + np.arange(width)
    return totals_by(cells.ravel(), values.ravel(), size * width).reshape(size, width)


def totals_by(groups: Integers, weights: Floats, size: int = 0) -> Floats:
    """The weights summed within each group, for at least `size` groups."""
    return np.bincount(groups, weights, size).astype(float, copy=False)


def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """The quotient, with zero where the denominator is not positive."""
    quotient = np.zeros(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)))
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
