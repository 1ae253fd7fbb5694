"""Rows and labels that no table holds, and that are made from stored events."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.config.history import Outcome
from nbpipeline.days.events import EventTable
from nbpipeline.days.keyed_events import KeyedEvents
from nbpipeline.days.parts import DayCells, stored_rows
from nbpipeline.days.workspace import Workspace
from nbpipeline.schema.names import loose
from nbpipeline.schema.spelling import Spelling
from nbpipeline.scoring.history import MICROSECONDS_A_DAY, group_hashes, midnight, plain_keys
from nbpipeline.sources.columns import ID, KEY, PROBLEM, TIME
from nbpipeline.sources.source_cells import Cells
from nbpipeline.store import fingerprint


@dataclass(frozen=True)
class ActiveRows:
    """One row a day for each key that had an event in the `last` days, that day included."""

    space: Workspace

    def inputs(self, day: date) -> str:
        """A fingerprint of what the day's rows are made from. If it changes, they are made anew."""
        return fingerprint(self._table.content(self._first(day), day), self._table.settings)

    def batches(self, days: list[date], notes: list[str]) -> Iterator[DayCells]:
        table, by = self._table, self.space.pipeline.source.by or ""
        types = {loose(name): kind for name, kind in table.space.pipeline.source.types.items()}
        for day in days:
            if table.gap(day):
                continue
            keys = [table.keys(one, by) for one in days_from(self._first(day), day)]
            # A key that is spelt in several ways has one row, under its newest spelling.
            ids = pa.concat_arrays(keys[::-1]).unique()
            plain = plain_keys(ids).cast(pa.string())
            ids = ids.take(pc.index_in(plain.unique(), plain))
            # Ids are published with the type that the events have, as long as they all fit it.
            whole = pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,17})$").false_count == 0
            ids = ids.cast(pa.int64()) if whole and types.get(loose(by)) == "integer" else ids
            if len(ids := ids.take(pc.sort_indices(ids))):
                rows = pa.table({by: ids, ID: ids, PROBLEM: pa.nulls(len(ids), pa.string())})
                yield day, Cells(rows, Spelling(), table.title)

    def _first(self, day: date) -> date:
        return day - ((self.space.pipeline.source.last or 1) - 1) * ONE_DAY

    @property
    def _table(self) -> EventTable:
        return EventTable.of(self.space, self.space.pipeline, self.space.pipeline.source.active)


@dataclass(frozen=True)
class OutcomeLabels:
    """Each stored row's label, from the events after it.

    A row with a time of day has the events after that time, and a row made for day D has those of
    D + 1 to D + `next`.
    """

    space: Workspace
    outcome: Outcome

    def inputs(self, day: date) -> str:
        events = self._table.content(day, self._last(day))
        return fingerprint(events, self._table.settings, self.outcome)

    def batches(self, days: list[date], notes: list[str]) -> Iterator[DayCells]:
        table = self._table
        # A day that is stored as empty counts, so that later events cannot change the result.
        newest = max(table.space.rows.paths, default=date.min)
        for day in days:
            # An outcome that reaches past the last event, or over a missing day, is unknown.
            if fault := table.fault(day + ONE_DAY, min(self._last(day), newest)):
                notes.append(f"Some days have no outcome: {fault}")
            elif table.first_day() <= day + ONE_DAY and self._last(day) <= newest:
                yield from ((day, cells) for cells in self._labels(day))

    def _labels(self, day: date) -> Iterator[Cells]:
        pipeline, table, outcome = self.space.pipeline, self._table, self.outcome
        revision, zone = self.space.rows.revision(day), pipeline.timezone
        days = days_from(day, self._last(day))
        if not (revision and table.has_inputs(days, outcome)):
            return
        size = sum(one.read for one in filter(None, map(table.revision, days)))
        events = KeyedEvents(self.space.store, lambda: table.events(days, [outcome]), size)
        for index in range(len(revision.parts)):
            rows, scope, cells = stored_rows(self.space, revision, index)
            start = np.full(len(rows), midnight(day + ONE_DAY, zone))
            end = np.full(len(rows), midnight(self._last(day) + ONE_DAY, zone))
            if TIME in cells.column_names:
                after = pc.add(cells[TIME].cast(pa.int64()), 1)
                start = pc.coalesce(after, start).to_numpy()
                end = pc.coalesce(pc.add(after, outcome.next * MICROSECONDS_A_DAY), end).to_numpy()
            hashes, spans = group_hashes(rows, scope, outcome.by), {"target": (outcome, start, end)}
            (values,) = events.aggregated(hashes, spans, zone).values()
            labels = {pipeline.target: values, ID: cells[ID], KEY: cells[KEY]}
            labels[PROBLEM] = pa.nulls(len(rows), pa.string())
            yield Cells(pa.table(labels), Spelling(), table.title)

    def _last(self, day: date) -> date:
        return day + self.outcome.next * ONE_DAY

    @property
    def _table(self) -> EventTable:
        return EventTable.of(self.space, self.space.pipeline, self.outcome.table)
