"""Callers' class labels and groups, of any type, in the forms that a model knows them by."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.multiclass import unique_labels

from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.settings import Feature
from nbpipeline.errors import DataError
from nbpipeline.estimators import frames
from nbpipeline.estimators.levels import class_codes


def read(y: Any, table: pa.Table) -> tuple[NDArray[Any], Any]:
    """The distinct labels, and every row's label by name."""
    if not len(table):
        raise DataError("X has no rows, or no columns.")
    found, codes = class_codes(y, len(table))
    return found, pa.DictionaryArray.from_arrays(codes, [name_of(label) for label in found])


def group_keys(groups: Any, table: pa.Table) -> Keys | None:
    """Hash each row's group. A row without one is a group of its own."""
    if groups is None:
        return None
    if np.ndim(groups) != 1 or len(groups) != len(table):
        raise DataError(
            f"groups has the shape {np.shape(groups)}, but there are {len(table):,} rows."
        )
    raw, _ = frames.raw_table(pd.DataFrame({"groups": groups}))
    names = frames.typed_table(raw, {"groups": Feature(type="category")}, ".", {})
    keys, missing = row_keys(names), row_keys(pa.table({"groups": pa.nulls(1, pa.string())}))
    return np.where(keys == missing, row_keys(table), keys) if missing in keys else keys


def union(found: NDArray[Any], declared: Any, known: NDArray[Any] | None) -> NDArray[Any]:
    """The sorted labels of this batch, of earlier ones, and those `declared` in advance."""
    # Repeated, or scikit-learn would warn that nearly every label is distinct.
    given = [np.tile(each, 2) for each in (found, declared, known) if each is not None]
    return np.asarray(unique_labels(*given))


def name_of(label: Any) -> str:
    """As a pipeline file would spell it, so that 1 and 1.0 are one class."""
    if isinstance(label, bool | np.bool_):
        return str(label).lower()
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)
