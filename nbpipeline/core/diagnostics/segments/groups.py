"""Dividing rows into a bounded number of named groups by the values of one column."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, Integers, encoded, numbers

MOST_GROUPS = 50
MISSING, OTHER = "(missing)", "(other)"
# A number column with more distinct values than this is cut into bands.
_LISTED_NUMBERS = 12
_LONGEST_NAME = 80


class Segmentation(NamedTuple):
    """The groups' names, largest group first, and each row's position among them."""

    names: list[str]
    codes: Integers


def groups_of(column: pa.ChunkedArray) -> Segmentation:
    """The commonest values get a group each, and all others share the last one."""
    levels, positions = encoded(_names(column).fill_null(MISSING))
    rows = np.bincount(positions, minlength=len(levels))
    # Equally common values are taken by name, so that the rows' order does not matter.
    table = pa.table({"rows": rows, "name": levels})
    order = pc.sort_indices(table, [("rows", "descending"), ("name", "ascending")])[:MOST_GROUPS]
    places = np.full(len(levels), len(order))
    places[order.to_numpy()] = np.arange(len(order))
    names = levels.take(order).to_pylist() + [OTHER] * (len(levels) > len(order))
    return Segmentation(names, places[positions])


def _names(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return pc.utf8_slice_codeunits(column.cast(pa.string()), 0, _LONGEST_NAME)
    values = numbers(column)
    known = np.isfinite(values)
    distinct, positions = np.unique(values[known], return_inverse=True)
    if len(distinct) > _LISTED_NUMBERS:
        names, bands = _bands(distinct)
    else:
        names, bands = [f"{value:z.13g}" for value in distinct], np.arange(len(distinct))
    codes = np.full(len(values), len(names))
    codes[known] = bands[positions]
    return pa.array([*names, None], pa.string()).take(codes)


def _bands(values: Floats) -> tuple[list[str], Integers]:
    """Bands by the first digit, such as 20 to under 30. They are the same on every day."""
    unit = 10.0 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
    # Rounding first keeps 0.3, which is just under three tenths as a float, in its own band.
    digit = np.floor(np.round(values / unit, 9))
    # A band includes its lower end, so -100 belongs with -95.
    digit, unit = np.where(digit == -1, -10, digit), np.where(digit == -1, unit / 10, unit)
    _, first, positions = np.unique(digit * unit, return_index=True, return_inverse=True)
    names = [
        f"{low * step:.13g} to under {(low + 1) * step:.13g}" if low else "0"
        for low, step in zip(digit[first], unit[first], strict=True)
    ]
    return names, positions
