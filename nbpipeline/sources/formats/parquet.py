"""Parquet files, of which only the wanted columns and row groups are read."""

from collections.abc import Collection, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbpipeline.sources.limits import BATCH_BYTES, batch_rows
from nbpipeline.sources.raw import RawTable

_BUFFER_BYTES = 2**20


class ParquetTable(RawTable):
    """`row_groups` are those that will be read; narrow them before asking for batches."""

    def __init__(self, name: str, file: str | IO[bytes]) -> None:
        self._file = file
        with self._open() as parquet:
            self._metadata = parquet.metadata
            self._schema = parquet.schema_arrow
        super().__init__(name, self._schema.names)
        self.row_groups = list(range(self._metadata.num_row_groups))

    def rows_in(self, group: int) -> int:
        return int(self._metadata.row_group(group).num_rows)

    def bounds(self, column: str) -> Iterator[tuple[Any, Any] | None]:
        """Each row group's least and greatest value; None if unknown or if it may hold nulls."""
        schema = self._metadata.schema
        leaves = [schema.column(leaf).path for leaf in range(len(schema))]
        for group in self.row_groups:
            chunk = column in leaves and self._metadata.row_group(group).column(
                leaves.index(column)
            )
            known = chunk and chunk.statistics
            if known and known.has_min_max and known.has_null_count and not known.null_count:
                yield known.min, known.max
            else:
                yield None

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        encoded = [name for name in repetitive if not pa.types.is_nested(self._type(name))]
        with self._open(metadata=self._metadata, read_dictionary=encoded) as parquet:
            rows = min(batch_rows(len(columns)), self._rows_that_fit())
            yield from parquet.iter_batches(rows, self.row_groups, list(columns))

    def _rows_that_fit(self) -> int:
        """Long messages make for short batches."""
        groups = map(self._metadata.row_group, self.row_groups)
        widest = max((each.total_byte_size // max(each.num_rows, 1) for each in groups), default=0)
        return max(BATCH_BYTES // max(int(widest), 1), 1)

    def _type(self, column: str) -> pa.DataType:
        return self._schema.field(column).type

    def _open(self, **options: Any) -> pq.ParquetFile:
        # Reading ahead would keep every row group in memory until the file is closed.
        return pq.ParquetFile(
            self._file,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )
