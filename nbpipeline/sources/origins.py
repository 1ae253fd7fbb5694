"""The files or queries that make up a source, each opened as a table with named columns."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Source
from nbpipeline.errors import ConfigError, DataNotReadyError
from nbpipeline.schema.names import Names, loose
from nbpipeline.sources import files
from nbpipeline.sources.formats import open_file
from nbpipeline.sources.patterns import on_day
from nbpipeline.sources.raw import RawTable
from nbpipeline.sources.scope import Scope, looks_like_sql

_NAME_IN_SQL = re.compile(r"'[^']*'|([^\W\d]\w*)")


@dataclass(frozen=True)
class Origin:
    """One file, some row groups of one, or one run of a query. `day` is that of all its rows."""

    source: Source
    file: files.File | None = None
    day: date | None = None
    row_groups: tuple[int, ...] | None = None

    @contextmanager
    def open(self, pipeline: Pipeline) -> Iterator[OpenTable]:
        with self._raw(pipeline) as raw:
            yield OpenTable(pipeline, self, raw)

    def _raw(self, pipeline: Pipeline) -> AbstractContextManager[RawTable]:
        if self.file:
            return open_file(self.file, self.source, _expected_names(pipeline))
        from nbpipeline.sources.database import open_query

        return open_query(self.source, self.day, pipeline)


class OpenTable:
    """An origin's own columns, and those that its partition folders add."""

    def __init__(self, pipeline: Pipeline, origin: Origin, raw: RawTable) -> None:
        self.pipeline, self.origin, self.raw = pipeline, origin, raw
        folders = origin.file.partition if origin.file else ()
        own = {loose(name) for name in raw.columns} if folders else ()
        self.partition = {name: value for name, value in folders if loose(name) not in own}
        # History columns and an outcome are computed later. Until then they have no values.
        later = [*pipeline.history, *([pipeline.target] if pipeline.outcome else [])]
        have = {loose(name) for name in (*raw.columns, *self.partition)} if later else ()
        self.computed = [name for name in later if loose(name) not in have and name[:2] != "__"]
        names = Names([*raw.columns, *self.partition, *self.computed], raw.name)
        self.scope = Scope(names, pipeline.derive)

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """The batches that have rows."""
        added = {*self.partition, *self.computed}
        own = [name for name in dict.fromkeys(columns) if name not in added]
        for batch in self.raw.batches(own, set(repetitive).intersection(own)):
            for name, value in self.partition.items():
                cells = pa.repeat(pa.scalar(value, pa.string()), batch.num_rows)
                batch = batch.append_column(name, cells)
            for name in self.computed:
                batch = batch.append_column(name, pa.nulls(batch.num_rows))
            if batch.num_rows:
                yield batch

    def rescan(self, column: str) -> Iterator[pa.Array]:
        """One column from its start, whatever has been read of the table."""
        with self.origin.open(self.pipeline) as again:
            yield from (batch[column] for batch in again.batches([column]))


def origins(pipeline: Pipeline, source: Source, days: Collection[date] | None) -> Iterator[Origin]:
    """What must be opened to read `days`, in order. None stands for all days."""
    if source.path is None:
        if source.by_day and days is None:
            raise ConfigError("A query with :day is run for a day. Give the first one in start.")
        for day in sorted(days or ()) if source.by_day else [None]:
            yield Origin(source, day=day)
        return
    location = pipeline.locate(source.path)
    if source.by_day:
        for day in files.days_of(location) if days is None else sorted(days):
            yield from (Origin(source, file, day) for file in files.find(on_day(location, day)))
        return
    if not (found := files.find(location)):
        raise absent(pipeline, source)
    yield from (Origin(source, file) for file in found)


def absent(pipeline: Pipeline, source: Source) -> DataNotReadyError:
    """The error for a source that has nothing in it yet."""
    if source.path is None:
        return DataNotReadyError("The query gives no rows. Check it, or wait for the data.")
    location = files.shown(pipeline.locate(source.path))
    return DataNotReadyError(f"There is no data at {location}. Check the path.")


def _expected_names(pipeline: Pipeline) -> set[str]:
    names = [pipeline.target, pipeline.id, pipeline.time, *(pipeline.features or ())]
    names += [key for one in pipeline.aggregates for key in one.by]
    if looks_like_sql(pipeline.target):
        names += _NAME_IN_SQL.findall(pipeline.target)
    return {loose(name) for name in names if name}
