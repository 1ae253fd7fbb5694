"""The first rows of a source, from which its columns' types are guessed."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Source
from nbpipeline.errors import DataError
from nbpipeline.schema.cells import as_text, decoded, readable
from nbpipeline.schema.names import Names
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import BATCH_BYTES, batch_rows
from nbpipeline.sources.origins import OpenTable, absent, origins

_MOST_BATCHES = 60
_QUERIED_DAYS = 30


@dataclass(frozen=True)
class SourceSample:
    """The rows in `batch` have the columns of `table`, the first file or query that has rows.

    The sample is `whole` if the source has no further rows.
    """

    table: OpenTable
    batch: pa.RecordBatch
    whole: bool

    @property
    def repeated(self) -> list[str]:
        """The names that several columns share, and that `batch` therefore lacks."""
        return [name for name, count in Counter(self.table.raw.columns).items() if count > 1]


def days_to_ask(pipeline: Pipeline, source: Source, day: date | None) -> list[date] | None:
    """The days on which to run a query with `:day`. Files need none, since they can be listed."""
    if source.path or not source.by_day:
        return None
    span = [timedelta(days=n) for n in range(_QUERIED_DAYS)]
    if day:
        return [day - timedelta(days=pipeline.label_delay) - back for back in span]
    return [pipeline.start + ahead for ahead in span] if pipeline.start else None


def take_sample(pipeline: Pipeline, source: Source, day: date | None) -> SourceSample:
    tables: list[OpenTable] = []
    batches: list[pa.RecordBatch] = []
    empty = None
    for origin in origins(pipeline, source, days_to_ask(pipeline, source, day)):
        with origin.open(pipeline) as table:
            empty = origin.file and DataError(f"{origin.file.name} has no rows. Check the export.")
            counts = Counter(table.scope.names.columns)
            names = [name for name, count in counts.items() if count == 1]
            for batch in table.batches(names):
                tables.append(table)
                batches.append(_sound_rows(batch, table.raw.name).select(names))
                if _enough(batches):
                    return SourceSample(tables[0], _joined(batches), whole=False)
    if not tables:
        raise empty or absent(pipeline, source)
    return SourceSample(tables[0], _joined(batches), whole=True)


def _enough(batches: list[pa.RecordBatch]) -> bool:
    return (
        len(batches) >= _MOST_BATCHES
        or sum(batch.num_rows for batch in batches) >= batch_rows(batches[0].num_columns)
        or sum(batch.nbytes for batch in batches) >= BATCH_BYTES
    )


def _sound_rows(batch: pa.RecordBatch, table: str) -> pa.RecordBatch:
    """The batch without its broken lines, whose cells may be in the wrong columns."""
    if PROBLEM not in batch.column_names:
        return batch
    problems = batch[PROBLEM].drop_null()
    if len(problems) > max(1, batch.num_rows / 2):
        raise DataError(f"Most rows of {table} cannot be read. The first: {problems[0]}")
    return batch.filter(batch[PROBLEM].is_null())


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """The first batch's columns, with the values that any of the batches has for them."""
    parts: dict[str, list[pa.Array]] = {name: [] for name in batches[0].column_names}
    for batch in batches:
        names = Names(batch.column_names, "The source")
        for name, cells in parts.items():
            own = names.find(name)
            cells.append(decoded(batch[own]) if own else pa.nulls(batch.num_rows))
    return pa.record_batch({name: _concatenated(cells) for name, cells in parts.items()})


def _concatenated(parts: list[pa.Array]) -> pa.Array:
    with suppress(pa.ArrowException):
        tables = [pa.table([part], ["cells"]) for part in parts]
        return pa.concat_tables(tables, promote_options="permissive")[0].combine_chunks()
    if all(map(readable, parts)):
        return pa.concat_arrays([as_text(part, ()) for part in parts])
    return pa.nulls(sum(map(len, parts)), pa.list_(pa.null()))
