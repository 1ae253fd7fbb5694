"""The commonest aggregates, such as avg(amount), computed by reading each row's events directly.

DuckDB sorts the events and builds a tree for every aggregate, which takes several times as long as
reading short ranges. It remains the definition, and answers whatever is declined here.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric import ranges
from nbpipeline.core.numeric.arrays import Floats, Integers, numbers, whole

_CALL = re.compile(r'\s*(\w+)\(\s*(?:\*|"([^"]+)"|([^\W\d]\w*))\s*\)\s*')
# Ranges may overlap. Past this many reads for each event and row, the tree is cheaper.
_MOST_READS = 32
# Up to this size, a float holds every whole number, and so every microsecond until the year 2255.
_EXACT = 2.0**53


def plain_aggregate(
    events: pa.Table, value: str, first: Integers, end: Integers
) -> pa.Array | None:
    """The aggregate over each range of events, or None if it is left to DuckDB."""
    if not (call := _CALL.fullmatch(value)):
        return None
    function, name = call[1].lower(), call[2] or call[3]
    if name is None:
        return pa.array(end - first) if function == "count" else None
    column = next((events[own] for own in events.column_names if own.lower() == name.lower()), None)
    values = None if column is None else _as_floats(whole(column))
    if column is None or values is None:
        return None
    if function in ("first", "last"):
        return _at(column, np.where(first < end, first if function == "first" else end - 1, -1))
    if (end - first).sum() > _MOST_READS * (len(events) + len(first)):
        return None
    if function in ("min", "max"):
        signed = values * (1 if function == "max" else -1)
        return _at(column, ranges.places_of_largest(signed, first, end))
    if pa.types.is_timestamp(column.type):
        return None
    if function == "median":
        return pa.array(ranges.medians(values, first, end))
    if function in ("count", "sum", "avg"):
        counts, sums = ranges.counts_and_sums(values, first, end)
        with np.errstate(invalid="ignore"):
            return pa.array({"count": counts, "sum": sums, "avg": sums / counts}[function])
    return None


def _as_floats(column: pa.Array) -> Floats | None:
    """Numbers and local times, with NaN for null. None if floats would change their meaning."""
    if column.type == pa.timestamp("us"):
        column = column.cast(pa.int64())
    if not (pa.types.is_integer(column.type) or column.type == pa.float64()):
        return None
    values = numbers(column.cast(pa.float64(), safe=False))
    exact = np.count_nonzero(np.abs(values) < _EXACT)
    return values if exact == len(column) - column.null_count else None


def _at(column: pa.ChunkedArray, places: Integers) -> pa.Array:
    return whole(pc.take(column, pa.array(places, mask=places < 0)))
