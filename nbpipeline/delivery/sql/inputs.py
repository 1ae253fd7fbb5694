"""From the table's stored columns to the model's features, by way of derive and filter."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nbpipeline.config.pipeline import Pipeline
from nbpipeline.delivery.sql import cells
from nbpipeline.delivery.sql.dialects import DuckDB
from nbpipeline.delivery.sql.layers import SOURCE, Layers
from nbpipeline.delivery.sql.translation import Typed, UntranslatableError, translate
from nbpipeline.errors import ConfigError
from nbpipeline.schema.names import Names, identifier, loose
from nbpipeline.schema.types import ColumnType
from nbpipeline.sources.scope import Column, Computed, Scope, stored_in

_NAME_LIKE = re.compile(r"[\w\s.?-]+")
_READS_SESSION_ZONE = re.compile(r"to_timestamp|timestamptz|time\s*zone|%z", re.IGNORECASE)


class Inputs(NamedTuple):
    """The column names of the key and the features in the outermost subquery."""

    # The key is the id. If there is no id, it is the whole stored row.
    key: str
    features: dict[str, str]
    # The carried columns by their names, and the costs that are expressions by their errors.
    carried: dict[str, str]
    costs: dict[str, str]


def read_inputs(
    layers: Layers, pipeline: Pipeline, levels: Mapping[str, Sequence[str] | None]
) -> Inputs:
    """Adds the layers that give the features in `levels`, which is None for a number."""
    scope = Scope(Names(_stored_names(pipeline), "The table"), pipeline.derive)
    features = {name: scope.column(name, "a feature") for name in levels}
    id = scope.column(pipeline.id, "the id") if pipeline.id else None
    condition = scope.expression(pipeline.filter, "filter") if pipeline.filter else None
    # Without an id the whole stored row is given, so only derived columns need carrying.
    carry = {name: scope.column(name, "named in carry") for name in pipeline.carry}
    carry = {name: column for name, column in carry.items() if id or isinstance(column, Computed)}
    costs = {
        error: scope.expression(text, f"decision.costs.{error}")
        for error, text in pipeline.decision.cost_expressions.items()
    }
    named = (id, condition, *features.values(), *carry.values(), *costs.values())
    wanted = [column for column in named if column]
    columns = _Columns(layers, pipeline, wanted, whole_row=id is None)
    if condition:
        layers.add({}, where=columns.typed(condition).sql)

    key = columns.raw(id).sql if id else columns.row
    carried = {name: columns.raw(column).sql for name, column in carry.items()}
    amounts = {error: columns.finite_number(column) for error, column in costs.items()}
    layers.pin([*carried.values(), *amounts.values()])
    raw = {name: columns.raw(column) for name, column in features.items()}
    read = {name: layers.name("cell") for name in features}
    layers.keep([key], {read[name]: columns.feature(raw[name], levels[name]) for name in read})
    clean = {name: layers.name("value") for name in features}
    tidy = {name: cells.finite if levels[name] is None else cells.tidy_level for name in features}
    layers.keep([key], {clean[name]: tidy[name](read[name]) for name in features})
    return Inputs(key, clean, carried, amounts)


class _Columns:
    """Stored and derived columns. A derived one is computed when it is first asked for."""

    def __init__(
        self, layers: Layers, pipeline: Pipeline, wanted: list[Column], *, whole_row: bool
    ) -> None:
        self._layers = layers
        self._cells = cells.CellSql(layers.dialect, pipeline.source.missing, pipeline.timezone)
        self._types = {loose(name): kind for name, kind in pipeline.source.types.items()}
        stored = dict.fromkeys(name for column in wanted for name in stored_in(column))
        self._known: dict[Column, Typed] = {
            name: Typed(layers.name("stored"), "") for name in stored
        }
        self.row = layers.name("row")
        first = {self._known[name].sql: f"{SOURCE}.{identifier(name)}" for name in stored}
        layers.add({self.row: SOURCE, **first} if whole_row else first)

    def raw(self, column: Column) -> Typed:
        if isinstance(column, Computed) and column not in self._known:
            self._known[column] = self._computed(column)
        return self._known[column]

    def typed(self, column: Column) -> Typed:
        """The column as an expression sees it."""
        if isinstance(column, Computed):
            return self.raw(column)
        kind: ColumnType | None = self._types.get(loose(column))
        if kind is None:
            raise ConfigError(
                f"The model cannot be exported: an expression reads {column!r}, whose type is not "
                "known. Give it under the source's types."
            )
        return Typed(self._cells.typed(self.raw(column).sql, kind), kind)

    def feature(self, raw: Typed, levels: Sequence[str] | None) -> str:
        if levels is not None:
            return self._cells.category(raw.sql, levels)
        return self._cells.number(
            f"CAST({raw.sql} AS INTEGER)" if raw.kind == "boolean" else raw.sql
        )

    def finite_number(self, column: Column) -> str:
        """Adds the column as a number that is null unless it is finite, and returns its name."""
        read, clean = self._layers.name("cell"), self._layers.name("value")
        self._layers.add({read: self.feature(self.raw(column), None)})
        self._layers.add({clean: cells.finite(read)}, drop=[read])
        return clean

    def _computed(self, column: Computed) -> Typed:
        inputs = {name.lower(): self.typed(each) for name, each in column.inputs}
        bound = {identifier(name): typed.sql for name, typed in inputs.items()}
        try:
            result = self._expression(column, {name: typed.kind for name, typed in inputs.items()})
        except UntranslatableError as error:
            raise ConfigError(
                f"The model cannot be exported: {column.key} ({column.expression}) uses {error}, "
                f"which {self._layers.dialect.name} would not compute alike. Write it another "
                "way, or compute the column in the source."
            ) from None
        name = self._layers.name("derived")
        self._layers.add(bound)
        self._layers.add({name: result.sql}, drop=bound)
        return Typed(name, result.kind)

    def _expression(self, column: Computed, kinds: Mapping[str, str]) -> Typed:
        if not isinstance(self._layers.dialect, DuckDB):
            return translate(column, kinds, self._layers.dialect)
        if _READS_SESSION_ZONE.search(column.expression):
            raise UntranslatableError("the session's time zone")
        # The pipeline computes it with DuckDB too. The line break ends a closing comment.
        return Typed(f"TRY(({column.expression}\n  ))", "")


def _stored_names(pipeline: Pipeline) -> list[str]:
    """The stored columns that the pipeline names; the table itself is not at hand."""
    names = {loose(name): name for name in pipeline.source.types}
    derived = set(map(loose, pipeline.derive))
    for name in (*(pipeline.features or ()), pipeline.id, *pipeline.carry):
        if name and loose(name) not in derived:
            names.setdefault(loose(name), name)
    costs = pipeline.decision.cost_expressions.values()
    for text in (*pipeline.derive.values(), pipeline.filter, *costs):
        if text and loose(text) not in derived and loose(text) not in names:
            for name in _unlisted(text, names.keys() | derived):
                names[loose(name)] = name
    return list(names.values())


def _unlisted(text: str, known: set[str]) -> list[str]:
    """The new names in a definition. It may be one bare name, such as `Sign-up day`."""
    from nbpipeline.sources.sql import columns_in

    try:
        unknown = [name for name in columns_in(text, "derive") if loose(name) not in known]
    except ConfigError:
        return [text]
    return [text] if unknown and _NAME_LIKE.fullmatch(text) else unknown
