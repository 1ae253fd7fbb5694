"""Telling which days a file or a row group can hold, without reading its rows."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from nbpipeline.config import Pipeline
from nbpipeline.schema.names import loose
from nbpipeline.sources.formats.parquet import ParquetTable
from nbpipeline.sources.origins import OpenTable, Origin
from nbpipeline.sources.scope import Column

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def with_folder_day(pipeline: Pipeline, origin: Origin) -> Origin:
    """The origin with its day, if a folder such as `date=2024-03-01/` gives the time column."""
    if origin.day or not (origin.file and pipeline.time):
        return origin
    folders = {loose(name): value for name, value in origin.file.partition}
    if loose(pipeline.time) in map(loose, pipeline.derive):
        return origin
    return replace(origin, day=_day(folders.get(loose(pipeline.time)), pipeline.timezone))


def skip_row_groups(table: OpenTable, time: Column | None, days: Collection[date] | None) -> None:
    """Narrows a Parquet table to its origin's row groups, or to those that may hold `days`."""
    raw = table.raw
    if not isinstance(raw, ParquetTable):
        return
    if table.origin.row_groups is not None:
        raw.row_groups = list(table.origin.row_groups)
    elif days is not None and isinstance(time, str):
        bounds = zip(raw.row_groups, raw.bounds(time), strict=True)
        zone = table.pipeline.timezone
        raw.row_groups = [group for group, ends in bounds if _may_hold(ends, days, zone)]


def _may_hold(bounds: tuple[Any, Any] | None, days: Collection[date], zone: str) -> bool:
    first, last = (_day(bound, zone) for bound in bounds or (None, None))
    return not (first and last) or any(first <= day <= last for day in days)


def _day(value: object, zone: str) -> date | None:
    if isinstance(value, datetime):
        return (value.astimezone(ZoneInfo(zone)) if value.tzinfo else value).date()
    if isinstance(value, str) and _ISO_DAY.fullmatch(value):
        try:
            return date.fromisoformat(value)
        except ValueError:
            return None
    return value if isinstance(value, date) else None
