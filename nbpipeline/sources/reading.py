"""A pipeline's sources as a whole: their days, their pieces, and which of them holds what."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbpipeline.config import Pipeline
from nbpipeline.config.resolved import needed_by
from nbpipeline.config.source import ReadOptions, Source
from nbpipeline.errors import DataError
from nbpipeline.schema.names import loose
from nbpipeline.sources import files
from nbpipeline.sources.conversion import (
    ColumnRoles,
    HistorySource,
    closes_cases,
    raw_rows,
    typed_batches,
)
from nbpipeline.sources.formats.lines import BLOCK, encoding_of
from nbpipeline.sources.formats.parquet import ParquetTable
from nbpipeline.sources.origins import OpenTable, Origin, origins
from nbpipeline.sources.pruning import skip_row_groups, with_folder_day

Piece = tuple[Origin, ...]

_BYTES_A_ROW = 100


def read_table(
    pipeline: Pipeline,
    path: str | Path,
    history: HistorySource | None = None,
    footers: dict[files.File, int] | None = None,
) -> Iterator[pa.Table]:
    """The features of any other file, in its own format. It needs no time, target or id.

    `footers` is given the number of each file's closing lines of notes and totals.
    """
    location = str(path) if "://" in str(path) else str(Path(path).absolute())
    if not (found := files.find(location)):
        raise DataError(f"There is no data at {files.shown(location)}. Check the path.")
    spelling = {"encoding", "decimal", "dates", "missing", "types"}
    source = Source(path=location, **pipeline.source.model_dump(include=spelling))
    for file in found:
        origin = Origin(_with_own_encoding(source, file), file)
        with _named_like_source(pipeline, origin).open(pipeline) as table:
            roles = ColumnRoles.on_request(
                pipeline, table.scope, closes_cases=closes_cases(pipeline)
            )
            yield from typed_batches(table, roles, history)
            if footers is not None:
                footers[file] = table.raw.footer


def available_days(pipeline: Pipeline) -> list[date] | None:
    """The days that the source has rows or files for; None if only a query per day could tell."""
    if pipeline.source.active:
        return available_days(pipeline.event_table(pipeline.source.active))
    source = pipeline.source
    if source.by_day:
        return files.days_of(pipeline.locate(source.path)) if source.path else None
    days: set[date] = set()
    problem = None
    for origin in origins_of(pipeline, source, None) if pipeline.time else ():
        if origin.day:
            days.add(origin.day)
            continue
        with origin.open(pipeline) as table:
            time = table.scope.column(pipeline.time or "", "the time")
            for rows in raw_rows(table, [time]):
                days.update(rows.days(time).unique().drop_null().to_pylist())
                problem = problem or f"{table.raw.name} has no row with a day. {rows.problems[0]}."
    if problem and not days:
        raise DataError(problem)
    return sorted(days)


def pieces(pipeline: Pipeline, day: date | None) -> list[Piece]:
    """The day's files and row groups, in runs of about `shard_rows`. In order they are the day."""
    days = None if day is None else [day]
    runs: list[list[Origin]] = [[]]
    rows = 0
    for whole in origins_of(pipeline, pipeline.source, days):
        for origin, size in _splits(pipeline, whole, days):
            if rows >= pipeline.shard_rows:
                runs.append([])
                rows = 0
            run, rows = runs[-1], rows + size
            if run and origin.row_groups and run[-1].file == origin.file:
                groups = (*(run.pop().row_groups or ()), *origin.row_groups)
                origin = replace(origin, row_groups=groups)
            run.append(origin)
    return [tuple(run) for run in runs]


def reading_settings(pipeline: Pipeline, source: Source) -> dict[str, Any]:
    """What decides which cells a source gives, and each row's id and day.

    Where the data lies does not, nor its secrets. Neither does anything that is applied to the
    cells later: types, derived columns, the filter and the words for a missing value.
    """
    keys = {"sql", "known_at", "active", "by", "last", *ReadOptions.model_fields} - {
        "types",
        "missing",
    }
    placing = [name for name in (pipeline.id, pipeline.time) if name]
    return {
        **pipeline.model_dump(mode="json", include={"id", "time", "timezone"}),
        "derive": needed_by(pipeline.derive, placing),
        "reading": source.model_dump(mode="json", include=keys, exclude_defaults=True),
    }


def stamps(pipeline: Pipeline, source: Source, days: Collection[date]) -> dict[date, list[str]]:
    """For each day whose files tell when they change, something that changes with them."""
    found = list(origins_of(pipeline, source, days)) if source.path else []
    if not all(origin.file and origin.file.stamp for origin in found):
        return {}
    by_day: dict[date | None, list[str]] = {}
    for origin in found:
        by_day.setdefault(origin.day, []).append(origin.file.stamp if origin.file else "")
    return {day: own for day in days if (own := by_day.get(None, []) + by_day.get(day, []))}


def source_of(pipeline: Pipeline, features: bool, labels: bool) -> Source:
    """The source that holds what is asked for."""
    return pipeline.labels if pipeline.labels and labels and not features else pipeline.source


def roles_in(table: OpenTable, *, features: bool, labels: bool) -> ColumnRoles:
    """A separate source of labels is not filtered, and need not have the time column."""
    pipeline = table.pipeline
    apart = table.origin.source is pipeline.labels
    timed = not table.origin.day
    if pipeline.labels and apart:
        dates_the_label = loose(pipeline.labels.known_at or "") == loose(pipeline.time or "")
        timed = timed and table.scope.has(pipeline.time or "") and not dates_the_label
    return ColumnRoles.of(
        table, features=features, labels=labels, id=True, time=timed, filter=not apart
    )


def origins_of(
    pipeline: Pipeline, source: Source, days: Collection[date] | None
) -> Iterator[Origin]:
    """The files or queries that may hold rows of `days`. None stands for all days."""
    if days is not None and not days:
        return
    for origin in origins(pipeline, source, days):
        dated = with_folder_day(pipeline, origin)
        if days is None or not dated.day or dated.day in days:
            yield dated


def _splits(
    pipeline: Pipeline, origin: Origin, days: list[date] | None
) -> list[tuple[Origin, int]]:
    """The origin's smallest parts that can be read alone, and about how many rows each has."""
    if origin.file is None:
        return [(origin, 0)]
    with origin.open(pipeline) as table:
        raw = table.raw
        if not isinstance(raw, ParquetTable):
            return [(origin, origin.file.size // _BYTES_A_ROW)]
        skip_row_groups(table, roles_in(table, features=False, labels=False).time, days)
        return [(replace(origin, row_groups=(n,)), raw.rows_in(n)) for n in raw.row_groups]


def _with_own_encoding(source: Source, file: files.File) -> Source:
    """The source's `encoding` is declared for its own files. Another file may be Unicode."""
    if not source.encoding or file.members:
        return source
    with file.open() as stream:
        encodings = (source.encoding, encoding_of(stream.read(BLOCK)))
    legacy = not any(encoding.startswith("utf") for encoding in encodings)
    return source if legacy else source.model_copy(update={"encoding": None})


def _named_like_source(pipeline: Pipeline, origin: Origin) -> Origin:
    """A file without a header has the source's columns, with or without the target."""
    names = pipeline.source.columns
    if not names:
        return origin
    with origin.open(pipeline) as table:
        columns, has_header = table.raw.columns, table.raw.found.get("header", True)
        if has_header and any(map(table.scope.has, pipeline.features or ())):
            return origin
    if len(columns) == len(names) - 1:
        names = tuple(name for name in names if name != pipeline.target)
    return replace(origin, source=origin.source.model_copy(update={"columns": names}))
