"""Several tables of different shapes in one Parquet file."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq


def pack(header: str, tables: Iterable[pa.Table]) -> bytes:
    """One row a table, as an Arrow stream, which is read back without decoding its values."""
    # Bytes, since pyarrow never frees a memoryview that it builds an array from.
    streams = pa.array([_stream(table).to_pybytes() for table in tables], pa.large_binary())
    sink = pa.BufferOutputStream()
    packed = pa.table({"arrow_stream": streams}, metadata={"header": header})
    pq.write_table(packed, sink, compression="lz4", use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def unpack(data: bytes) -> tuple[bytes, Iterator[pa.Table]]:
    packed = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    # Streams are padded to eight bytes, so each stays aligned within the column's buffer.
    tables = (pa.ipc.open_stream(row.as_buffer()).read_all() for row in packed["arrow_stream"])
    return packed.schema.metadata[b"header"], tables


def _stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()
