"""A table of events as it is stored by day, and which of its days can be relied on.

An event table is read like a pipeline of its own, so it is ingested, checked, restated and repaired
by the code that does those for rows. The source's own rows may serve as events too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.config.history import Aggregate
from nbpipeline.core.numeric.arrays import unique_keys
from nbpipeline.core.results import Result
from nbpipeline.days.parts import cell_keys, source_columns, stored_keys, stored_rows
from nbpipeline.days.resent import resent_by_date, resent_by_time
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import ConfigError
from nbpipeline.schema.cells import without
from nbpipeline.scoring.history import GROUP, INSTANT, event_columns, key_values, midnight, scope_of
from nbpipeline.sources.columns import EARLIER, KEY, PROBLEM, TIME, UNDATED
from nbpipeline.sources.conversion import filtered_out, history_inputs
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Revision

# The days before an empty one that say how many events are usual.
USUAL_DAYS = 14
# Where this many events are due, chance gives none on one day in three million.
DUE_EVENTS = 15
# A day was cut short if it has under this share of the events of the quietest recent day.
SHORT_SHARE = 0.2
# A day was delivered twice if this much more of it is copies than on the days before.
MORE_COPIES = 0.2


class EventCounts(Result):
    """A day's events after the filter, and how many of them are not counted, and why."""

    events: int
    bad: int
    example: str | None
    # Events that equal an earlier one in their time and in every stored column.
    copies: int


