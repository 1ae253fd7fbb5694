"""Callers' class labels, of any type, and the strings that a model knows them by."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.multiclass import unique_labels

from nbpipeline.errors import DataError
from nbpipeline.estimators.levels import class_codes


def read(y: Any, table: pa.Table) -> tuple[NDArray[Any], Any]:
    """The distinct labels, and every row's label by name."""
    if not len(table):
        raise DataError("X has no rows, or no columns.")
    found, codes = class_codes(y, len(table))
    return found, pa.DictionaryArray.from_arrays(codes, [name_of(label) for label in found])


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
