"""The first rows of a source, from which its columns' types are guessed."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta


import pyarrow as pa

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Source
from nbpipeline.errors import DataError
from nbpipeline.sources.cells import as_text, decoded, readable
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import batch_rows
from nbpipeline.sources.names import loose
from nbpipeline.sources.origins import OpenTable, absent, origins
from nbpipeline.sources.rows import Conventions, Rows

_MOST_FILES = 50
_QUERIED_DAYS = 30


@dataclass(frozen=True)
class Sample:
    """`table` is the first that has rows, and `batch` has its columns. `whole`: no row is left."""

    table: OpenTable
    batch: pa.RecordBatch
    whole: bool

    def rows(self) -> Rows:
        return Rows(Conventions(self.table, self.batch), self.batch)


def days_to_ask(pipeline: Pipeline, source: Source, day: date | None) -> list[date] | None:
    """Files can be listed, but a query with `:day` must be given days: those before `day`."""
    if source.path or not source.by_day:
        return None
    if day:
        last = day - timedelta(days=pipeline.label_delay)
        return [last - timedelta(days=n) for n in range(_QUERIED_DAYS)]
    return pipeline.start and [pipeline.start + timedelta(days=n) for n in range(_QUERIED_DAYS)]


def take_sample(pipeline: Pipeline, source: Source, day: date | None) -> Sample:
    first: OpenTable | None = None
    names: list[str] = []
    batches: list[dict[str, pa.Array]] = []
    rows, name = 0, None
    for count, origin in enumerate(origins(pipeline, source, days_to_ask(pipeline, source, day))):
        with origin.open(pipeline) as table:
            name, own = table.raw.name, distinct_columns(table.scope.names.columns)
            for batch in table.batches(own):
                if first is None:
                    first, names = table, own
                batches.append(_sound_cells(batch, own))
                rows += batch.num_rows
                if rows >= batch_rows(len(names)) or count >= _MOST_FILES:
                    return Sample(first, _joined(batches, names), whole=False)
    if first is None:
        raise (
            DataError(f"{name} has no rows. Check the export.")
            if name and source.path
            else absent(pipeline, source)
        )
    return Sample(first, _joined(batches, names), whole=True)


def distinct_columns(columns: Collection[str]) -> list[str]:
    """The columns whose name no other has."""
    counts = Counter(columns)
    return [name for name in columns if counts[name] == 1]


def _sound_cells(batch: pa.RecordBatch, names: list[str]) -> dict[str, pa.Array]:
    """The cells of a broken line may be in the wrong columns, so they tell nothing."""
    if PROBLEM in batch.column_names:
        sound = batch.filter(batch[PROBLEM].is_null())
        if 2 * sound.num_rows < batch.num_rows:
            raise DataError(f"Most rows cannot be read: {batch[PROBLEM].drop_null()[0]}")
        batch = sound
    return {loose(name): batch[name] for name in names} | {name: batch[name] for name in names}


def _joined(batches: list[dict[str, pa.Array]], names: list[str]) -> pa.RecordBatch:
    columns = {}
    for name in names:
        lacking = (pa.nulls(len(next(iter(batch.values())))) for batch in batches)
        parts = [
            batch.get(name, batch.get(loose(name), nulls))
            for batch, nulls in zip(batches, lacking, strict=True)
        ]
        columns[name] = _concatenated([decoded(part) for part in parts])
    return pa.record_batch(columns)


def _concatenated(parts: list[pa.Array]) -> pa.Array:
    with suppress(pa.ArrowException):
        tables = [pa.table([part], ["cells"]) for part in parts]
        return pa.concat_tables(tables, promote_options="permissive")[0].combine_chunks()
    if all(map(readable, parts)):
        return pa.concat_arrays([as_text(part, ()) for part in parts])
    return pa.nulls(sum(map(len, parts)), pa.list_(pa.null()))
