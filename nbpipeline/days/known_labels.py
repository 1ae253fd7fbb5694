"""A day's labelled rows as events, for history columns that aggregate the target."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.history import Aggregate
from nbpipeline.days.checked import CheckedDay, typed_part
from nbpipeline.days.due import due_days, row_days_of, with_stored_rows
from nbpipeline.days.events import EventTable, instants
from nbpipeline.days.joining import LabelJoin
from nbpipeline.days.parts import stored_rows
from nbpipeline.days.short_labels import long_silence, shortfalls
from nbpipeline.schema.cells import without
from nbpipeline.scoring.history import GROUP, INSTANT, event_columns, scope_of
from nbpipeline.sources.columns import KEY, LABEL
from nbpipeline.sources.conversion import history_inputs
from nbpipeline.store import fingerprint
from nbpipeline.store.records import LabelCounts, Revision


def days_short_of_labels(table: EventTable, days: Sequence[date], known_by: date) -> set[date]:
    """Those of the days whose labels had not come by `known_by`, or had come only in part."""
    known = {day: KnownLabels.of(table, day, known_by) for day in days}
    counts = [one.counts for one in known.values() if one.counts]
    labelled = [one for one in counts if one.class_rows]
    confirmed = {day for day, one in known.items() if one.labels and one.labels.complete}
    awaited = {*with_stored_rows(table.space, [day for day in days if not known[day].counts])}
    unusable = {one.day for one in counts if one.rows and not one.class_rows}
    short = shortfalls(table.space.pipeline, labelled, confirmed).keys()
    return awaited | unusable | short | long_silence(labelled, confirmed)


@dataclass(frozen=True)
class KnownLabels:
    """One revision of a day's labels. Each counts as an event at the end of that day."""

    table: EventTable
    labels: Revision | None

    @classmethod
    def of(cls, table: EventTable, day: date, known_by: date) -> Self:
        log = table.space.labels
        key = ("known labels", id(table), log.path(day, known_by), table.space.store.commits)
        return table.space.memo(key, lambda: cls(table, log.revision(day, known_by)))

    @cached_property
    def fingerprint(self) -> str:
        revisions = [self.labels, *self._rows] if self.labels and self.labels.content else []
        return fingerprint([(one.content, one.columns) for one in revisions])

    @cached_property
    def counts(self) -> LabelCounts | None:
        """None if no labels of the day are known."""
        if not (self.labels and self._rows):
            return None
        space, day = self.table.space, self.labels.day

        def count() -> LabelCounts:
            rows, class_rows = 0, Counter[str]()
            for revision in self._rows:
                for index in range(len(revision.parts)):
                    labels = self._labels_of(revision, index).filter(self._counted(revision, index))
                    found = labels.drop_null().value_counts().to_pylist()
                    class_rows.update({one["values"]: one["counts"] for one in found})
                    rows += len(labels)
            return LabelCounts(day=day, rows=rows, class_rows=dict(sorted(class_rows.items())))

        inputs = fingerprint(space.checking, self.fingerprint)
        return space.store.steps.compute(day, inputs, LabelCounts, count)

    def has_inputs(self, aggregate: Aggregate) -> bool:
        pipeline = self.table.space.pipeline
        names = history_inputs([aggregate], own_events=True, but=pipeline.target)
        scopes = (scope_of(one.columns, pipeline, "The stored day") for one in self._rows)
        return all(scope.has(name) for scope in scopes for name in names)

    def events(self, aggregates: Sequence[Aggregate]) -> Iterator[pa.Table]:
        space, first = self.table.space, aggregates[0]
        what = first.by, first.where, tuple(sorted({one.value for one in aggregates}))
        for revision in self._rows:
            for index, part in enumerate(revision.parts):
                key = (space.key_of(space.pipeline), self.fingerprint, part.file, *what)
                yield space.tables.get(key, partial(self._typed, revision, index, *what))

    @cached_property
    def _rows(self) -> list[Revision]:
        """The revisions that hold the labelled rows' other columns."""
        space = self.table.space
        if not (self.labels and self.labels.content):
            return []
        if not space.pipeline.id:
            return [self.labels]
        return list(filter(None, map(self.table.revision, row_days_of(space, self.labels.day))))

    def _typed(
        self,
        revision: Revision,
        index: int,
        by: Sequence[str],
        where: str | None,
        values: Sequence[str],
    ) -> pa.Table:
        assert self.labels
        space, pipeline = self.table.space, self.table.space.pipeline
        labels = self._labels_of(revision, index)
        # The target is 1 for the positive class and 0 for the others, so its mean is a rate.
        target = (
            pc.equal(labels, pipeline.positive).cast("float64") if pipeline.positive else labels
        )
        rows, scope, cells = stored_rows(space, revision, index, given={pipeline.target: target})
        counted = pc.and_(labels.is_valid(), self._counted(revision, index))
        table = event_columns(rows, scope, by, where, values).filter(counted)
        # Within their day, events keep the order of their own times.
        zone, day = pipeline.timezone, self.labels.day
        table = table.take(pc.sort_indices(instants(cells, revision.day, zone).filter(counted)))
        return table.append_column(INSTANT, instants(table.select([GROUP]), day, zone))

    def _counted(self, revision: Revision, index: int) -> pa.Array:
        """Which rows of a part belong to this day of labels, and are sound."""
        assert self.labels
        space, counted = self.table.space, pc.invert(self.table.left_out(revision, index))
        if not (space.pipeline.label_due and space.pipeline.id):
            return counted
        return pc.and_(counted, due_days(space, revision, index) == np.datetime64(self.labels.day))

    def _labels_of(self, revision: Revision, index: int) -> pa.Array:
        """A part's labels, with null for one that is no class."""
        assert self.labels
        space = self.table.space
        if revision is self.labels:
            rows = typed_part(
                space.store, revision, index, space.pipeline, features=False, labels=True
            )
        else:
            keys = stored_rows(space, revision, index)[2].select([KEY])
            rows = LabelJoin(CheckedDay(space, self.labels, False, True)).joined(keys, index)
        labels = rows[LABEL].cast(pa.string()).combine_chunks()
        return without(labels, pc.invert(pc.is_in(labels, pa.array(space.pipeline.classes))))
