"""Several tables of different shapes in one Parquet file."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# Parquet's writer makes several copies of a value, so a large table is cut into rows of this size.
ROW_BYTES = 1 << 22


def pack(header: str, tables: Iterable[pa.Table]) -> bytes:
    """The tables as Arrow streams, end to end, which are read back without decoding values."""
    schema = pa.schema({"arrow_stream": pa.large_binary()}, metadata={"header": header})
    sink = io.BytesIO()
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(sink, schema, **options) as writer:
        rows = _RowWriter(writer)
        for table in tables:
            with pa.ipc.new_stream(rows, table.schema) as stream:
                stream.write_table(table.combine_chunks())
        rows.end_row()
    return sink.getvalue()


def unpack(data: bytes) -> tuple[bytes, Iterator[pa.Table]]:
    packed = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return packed.schema.metadata[b"header"], _tables(packed["arrow_stream"].combine_chunks())


class _RowWriter:
    """A file whose bytes become the rows of a Parquet column."""

    closed = False

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer, self._row = writer, bytearray()

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), ROW_BYTES):
            if len(self._row) >= ROW_BYTES:
                self.end_row()
            self._row += data[start : start + ROW_BYTES]

    def end_row(self) -> None:
        # Bytes, since pyarrow never frees a memoryview that it builds an array from.
        self._writer.write_table(pa.table([[bytes(self._row)]], schema=self._writer.schema))
        self._row.clear()


def _tables(rows: pa.LargeBinaryArray) -> Iterator[pa.Table]:
    # Streams are padded to eight bytes, so each stays aligned within the column's buffer.
    size = pc.sum(pc.binary_length(rows)).as_py()
    source = pa.BufferReader(rows.buffers()[2][:size])
    while source.tell() < size:
        yield pa.ipc.open_stream(source).read_all()
