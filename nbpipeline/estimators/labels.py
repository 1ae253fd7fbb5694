"""Callers' class labels, of any type, and the strings that a model knows them by."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import column_or_1d

from nbpipeline.errors import DataError


def read(y: Any, table: pa.Table) -> tuple[NDArray[Any], Any]:
    """The distinct labels, and every row's label by name."""
    if y is None:
        raise DataError("NaiveBayes requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series):
        y = column_or_1d(np.asarray(y), warn=True)
    if not len(table):
        raise DataError("X has no rows, or no columns.")
    if len(y) != len(table):
        raise DataError(f"X has {len(table):,} rows, but y has {len(y):,} labels.")
    codes, distinct = pd.factorize(y)
    if (unlabelled := np.count_nonzero(codes < 0)) > 0:
        raise DataError(f"y is missing (NaN) in {unlabelled:,} rows. Drop them, or label them.")
    found = np.asarray(pd.Index(distinct).infer_objects() if distinct.dtype == object else distinct)
    # Repeated, or scikit-learn would warn that nearly every label is distinct.
    check_classification_targets(np.tile(found, 2))
    return found, pa.DictionaryArray.from_arrays(codes, [name_of(label) for label in found])


def union(found: NDArray[Any], declared: Any, known: NDArray[Any] | None) -> NDArray[Any]:
    """The sorted labels of this batch, of earlier ones, and those `declared` in advance."""
    given = [np.tile(each, 2) for each in (found, declared, known) if each is not None]
    return np.asarray(unique_labels(*given))


def name_of(label: Any) -> str:
    """As a pipeline file would spell it, so that 1 and 1.0 are one class."""
    if isinstance(label, bool | np.bool_):
        return str(label).lower()
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)
