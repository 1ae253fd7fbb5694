"""Labels and categories, of any type, as sorted levels and each row's index among them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from nbpipeline.errors import DataError

Codes = NDArray[np.intp]
Levels = NDArray[Any]

MISSING = -1
_SMALL_RANGE = 2**16


def factorize(column: Any) -> tuple[Levels, Codes]:
    """The distinct values of a NumPy, pandas or Arrow column, ascending, and each row's index.

    Missing values get the index -1. Levels of a categorical column that no row has may be included.
    """
    if isinstance(column, pa.Array | pa.ChunkedArray):
        column = column.to_pandas(integer_object_nulls=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(column)
        return _sorted(np.asarray(categorical.categories), categorical.codes)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column):
        values = np.ascontiguousarray(column)
        lowest, highest = int(values.min()), int(values.max())
        if lowest >= 0 and highest < max(len(values), _SMALL_RANGE):
            codes = values.astype(np.intp, copy=False)
            if highest - lowest > 1:
                found = np.flatnonzero(np.bincount(codes))
            else:
                found = np.arange(lowest, highest + 1)
            if len(found) <= highest:
                ranks = np.empty(highest + 1, np.intp)
                ranks[found] = np.arange(len(found))
                codes = ranks.take(codes)
            return found.astype(values.dtype), codes
    codes, levels = pd.factorize(column)
    return _sorted(np.asarray(levels), codes)


def sort_order(levels: Levels) -> Codes:
    try:
        return np.argsort(levels)
    except TypeError:
        kinds = ", ".join(sorted({type(level).__name__ for level in levels}))
        raise DataError(f"Values of several types are mixed ({kinds}). Convert them.") from None


def _sorted(levels: Levels, codes: NDArray[Any]) -> tuple[Levels, Codes]:
    order = sort_order(levels)
    ranks = np.full(len(levels) + 1, MISSING)
    ranks[order] = np.arange(len(levels))
    return levels[order], ranks.take(codes)


def class_codes(y: Any, rows: int) -> tuple[Levels, Codes]:
    """The classes that occur in `y`, and each row's. `y` must name one class for every row."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    plain = type(y) is np.ndarray and y.ndim == 1
    if not (plain or isinstance(y, pd.Series | pa.Array | pa.ChunkedArray)):
        y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise DataError(f"Found inconsistent numbers of samples: X has {rows} and y has {len(y)}.")
    classes, codes = factorize(y)
    if codes.min() == MISSING:
        raise DataError(f"Input y contains NaN, first in row {codes.argmin()}. Drop such rows.")
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise DataError("Input y contains infinity. Drop such rows.")
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise DataError("Unknown label type: continuous. y must hold classes, not measurements.")
    if not plain and len(used := np.flatnonzero(np.bincount(codes))) < len(classes):
        return classes[used], used.searchsorted(codes)
    return classes, codes


def positions(levels: Levels, among: Levels) -> Codes:
    """Each level's index in `among`, or -1. Numbers match by value, and never match text."""
    if levels.dtype.kind not in "fiub" or among.dtype.kind not in "fiub" or not len(among):
        index = pd.Index(among, dtype=object)
        return np.asarray(index.get_indexer(pd.Index(levels, dtype=object)), dtype=np.intp)
    nearest = among.searchsorted(levels).clip(max=len(among) - 1)
    return np.where(among[nearest] == levels, nearest, MISSING)
