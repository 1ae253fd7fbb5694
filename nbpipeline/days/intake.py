"""Which days of events, rows and labels a run needs, and the order in which to store them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.days.catching_up import catch_up
from nbpipeline.days.due import with_stored_rows
from nbpipeline.days.events import EventTable
from nbpipeline.days.feeds import Feed
from nbpipeline.days.history import DayHistory
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import PipelineError
from nbpipeline.sources.conversion import reads_target


def event_feeds(space: Workspace, day: date) -> dict[str, Feed]:
    """A feed for each table of events that the file reads."""
    tables = _event_tables(space, space.pipeline)
    return {name: Feed.of_rows(table.space, day) for name, table in tables.items()}


def _event_tables(space: Workspace, pipeline: ResolvedPipeline) -> dict[str, EventTable]:
    names = filter(pipeline.has_table, pipeline.tables_in_use)
    return {name: EventTable.of(space, pipeline, name) for name in names}


@dataclass(frozen=True)
class Intake:
    """`scored` days get scores, and `labelled` ones are learnt from or graded."""

    rows: Feed
    labels: Feed
    scored: Collection[date]
    labelled: Collection[date]

    @property
    def notes(self) -> list[str]:
        """The last few things that reading the sources has met."""
        return list(dict.fromkeys(self.rows.notes + self.labels.notes))[-5:]

    def store_events(self, *, live: bool) -> None:
        for pipeline in self._pipelines:
            for name, table in _event_tables(self.rows.space, pipeline).items():
                # The loss of a table that only the live model reads must not stop its successor.
                with suppress(*((PipelineError,) if table.dropped else ())):
                    span = self._spans(pipeline).get(name)
                    self._store_days(table, table.days_to_store(*span) if span else [], live)

    def _store_days(self, table: EventTable, days: list[date], live: bool) -> None:
        rows, space = self.rows, self.rows.space
        feed = replace(Feed.of_rows(table.space, rows.new_day, rows.attempt), notes=rows.notes)
        stored = catch_up(feed, days)
        # A day on which nothing happened is stored as such, so that it replays so.
        known_empty = (day for day in days if live or day < max(stored, default=day))
        empty = [day for day in known_empty if day not in feed.log.paths]
        for day in [day for day in empty if not table.gap(day)]:
            if not space.absent.get((feed.log.revisions.folder, day)):
                feed.log.commit(feed.nothing(day).model_copy(update={"supersedes": False}))

    def store_rows(self) -> dict[date, str]:
        """Returns the revisions of the scored and the labelled days that have rows."""
        space, pipeline = self.rows.space, self.rows.space.pipeline
        own, days = {*self.scored}, set[date]()
        # Without an id, labels are read with rows of their own.
        if pipeline.id:
            own.update(self.labelled)
            days.update(self._rate_days)
        for one in self._pipelines:
            if span := self._spans(one).get(None):
                days.update(EventTable.of(space, one, None).days_to_store(*span))
        paths = catch_up(self.rows, sorted({*own, *days, *self._may_fall_due}))
        return {day: path for day, path in paths.items() if day in own}

    def with_rows(self, days: Collection[date]) -> list[date]:
        """Those of the days that have stored rows to join labels to, or that need none."""
        space = self.rows.space
        needs_rows = space.pipeline.id or space.pipeline.label_due
        return with_stored_rows(space, days) if needs_rows else sorted(days)

    def store_labels(self, known_by: date = date.max) -> dict[date, str]:
        """Returns the revisions of the labelled days that have labels."""
        paths = catch_up(self.labels, self.with_rows({*self.labelled, *self._rate_days}), known_by)
        return {day: paths[day] for day in self.labelled if day in paths}

    @property
    def _pipelines(self) -> Iterator[ResolvedPipeline]:
        """The model that scores may look further back than the file does, or at other tables."""
        return filter(None, (self.rows.space.pipeline, self.rows.selection.model))

    @cached_property
    def _featured(self) -> list[date]:
        """The days whose rows get history columns."""
        return self._may_fall_due or sorted({*self.scored, *self.labelled})

    @cached_property
    def _may_fall_due(self) -> list[date]:
        """With `label_due`, a row of any earlier day may belong to a labelled day."""
        space, days = self.rows.space, {*self.scored, *self.labelled}
        if not (space.pipeline.label_due and self.labelled):
            return []
        return days_from(space.first_day(min(days)), max(days))

    @cached_property
    def _rate_days(self) -> set[date]:
        """The days whose labels the history columns of the target read."""
        days: set[date] = set()
        for pipeline in self._pipelines if self._featured else ():
            first, last = (
                DayHistory(self.rows.space, pipeline, self._featured[n]) for n in (0, -1)
            )
            if newest := last.judged_label_days():
                oldest = first.judged_label_days() or [
                    EventTable.of(first.space, pipeline, None).first_day()
                ]
                days.update(days_from(oldest[0], newest[-1]))
        return days

    def _spans(self, pipeline: ResolvedPipeline) -> dict[str | None, tuple[date | None, date]]:
        """For each table of events, the days that are read. None reaches back to the first."""
        if not self._featured:
            return {}
        first, last = self._featured[0], self._featured[-1]
        oldest = min([first, *self._rate_days])
        starts = defaultdict[str | None, list[date | None]](list)
        ends = defaultdict[str | None, date](lambda: last)
        for one in pipeline.history.values():
            if not reads_target(pipeline, one):
                starts[one.table].append(first - (one.days + 1) * ONE_DAY if one.days else None)
        if pipeline.source.active:
            starts[pipeline.source.active].append(oldest - (pipeline.source.last or 0) * ONE_DAY)
        if outcome := pipeline.outcome:
            starts[outcome.table].append(oldest)
            newest = max(self.labelled, default=first - outcome.next * ONE_DAY)
            ends[outcome.table] = max(last, newest + (outcome.next + 1) * ONE_DAY)
        return {
            name: (None if None in days else min(filter(None, days)), ends[name])
            for name, days in starts.items()
        }
