"""From an open table to the typed batches that the stages work on."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.config.history import Aggregate
from nbpipeline.core.settings import Kind
from nbpipeline.schema.cells import as_category, as_id, as_text
from nbpipeline.schema.labels import as_label
from nbpipeline.schema.names import loose
from nbpipeline.sources.columns import FILTERED, ID, LABEL, PROBLEM, WEIGHT
from nbpipeline.sources.extras import FoundColumn, extra_values, find_extras
from nbpipeline.sources.origins import OpenTable
from nbpipeline.sources.rows import Conventions, Rows
from nbpipeline.sources.scope import Column, Scope, stored_in

HistorySource = Callable[[Rows, Scope], pa.Table]


@dataclass
class ColumnRoles:
    """The columns of one table that play each part."""

    features: dict[str, tuple[Column, Kind]] = field(default_factory=dict)
    id: Column | None = None
    time: Column | None = None
    target: Column | None = None
    weight: Column | None = None
    filter: Column | None = None
    # Those of the pipeline's `extra_columns` that the table has. They come with the features.
    extras: dict[str, FoundColumn] = field(default_factory=dict)

    @classmethod
    def of(
        cls, table: OpenTable, *, features: bool, labels: bool, id: bool, time: bool, filter: bool
    ) -> ColumnRoles:
        wanted = {"features": features, "labels": labels, "id": id, "time": time, "filter": filter}
        return cls._required(table.pipeline, table.scope, **wanted)

    @classmethod
    def on_request(cls, pipeline: Pipeline, scope: Scope, *, closes_cases: bool) -> ColumnRoles:
        """Those of a table that is not one of the pipeline's days. It needs no id or target."""
        has_id = bool(pipeline.id and scope.has(pipeline.id))
        labels = closes_cases and scope.computes(pipeline.target)
        return cls._required(
            pipeline, scope, features=True, labels=labels, id=has_id, time=False, filter=True
        )

    @classmethod
    def _required(
        cls,
        pipeline: Pipeline,
        scope: Scope,
        *,
        features: bool,
        labels: bool,
        id: bool,
        time: bool,
        filter: bool,
    ) -> ColumnRoles:
        def column(name: str | None, role: str) -> Column | None:
            return scope.column(name, role) if name else None

        modelled = (pipeline.features or {}).items() if features else ()
        return cls(
            target=scope.target(pipeline.target) if labels else None,
            features={name: (scope.column(name, "a feature"), how.type) for name, how in modelled},
            id=column(pipeline.id if id else None, "the id"),
            time=column(pipeline.time if time else None, "the time"),
            weight=column(pipeline.weight if labels else None, "the weight"),
            filter=scope.expression(pipeline.filter, "filter")
            if filter and pipeline.filter
            else None,
            extras=find_extras(pipeline, scope) if features else {},
        )

    @classmethod
    def available(
        cls, pipeline: ResolvedPipeline, scope: Scope, features: bool, labels: bool
    ) -> ColumnRoles:
        """Those that a table can give, which may have been stored for an earlier file."""

        def column(text: str | None, key: str) -> Column | None:
            return scope.expression(text, key) if text and scope.computes(text) else None

        modelled = pipeline.features.items() if features else ()
        return cls(
            features={
                name: (scope.column(name, "a feature"), how.type)
                for name, how in modelled
                if scope.has(name)
            },
            target=column(pipeline.target if labels else None, "target"),
            weight=column(pipeline.weight if labels else None, "weight"),
            filter=column(pipeline.filter, "filter"),
            extras=find_extras(pipeline, scope) if features else {},
        )

    @property
    def values(self) -> list[Column]:
        """The columns that a model learns from."""
        labels = filter(None, (self.target, self.weight))
        return [*(column for column, _ in self.features.values()), *labels]

    @property
    def extra_columns(self) -> list[Column]:
        return [found.column for found in self.extras.values()]

    @property
    def columns(self) -> list[Column]:
        return [*self.values, *self.extra_columns, *filter(None, (self.id, self.time, self.filter))]

    @property
    def repetitive(self) -> list[str]:
        categories = (column for column, kind in self.features.values() if kind == "category")
        return [column for column in (*categories, self.target) if isinstance(column, str)]


def closes_cases(pipeline: Pipeline) -> bool:
    """Whether a row's label says that its case is closed, and needs no place among the top k."""
    return bool(pipeline.decision.top_k) and not (
        pipeline.dated or pipeline.labels or pipeline.weight
    )


