"""Typing and deriving a model's inputs from source cells, whatever file they were kept for."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.schema.names import Names
from nbpipeline.sources.columns import (
    DAY,
    DUE,
    ID,
    KEY,
    KNOWN,
    LABEL,
    PLACE,
    PROBLEM,
    ROW,
    UNDATED,
    WEIGHT,
)
from nbpipeline.sources.conversion import ColumnRoles, typed_rows
from nbpipeline.sources.extras import no_values
from nbpipeline.sources.rows import Rows, StoredConventions
from nbpipeline.sources.scope import Scope
from nbpipeline.sources.source_cells import Cells

LEVELS = pa.dictionary(pa.int32(), pa.string())
_EMPTY = {"number": pa.float64(), "category": LEVELS, "text": pa.string()}
_CARRIED = (ID, KEY, KNOWN, ROW, DAY, PLACE)


def available(
    pipeline: ResolvedPipeline, columns: Iterable[str], *, features: bool, labels: bool
) -> ColumnRoles:
    """What can be computed from these source columns."""
    scope = Scope(Names(list(columns), "The stored day"), pipeline.derive)
    return ColumnRoles.available(pipeline, scope, features, labels)


def rows_of(
    cells: Cells, pipeline: ResolvedPipeline, *, listed: bool = False
) -> tuple[Rows, Scope]:
    """The cells, ready to be typed, and their names. `listed` ones come from `labels`."""
    source, table = pipeline.labels if pipeline.labels and listed else pipeline.source, cells.table
    conventions = StoredConventions(cells.origin, source, pipeline.timezone, cells.spelling)
    batch = pa.record_batch([column.combine_chunks() for column in table], table.column_names)
    return Rows(conventions, batch), Scope(Names(table.column_names, cells.origin), pipeline.derive)


def typed(cells: Cells, pipeline: ResolvedPipeline, *, features: bool, labels: bool) -> pa.Table:
    """One typed row for each row of cells, marked with `FILTERED` and `PROBLEM`.

    A feature that the cells cannot give is missing in every row, and so is such a label.
    """
    table, count = cells.table, len(cells.table)
    rows, scope = rows_of(cells, pipeline, listed=not features)
    due = {}
    if features and pipeline.label_due and scope.computes(pipeline.label_due):
        due[DUE] = rows.days(scope.expression(pipeline.label_due, "label_due"))
    roles = ColumnRoles.available(pipeline, scope, features, labels)
    found = typed_rows(rows, roles, pipeline.classes)
    columns = dict(zip(found.column_names, found.columns, strict=True)) | due

    modelled = pipeline.features if features else {}
    for name, feature in modelled.items():
        columns.setdefault(name, pa.nulls(count, _EMPTY[feature.type]))
    for name, extra in pipeline.extra_columns.items() if features else ():
        columns.setdefault(name, no_values(pipeline, extra, count))
    if labels:
        columns[LABEL] = columns.get(LABEL, pa.nulls(count, pa.string())).cast(LEVELS)
        if pipeline.weight:
            columns.setdefault(WEIGHT, np.ones(count))
    if UNDATED in table.column_names:
        columns[PROBLEM] = pc.coalesce(table[UNDATED], columns[PROBLEM])
    columns |= {name: table[name] for name in _CARRIED if name in table.column_names}
    if features and ID not in columns:
        columns[KEY] = row_keys(pa.table({name: columns[name] for name in modelled}))
    return pa.table(columns)
