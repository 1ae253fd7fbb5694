"""What `init` writes about the time of each row."""

import re
from collections.abc import Sequence
from typing import Any
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.schema.cells import as_text
from nbpipeline.schema.names import identifier, loose
from nbpipeline.sources.drafting.sample import SourceSample
from nbpipeline.sources.scope import Scope, looks_like_sql

# The derived column that holds the time, when no stored column does.
TIME_COLUMN = "row_date"

# A date with such a name is usually set by the outcome, so it cannot say when a row was known.
_OUTCOME = re.compile("status|cancel|churn|clos|resol|updat|modif|refund|termin|^last|^end|left")


def time_expression(time: str, scope: Scope) -> str | None:
    """The SQL for a time that is an expression, or a list of year, month and day columns."""
    if scope.has(time):
        return None
    parts = [part.strip() for part in time.split(",")]
    if len(parts) == 3 and all(map(scope.has, parts)):
        return _joined(parts)
    return time if looks_like_sql(time) or "||" in time else None


def suggested_time(sample: SourceSample, times: Sequence[str]) -> dict[str, Any]:
    """The keys that would date the rows: a column of `times`, or a year, a month and a day."""
    stored = sample.batch.column_names
    for name in times:
        if name in stored and not _OUTCOME.search(loose(name)):
            blanks = as_text(sample.batch[name], ()).null_count
            if blanks <= sample.batch.num_rows / 100:
                return {"time": name}
    names = {loose(name): name for name in stored}
    for start in (name.removesuffix("year") for name in names if name.endswith("year")):
        day = names.get(f"{start}dayofmonth") or names.get(f"{start}day")
        if day and (month := names.get(f"{start}month")):
            expression = _joined([names[f"{start}year"], month, day])
            return {"time": TIME_COLUMN, "derive": {TIME_COLUMN: expression}}
    return {}


def stated_zone(sample: SourceSample, time: str) -> str:
    """The zone that the time column's own type names, or else UTC."""
    column = sample.table.scope.column(time, "the time")
    zone = getattr(sample.batch[column].type, "tz", None) if isinstance(column, str) else None
    return zone if zone in available_timezones() else "UTC"


def zone_note(times: pa.Array, zone: str) -> str:
    """The comment on `timezone`. It warns if the times are written at another offset than UTC."""
    if zone == "UTC":
        pattern = r":\d\d(?:\.\d+)? ?(?P<offset>[-+]\d\d:?\d\d)$"
        offsets = pc.extract_regex(times.cast(pa.string()), pattern).drop_null().field("offset")
        for offset in offsets.unique().to_pylist():
            if offset.strip("+-0:"):
                return f"CHECK: the times are at {offset}, so local days differ; name your zone"
    return "where a day begins and ends"


def _joined(parts: Sequence[str]) -> str:
    """Joined as text, the month may be a number or a name."""
    return f"concat_ws('-', {', '.join(map(identifier, parts))})"
