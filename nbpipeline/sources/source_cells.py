"""Reading a source's cells as they are, each row with its day and its id.

Nothing is typed or derived here beyond the time and the id. The store keeps these cells, so that
a later edit of the pipeline file can read them in another way.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.errors import DataError
from nbpipeline.schema.cells import as_id, dates, readable, without
from nbpipeline.schema.names import Names
from nbpipeline.schema.spelling import Spelling
from nbpipeline.sources.columns import DAY, EARLIER, ID, KNOWN, PROBLEM, TIME, UNDATED
from nbpipeline.sources.conversion import ColumnRoles, kept_for_later
from nbpipeline.sources.origins import OpenTable
from nbpipeline.sources.pruning import skip_row_groups
from nbpipeline.sources.reading import Piece, origins_of, roles_in, source_of
from nbpipeline.sources.rows import Conventions, Rows
from nbpipeline.sources.scope import Column, Scope, stored_in


class Cells(NamedTuple):
    """Rows of source columns, how their file spells values, and that file's name."""

    table: pa.Table
    spelling: Spelling
    origin: str


@dataclass(frozen=True)
class Selection:
    """Which columns to read: those behind the features, those behind the labels, or both."""

    features: bool
    labels: bool
    # The features of this model, and these columns, are read too if the source has them.
    model: ResolvedPipeline | None = None
    columns: Collection[str] = ()


def read_cells(
    pipeline: Pipeline,
    days: Collection[date] | None,
    selection: Selection,
    piece: Piece | None = None,
    footers: Counter[date | None] | None = None,
) -> Iterator[Cells]:
    """The rows of `days`, or all rows, in one pass and in the source's order.

    No row is left out. One that cannot be trusted has a `PROBLEM`. One whose time is unreadable
    is `UNDATED`, and is given even if it seems to belong to another day. The closing lines of
    notes and totals are counted in `footers`, by their file's day.
    """
    source = source_of(pipeline, selection.features, selection.labels)
    for origin in piece or origins_of(pipeline, source, days):
        with origin.open(pipeline) as table:
            yield from _TableReader(table, selection, days).cells()
            if footers is not None:
                footers[origin.day] += table.raw.footer


class _TableReader:
    def __init__(
        self, table: OpenTable, selection: Selection, days: Collection[date] | None
    ) -> None:
        self._table, self._days, pipeline = table, days, table.pipeline
        roles = roles_in(table, features=selection.features, labels=selection.labels)
        self._roles = roles
        self._required = _source_columns([*roles.values, *filter(None, [roles.filter])])
        optional = _optional_columns(table, selection, roles)
        later = kept_for_later(pipeline) if selection.features else {}
        kept = [table.scope.expression(name, role) for name, role in later.items()]
        names = [*self._required, *_source_columns(kept)]
        self._required = [name for name in dict.fromkeys(names) if name not in table.computed]
        self._optional = [name for name in optional if name not in self._required]
        self._known_at = None
        if pipeline.labels and table.origin.source is pipeline.labels and pipeline.labels.known_at:
            self._known_at = table.scope.column(pipeline.labels.known_at, "labels.known_at")
        self._stated_time = _time_beside_day(table)
        self._last_day: date | None = None

    def cells(self) -> Iterator[Cells]:
        roles, conventions = self._roles, None
        skip_row_groups(self._table, roles.time, self._days)
        placing = filter(None, (roles.id, roles.time, self._known_at, self._stated_time))
        names = [*self._required, *self._optional, *_source_columns(list(placing))]
        for batch in self._table.batches(names, roles.repetitive):
            conventions = conventions or Conventions(self._table, batch)
            optional = [name for name in self._optional if readable(batch[name])]
            rows, added = self._of_the_days(Rows(conventions, batch))
            if len(rows):
                yield self._cells(conventions, rows, optional, added)

    def _cells(
        self, conventions: Conventions, rows: Rows, optional: list[str], added: dict[str, pa.Array]
    ) -> Cells:
        columns = {name: rows.cells(name) for name in self._required}
        columns |= {name: rows.unchecked().cells(name) for name in optional}
        spelling = conventions.spelling(rows.unchecked(), columns)
        target, scope = self._table.pipeline.target, self._table.scope
        if isinstance(self._roles.target, str) and not scope.has(target):
            # A target such as `last` names a place, which the stored columns do not keep.
            columns[target] = columns[self._roles.target]
        if self._roles.id:
            columns[ID] = as_id(rows.cells(self._roles.id))
        if self._known_at:
            columns[KNOWN] = rows.days(self._known_at)
        table = pa.table({**columns, **added, PROBLEM: rows.problems})
        return Cells(table, spelling, self._table.raw.name)

    def _of_the_days(self, rows: Rows) -> tuple[Rows, dict[str, pa.Array]]:
        """The rows that are wanted, with their `DAY` and `UNDATED` columns."""
        own_day = self._table.origin.day
        if own_day and not self._known_at:
            added = {DAY: pa.repeat(dates([own_day])[0], len(rows))}
            if self._stated_time:
                self._refuse_other_days(clock := rows.unchecked(), self._stated_time, own_day)
                timed = _time_of_day(clock, self._stated_time)
                added |= timed or _earlier_dates(clock, self._stated_time, own_day)
            return rows, added
        if not self._roles.time:
            return rows, {}
        clock = rows.unchecked()
        days = clock.days(self._roles.time)
        added, undated = {DAY: days}, days.is_null()
        if days.null_count:
            fallback = self._last_day or max(self._days or [date.min])
            added = {DAY: _by_neighbours(days, fallback), UNDATED: clock.problems_of(undated)}
        added |= _time_of_day(clock, self._roles.time)
        self._last_day = added[DAY][-1].as_py()
        if self._days and (kept := pc.or_(pc.is_in(days, dates(self._days)), undated)).false_count:
            return rows.only(kept), {name: column.filter(kept) for name, column in added.items()}
        return rows, added

    def _refuse_other_days(self, rows: Rows, time: Column, day: date) -> None:
        """A query that returns later days would show a model its own future."""
        if not self._table.origin.source.sql:
            return
        days = rows.days(time)
        if len(others := days.filter(pc.not_equal(days, dates([day])[0]))):
            raise DataError(
                f"{self._table.raw.name} returns rows of other days, such as {others[0]}. Limit "
                "it to its day, as in: WHERE time >= :day AND time < :next_day"
            )


