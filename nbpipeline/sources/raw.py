"""A table as its file or database has it, before its columns are given types."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from nbpipeline.errors import DataError
from nbpipeline.schema.cells import cell_text
from nbpipeline.schema.guessing import Guess
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import MOST_COLUMNS


class RawTable(ABC):
    """An open file or query result. `found` holds the read options that were detected."""

    # How to model each column, where the format itself fixes the columns.
    kinds: Mapping[str, Guess] = {}
    # The closing lines of notes and totals that were left out. It is known after the last batch.
    footer = 0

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
        """The rows, with at least `columns`. A table can be read only once.

        A batch with a broken row has a `PROBLEM` column. The `repetitive` columns have few
        distinct values, so they may come dictionary-encoded.
        """


def batch_of(
    names: Sequence[str], arrays: Sequence[pa.Array], problems: Sequence[str | None]
) -> pa.RecordBatch:
    """A batch of `arrays`, with a column that says what is wrong with each row."""
    return pa.record_batch([*arrays, pa.array(problems, pa.string())], [*names, PROBLEM])


def untyped_column(values: Sequence[Any]) -> pa.Array:
    """A column from cells that each have their own type. It is text unless all are numbers."""
    types = set(map(type, values)) - {type(None)}
    if types & {dict, list}:
        return pa.nulls(len(values), pa.list_(pa.null()))
    if float in types and types <= {float, int}:
        floats = [float(str(value)) if isinstance(value, int) else value for value in values]
        return pa.array(floats, pa.float64())
    if types <= {str}:
        return pa.array(values, pa.string())
    return pa.array([None if value is None else cell_text(value) for value in values], pa.string())
