"""NumPy, pandas, Arrow and sparse input as blocks of rows, without a copy of the whole.

scikit-learn's validation reads all the data once before any work starts. Here the common types skip
it, and each block is checked while it is in the cache.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask
from nbpipeline.core.numeric.parallel import BLOCK_ROWS, map_rows
from nbpipeline.errors import DataError

BLOCK_CELLS = 2**18
MOST_PARTS = 16
_AS_THEY_ARE = (np.float64, np.float32, np.int64, np.int32)
_ARROW_NUMBERS = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_boolean,
    pa.types.is_decimal,
    pa.types.is_null,
)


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
    """A table of numbers that an estimator was given. NaN and null are missing.

    `reset` records its columns on the estimator. Otherwise they are checked against those
    recorded: by number, and by name unless the table is not expected to be `named`.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        *,
        reset: bool,
        accept_sparse: bool = False,
        named: bool = True,
    ) -> None:
        self._estimator = estimator
        self.data = _numeric(estimator, X, accept_sparse)
        self.is_sparse = sparse.issparse(self.data)
        self.rows, self.columns = self.data.shape
        if named or self.columns != estimator.n_features_in_:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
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
        return np.array([_floats(column) for column in columns]).T

    def column(self, index: int) -> Floats:
        """One whole column of a dense table, which must not contain infinity."""
        if isinstance(self.data, np.ndarray):
            values = np.ascontiguousarray(self.data[:, index], dtype=np.float64)
        elif isinstance(self.data, pd.DataFrame):
            values = self.data.iloc[:, index].to_numpy(np.float64, na_value=np.nan)
        else:
            values = _floats(self.data.column(index))
        self.refuse_infinity(np.isinf(values)[:, None], np.array([index]))
        return values

    def tallies[Tally](
        self, tally: Callable[[Iterator[tuple[int, int]]], Tally], classes: int
    ) -> list[Tally]:
        """Calls `tally` on several runs of blocks in parallel. Large tallies get fewer runs."""
        parts = min(max(self._cells // (8 * classes * self.columns), 1), MOST_PARTS)
        step = self.block_rows

        def run(start: int, stop: int) -> Tally:
            return tally((first, min(first + step, stop)) for first in range(start, stop, step))

        return map_rows(run, self.rows, max(-(-self.rows // parts), step))

    def refuse_infinity(self, infinite: Mask, columns: Integers | None = None) -> None:
        """Raise if any cell is marked. The last axis runs over `columns`, by default all."""
        if infinite.any():
            place = infinite.nonzero()[-1][0]
            raise DataError(
                f"{column_name(self._estimator, place if columns is None else columns[place])} "
                "contains infinity. Replace it with a number, or with NaN if the value is unknown."
            )


def _floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def _numeric(estimator: Any, X: Any, accept_sparse: bool) -> Any:
    """X as an array, a CSR matrix or a table whose columns are all numbers."""
    if is_matrix(X):
        return X
    if is_frame(X) and not isinstance(X, pd.DataFrame):
        for field in X.schema:
            if not any(test(field.type) for test in _ARROW_NUMBERS):
                raise _not_numbers(field.name, field.type)
        return X
    if is_frame(X) and not all(isinstance(kind, pd.SparseDtype) for kind in X.dtypes):
        if not all(kind.kind in "fiub" for kind in X.dtypes):
            return X.apply(_as_numbers)
        return X.to_numpy() if _is_one_array(X) else X
    return check_array(
        X,
        accept_sparse="csr" if accept_sparse else False,
        dtype=_AS_THEY_ARE if sparse.issparse(X) else np.float64,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` is a view, whose slices cost far less than the frame's."""
    if len(frame) <= BLOCK_ROWS:
        return False
    top = frame.iloc[:1]
    return is_matrix(cells := top.to_numpy()) and np.may_share_memory(cells, top.to_numpy())


def _as_numbers(column: pd.Series) -> Floats:
    if column.dtype.kind in "fiubO":
        with suppress(TypeError, ValueError):
            return np.asarray(column.astype(object).to_numpy(np.float64, na_value=np.nan))
    raise _not_numbers(column.name, column.dtype)


def _not_numbers(name: object, kind: object) -> DataError:
    return DataError(
        f"Column {name!r} holds {kind}, not numbers. Encode or drop it, or use NaiveBayes, "
        "which takes mixed columns."
    )
