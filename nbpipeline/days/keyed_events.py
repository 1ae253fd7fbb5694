"""The events of a look-back, from which each batch of rows takes those of its own keys.

A short look-back is simply read for each batch. For a long one, that would cost batches x events,
so it is read once, split by key into partitions that fit in memory, and sorted into a temporary
file. A batch then finds its keys there by binary search.
"""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import Lock
from typing import IO

import numpy as np
import pyarrow as pa

from nbpipeline.config.history import Aggregate
from nbpipeline.core.numeric.arrays import Integers, Keys, unique_keys, whole
from nbpipeline.scoring.history import GROUP, INSTANT, EventIndex
from nbpipeline.sources import aggregates
from nbpipeline.store import Store

# A partition has about this many events at most, unless a single key has more.
EVENTS_AT_ONCE = 2_000_000


class KeyedEvents:
    """`read` streams about `size` events. Threads may share them."""

    def __init__(self, store: Store, read: Callable[[], Iterator[pa.Table]], size: int) -> None:
        self._store, self._read, self._partitions = store, read, size // EVENTS_AT_ONCE + 1
        self._sorted: _TemporaryTables | None = None
        self._lock = Lock()

    def aggregated(
        self, hashes: pa.Array, spans: Mapping[str, tuple[Aggregate, Integers, Integers]], zone: str
    ) -> dict[str, pa.Array]:
        """Each aggregate over each row's span of time, among the events of the row's key."""
        places, parts = self._by_partition(hashes.fill_null(0).to_numpy()), []
        definitions = [one for one, _, _ in spans.values()]
        for partition, rows in enumerate(places):
            if not len(rows):
                continue
            own = hashes.take(rows)
            tables = self._events(partition, own) or [_no_events(definitions)]
            index = EventIndex(pa.concat_tables(tables, promote_options="permissive"), own)
            distinct = {id(start): (start, end) for _, start, end in spans.values()}
            ranges = {at: index.ranges(a[rows], b[rows]) for at, (a, b) in distinct.items()}
            asked = {key: (one, ranges[id(start)]) for key, (one, start, _) in spans.items()}
            parts.append(pa.table(index.aggregate(asked, zone)))
        table = pa.concat_tables(parts, promote_options="permissive")
        table = table.take(np.argsort(np.concatenate(places)))
        return {key: table[key].combine_chunks() for key in spans}

    def _events(self, partition: int, hashes: pa.Array) -> list[pa.Table]:
        """At least the events of these keys, with each key's in the order in which they came."""
        if self._partitions == 1:
            return list(self._read())
        with self._lock:
            self._sorted = self._sorted or self._sort()
        keys = unique_keys(hashes.drop_null().to_numpy())
        return [_of_keys(events, keys) for events in self._sorted.read(partition)]

    def _by_partition(self, hashes: Keys) -> list[Integers]:
        # Small integers are sorted by counting.
        kind = np.min_scalar_type(self._partitions)
        numbers = (hashes % np.uint64(self._partitions)).astype(kind)
        ends = np.cumsum(np.bincount(numbers, minlength=self._partitions))
        return np.split(np.argsort(numbers, kind="stable"), ends[:-1])

    def _sort(self) -> "_TemporaryTables":
        with self._store.scratch() as scratch:
            pieces, partitions = (
                _TemporaryTables(tempfile.TemporaryFile(dir=scratch.parent))  # noqa: SIM115
                for _ in range(2)
            )
            for events in map(_counted, self._read()):
                for number, rows in enumerate(self._by_partition(events[GROUP].to_numpy())):
                    pieces.add(number, events.take(rows))
            for number in range(self._partitions):
                if tables := pieces.read(number):
                    events = pa.concat_tables(tables, promote_options="permissive")
                    partitions.add(number, events.combine_chunks().sort_by(GROUP))
        return partitions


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


def _of_keys(events: pa.Table, keys: Keys) -> pa.Table:
    """The events, sorted by key, that have one of the distinct `keys`."""
    groups = whole(events[GROUP]).to_numpy()
    firsts = np.searchsorted(groups, keys)
    counts = np.searchsorted(groups, keys, "right") - firsts
    skipped = firsts - (np.cumsum(counts) - counts)
    return events.take(np.arange(counts.sum()) + np.repeat(skipped, counts))


def _no_events(definitions: Sequence[Aggregate]) -> pa.Table:
    names = (name for one in definitions for name in aggregates.columns_in(one.value, "value"))
    columns = {name.lower(): pa.nulls(0) for name in names}
    return pa.table(
        {**columns, GROUP: pa.array([], pa.uint64()), INSTANT: pa.array([], pa.int64())}
    )
