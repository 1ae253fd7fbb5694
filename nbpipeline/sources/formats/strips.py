"""Whole rows from a table that is too wide to have all its columns open at once."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

import pyarrow as pa

# Reads a strip: some of the columns, from the first row. All strips are cut at the same rows.
Strip = Callable[[], Generator[pa.RecordBatch]]


def side_by_side(strips: Sequence[Strip]) -> Iterator[pa.RecordBatch]:
    """Reads one strip at a time into a temporary file, and joins their batches from there.

    The first batch is read apart, since a caller that wants a sample goes no further.
    """
    firsts = []
    for strip in strips:
        with closing(strip()) as batches:
            firsts.append(next(batches, None))
    if firsts[0] is None:
        return
    yield _joined(firsts)
    firsts.clear()
    with tempfile.TemporaryFile() as spool:

        def put(batch: pa.RecordBatch) -> int:
            start = spool.tell()
            with pa.ipc.new_stream(spool, batch.schema) as writer:
                writer.write_batch(batch)
            return start

        def get(start: int) -> pa.RecordBatch:
            spool.seek(start)
            return pa.ipc.open_stream(spool).read_next_batch()

        places = [list(map(put, islice(strip(), 1, None))) for strip in strips]
        for starts in zip(*places, strict=True):
            yield _joined(list(map(get, starts)))


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = [column for batch in batches for column in batch.columns]
    return pa.record_batch(columns, [name for batch in batches for name in batch.column_names])
