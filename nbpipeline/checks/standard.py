"""The expectations that every pipeline has, drawn from its columns and classes."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.checks.breaches import Breach, cells
from nbpipeline.checks.direct import DirectExpectation
from nbpipeline.checks.engine import RowExpectation
from nbpipeline.checks.results import Finding
from nbpipeline.config import ResolvedPipeline
from nbpipeline.errors import DataError
from nbpipeline.sources.columns import ID, LABEL, PROBLEM, WEIGHT

EMPTY_COLUMN = "column has values"

# Number columns are stacked to about this many cells, so that a wide table needs few calls.
_STACKED_CELLS = 250_000
_STORED_AS = {"number": "double", "category": "string", "text": "string"}


# Runs the named expectation on some values, and returns the positions of those that fail.
Engine = Callable[..., NDArray[np.intp]]


def with_library(values: Any, name: str, **arguments: Any) -> NDArray[np.intp]:
    """The engine of the nightly run: Great Expectations."""
    import pandas as pd

    if isinstance(values, pa.ChunkedArray):
        values = values.to_pandas()
    frame = pd.DataFrame({"value": values}, copy=False)
    return _probe(name, **arguments).unexpected(frame)


def directly(values: Any, name: str, **arguments: Any) -> NDArray[np.intp]:
    """The engine for rows that are scored on request."""
    column = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    return DirectExpectation(name, **arguments).unexpected(column)


@lru_cache(maxsize=64)
def _columns_outside(
    unexpected: Engine, facts: tuple[Any, ...], allowed: tuple[Any, ...]
) -> NDArray[np.intp]:
    """The columns whose fact is not allowed. One day's facts are mostly those of the day before."""
    return unexpected(facts, "expect_column_values_to_be_in_set", value_set=allowed)


@lru_cache(maxsize=64)
def _probe(name: str, **arguments: Any) -> RowExpectation:
    return RowExpectation(name, column="value", **arguments)


def require_columns(unexpected: Engine, pipeline: ResolvedPipeline, schema: pa.Schema) -> None:
    """Refuses a batch that lacks a feature, or holds one with another type."""
    found = {field.name: _value_type(field.type) for field in schema}
    wanted = {name: _STORED_AS[feature.type] for name, feature in pipeline.features.items()}
    pairs = tuple(f"{kind} as {found.get(name)}" for name, kind in wanted.items())
    for position in _columns_outside(unexpected, pairs, ("double as double", "string as string")):
        name = list(wanted)[position]
        problem = f"holds {found[name]} values" if name in found else "is missing"
        raise DataError(
            f"The {pipeline.features[name].type} column {name!r} {problem}. "
            "Restore it in the source, or change it under features."
        )


def _value_type(stored: pa.DataType) -> str:
    plain = stored.value_type if pa.types.is_dictionary(stored) else stored
    return str(plain).removeprefix("large_")


def unreadable(unexpected: Engine, table: pa.Table) -> Iterator[Breach]:
    """Rows in which the reader met a value of the wrong type, a bad time or a ragged line."""
    rows = unexpected(table[PROBLEM], "expect_column_values_to_be_null")
    yield Breach(
        "values have their column's type", None, rows, table[PROBLEM].take(rows).to_pylist()
    )


def bad_ids(
    unexpected: Engine, name: str, ids: pa.ChunkedArray, repeated: NDArray[np.bool_] | None
) -> Iterator[Breach]:
    rows = unexpected(ids, "expect_column_values_to_not_be_null")
    yield Breach("ids are present", name, rows, [f"{name} is missing"] * len(rows))
    if repeated is not None:
        # A batch cannot see the rest of its day, so the repeats were marked beforehand.
        marked = unexpected(repeated, "expect_column_values_to_be_in_set", value_set=(False,))
        rows = np.setdiff1d(marked, rows, assume_unique=True)
        reasons = [f"{cell}, as in another row of the day" for cell in cells(name, ids, rows)]
        yield Breach("ids are unique", name, rows, reasons)


