"""A table as its file or database has it, before its columns are given types."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from nbpipeline.errors import DataError
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import MOST_COLUMNS


class RawTable(ABC):
    """An open file or query result. `found` holds the reading keys that the file itself gave."""

    def __init__(self, name: str, columns: Sequence[str], **found: Any) -> None:
        if len(columns) > MOST_COLUMNS:
            raise DataError(
                f"{name} has {len(columns):,} columns; the limit is {MOST_COLUMNS:,}. "
                "Export only the columns that the model needs."
            )
        self.name = name
        self.columns = list(columns)
        self.found = found

    @abstractmethod
    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """The rows, once, with at least `columns`, and with `PROBLEM` if a row is broken.

        The `repetitive` columns are best left dictionary-encoded.
        """


def batch_of(
    names: Sequence[str], arrays: Sequence[pa.Array], problems: Sequence[str | None]
) -> pa.RecordBatch:
    """A batch of `arrays`, and of what is wrong with each row."""
    return pa.record_batch([*arrays, pa.array(problems, pa.string())], [*names, PROBLEM])


def untyped_column(values: Sequence[Any]) -> pa.Array:
    """A column from a format that types each cell apart: numbers if all are, or else text."""
    types = set(map(type, values)) - {type(None)}
    if types & {dict, list}:
        return pa.nulls(len(values), pa.list_(pa.null()))
    if float in types and types <= {float, int}:
        floats = [float(str(value)) if isinstance(value, int) else value for value in values]
        return pa.array(floats, pa.float64())
    if types <= {str}:
        return pa.array(values, pa.string())
    return pa.array([None if value is None else cell_text(value) for value in values], pa.string())


def cell_text(value: object) -> str:
    """A cell as it would be typed: 12, not 12.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