@dataclass(frozen=True)
class EventTable:
    """`space` has this table as its source. Without a `name`, it is the pipeline's own rows."""

    space: Workspace
    name: str | None
    # Only an earlier model reads it. The file no longer names it, so its source may be gone.
    dropped: bool = False

    @classmethod
    def of(cls, space: Workspace, pipeline: ResolvedPipeline, name: str | None) -> EventTable:
        """The table as `pipeline` reads it, which may be an earlier model's version of the file."""

        def make() -> EventTable:
            if name is None:
                return cls(replace(space, pipeline=pipeline), None)
            dropped = name not in space.file.events
            written = (pipeline if dropped else space.file).event_table(name)
            view = pipeline.event_table(name)
            own = replace(space, file=written, pipeline=view, folder=f"events/{name}")
            return cls(own, name, dropped)

        return space.memo(("events", name, space.key_of(pipeline)), make)

    @property
    def title(self) -> str:
        return f"events.{self.name}" if self.name else "source"

    def first_day(self) -> date:
        """The day of the first event. What looks back further than that is unknown."""

        def find() -> date:
            stored = (day for day in sorted(self.space.rows.paths) if self.revision(day))
            only_stored = self._is_asked_by_day or (self.dropped and self.space.rows.paths)
            in_source = None if only_stored else self.space.first_in_source()
            return min(in_source or date.max, next(stored, date.max))

        return self._memo("first", find)

    def days_to_store(self, first: date | None, last: date) -> list[date]:
        """Those days, with the ones before that say what is usual. None reaches to the start."""
        if first is None and self._is_asked_by_day:
            raise ConfigError(
                f"{self.space.file.file}: a query by day cannot tell where its history begins. "
                f"Give every history column of {self.title} a look-back in `last`."
            )
        earliest = date.min if self._is_asked_by_day else self.first_day()
        return days_from(max(first - USUAL_DAYS * ONE_DAY if first else earliest, earliest), last)

    def revision(self, day: date) -> Revision | None:

        def find() -> Revision | None:
            revision = self.space.rows.revision(day)
            return revision if revision and revision.content else None

        return self._memo(day, find)

    def content(self, first: date, last: date) -> str:
        """A fingerprint of these days' events. It changes when one of them is restated."""

        def of_day(day: date) -> str:
            return self._memo(("content", day), lambda: _name(self.revision(day)))

        days = days_from(max(first, self.first_day()), last)
        return self._memo(("span", first, last), lambda: fingerprint(list(map(of_day, days))))

    def fault(self, first: date, last: date) -> str | None:
        """Why the events of these days cannot be relied on, judged by no day after `last`."""
        days = days_from(max(first, self.first_day()), last)
        for day in reversed(days):
            if found := self.gap(day) or self._refusal(day):
                return found
        return None

    def gap(self, day: date) -> str | None:
        """Why the day should have had events, if it has none."""
        return self._memo(("gap", day), partial(self._find_gap, day))

    @property
    def settings(self) -> object:
        """What decides which stored events count."""
        source = self.space.pipeline.source
        return self.name and self.space.pipeline.filter, source.missing, source.empty_days

    def has_inputs(self, days: Sequence[date], aggregate: Aggregate) -> bool:
        """Whether these days were stored with every column that the aggregate reads."""

        def stored() -> set[tuple[str, ...]]:
            return {one.columns for one in filter(None, map(self.revision, days))}

        names = history_inputs([aggregate], own_events=True)
        layouts = self._memo(("columns", *days[:1], *days[-1:]), stored)
        scopes = (scope_of(columns, self.space.pipeline, self.title) for columns in layouts)
        return all(scope.computes(name) for scope in scopes for name in names)

    def has_times(self, days: Sequence[date]) -> bool:
        """Whether the events have a time of day, judged by the newest of these days."""
        newest = next(filter(None, map(self.revision, reversed(days))), None)
        return not newest or any(one.timed_hash_sum != one.hash_sum for one in newest.parts)

    def events(self, days: Sequence[date], aggregates: Sequence[Aggregate]) -> Iterator[pa.Table]:
        """The events of these days, for aggregates that share their keys and their condition."""
        by, where = aggregates[0].by, aggregates[0].where
        values = tuple(sorted({one.value for one in aggregates}))
        for revision in filter(None, map(self.revision, days)):
            for index, part in enumerate(revision.parts):
                key = (self.space.key_of(self.space.pipeline), part.file, by, where, values)
                yield self.space.tables.get(key, partial(self._typed, revision, index, *key[2:]))

    def keys(self, day: date, by: str) -> pa.Array:
        """The distinct values of one key among the day's events, as text."""

        def find(revision: Revision) -> pa.Array:
            found = [pa.array([], pa.string())]
            for index in range(len(revision.parts)):
                rows, scope, _ = stored_rows(self.space, revision, index)
                counted = pc.invert(self.left_out(revision, index))
                found.append(key_values(rows, scope, by).cast(pa.string()).filter(counted))
            return pa.concat_arrays(found).drop_null().unique()

        if not (revision := self.revision(day)):
            return pa.array([], pa.string())
        key = ("keys", self.space.checking, day, _name(revision), by)
        return self.space.tables.get(key, partial(find, revision))

    def counts(self, revision: Revision) -> EventCounts:
        inputs = fingerprint(self.space.checking, [part.file for part in revision.parts])
        work = partial(self._count, revision)
        return self.space.store.steps.compute(revision.day, inputs, EventCounts, work)

    @property
    def _is_asked_by_day(self) -> bool:
        source = self.space.pipeline.source
        return bool(source.sql and source.by_day)

    def _memo[T](self, key: object, make: Callable[[], T]) -> T:
        """A result that holds until another day of this table is stored."""
        return self.space.memo((id(self), self.space.rows.commits, key), make)

    def _find_gap(self, day: date) -> str | None:
        source = self.space.pipeline.source
        if self.revision(day) or source.is_empty_on(day) or day < self.first_day():
            return None
        began = day
        while not self.revision(began - ONE_DAY) and began > self.first_day():
            began -= ONE_DAY
        before = days_from(max(began - USUAL_DAYS * ONE_DAY, self.first_day()), began - ONE_DAY)
        usual = sum(one.read for one in filter(None, map(self.revision, before))) / len(
            before or [0]
        )
        empty = [one for one in days_from(began, day) if not source.is_empty_on(one)]
        if fault := self.space.absent.get((self.space.folder, day)):
            return str(fault)
        if usual * len(empty) < DUE_EVENTS and (usual or len(empty) <= USUAL_DAYS):
            return None
        since = (
            f", where about {usual:,.0f} events a day are usual"
            if usual
            else " or the weeks before"
        )
        return (
            f"{self.title} has nothing for {day}{since}. Restore that day, or if nothing happened "
            f"on it, add it to {self.title}.empty_days."
        )

    def _refusal(self, day: date) -> str | None:
        """The source's own rows answer to `validate`. As events, a bad one is just not counted."""
        revision = self.name and self.revision(day)
        return self._memo(("refusal", day), partial(self._judge, revision)) if revision else None

    def _judge(self, revision: Revision) -> str | None:
        counts, day = self.counts(revision), revision.day
        mend = f"Mend them and run: nbpipeline restate {self.space.file.file.name} --from {day}"
        if counts.bad > (allowed := self.space.pipeline.checks.allowed(counts.events)):
            return (
                f"{counts.bad:,} of the {counts.events:,} events of {day} in {self.title} are bad, "
                f"and checks.tolerance allows {allowed:,}. For example, {counts.example}. To do "
                f"without them, give the table a filter. {mend}"
            )
        if fewest := self._fewest_if_short(revision):
            return (
                f"{self.title} has only {revision.read:,} events for {day}, and no day of the two "
                f"weeks before had under {fewest:,}. If it was that quiet, add the day to "
                f"{self.title}.empty_days. If some are missing: {mend}"
            )
        share = counts.copies / max(counts.events, 1)
        if counts.copies < DUE_EVENTS or share < MORE_COPIES:
            return None
        before = filter(None, map(self.revision, days_from(day - 7 * ONE_DAY, day - ONE_DAY)))
        usual = [one.copies / max(one.events, 1) for one in map(self.counts, before)]
        if not usual or share - median(usual) < MORE_COPIES:
            return None
        return (
            f"{counts.copies:,} of the {counts.events:,} events of {day} in {self.title} are "
            f"copies of another, as if they were delivered twice. {mend}"
        )

    def _fewest_if_short(self, revision: Revision) -> int | None:
        """The fewest events of a recent day, if this one has so far fewer that it was cut short."""
        day, source = revision.day, self.space.pipeline.source
        recent = days_from(day - USUAL_DAYS * ONE_DAY, day - ONE_DAY)
        ordinary = (one for one in recent if not source.is_empty_on(one))
        sizes = [one.read for one in filter(None, map(self.revision, ordinary))]
        # A whole week must be known, since its quietest day sets the standard.
        if len(sizes) < 7 or min(sizes) < 2 * DUE_EVENTS or source.is_empty_on(day):
            return None
        return min(sizes) if revision.read < SHORT_SHARE * min(sizes) else None

    def _count(self, revision: Revision) -> EventCounts:
        events, reasons, hashes = 0, list[pa.Array](), [np.empty(0, np.uint64)]
        for index in range(len(revision.parts)):
            rows, scope, cells = stored_rows(self.space, revision, index)
            kept = pc.invert(filtered_out(rows, scope, self.space.pipeline.filter))
            aggregates = list(self.space.pipeline.history.values())
            for name in filter(scope.computes, history_inputs(aggregates, own_events=True)):
                rows.typed(scope.expression(name, "history"))
            keys = [name for name in dict.fromkeys(history_inputs(aggregates)) if scope.has(name)]
            keyless = [key_values(rows, scope, name).cast(pa.string()).is_null() for name in keys]
            no_key = np.logical_and.reduce([np.full(len(rows), bool(keys)), *keyless])
            why = pc.coalesce(
                cells[UNDATED].combine_chunks() if UNDATED in cells.column_names else rows.problems,
                rows.problems,
                pc.if_else(no_key, f"{' and '.join(keys)} is missing", None),
                pc.if_else(self._repeats(revision, index), "an id occurs twice", None),
            )
            events += kept.true_count
            reasons.append(why.filter(kept).drop_null())
            if TIME in cells.column_names and KEY not in cells.column_names:
                hashes.append(cell_keys(cells, [*source_columns(cells), TIME]))
        bad, rows_hashed = pa.concat_arrays(reasons), np.concatenate(hashes)
        return EventCounts(
            events=events,
            bad=len(bad),
            example=bad[0].as_py() if len(bad) else None,
            copies=len(rows_hashed) - len(unique_keys(rows_hashed)),
        )

    def _typed(
        self,
        revision: Revision,
        index: int,
        by: Sequence[str],
        where: str | None,
        values: Sequence[str],
    ) -> pa.Table:
        rows, scope, cells = stored_rows(self.space, revision, index)
        table = event_columns(rows, scope, by, where, values)
        groups = without(table[GROUP].combine_chunks(), self.left_out(revision, index))
        return (
            table.drop_columns([GROUP])
            .append_column(GROUP, groups)
            .append_column(INSTANT, instants(cells, revision.day, self.space.pipeline.timezone))
        )

    def left_out(self, revision: Revision, index: int) -> pa.Array:
        """Broken lines, second copies, and what an event table's own filter drops."""
        rows, scope, cells = stored_rows(self.space, revision, index)
        broken = [
            cells[name].is_valid() for name in (PROBLEM, UNDATED) if name in cells.column_names
        ]
        dropped = filtered_out(rows, scope, self.space.pipeline.filter if self.name else None)
        copies = self._repeats(revision, index), self._sent_before(revision, index, cells)
        return pa.array(np.logical_or.reduce([*copies, dropped, *broken]))

    def _sent_before(self, revision: Revision, index: int, cells: pa.Table) -> np.ndarray:
        day, names = revision.day, cells.column_names
        if TIME in names:
            return resent_by_time(cells, day, self.space.pipeline.timezone, self._cells_of)
        if EARLIER not in names:
            return np.zeros(len(cells), bool)
        start = sum(part.read - part.filtered for part in revision.parts[:index])
        found = self._memo(("resent", day), partial(resent_by_date, day, self._cells_of))
        return found[start : start + len(cells)]

    def _cells_of(self, day: date) -> Iterator[pa.Table]:
        if revision := self.revision(day):
            for index in range(len(revision.parts)):
                yield stored_rows(self.space, revision, index)[2]

    def _repeats(self, revision: Revision, index: int) -> np.ndarray:
        """Which events of a part have the id of an earlier one, and so count only once."""
        store, part = self.space.store, revision.parts[index]
        if not (revision.repeated_ids and part.has_ids):
            return np.zeros(part.read - part.filtered, bool)
        keys = stored_keys(store, revision.parts[: index + 1])
        repeats = np.ones(len(keys), bool)
        repeats[np.unique(keys, return_index=True)[1]] = False
        return repeats[len(keys) - part.read + part.filtered :]


def instants(cells: pa.Table, day: date, zone: str) -> pa.Array:
    """When each event happened. Without a time of day, it may have been at the day's very end."""
    end = midnight(day + ONE_DAY, zone) - 1
    if TIME not in cells.column_names:
        return pa.array(np.full(len(cells), end))
    return cells[TIME].combine_chunks().cast(pa.int64()).fill_null(end)


def _name(revision: Revision | None) -> str:
    return f"{revision.content}{revision.columns}" if revision else ""
