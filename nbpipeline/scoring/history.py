"""History columns and outcomes: each row's aggregate over the events of its key, in a time span."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.history import Aggregate
from nbpipeline.core.numeric.arrays import Integers, whole
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.numeric.ranges import first_not_below
from nbpipeline.schema.cells import as_category, plain_digits, without
from nbpipeline.schema.names import Names
from nbpipeline.sources import aggregates
from nbpipeline.sources.aggregates import Ranges
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope

# An event's instant, in microseconds since 1970, and the hash of its keys.
INSTANT = "__instant"
GROUP = "__group"
MICROSECONDS_A_DAY = 86_400 * 10**6


def midnight(day: date, zone: str) -> int:
    """The instant at which the day begins."""
    return int(datetime.combine(day, time(), ZoneInfo(zone)).timestamp()) * 10**6


def key_values(rows: Rows, scope: Scope, name: str) -> pa.Array:
    """A key as text, so that 7, 7.0 and "7" are one customer in any format."""
    return as_category(rows.cells(scope.column(name, "a key in by")), rows.missing)


def plain_keys(keys: pa.Array) -> pa.Array:
    """One spelling for keys that exports write differently: 0007 and 7, or C12 and c12.

    A key with both capitals and small letters keeps them, since in such ids they tell keys apart.
    """
    keys = keys.dictionary_encode()
    text = keys.dictionary.cast(pa.string())
    plain = plain_digits(pc.if_else(pc.utf8_is_upper(text), pc.utf8_lower(text), text))
    return pa.DictionaryArray.from_arrays(keys.indices, plain, safe=False)


def group_hashes(rows: Rows, scope: Scope, by: Sequence[str]) -> pa.Array:
    """A hash of each row's keys. It is null where one of them is missing."""

    def plain(name: str) -> pa.Array:
        # Whole numbers have only one spelling.
        numbered = pa.types.is_integer(rows.cells(scope.column(name, "a key in by")).type)
        keys = key_values(rows, scope, name)
        return keys if numbered else plain_keys(keys)

    keys = list(map(plain, by))
    missing = np.logical_or.reduce([np.asarray(key.cast(pa.string()).is_null()) for key in keys])
    return pa.array(row_keys(pa.table(keys, list(map(str, range(len(keys)))))), mask=missing)


def event_columns(
    rows: Rows, scope: Scope, by: Sequence[str], where: str | None, values: Iterable[str]
) -> pa.Table:
    """What these aggregates read of each event, with a null `GROUP` for one that does not count."""
    groups = group_hashes(rows, scope, by)
    if where:
        holds = rows.truths(scope.expression(where, "where")).fill_null(False)
        groups = without(groups, pc.invert(holds))
    names = {
        name.lower(): name for value in values for name in aggregates.columns_in(value, "value")
    }
    columns = {name: rows.typed(scope.column(name, "used in a value")) for name in names.values()}
    return pa.table({**columns, GROUP: groups})


def scope_of(columns: Iterable[str], pipeline: ResolvedPipeline, table: str) -> Scope:
    return Scope(Names(list(columns), table), pipeline.derive)


def by_key_and_time(events: pa.Table) -> pa.Table:
    """Sort events that all have a `GROUP` and an `INSTANT`. Simultaneous ones keep their order."""
    keys = whole(events[GROUP]).dictionary_encode()
    ranks = np.argsort(np.argsort(keys.dictionary.to_numpy())).take(keys.indices.to_numpy())
    in_time = np.argsort(events[INSTANT].to_numpy(), kind="stable")
    # An event's key and its rank in time are sorted as one number.
    stride = len(events) + 1
    places = np.sort(ranks[in_time] * stride + np.arange(len(events)))
    return events.take(in_time[places % stride]).combine_chunks()


class EventIndex:
    """The events of some rows' keys."""

    def __init__(self, events: pa.Table, groups: pa.Array) -> None:
        """`events` are sorted `by_key_and_time`. `groups` are those of the rows."""
        self._has_key = np.asarray(groups.is_valid())
        keys, codes = np.unique(groups.fill_null(0).to_numpy(), return_inverse=True)
        ordered = events[GROUP].to_numpy()
        firsts = np.searchsorted(ordered, keys)
        counts = np.searchsorted(ordered, keys, "right") - firsts
        ends = np.cumsum(counts)
        wanted = np.arange(counts.sum()) + np.repeat(firsts - (ends - counts), counts)
        self._events = events.drop_columns([GROUP]).take(wanted)
        self._instants = self._events[INSTANT].to_numpy()
        # Each row's range of all its key's events.
        self._first, self._end = (ends - counts)[codes], ends[codes]

    def ranges(self, start: Integers, end: Integers) -> Ranges:
        """For each row, the events of its key from `start` up to, and not including, `end`."""
        first = first_not_below(self._instants, self._first, self._end, start)
        return first, first_not_below(self._instants, first, self._end, end)

    def aggregate(
        self, values: Mapping[str, tuple[Aggregate, Ranges]], zone: str
    ) -> dict[str, pa.Array]:
        """Each aggregate for each row, or null for a row whose key is missing."""
        asked = {key: (one.value, ranges) for key, (one, ranges) in values.items()}
        found = aggregates.aggregate(self._events, asked, zone)
        return {key: without(column, pa.array(~self._has_key)) for key, column in found.items()}


def days_since(times: pa.Array, instants: Integers, zone: str) -> pa.Array:
    """The days from each local time to the row's instant, on the wall clock."""
    now = pc.local_timestamp(pa.array(instants, pa.timestamp("us", zone))).cast(pa.int64())
    then = times.cast(pa.timestamp("us")).cast(pa.int64())
    return pc.divide(pc.subtract(now, then).cast(pa.float64(), safe=False), MICROSECONDS_A_DAY)
