"""The events of a look-back, from which each batch of rows takes those of its own keys.

They are read and sorted once, since doing so for each batch would cost batches x events. A long
look-back is split by key into partitions that fit in memory, which wait in a temporary file.
"""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import Lock
from typing import IO

import numpy as np
import pyarrow as pa

from nbpipeline.config.history import Aggregate
from nbpipeline.core.numeric.arrays import Integers, Keys
from nbpipeline.scoring.history import GROUP, INSTANT, EventIndex, by_key_and_time
from nbpipeline.sources import aggregates
from nbpipeline.store import Store

# A partition has about this many events at most, unless a single key has more.
EVENTS_AT_ONCE = 2_000_000


class KeyedEvents:
    """`read` streams about `size` events. Threads may share them."""

    def __init__(self, store: Store, read: Callable[[], Iterator[pa.Table]], size: int) -> None:
        self._store, self._read, self._partitions = store, read, size // EVENTS_AT_ONCE + 1
        self._sorted: Callable[[int], list[pa.Table]] | None = None
        self._lock = Lock()

    def aggregated(
        self, hashes: pa.Array, spans: Mapping[str, tuple[Aggregate, Integers, Integers]], zone: str
    ) -> dict[str, pa.Array]:
        """Each aggregate over each row's span of time, among the events of the row's key."""
        places, parts = self._by_partition(hashes.fill_null(0).to_numpy()), []
        with self._lock:
            self._sorted = self._sorted or self._sort()
        for partition, rows in enumerate(places):
            if not len(rows):
                continue
            (events,) = self._sorted(partition) or [_no_events(one for one, *_ in spans.values())]
            index = EventIndex(events, hashes.take(rows))
            distinct = {id(start): (start, end) for _, start, end in spans.values()}
            ranges = {at: index.ranges(a[rows], b[rows]) for at, (a, b) in distinct.items()}
            asked = {key: (one, ranges[id(start)]) for key, (one, start, _) in spans.items()}
            parts.append(pa.table(index.aggregate(asked, zone)))
        table = pa.concat_tables(parts, promote_options="permissive")
        table = table.take(np.argsort(np.concatenate(places)))
        return {key: table[key].combine_chunks() for key in spans}

    def _by_partition(self, hashes: Keys) -> list[Integers]:
        # Small integers are sorted by counting.
        kind = np.min_scalar_type(self._partitions)
        numbers = (hashes % np.uint64(self._partitions)).astype(kind)
        ends = np.cumsum(np.bincount(numbers, minlength=self._partitions))
        return np.split(np.argsort(numbers, kind="stable"), ends[:-1])

    def _sort(self) -> Callable[[int], list[pa.Table]]:
        """Return what gives a partition's sorted events: one table, or none."""
        if self._partitions == 1:
            held = _sorted(list(map(_counted, self._read())))
            return lambda _: held
        with self._store.scratch() as scratch:
            pieces, partitions = (
                _TemporaryTables(tempfile.TemporaryFile(dir=scratch.parent))  # noqa: SIM115
                for _ in range(2)
            )
            for events in map(_counted, self._read()):
                for number, rows in enumerate(self._by_partition(events[GROUP].to_numpy())):
                    pieces.add(number, events.take(rows))
            for number in range(self._partitions):
                for events in _sorted(pieces.read(number)):
                    partitions.add(number, events)
        return partitions.read


class _TemporaryTables:
    """Lists of tables in a file without a name, so that even a killed run leaves nothing behind."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._starts: dict[int, list[int]] = {}

    def __del__(self) -> None:
        self._file.close()

    def add(self, number: int, table: pa.Table) -> None:
        self._starts.setdefault(number, []).append(self._file.tell())
        with pa.ipc.new_stream(self._file, table.schema) as writer:
            writer.write_table(table)
        self._file.flush()

    def read(self, number: int) -> list[pa.Table]:
        """Only the pages that are used take memory, and only while the tables exist."""
        if number not in self._starts:
            return []
        data = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return [pa.ipc.open_stream(data[start:]).read_all() for start in self._starts[number]]


def _counted(events: pa.Table) -> pa.Table:
    """The events that have a key. Dictionaries are decoded, or each piece would repeat them."""
    events = events.filter(events[GROUP].is_valid()) if events[GROUP].null_count else events
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in events.columns
    ]
    return pa.table(columns, events.column_names)


def _sorted(tables: list[pa.Table]) -> list[pa.Table]:
    return tables and [by_key_and_time(pa.concat_tables(tables, promote_options="permissive"))]


def _no_events(definitions: Iterable[Aggregate]) -> pa.Table:
    names = (name for one in definitions for name in aggregates.columns_in(one.value, "value"))
    columns = {name.lower(): pa.nulls(0) for name in names}
    return pa.table(
        {**columns, GROUP: pa.array([], pa.uint64()), INSTANT: pa.array([], pa.int64())}
    )
