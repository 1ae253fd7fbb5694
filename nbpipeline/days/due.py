"""With `label_due`, a row is learnt from after the day on which its outcome is final.

A training day is then the rows that fall due on it, which were scored on many earlier days. Taking
rows as they resolve instead would favour the class that resolves first.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import count

import numpy as np
import pyarrow as pa

from nbpipeline.core.results import Result
from nbpipeline.days.parts import DayCells, id_keys, stored_rows
from nbpipeline.days.workspace import Workspace
from nbpipeline.scoring.inputs import rows_of
from nbpipeline.sources.columns import DAY, ID, KEY, KNOWN, PLACE
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Revision


class DueDays(Result):
    days: tuple[date, ...]


def due_days(space: Workspace, revision: Revision, index: int) -> np.ndarray:
    """The day on which each row of a stored part falls due, or NaT if it cannot be told."""

    def find() -> pa.Array:
        rows, scope, _ = stored_rows(space, revision, index)
        return pa.array(_due(space, rows, scope, revision.day), pa.date32(), from_pandas=True)

    return np.asarray(space.tables.get(("due", space.checking, revision.parts[index].file), find))


def row_days_of(space: Workspace, day: date) -> list[date]:
    """The stored days that have rows whose labels belong to the training day `day`."""
    if not space.pipeline.label_due:
        return [day]
    return space.memo(("cohorts", space.rows.commits), lambda: _cohorts(space)).get(day, [])


def with_stored_rows(space: Workspace, days: Collection[date]) -> list[date]:
    """Those of these training days whose labels belong to some stored row."""
    if space.pipeline.label_due:
        return [day for day in days if row_days_of(space, day)]
    return list(space.rows.with_data(days))


def by_due_day(
    space: Workspace, batches: Iterable[DayCells], days: Collection[date]
) -> Iterator[DayCells]:
    """Labels that were read by the day of their row, cut again by the day on which they are due.

    With ids, a row falls due as it was first stored, whatever the source says by now.
    """
    read, wanted = defaultdict[date, Iterator[int]](count), np.array(sorted(days), "datetime64[D]")
    for day, cells in batches:
        table = cells.table
        if space.pipeline.id:
            due = _stored_due(space, day, table)
        else:
            due = _due(space, *rows_of(cells, space.pipeline), day)
            places = np.fromiter(read[day], np.int64, len(table)) + 1
            table = table.append_column(PLACE, [places]).append_column(
                DAY, pa.repeat(day, len(table))
            )
        if KNOWN in table.column_names:
            too_late = np.asarray(table[KNOWN]) > due + np.timedelta64(
                space.pipeline.label_delay, "D"
            )
            due = np.where(too_late, np.datetime64("NaT", "D"), due)
        for one in np.intersect1d(due[~np.isnat(due)], wanted):
            yield one.item(), cells._replace(table=table.filter(due == one))


def _due(space: Workspace, rows: Rows, scope: Scope, day: date) -> np.ndarray:
    """An outcome that was final before its row existed is due on the row's own day."""
    name = space.pipeline.label_due or ""
    if not scope.computes(name):
        return np.full(len(rows), np.datetime64("NaT"), "datetime64[D]")
    due = np.asarray(rows.days(scope.expression(name, "label_due")), "datetime64[D]")
    return np.asarray(np.maximum(due, np.datetime64(day)))


def _stored_due(space: Workspace, day: date, labels: pa.Table) -> np.ndarray:
    revision = space.rows.revision(day)
    parts = range(len(revision.parts)) if revision else ()
    keys = [stored_rows(space, revision, index)[2][KEY].to_numpy() for index in parts if revision]
    due = [due_days(space, revision, index) for index in parts if revision]
    known = np.concatenate([*keys, np.array([np.iinfo(np.uint64).max], np.uint64)])
    dues = np.concatenate([*due, np.array(["NaT"], "datetime64[D]")])
    wanted = labels[KEY].to_numpy() if KEY in labels.column_names else id_keys(labels[ID])
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], wanted)]
    return np.asarray(dues[np.where(known[found] == wanted, found, -1)])


def _cohorts(space: Workspace) -> dict[date, list[date]]:
    cohorts = defaultdict[date, list[date]](list)
    stored = space.rows.with_data(
        day for day in space.rows.paths if day >= (space.pipeline.start or day)
    )
    for revision in space.store.read_many(list(stored.values()), Revision):

        def work(revision: Revision = revision) -> DueDays:
            due = np.concatenate([due_days(space, revision, n) for n in range(len(revision.parts))])
            return DueDays(days=tuple(np.unique(due[~np.isnat(due)]).tolist()))

        inputs = fingerprint(space.checking, [part.file for part in revision.parts])
        for day in space.store.steps.compute(revision.day, inputs, DueDays, work).days:
            cohorts[day].append(revision.day)
    return dict(cohorts)