def bad_labels(
    unexpected: Engine, pipeline: ResolvedPipeline, labels: pa.ChunkedArray
) -> Iterator[Breach]:
    classes = pipeline.classes
    rows = unexpected(labels, "expect_column_values_to_be_in_set", value_set=classes)
    rule = f"not one of the classes ({', '.join(classes[:10])}{', ...' * (len(classes) > 10)})"
    reasons = [f"{cell}, {rule}" for cell in cells(pipeline.target, labels, rows)]
    yield Breach("labels are known classes", pipeline.target, rows, reasons)


def bad_weights(unexpected: Engine, name: str, table: pa.Table) -> Iterator[Breach]:
    """Only a labelled row needs a weight."""
    weights = table[WEIGHT].to_numpy()
    wrong = unexpected(
        weights,
        "expect_column_values_to_be_between",
        min_value=0,
        max_value=math.inf,
        strict_max=True,
    )
    rows = np.union1d(wrong, unexpected(weights, "expect_column_values_to_not_be_null"))
    rows = rows[table[LABEL].take(rows).is_valid().to_numpy()]
    reasons = [f"{cell}, not a weight of 0 or more" for cell in cells(name, table[WEIGHT], rows)]
    yield Breach("weights are usable", name, rows, reasons)


def infinite_numbers(
    unexpected: Engine, pipeline: ResolvedPipeline, table: pa.Table
) -> Iterator[Breach]:
    names = [name for name, feature in pipeline.features.items() if feature.type == "number"]
    width = max(1, _STACKED_CELLS // len(table))
    for start in range(0, len(names), width):
        group = names[start : start + width]
        failed = unexpected(
            np.concatenate([table[name].to_numpy() for name in group]),
            "expect_column_values_to_be_between",
            min_value=-math.inf,
            max_value=math.inf,
            strict_min=True,
            strict_max=True,
        )
        columns, positions = np.divmod(failed, len(table))
        for column in np.unique(columns):
            name, rows = group[column], positions[columns == column]
            reasons = [f"{cell}, not a finite number" for cell in cells(name, table[name], rows)]
            yield Breach("numbers are finite", name, rows, reasons)


def empty_columns(
    unexpected: Engine, pipeline: ResolvedPipeline, table: pa.Table
) -> Iterator[Finding]:
    """The features without a value in this batch. Only a whole day of that is worth a warning."""
    names = list(pipeline.features)
    filled = tuple(_has_value(table[name]) for name in names)
    for position in _columns_outside(unexpected, filled, (True,)):
        yield Finding(
            check=EMPTY_COLUMN,
            column=names[position],
            severity="warning",
            rows=len(table),
            message=f"{names[position]} is missing in every row",
        )


def _has_value(column: pa.ChunkedArray) -> bool:
    if column.null_count == len(column):
        return False
    if not pa.types.is_floating(column.type):
        return True
    first = column[0].as_py()
    return (first is not None and not math.isnan(first)) or not np.isnan(column.to_numpy()).all()


def breaches(
    unexpected: Engine,
    pipeline: ResolvedPipeline,
    table: pa.Table,
    repeated: NDArray[np.bool_] | None,
    *,
    features: bool,
) -> Iterator[Breach]:
    """What the standard expectations find, the likeliest root cause first."""
    present = set(table.column_names)
    if PROBLEM in present:
        yield from unreadable(unexpected, table)
    if pipeline.id and ID in present:
        yield from bad_ids(unexpected, pipeline.id, table[ID], repeated)
    if features:
        yield from infinite_numbers(unexpected, pipeline, table)
    if LABEL in present:
        yield from bad_labels(unexpected, pipeline, table[LABEL])
    if pipeline.weight and WEIGHT in present:
        yield from bad_weights(unexpected, pipeline.weight, table)
