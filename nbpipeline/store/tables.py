"""Arrow tables in and out of the store's Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbpipeline.store.history import scores_path
from nbpipeline.store.records import Publication
from nbpipeline.store.store import Store

# Zstandard saves a quarter of the space, but LZ4 is quicker, which matters on a large day.
_QUICK_FROM_ROWS = 100_000


def _options(schema: pa.Schema, repetitive: Sequence[str] = ()) -> dict[str, Any]:
    # Trying a dictionary on floats and ids costs more than all the rest of the write.
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    return {"use_dictionary": [*coded, *repetitive], "write_statistics": False}


def put_table(store: Store, day: date, table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    codec = "lz4" if len(table) >= _QUICK_FROM_ROWS else "zstd"
    pq.write_table(table, sink, compression=codec, **_options(table.schema))
    return store.put(day, sink.getvalue().to_pybytes())


def get_table(store: Store, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(store.get(path)))
    return file.read(columns and [name for name in columns if name in file.schema_arrow.names])


def put_stream(
    store: Store, day: date, tables: Iterable[pa.Table], repetitive: Sequence[str] = ()
) -> str:
    """One file for users to read, from at least one table. Dictionaries read back as text."""
    rest = iter(tables)
    first = next(rest)

    def write(scratch: Path) -> None:
        options = _options(first.schema, repetitive)
        with pq.ParquetWriter(scratch, first.schema, store_schema=False, **options) as writer:
            for table in chain([first], rest):
                writer.write_table(table.cast(first.schema))

    return store.put_file(day, write)


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of any of them. One that is numbers here and text there becomes text."""
    fields: dict[str, list[pa.Schema]] = {}
    for field in chain.from_iterable(schemas):
        fields.setdefault(field.name, []).append(pa.schema([field]))

    def common(versions: list[pa.Schema]) -> pa.DataType:
        try:
            return pa.unify_schemas(versions, promote_options="permissive").types[0]
        except pa.ArrowInvalid, pa.ArrowTypeError:
            return pa.string()

    return pa.schema({name: common(versions) for name, versions in fields.items()})


def published_schema(store: Store, published: Publication) -> pa.Schema:
    """The columns that `published_scores` gives."""
    if not store.intact(published.file):
        raise store.damaged(scores_path(published.day))
    with store.files.open(published.file) as source:
        schema = pq.ParquetFile(source, pre_buffer=False).schema_arrow
    return schema.insert(1, pa.field("day", pa.date32()))


def published_scores(store: Store, published: Publication) -> Iterator[pa.Table]:
    """A day's scores in batches, with the `day` that their folder's name gives other readers."""
    if not store.intact(published.file):
        raise store.damaged(scores_path(published.day))
    with store.files.open(published.file) as source:
        # An Arrow thread that still holds a Python file at exit aborts (apache/arrow#34314).
        file = pq.ParquetFile(source, pre_buffer=False)
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            yield table.add_column(1, "day", pa.repeat(pa.scalar(published.day), len(table)))
