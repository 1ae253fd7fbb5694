"""Finding a pipeline's extra columns in a table, and giving their cells a type."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline
from nbpipeline.config.extras import ExtraColumn
from nbpipeline.schema.cells import as_category, as_text, decoded, is_text, without
from nbpipeline.schema.names import loose
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Column, Scope


class FoundColumn(NamedTuple):
    """An extra column that a table can give, with the way in which its cells are read."""

    column: Column
    reading: Literal["number", "category", "declared", "as stored"]


def find_extras(
    pipeline: Pipeline, scope: Scope, *, required: bool = False
) -> dict[str, FoundColumn]:
    """Those that the table can give. If they are `required`, an absent one is an error."""
    found = {}
    for name, extra in pipeline.extra_columns.items():
        if required or (scope.computes if extra.kind == "cost" else scope.has)(extra.text):
            found[name] = _found(pipeline, scope, extra)
    return found


def extra_values(rows: Rows, found: FoundColumn) -> pa.Array:
    """A value that cannot be read is missing."""
    rows, column = rows.unchecked(), found.column
    match found.reading:
        case "number":
            numbers = rows.numbers(column)
            return without(numbers, pc.invert(pc.is_finite(numbers)))
        case "category":
            return as_category(rows.cells(column), rows.missing)
        case "declared":
            return _plain(rows.typed(column), rows.missing)
    return _plain(rows.cells(column), rows.missing)


def no_values(extra: ExtraColumn, count: int) -> pa.Array:
    """What stands for a column that the table cannot give."""
    return pa.nulls(count, pa.float64() if extra.kind == "cost" else pa.string())


def _found(pipeline: Pipeline, scope: Scope, extra: ExtraColumn) -> FoundColumn:
    if extra.kind == "cost":
        return FoundColumn(scope.expression(extra.text, extra.key), "number")
    column, name = scope.column(extra.text, f"named in {extra.key}"), loose(extra.text)
    features = (pipeline.features or {}).items()
    if any(loose(one) == name and feature.type == "number" for one, feature in features):
        return FoundColumn(column, "number")
    if extra.kind == "segment":
        return FoundColumn(column, "category")
    declared = name in map(loose, pipeline.source.types)
    return FoundColumn(column, "declared" if declared else "as stored")


def _plain(cells: pa.Array, missing: Collection[str]) -> pa.Array:
    """The cells in one of the few types that every file and database can hold."""
    cells, kind = decoded(cells), decoded(cells[:0]).type
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return cells.cast(pa.int64())
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale):
        return cells.cast(pa.float64())
    if pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    if kind in (pa.bool_(), pa.date32()):
        return cells
    return as_text(cells, missing if is_text(kind) else ())
