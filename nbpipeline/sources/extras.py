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

Reading = Literal["number", "category", "declared", "as stored"]


class FoundColumn(NamedTuple):
    """An extra column that a table can give, with the way in which its cells are read."""

    column: Column
    reading: Reading


def find_extras(
    pipeline: Pipeline, scope: Scope, *, required: bool = False
) -> dict[str, FoundColumn]:
    """Those that the table can give. If they are `required`, an absent one is an error."""
    found = {}
    for name, extra in pipeline.extra_columns.items():
        if required or (scope.computes if extra.kind == "cost" else scope.has)(extra.text):
            found[name] = FoundColumn(_column(scope, extra), _reading(pipeline, extra))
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


def no_values(pipeline: Pipeline, extra: ExtraColumn, count: int) -> pa.Array:
    """What stands for a column that the table cannot give."""
    kinds = {"number": pa.float64(), "category": pa.dictionary(pa.int32(), pa.string())}
    return pa.nulls(count, kinds.get(_reading(pipeline, extra), pa.string()))


def _column(scope: Scope, extra: ExtraColumn) -> Column:
    if extra.kind == "cost":
        return scope.expression(extra.text, extra.key)
    return scope.column(extra.text, f"named in {extra.key}")


def _reading(pipeline: Pipeline, extra: ExtraColumn) -> Reading:
    features, name = (pipeline.features or {}).items(), loose(extra.text)
    numbers = (loose(one) for one, feature in features if feature.type == "number")
    if extra.kind == "cost" or name in numbers:
        return "number"
    if extra.kind == "segment":
        return "category"
    return "declared" if name in map(loose, pipeline.source.types) else "as stored"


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
