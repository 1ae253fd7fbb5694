"""History columns for rows that belong to no stored day, as `score` and Python are given."""

from datetime import date

import numpy as np
import pyarrow as pa

from nbpipeline.config.calendar import ONE_DAY
from nbpipeline.days.events import EventTable
from nbpipeline.days.history import DayHistory
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope


def history_from_store(space: Workspace, rows: Rows, scope: Scope) -> pa.Table:
    """The history columns of `space.pipeline` for these rows. Nothing is written.

    A row has the history that a nightly run would give it at its own time. Without a time column,
    it is taken as made for the newest stored day.
    """
    pipeline = space.pipeline
    for name, one in pipeline.history.items():
        for key in one.by:
            scope.column(key, f"a key of history.{name}")
    newest = _newest_stored_day(space)
    if not (pipeline.time and scope.has(pipeline.time)):
        return DayHistory(space, pipeline, newest).of_rows(rows, scope, None)
    time = scope.column(pipeline.time, "the time")
    days, instants = rows.days(time).fill_null(newest), rows.instants(time)
    if (last := max(distinct := days.unique().to_pylist())) > newest + ONE_DAY:
        raise DataError(
            f"A row is dated {last}, but events are stored only up to {newest}, so its history "
            "is unknown. Run the pipeline for the days between, or leave the time column out."
        )
    tables, places = [], []
    for day in distinct:
        own = np.asarray(days) == np.datetime64(day)
        times = None if instants is None else instants.filter(own)
        history = DayHistory(space, pipeline, day, until=newest)
        if missing := history.unstored():
            raise DataError(
                f"The history of a row of {day} needs {missing}, which is not in the store. Run: "
                f"nbpipeline backfill {space.file.file.name} --from {day} --to {day}"
            )
        tables.append(history.of_rows(rows.only(pa.array(own)), scope, times))
        places.append(np.flatnonzero(own))
    order = np.argsort(np.concatenate(places))
    return pa.concat_tables(tables, promote_options="permissive").take(order)


def _newest_stored_day(space: Workspace) -> date:
    """The newest day that every table of events has reached. An outcome may have read further."""
    pipeline = space.pipeline
    names = {one.table for one in pipeline.history.values() if pipeline.has_table(one.table)}
    logs = [space.rows, *(EventTable.of(space, pipeline, name).space.rows for name in names)]
    if not all(log.paths for log in logs):
        raise DataError(f"{pipeline.name} has no stored events to take history from. Run it first.")
    return min(max(log.paths) for log in logs)
