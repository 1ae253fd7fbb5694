"""A column of pandas, NumPy or Arrow as Arrow cells, whatever Python objects it holds."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbpipeline.schema.cells import cell_text, without_views

CONVERSION_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    OverflowError,
)


def arrow_column(column: Any) -> Any:
    """A column of mixed Python types becomes text."""
    if isinstance(column, pa.ChunkedArray):
        return without_views(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return pa.array(np.asarray(column))
    if isinstance(column.dtype, pd.SparseDtype):
        return arrow_column(np.asarray(column))
    try:
        return without_views(pa.array(column, from_pandas=True))
    except CONVERSION_ERRORS:
        return pa.array(map(spelt_cell, column), pa.string())


def spelt_cell(value: object) -> str | None:
    """One cell as text, spelt alike whether it came as 415 or 415.0. A container is no value."""
    if isinstance(value, dict | list) or pd.isna(value) is True:
        return None
    return str(value).lower() if isinstance(value, bool | np.bool_) else cell_text(value)