def history_inputs(
    aggregates: Iterable[Aggregate], *, own_events: bool = False, but: str = ""
) -> list[str]:
    """The keys of these aggregates, and with `own_events` also the columns that they read."""
    names: list[str] = []
    for one in aggregates:
        names += one.by
        if own_events:
            from nbpipeline.sources import aggregates as values
            from nbpipeline.sources import sql

            names += values.columns_in(one.value, "value")
            names += sql.columns_in(one.where, "where") if one.where else ()
    return [name for name in dict.fromkeys(names) if loose(name) != loose(but)]


def history_keys(pipeline: Pipeline, scope: Scope) -> list[Column]:
    """The columns of a table by which its rows' history is looked up."""
    names = filter(None, (*history_inputs(pipeline.history.values()), pipeline.time))
    return [scope.column(name, "a key") for name in names if scope.has(name)]


def kept_for_later(pipeline: Pipeline) -> dict[str, str]:
    """The columns that are stored with the rows for history and `label_due`, each with its role."""
    own = history_inputs(pipeline.own_aggregates, own_events=True, but=pipeline.target)
    roles = dict.fromkeys(own, "read by history")
    roles |= dict.fromkeys(history_inputs(pipeline.aggregates), "a key in by")
    return roles | ({pipeline.label_due: "label_due"} if pipeline.label_due else {})


def reads_target(pipeline: Pipeline, aggregate: Aggregate) -> bool:
    """Such an aggregate may see only the labels that were known on a row's own day."""
    names = () if aggregate.table else history_inputs([aggregate], own_events=True)
    return loose(pipeline.target) in map(loose, names)


def raw_rows(
    table: OpenTable, columns: Collection[Column], repetitive: Collection[str] = ()
) -> Iterator[Rows]:
    """The table's rows, with what is needed for `columns`."""
    stored = list(dict.fromkeys(name for column in columns for name in stored_in(column)))
    conventions = None
    for batch in table.batches(stored, repetitive):
        conventions = conventions or Conventions(table, batch)
        yield Rows(conventions, batch)


def typed_batches(
    table: OpenTable, roles: ColumnRoles, history: HistorySource | None = None
) -> Iterator[pa.Table]:
    """All the table's rows, typed. `history` gives the history columns that the table lacks."""
    pipeline, scope, columns = table.pipeline, table.scope, roles.columns
    lacking = [name for name in table.computed if name in pipeline.history] if history else []
    if lacking:
        columns += history_keys(pipeline, scope)
    for rows in raw_rows(table, columns, roles.repetitive):
        if history and lacking:
            rows = rows.with_columns(history(rows, scope).select(lacking))
        yield typed_rows(rows, roles, table.pipeline.classes or ())


def typed_rows(rows: Rows, roles: ColumnRoles, classes: tuple[str, ...]) -> pa.Table:
    """The features, typed and derived, with the columns of `sources.columns` beside them."""
    filtered = _filtered(rows, roles.filter)
    columns = {name: feature_values(rows, *feature) for name, feature in roles.features.items()}
    if roles.id:
        columns[ID] = as_id(rows.cells(roles.id))
    if roles.target:
        columns[LABEL] = as_label(rows.cells(roles.target), classes, rows.missing)
    if roles.weight:
        columns[WEIGHT] = rows.numbers(roles.weight)
    columns |= {name: extra_values(rows, found) for name, found in roles.extras.items()}
    return pa.table({**columns, FILTERED: filtered, PROBLEM: rows.problems})


def feature_values(rows: Rows, column: Column, kind: Kind) -> pa.Array:
    if kind == "number":
        return rows.numbers(column)
    return (as_text if kind == "text" else as_category)(rows.cells(column), rows.missing)


def filtered_out(rows: Rows, scope: Scope, condition: str | None) -> pa.BooleanArray:
    usable = condition and scope.computes(condition)
    return _filtered(rows, scope.expression(condition, "filter") if condition and usable else None)


def _filtered(rows: Rows, condition: Column | None) -> pa.BooleanArray:
    """As in WHERE, a null condition drops the row; but a row too broken to judge is a problem."""
    if condition is None:
        return pa.nulls(len(rows)).is_valid()
    kept = rows.truths(condition).fill_null(False)
    return pc.and_not(rows.problems.is_null(), kept)
