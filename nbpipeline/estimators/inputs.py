"""NumPy, pandas, Arrow and sparse input as blocks of rows, without a copy of the whole.

scikit-learn's validation reads all the data once before any work starts. Here the common types skip
it, and each block is checked while it is in the cache.
"""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from nbpipeline.core.likelihoods import Floats
from nbpipeline.core.parallel import map_rows
from nbpipeline.errors import DataError

Tally = TypeVar("Tally")

BLOCK_CELLS = 2**18
MOST_PARTS = 16
_AS_THEY_ARE = (np.float64, np.float32, np.int64, np.int32)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or Arrow table with at least one cell."""
    return isinstance(X, pd.DataFrame | pa.Table | pa.RecordBatch) and 0 not in X.shape


def is_matrix(X: Any) -> bool:
    """Whether X is a plain two-dimensional array of ordinary numbers, with at least one cell."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _AS_THEY_ARE


def column_name(estimator: Any, index: int) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    return f"Column {index}" if names is None else f"Column {names[index]!r}"


class Numbers:
    """A table of numbers that an estimator was given. NaN and null are missing."""

    def __init__(self, estimator: Any, X: Any, *, reset: bool, accept_sparse: bool = False) -> None:
        self._estimator = estimator
        self.is_sparse = sparse.issparse(X)
        ready = is_matrix(X) or (is_frame(X) and _all_numbers(X))
        self.data = X if ready else _converted(estimator, X, accept_sparse)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        self.rows, self.columns = self.data.shape
        self._cells = self.data.nnz if self.is_sparse else self.rows * self.columns
        self.block_rows = max(BLOCK_CELLS * self.rows // max(self._cells, 1), 256)

    def block(self, start: int, stop: int) -> Floats:
        """These rows of a dense table."""
        if isinstance(self.data, np.ndarray):
            return np.asarray(self.data[start:stop], dtype=np.float64)
        if isinstance(self.data, pd.DataFrame):
            rows = self.data if stop - start == self.rows else self.data.iloc[start:stop]
            return np.asarray(rows.to_numpy(np.float64, na_value=np.nan))
        columns = self.data.slice(start, stop - start).columns
        return np.array([np.asarray(c.cast(pa.float64(), safe=False)) for c in columns]).T

    def tallies(
        self, tally: Callable[[Iterator[tuple[int, int]]], Tally], classes: int
    ) -> list[Tally]:
        """`tally` of a few runs of blocks at once; of fewer where each tally is itself large."""
        parts = min(max(self._cells // (8 * classes * self.columns), 1), MOST_PARTS)
        step = self.block_rows

        def run(start: int, stop: int) -> Tally:
            return tally((first, min(first + step, stop)) for first in range(start, stop, step))

        return map_rows(run, self.rows, max(-(-self.rows // parts), step))

    def refuse_infinity(self, column: int) -> NoReturn:
        raise DataError(
            f"{column_name(self._estimator, column)} contains infinity. "
            "Replace it with a number, or with NaN if the value is unknown."
        )

    def gaps(self, block: Floats) -> NDArray[np.bool_]:
        """Where a dense block is missing."""
        if (infinite := np.isinf(block)).any():
            self.refuse_infinity(int(infinite.any(axis=0).argmax()))
        return np.isnan(block)


def _all_numbers(frame: Any) -> bool:
    """Whether every column has a number type. Columns that cannot be numbers are refused."""
    if isinstance(frame, pd.DataFrame):
        types = list(frame.dtypes)
        others = {name: t for name, t in zip(frame, types, strict=True) if t.kind not in "fiub"}
        for name, kind in others.items():
            if kind.kind != "O" or not _reads_as_numbers(frame[name]):
                _refuse_type(name, kind)
        return not others and not any(isinstance(kind, pd.SparseDtype) for kind in types)
    is_number = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
    for field in frame.schema:
        if not any(
            test(field.type) for test in (*is_number, pa.types.is_decimal, pa.types.is_null)
        ):
            _refuse_type(field.name, field.type)
    return True


def _reads_as_numbers(column: pd.Series) -> bool:
    try:
        column.astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_type(name: object, kind: object) -> NoReturn:
    raise DataError(
        f"Column {name!r} holds {kind}, not numbers. Encode or drop it, or use NaiveBayes, "
        "which takes mixed columns."
    )


def _converted(estimator: Any, X: Any, accept_sparse: bool) -> Any:
    return check_array(
        X,
        accept_sparse="csr" if accept_sparse else False,
        dtype=_AS_THEY_ARE if sparse.issparse(X) else np.float64,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
