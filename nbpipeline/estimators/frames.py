"""From what callers pass (NumPy, pandas, Arrow) to typed Arrow tables."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils import check_array

from nbpipeline.core.numeric.arrays import encoded
from nbpipeline.core.numeric.parallel import map_items
from nbpipeline.core.settings import Feature, Kind
from nbpipeline.errors import DataError

# Strings are text when most are distinct and hold several words, or a run of Chinese.
_WORDY = r"\S\s+\S+\s+\S|\p{Han}{5}"
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_CONVERSION_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    OverflowError,
)


def raw_table(X: Any) -> tuple[pa.Table, bool]:
    """The columns as they come, and whether they have names of their own."""
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        named = all(isinstance(name, str) for name in X.columns)
        names, columns = list(X.columns), [column for _, column in X.items()]
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        table = pa.table(X)
        named, names, columns = True, table.column_names, table.columns
    else:
        rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        matrix = check_array(rows, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
        named, names, columns = False, [], list(matrix.T)
    names = names if named else [f"x{position}" for position in range(len(columns))]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise DataError(f"Two columns are named {repeated!r}. Rename one.")
    return pa.table([_arrow(column) for column in columns], names), named


def kind_of(column: Any) -> Kind:
    """What a column is, judged by its type and values alone."""
    kind = column.type
    if pa.types.is_dictionary(kind) or pa.types.is_boolean(kind):
        return "category"
    if not _is_string(kind):
        return "number"
    spread = np.linspace(0, len(column) - 1, min(len(column), 2000)).astype(int)
    values = column.take(spread).drop_null().cast(pa.string())
    written = values.filter(pc.not_equal(pc.utf8_trim_whitespace(values), ""))
    if len(written) == 0:
        return "category"
    distinct = len(written.unique())
    if distinct > 20 and _all_numbers(written):
        return "number"
    wordy = pc.mean(pc.match_substring_regex(written, _WORDY)).as_py() > 0.5
    return "text" if wordy and distinct > min(len(written) / 2, 500) else "category"


def typed_table(table: pa.Table, features: Mapping[str, Feature]) -> pa.Table:
    def typed(name: str) -> Any:
        try:
            column = table[name]
            return _numbers(column) if features[name].type == "number" else _strings(column)
        except _CONVERSION_ERRORS as error:
            raise DataError(
                f"The column {name!r} cannot be read as a {features[name].type}: {error}. "
                "Correct the value, or give the column's type in features."
            ) from None

    names: Sequence[str] = list(features)
    columns = map_items(typed, names) if len(table) > 50_000 else [typed(name) for name in names]
    return pa.table(columns, names)


def spelt_like(column: Any, known: Any) -> Any:
    """If the `known` levels are truth values, the column with its own spelt as they are."""
    spellings = {_TRUTHS.get(level.lower()): level for level in known[:3].to_pylist()}
    if None in spellings or len(spellings) != len(known):
        return column
    levels, positions = encoded(column)
    spelt = [spellings.get(_TRUTHS.get(str(level).lower()), level) for level in levels.to_pylist()]
    if spelt == levels.to_pylist():
        return column
    return pa.array([*spelt, None], pa.string()).take(positions)


def _arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        return column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return pa.array(np.asarray(column))
    if isinstance(column.dtype, pd.SparseDtype):
        return _arrow(np.asarray(column))
    try:
        return pa.array(column, from_pandas=True)
    except _CONVERSION_ERRORS:
        return pa.array([None if pd.isna(cell) is True else _spelt(cell) for cell in column])


def _spelt(value: object) -> str:
    """One cell of a column of mixed types, as it would be spelt in a column of its own type."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return re.sub(r"\.0$", "", str(value)) if isinstance(value, float) else str(value)


def _is_string(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _all_numbers(strings: Any) -> bool:
    """Whether the strings are numbers as a person writes them; 007 is a code."""
    plain = pc.match_substring_regex(strings, r"^\s*-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?\s*$")
    return bool(pc.all(plain).as_py())


def _numbers(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if _is_string(column.type):
        trimmed = pc.utf8_trim_whitespace(column.cast(pa.string()))
        words = pc.index_in(pc.ascii_lower(trimmed), pa.array(["", "false", "true"]))
        column = pc.if_else(words.is_valid(), pa.array([None, "0", "1"]).take(words), trimmed)
    elif pa.types.is_temporal(column.type):
        return _seconds(column)
    return column.cast(pa.float64(), safe=False)


def _seconds(column: Any) -> Any:
    """Dates, times and durations in one unit, whichever they were stored in."""
    kind = column.type
    unit = pa.duration("us") if pa.types.is_duration(kind) else pa.timestamp("us")
    column = column.cast(pa.time64("us") if pa.types.is_time(kind) else unit, safe=False)
    return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)


def _strings(column: Any) -> Any:
    """A code is spelt alike whether it came as an integer or, beside a NaN, as a float."""
    kind = column.type
    if _is_string(kind):
        return column.cast(pa.string()) if kind == pa.string_view() else column
    if pa.types.is_dictionary(kind) and _is_string(kind.value_type):
        return column
    if pa.types.is_null(kind):
        return column.cast(pa.string())
    levels, positions = encoded(column)
    spelt = [None if pd.isna(level) is True else _spelt(level) for level in levels.to_pylist()]
    return pa.DictionaryArray.from_arrays(
        positions, pa.array(spelt, pa.string()), mask=positions == len(levels)
    )
