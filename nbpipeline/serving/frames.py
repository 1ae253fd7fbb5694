"""What callers pass as rows, and results in the same form: pandas, polars, Arrow or dicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nbpipeline.core.numeric.arrays import whole
from nbpipeline.errors import DataError
from nbpipeline.schema.frames import arrow_column
from nbpipeline.sources.raw import batch_of


@dataclass(frozen=True)
class GivenRows:
    """Only the columns that a model reads are converted, so the others may hold anything."""

    names: Sequence[str]
    count: int
    # The column at a position in `names`.
    _column: Callable[[int], Any]
    _result: Callable[[pa.Table], Any]

    @classmethod
    def of(cls, rows: Any) -> Self:
        if isinstance(rows, Mapping):
            return cls._of_records([rows], lambda table: table.to_pylist()[0])
        if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
            return cls._of_records(rows, lambda table: table.to_pylist())
        if isinstance(rows, pd.DataFrame):
            return cls._of_pandas(rows)
        if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "schema"):
            table = pa.table(rows)
            polars = type(rows).__module__.startswith("polars")
            return cls(
                table.column_names, len(table), table.column, type(rows) if polars else pa.table
            )
        raise DataError(
            f"Rows cannot be a {type(rows).__name__}. Give a pandas, polars or Arrow table, one "
            "row as a dict, or a list of dicts."
        )

    def batch(self, names: Sequence[str]) -> pa.RecordBatch:
        return batch_of(names, list(map(self._cells, names)), [None] * self.count)

    def _cells(self, name: str) -> pa.Array:
        column = self._column(self.names.index(name))
        try:
            cells = whole(arrow_column(column))
        except UnicodeError:
            raise DataError(f"The column {name!r} holds text that is not valid Unicode.") from None
        # Among cells of other types, a list or a dict is converted to a missing value.
        of_objects = cells.null_count and getattr(column, "dtype", None) == np.dtype(object)
        lost = np.asarray(column)[np.asarray(cells.is_null())] if of_objects else ()
        if pa.types.is_nested(cells.type) or any(isinstance(cell, list | dict) for cell in lost):
            raise DataError(
                f"The column {name!r} holds nested values. Give one value for each row."
            )
        return cells

    def result(self, table: pa.Table) -> Any:
        """The table, which has one row for each of these, in the form that they came in."""
        return self._result(table.cast(pa.schema(map(_plain, table.schema))))

    @classmethod
    def _of_records(cls, rows: Sequence[Mapping[Any, Any]], result: Callable[..., Any]) -> Self:
        keys = list(dict.fromkeys(key for row in rows for key in row))

        def column(position: int) -> np.ndarray:
            return np.fromiter((row.get(keys[position]) for row in rows), object, len(rows))

        return cls(list(map(str, keys)), len(rows), column, result)

    @classmethod
    def _of_pandas(cls, frame: pd.DataFrame) -> Self:
        """A named index counts as a column, since that is where pandas users keep the id."""
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        width = frame.shape[1]

        def column(position: int) -> Any:
            if position < width:
                return frame.iloc[:, position]
            return frame.index.get_level_values(levels[position - width])

        def result(table: pa.Table) -> pd.DataFrame:
            # A name in both the index and the columns would make every merge on it ambiguous.
            own = table.drop_columns([name for name in levels if name in table.column_names])
            return own.to_pandas().set_axis(frame.index)

        return cls([*map(str, [*frame.columns, *levels])], len(frame), column, result)


def _plain(field: pa.Field) -> pa.Field:
    """Without dictionary encoding, as the published scores read back."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        return field.with_type(kind.value_type)
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_plain(kind.value_field)))
    return field.with_type(pa.struct(map(_plain, kind))) if pa.types.is_struct(kind) else field
