"""Keys that find nothing in a table of events, as when two exports spell their ids differently.

Every count of such a key is 0, which looks like a customer without a past. A day is therefore
compared with the week before it, which says how many keys usually match.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from statistics import median
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.config.history import HistoryColumn
from nbpipeline.days.events import DUE_EVENTS, EventTable
from nbpipeline.days.parts import stored_rows
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.scoring.history import group_hashes, key_values
from nbpipeline.store import history
from nbpipeline.store.records import Alert, Revision

# A day on which this share of the keys match is sound, and no more of it is read.
ENOUGH_SHARE = 0.01
_NO_KEYS = pa.array([], pa.uint64())


class Matches(NamedTuple):
    """A day's distinct keys, how many of them were found, and among about how many."""

    keys: int
    found: int
    among: int


@dataclass(frozen=True)
class TableKeys:
    """The values that the columns `by` have in one table."""

    table: EventTable
    by: tuple[str, ...]

    def matches(
        self, day: date, other: TableKeys, days: Sequence[date], enough: float = 1
    ) -> Matches:
        """Looks for the keys of the day's first part in `days`, until a share `enough` is found."""
        left = keys = next(self._parts([day]), _NO_KEYS)
        among = 0
        for part in other._parts(days[::-1]) if len(keys) else ():
            left, among = left.filter(pc.invert(pc.is_in(left, part))), among + len(part)
            if len(left) <= (1 - enough) * len(keys):
                break
        return Matches(len(keys), len(keys) - len(left), among)

    def example(self, days: Sequence[date]) -> str:
        """A key of the newest of these days, as it is written."""
        for revision in filter(None, map(self.table.revision, days[::-1])):
            rows, scope, _ = stored_rows(self.table.space, revision, 0)
            if all(map(scope.has, self.by)):
                keys = [key_values(rows, scope, name).cast(pa.string()) for name in self.by]
                for key in pc.binary_join_element_wise(*keys, ", ").drop_null():
                    return repr(key.as_py())
        return "none"

    def _parts(self, days: Sequence[date]) -> Iterator[pa.Array]:
        space = self.table.space
        for revision in filter(None, map(self.table.revision, days)):
            for index, part in enumerate(revision.parts):
                key = ("key hashes", space.checking, part.file, self.by)
                yield space.tables.get(key, partial(self._hashes, revision, index))

    def _hashes(self, revision: Revision, index: int) -> pa.Array:
        rows, scope, _ = stored_rows(self.table.space, revision, index)
        if not all(map(scope.has, self.by)):
            return _NO_KEYS
        return group_hashes(rows, scope, self.by).drop_null().unique()


def unmatched_keys(space: Workspace, day: date) -> Iterator[Alert]:
    """At most one alert for each table of events and each `by` that it is read by."""
    pipeline = space.pipeline
    for name, by in dict.fromkeys((one.table, one.by) for one in pipeline.aggregates):
        rows, events = (TableKeys(EventTable.of(space, pipeline, one), by) for one in (None, name))
        columns = [one for one in pipeline.history.values() if (one.table, one.by) == (name, by)]
        # A key that cannot be read is reported by the stage that needs it.
        with suppress(DataError):
            if alert := next(filter(None, _faults(space, day, rows, events, columns)), None):
                yield alert


def _faults(
    space: Workspace, day: date, rows: TableKeys, events: TableKeys, columns: list[HistoryColumn]
) -> Iterator[Alert | None]:
    outcome = space.pipeline.outcome
    reach = [one.days or (day - min(events.table.first_day(), day)).days for one in columns]
    longest = max(reach) if reach else outcome.next if outcome else 0
    # Respelt events spoil every look-back that spans their day, so that day is judged again.
    for one in (*_alerted_days(space, events, day, since=day - longest * ONE_DAY), day):
        yield _sudden_fall(events, rows, one)
    if events.table.name:
        yield _sudden_fall(rows, events, day)
        # History is looked for among earlier events, and an outcome's event among earlier rows.
        yield _no_match(*((rows, events) if columns else (events, rows)), day, longest)


def _alerted_days(space: Workspace, events: TableKeys, day: date, since: date) -> list[date]:
    record, log = history.last_night(space.store, day), events.table.space.rows
    alerts = record.ingested.alerts if record and record.ingested else ()
    paths = {alert.rows for alert in alerts if alert.kind == "unmatched keys"}
    return [one for one, own in log.paths.items() if since <= one < day and paths & {*own}]


def _sudden_fall(own: TableKeys, other: TableKeys, day: date) -> Alert | None:
    today = own.matches(day, other, _week_before(day), ENOUGH_SHARE)
    if not today.among or today.found >= ENOUGH_SHARE * today.keys:
        return None
    earlier = (own.matches(one, other, _week_before(one)) for one in _week_before(day))
    shares = [one.found / one.keys for one in earlier if one.found > ENOUGH_SHARE * one.keys]
    due = today.keys * median(shares or [0])
    if due < max(DUE_EVENTS, 10 * today.found):
        return None
    fact = (
        f"{today.found:,} of {today.keys:,} values of {', '.join(own.by)} that {own.table.title} "
        f"has for {day} are in {other.table.title} in the week before, where about {due:,.0f} "
        "are usual."
    )
    alert = _alert(fact, own, day, other, _week_before(day))
    return alert.model_copy(update={"rows": own.table.space.rows.path(day)})


def _no_match(own: TableKeys, other: TableKeys, day: date, reach: int) -> Alert | None:
    def looked_at(one: date) -> list[date]:
        return days_from(one - reach * ONE_DAY, one)

    today = own.matches(day, other, looked_at(day), ENOUGH_SHARE)
    if today.found or min(today.keys, today.among) < DUE_EVENTS:
        return None
    if any(own.matches(one, other, looked_at(one)).found for one in _week_before(day)):
        return None
    fact = (
        f"No value of {', '.join(own.by)} that {own.table.title} has for {day}, or for the week "
        f"before, is in {other.table.title}."
    )
    return _alert(fact, own, day, other, looked_at(day))


def _alert(fact: str, own: TableKeys, day: date, other: TableKeys, days: list[date]) -> Alert:
    message = (
        f"{fact} Those keys count as having no events. Compare {own.example([day])} with "
        f"{other.example(days)}. Spell them alike, and restate the days that were misspelt."
    )
    return Alert(kind="unmatched keys", message=message)


def _week_before(day: date) -> list[date]:
    return days_from(day - 7 * ONE_DAY, day - ONE_DAY)
