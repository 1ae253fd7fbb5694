"""Tables written to a Parquet or CSV file, whole or not at all."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from nbpipeline.delivery.flat import decoded, flattened
from nbpipeline.errors import ConfigError, DataError

_WRITERS = {".parquet": pq.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
# Spreadsheets skip leading blanks, and some take the full-width signs for the plain ones.
_FORMULA = r"^([\t\r\n]|\s*[-=+@＝＋－＠])"
# A number, or several, as a row's reason contributions are.
_NUMBER = r"^([-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(; |$))+$"


def write_table(batches: Iterable[pa.Table], out: Path) -> int:
    """Write the batches with the first one's columns, and return the number of rows."""
    suffix = out.suffix.lower()
    if suffix not in _WRITERS:
        raise ConfigError(f"{out}: the name must end in .parquet or .csv.")
    tables = _aligned(batches, out)
    if suffix == ".csv":
        tables = map(_for_spreadsheets, tables)
    first = next(tables, None)
    if first is None:
        raise DataError(f"There are no rows to write to {out}.")
    scratch, rows = out.with_name(f".{uuid4().hex}.partial"), 0
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
    except OSError as error:
        raise ConfigError(f"{out} cannot be written: {error.strerror}.") from None
    try:
        with _WRITERS[suffix](scratch, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                rows += len(table)
        scratch.replace(out)
    except IsADirectoryError:
        raise ConfigError(f"{out} is a folder. Name a file.") from None
    finally:
        scratch.unlink(missing_ok=True)
    return rows


def _aligned(batches: Iterable[pa.Table], out: Path) -> Iterator[pa.Table]:
    schema = None
    for batch in batches:
        if schema is None:
            schema = pa.schema((field.name, decoded(field.type)) for field in batch.schema)
        try:
            if extra := [name for name in batch.column_names if name not in schema.names]:
                raise pa.ArrowInvalid(f"only the later rows have {', '.join(extra)}")
            columns = [
                batch[field.name].cast(field.type)
                if field.name in batch.column_names
                else pa.nulls(len(batch), field.type)
                for field in schema
            ]
        except pa.ArrowInvalid as error:
            raise DataError(
                f"{out}: the rows do not all have the same columns ({error}). "
                "Write the days before and after the change to separate files."
            ) from None
        yield pa.table(columns, schema=schema)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = [
        _as_text(column) if pa.types.is_string(column.type) else column
        for column in flattened(table).columns
    ]
    return pa.table(columns, names=_as_text(pa.array(table.column_names)).to_pylist())


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each cell that a spreadsheet would run. `-3` needs none."""
    formula = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(formula).as_py():
        return cells
    formula = pc.and_not(formula, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
