"""Scores as plain cells, for the places that have no lists or dictionaries."""

import pyarrow as pa
import pyarrow.compute as pc


def flattened(table: pa.Table) -> pa.Table:
    """The table with each list joined by "; " and all text as plain strings."""
    return pa.table([_flat(column) for column in table.columns], names=table.column_names)


def decoded(stored: pa.DataType) -> pa.DataType:
    """The type without its dictionaries, which differ from batch to batch."""
    if pa.types.is_list(stored):
        return pa.list_(decoded(stored.value_type))
    if pa.types.is_dictionary(stored):
        return decoded(stored.value_type)
    return pa.string() if pa.types.is_large_string(stored) else stored


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = column.cast(decoded(column.type))
    if not pa.types.is_list(column.type):
        return column
    return pc.binary_join(column.cast(pa.list_(pa.string())), "; ")