def _source_columns(columns: Collection[Column]) -> list[str]:
    return list(dict.fromkeys(name for column in columns for name in stored_in(column)))


def _optional_columns(table: OpenTable, selection: Selection, roles: ColumnRoles) -> list[str]:
    names = table.scope.names
    columns: list[Column] = [found for name in selection.columns if (found := names.find(name))]
    if model := selection.model:
        history = [name for name in model.history if not names.find(name)]
        scope = Scope(Names([*names.columns, *history], table.raw.name), model.derive)
        own = ColumnRoles.available(model, scope, True, False)
        kept = [
            scope.expression(name, "history")
            for name in kept_for_later(model)
            if scope.computes(name)
        ]
        columns += [*own.values, *own.extra_columns, *kept]
    stored = _source_columns([*columns, *roles.extra_columns])
    return [name for name in stored if name in names.columns and name not in table.computed]


def _time_beside_day(table: OpenTable) -> Column | None:
    """The time column of a file or query that is one day's as a whole, if it is of use."""
    pipeline, origin = table.pipeline, table.origin
    of_use = origin.source.sql or pipeline.aggregates
    if origin.day and origin.source is pipeline.source and pipeline.time and of_use:
        has_time = table.scope.has(pipeline.time)
        return table.scope.column(pipeline.time, "the time") if has_time else None
    return None


def _time_of_day(rows: Rows, time: Column) -> dict[str, pa.Array]:
    instants = rows.instants(time)
    return {} if instants is None else {TIME: instants}


def _earlier_dates(rows: Rows, time: Column, day: date) -> dict[str, pa.Array]:
    # The file's name says which day its rows belong to, so their dates need not be readable.
    with suppress(DataError):
        earlier = pc.less(days := rows.days(time), dates([day])[0]).fill_null(False)
        if earlier.true_count:
            return {EARLIER: without(days, pc.invert(earlier))}
    return {}


def _by_neighbours(days: pa.Array, fallback: date) -> pa.Array:
    """Gives each row without a day that of the rows around it, so that some day answers for it.

    Between two different days it goes to the one with fewer rows, which is the one that lacks some.
    """
    if days.null_count == len(days):
        return pa.repeat(dates([fallback])[0], len(days))
    before, after = pc.fill_null_forward(days), pc.fill_null_backward(days)
    before, after = pc.coalesce(before, after), pc.coalesce(after, before)
    counted = days.value_counts()
    rows = counted.field("counts").to_numpy()

    def size(neighbours: pa.Array) -> np.ndarray:
        return np.asarray(rows[pc.index_in(neighbours, counted.field("values"))])

    return pc.if_else(size(before) < size(after), before, after)
