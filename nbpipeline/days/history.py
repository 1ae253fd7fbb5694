"""A day's history columns, from the stored events and labels that were known when it was scored."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.config.history import HistoryColumn
from nbpipeline.core.numeric.arrays import Integers
from nbpipeline.core.results import Result
from nbpipeline.days.events import EventTable
from nbpipeline.days.keyed_events import KeyedEvents
from nbpipeline.days.parts import stored_rows
from nbpipeline.days.short_labels import MOST_USUAL_DAYS
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.schema.cells import without
from nbpipeline.scoring.history import (
    days_since,
    group_hashes,
    midnight,
)
from nbpipeline.sources.columns import TIME
from nbpipeline.sources.conversion import reads_target
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Revision
from nbpipeline.store.tables import put_table

if TYPE_CHECKING:
    from nbpipeline.days.known_labels import KnownLabels

_NEVER = np.iinfo(np.int64).min


class HistoryPart(Result):
    file: str


@dataclass(frozen=True)
class DayHistory:
    """The history of the rows of `day`, as `pipeline` defines it."""

    space: Workspace
    pipeline: ResolvedPipeline
    day: date
    # The newest stored day, for rows of the day after it.
    until: date = date.max

    @cached_property
    def fingerprint(self) -> str:
        """Of the definitions, and of every stored day that they read."""
        return self.space.memo(("history", *self._key), self._fingerprint)

    @cached_property
    def absent(self) -> list[str]:
        """The columns whose events were not stored with all that they read, and so are unknown."""
        history = self.pipeline.history
        return self.space.memo(
            ("unknown history", *self._key),
            lambda: [name for name in history if not self._has_inputs(history[name])],
        )

    @property
    def _key(self) -> tuple[object, ...]:
        return self.space.key_of(self.pipeline), self.day, self.space.store.commits

    def file_of(self, revision: Revision, index: int) -> str:
        """The file of one stored part's history columns, which are computed once."""

        def work() -> HistoryPart:
            rows, scope, cells = stored_rows(self.space, revision, index, self.pipeline)
            times = cells[TIME].combine_chunks() if TIME in cells.column_names else None
            return HistoryPart(file=put_table(store, self.day, self.of_rows(rows, scope, times)))

        store, inputs = self.space.store, fingerprint(self.fingerprint, revision.parts[index].file)
        return store.steps.compute(self.day, inputs, HistoryPart, work).file

    def of_rows(self, rows: Rows, scope: Scope, times: pa.Array | None) -> pa.Table:
        """`times` are the rows' instants. A row without one is made for the day as a whole."""
        self.require_events()
        groups = defaultdict[tuple[object, ...], dict[str, HistoryColumn]](dict)
        columns = {name: pa.nulls(len(rows)) for name in self.pipeline.history}
        for name, one in self.pipeline.history.items():
            if name not in self.absent and all(map(scope.has, one.by)):
                groups[one.table, one.by, one.where, reads_target(self.pipeline, one)][name] = one
        for group in groups.values():
            hashes = group_hashes(rows, scope, next(iter(group.values())).by)
            columns |= self._of_group(
                group, hashes, pa.nulls(len(rows)) if times is None else times
            )
        return pa.table(columns)

    def require_events(self) -> None:
        """A day that is missing must not read as a day on which nobody did anything."""
        for name, (first, last) in self.spans().items():
            if fault := self._table(name).fault(first, min(last, self.until)):
                raise DataError(fault)

    def spans(self) -> dict[str | None, tuple[date, date]]:
        """For each table of events, the first and the last day that a column may read."""
        firsts = defaultdict[str | None, date](lambda: self.day)
        for one in self.pipeline.history.values():
            if self._can_read(one) and not reads_target(self.pipeline, one):
                firsts[one.table] = min(firsts[one.table], self._first_day(one))
        return {name: (first, self.day) for name, first in firsts.items()}

    def label_days(self, column: HistoryColumn) -> list[date]:
        """The newest days whose labels were all known on this day, as many as the look-back has.

        A day that is short of labels is passed over, since its rows would count as negatives.
        """
        sound = self.space.memo(("sound labels", *self._key, self.until), self._sound_label_days)
        return sound[-column.days :] if column.days else sound

    def judged_label_days(self) -> list[date]:
        """The days that rates of the target look back on, and those that say what is usual."""
        days = [one.days for one in self._of_target]
        if not days:
            return []
        first, last = self._table(None).first_day(), self._newest_labels
        if None not in days:
            first = max(first, last - (max(filter(None, days)) + MOST_USUAL_DAYS - 1) * ONE_DAY)
        return days_from(first, last)

    def unstored(self) -> date | None:
        """A day that the history reads, and that lies outside the days which are in the store."""
        wanted = [(self._table(name).space.rows, span[0]) for name, span in self.spans().items()]
        for one in self._of_target:
            days = self.judged_label_days()[-(one.days or 0) :]
            wanted += [(self.space.labels, day) for day in days[:1]]
            with_rows = self.space.rows.with_data(days)
            if missing := with_rows.keys() - self.space.labels.paths.keys():
                return min(missing)
        return next((day for log, day in wanted if day < min(log.paths, default=date.max)), None)

    @property
    def _newest_labels(self) -> date:
        return self.pipeline.calendar.last_mature(min(self.day, self.until))

    @cached_property
    def _of_target(self) -> list[HistoryColumn]:
        return [one for one in self.pipeline.history.values() if reads_target(self.pipeline, one)]

    def _sound_label_days(self) -> list[date]:
        from nbpipeline.days.known_labels import days_short_of_labels

        days = self.judged_label_days()
        short = days_short_of_labels(self._table(None), days, known_by=self.day)
        return [day for day in days if day not in short]

    def _fingerprint(self) -> str:
        tables = [self._table(name).content(*span) for name, span in self.spans().items()]
        days = sorted({day for one in self._of_target for day in self.label_days(one)})
        labels = [(day, self._labelled(day).fingerprint) for day in days]
        return fingerprint(self.pipeline.history_settings(), tables, labels, self.day)

    def _table(self, name: str | None) -> EventTable:
        return EventTable.of(self.space, self.pipeline, name)

    def _labelled(self, day: date) -> KnownLabels:
        # Labels are checked as rows are, and rows have history, so the import would be circular.
        from nbpipeline.days.known_labels import KnownLabels

        return KnownLabels.of(self._table(None), day, known_by=self.day)

    def _first_day(self, column: HistoryColumn) -> date:
        first, pipeline = self._table(column.table).first_day(), self.space.pipeline
        if not column.days:
            return first
        # A row with a time looks back 24 hours for each day, which a clock change may stretch.
        stretch = -1 if pipeline.source.active else pipeline.timezone != "UTC"
        return max(self.day - (column.days + stretch) * ONE_DAY, first)

    def _can_read(self, column: HistoryColumn) -> bool:
        """An earlier model may read a table that the file has dropped, and that has since ended."""
        if not self.pipeline.has_table(column.table):
            return False
        table = self._table(column.table)
        return not table.dropped or min(self.day, self.until) in table.space.rows.paths

    def _has_inputs(self, column: HistoryColumn) -> bool:
        if not self._can_read(column):
            return False
        if reads_target(self.pipeline, column):
            return all(self._labelled(day).has_inputs(column) for day in self.label_days(column))
        table, days = self._table(column.table), days_from(self._first_day(column), self.day)
        return table.has_inputs(days, column)

    def _of_group(
        self, columns: dict[str, HistoryColumn], hashes: pa.Array, times: pa.Array
    ) -> dict[str, pa.Array]:
        """Columns that share their table, keys and condition are computed in one pass."""
        zone, first = self.space.pipeline.timezone, next(iter(columns.values()))
        table, definitions = self._table(first.table), list(columns.values())
        if of_target := reads_target(self.pipeline, first):
            days = sorted({day for one in definitions for day in self.label_days(one)})
            newest, times = self._newest_labels, pa.nulls(len(times))
        else:
            days, newest = days_from(min(map(self._first_day, definitions)), self.day), self.day

        def events() -> Iterator[pa.Table]:
            if not of_target:
                return table.events(days, definitions)
            return (part for day in days for part in self._labelled(day).events(definitions))

        # A row without a time sees its whole day, unless that would make it see itself.
        sees_its_day = bool(first.table or of_target)
        day_end = midnight(newest + ONE_DAY, zone)
        timed, end = np.asarray(times.is_valid()), times.cast(pa.int64()).fill_null(0).to_numpy()
        end = np.where(timed, end, day_end - (not sees_its_day))

        def start(column: HistoryColumn) -> Integers:
            if (last := column.last) is None:
                return np.full(len(end), _NEVER)
            if of_target:
                # With too few days, it starts before the first event, and so is unknown.
                own = self.label_days(column)
                whole = len(own) == column.days
                return np.full(len(end), midnight(own[0], zone) if whole else _NEVER)
            whole_days, rest = divmod(last, ONE_DAY)
            of_day = midnight(newest + (sees_its_day - whole_days) * ONE_DAY, zone)
            microsecond = timedelta(microseconds=1)
            return np.where(timed, end - last // microsecond, of_day - rest // microsecond)

        starts = {last: start(one) for last, one in {one.last: one for one in definitions}.items()}
        spans = {f"history.{name}": (one, starts[one.last], end) for name, one in columns.items()}
        size = sum(revision.read for revision in filter(None, map(table.revision, days)))
        # A day's parts come one after another, and share what has been sorted for the first.
        of_day = self.space.look_backs.get((*self._key, self.until), dict[object, KeyedEvents])
        keyed = of_day.setdefault(tuple(columns), KeyedEvents(self.space.store, events, size))
        found = keyed.aggregated(hashes, spans, self.pipeline.timezone)
        begins = midnight(min(table.first_day(), self.day + ONE_DAY), zone)
        by_date = not table.has_times(days)
        # From one date to another is a whole number of days.
        now = np.where(timed, end, midnight(self.day if by_date else self.day + ONE_DAY, zone))
        result = {}
        for (name, one), values in zip(columns.items(), found.values(), strict=True):
            if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
                values = days_since(values, now, self.pipeline.timezone)
            unknown = starts[one.last] < begins if one.last else end <= begins
            result[name] = without(values, pa.array(unknown))
        return result
