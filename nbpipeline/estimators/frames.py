"""From what callers pass (NumPy, pandas, polars, Arrow) to tables typed as a pipeline's are."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils import check_array

from nbpipeline.core.numeric.arrays import encoded, whole
from nbpipeline.core.numeric.parallel import map_items
from nbpipeline.core.settings import Feature, Kind
from nbpipeline.errors import DataError
from nbpipeline.schema.cells import as_category, decoded, is_text
from nbpipeline.schema.frames import CONVERSION_ERRORS, arrow_column, spelt_cell
from nbpipeline.schema.guessing import SAMPLE_ROWS, guess, names_a_code
from nbpipeline.schema.numbers import Notation

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def raw_table(X: Any) -> tuple[pa.Table, bool]:
    """The columns as they come, and whether they have names of their own."""
    if hasattr(X, "to_frame"):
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
    return pa.table([arrow_column(column) for column in columns], names), named


def kind_of(name: str, column: Any) -> Kind:
    """The type that a pipeline would infer. An id or a date, which it leaves out, is kept here."""
    if pa.types.is_dictionary(column.type) or pa.types.is_boolean(column.type):
        return "category"
    if not (is_text(column.type) or names_a_code(name)):
        return "number"
    kind, note, _ = guess(name, whole(column[:SAMPLE_ROWS]), (), None)
    if kind == "unclear":
        remedy = "Convert it, or give its type in features."
        warnings.warn(f"{name!r} {note}, so it is taken as a category. {remedy}", stacklevel=2)
    if kind in ("number", "category", "text"):
        return kind
    return "category" if is_text(column.type) else "number"


def decimal_mark(table: pa.Table, features: Mapping[str, Feature]) -> str:
    """A comma if the numbers that are written as text show one, or else a point."""
    spelt = [
        name for name in features if features[name].type == "number" and is_text(table[name].type)
    ]
    notation = _notation(table.select(spelt), None)
    return "," if "," in map(notation.mark, spelt) else "."


def typed_table(
    table: pa.Table, features: Mapping[str, Feature], decimal: str, known: Mapping[str, Any]
) -> pa.Table:
    """The features' values. `known` has the levels of each category that was learnt before."""

    def typed(name: str) -> Any:
        try:
            if features[name].type == "number":
                return _numbers(table, name, decimal)
            strings = _strings(table[name])
            return strings if features[name].type == "text" else _levels(strings, known.get(name))
        except CONVERSION_ERRORS as error:
            raise DataError(
                f"The column {name!r} cannot be read as a {features[name].type}: {error}. "
                "Correct the value, or give the column's type in features."
            ) from None

    names = list(features)
    columns = map_items(typed, names) if len(table) > 50_000 else [typed(name) for name in names]
    return pa.table(columns, names)


def _notation(table: pa.Table, decimal: str | None) -> Notation:
    top = {name: whole(table[name][:5000]) for name in table.column_names}
    return Notation("X", pa.record_batch(top), decimal, None)


def _numbers(table: pa.Table, name: str, decimal: str) -> Any:
    column = table[name]
    if pa.types.is_temporal(column.type):
        return _seconds(column)
    if not (is_text(column.type) or pa.types.is_dictionary(column.type)):
        return column.cast(pa.float64(), safe=False)
    numbers, unread = _notation(table.select([name]), decimal).read(name, whole(column), ())
    if unread is not None and unread.true_count:
        raise pa.ArrowInvalid(f"it holds {column.filter(unread)[0].as_py()!r}")
    return numbers


def _seconds(column: Any) -> Any:
    """Dates, times and durations in one unit, whichever they were stored in."""
    kind = column.type
    unit = pa.duration("us") if pa.types.is_duration(kind) else pa.timestamp("us")
    column = column.cast(pa.time64("us") if pa.types.is_time(kind) else unit, safe=False)
    return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)


def _strings(column: Any) -> Any:
    if is_text(getattr(column.type, "value_type", column.type)):
        return column
    levels, positions = encoded(column)
    return _category(pa.array(map(spelt_cell, levels.to_pylist()), pa.string()), positions)


def _levels(column: Any, known: Any) -> Any:
    """The levels tidied as a pipeline tidies them. True may come as 1, and 1 as True."""
    typed, positions = encoded(column)
    if known is None:
        return _category(decoded(as_category(typed, ())), positions)
    # Levels that were learnt stay as they are. A saved model may have learnt one such as "?".
    new = pc.invert(pc.is_in(typed, known))
    if not new.true_count:
        return _category(typed, positions)
    tidy = decoded(as_category(typed.filter(new), ()))
    truths = {_TRUTHS.get(level.lower()): level for level in known[:3].to_pylist()}
    if None not in truths and len(truths) == len(known):
        spelt = (truths.get(_TRUTHS.get(str(each)), each) for each in tidy.to_pylist())
        tidy = pa.array(spelt, pa.string())
    return _category(pc.replace_with_mask(typed.cast(pa.string()), new, tidy), positions)


def _category(levels: pa.Array, positions: Any) -> pa.DictionaryArray:
    """A position one past the last level is a null."""
    missing = positions == len(levels)
    return pa.DictionaryArray.from_arrays(
        positions, levels, mask=missing if missing.any() else None
    )
