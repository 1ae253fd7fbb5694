"""Parquet files, of which only the wanted columns and row groups are read."""

from collections.abc import Collection, Generator, Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbpipeline.schema.cells import without_views
from nbpipeline.sources.formats.strips import side_by_side
from nbpipeline.sources.limits import BATCH_BYTES, batch_rows
from nbpipeline.sources.raw import RawTable

# Each column gets a buffer of this size, or its share of the total.
_BUFFER_BYTES, _ALL_BUFFERS_BYTES = 2**20, 2**26
# An open column holds a page and a dictionary, which writers cut at about a megabyte each.
_PAGE_BYTES = 2**20
# Columns whose pages come to more than this are read in strips.
OPEN_PAGES_BYTES = 2**27


class ParquetTable(RawTable):
    """`row_groups` are those that will be read; narrow them before asking for batches."""

    def __init__(self, name: str, file: str | IO[bytes]) -> None:
        self._file = file
        with self._open() as parquet:
            self._metadata = parquet.metadata
            super().__init__(name, parquet.schema_arrow.names)
        self._leaves = {leaf.path: index for index, leaf in enumerate(self._metadata.schema)}
        self.row_groups = list(range(self._metadata.num_row_groups))

    def rows_in(self, group: int) -> int:
        return int(self._metadata.row_group(group).num_rows)

    def bounds(self, column: str) -> Iterator[tuple[Any, Any] | None]:
        """Each row group's least and greatest value; None if unknown or if it may hold nulls."""
        for chunk in self._chunks(column) or [None] * len(self.row_groups):
            known = chunk and chunk.statistics
            if known and known.has_min_max and known.has_null_count and not known.null_count:
                yield known.min, known.max
            else:
                yield None

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        encoded = list(filter(self._reads_as_dictionary, repetitive))
        rows = min(batch_rows(len(columns)), self._rows_that_fit())

        def read(names: list[str], groups: list[int]) -> Generator[pa.RecordBatch]:
            options = {"metadata": self._metadata, "read_dictionary": encoded}
            buffer = min(_BUFFER_BYTES, _ALL_BUFFERS_BYTES // max(len(names), 1))
            with self._open(buffer_size=buffer, **options) as parquet:
                for batch in parquet.iter_batches(rows, groups, names):
                    plain = list(map(without_views, batch.columns))
                    yield pa.record_batch(plain, batch.column_names) if plain else batch

        if len(strips := self._strips(list(columns))) == 1:
            yield from read(strips[0], self.row_groups)
            return
        for group in self.row_groups:
            yield from side_by_side([partial(read, names, [group]) for names in strips])

    def _strips(self, columns: list[str]) -> list[list[str]]:
        """The columns, in runs that can be open together."""
        if len(columns) * _PAGE_BYTES <= OPEN_PAGES_BYTES:
            return [columns]
        strips: list[list[str]] = [[]]
        held = 0
        for column in columns:
            sizes = (chunk.total_uncompressed_size for chunk in self._chunks(column))
            page = min(max(sizes, default=_PAGE_BYTES), _PAGE_BYTES)
            if strips[-1] and held + page > OPEN_PAGES_BYTES:
                strips.append([])
                held = 0
            strips[-1].append(column)
            held += page
        return strips

    def _chunks(self, column: str) -> list[pq.ColumnChunkMetaData]:
        """The column's part of each row group; none if it is nested or not in the file."""
        leaf = self._leaves.get(column)
        groups = () if leaf is None else self.row_groups
        return [self._metadata.row_group(group).column(leaf) for group in groups]

    def _reads_as_dictionary(self, column: str) -> bool:
        """Arrow cannot build a dictionary from the delta encodings that Spark and Hive write."""
        encodings = {name for chunk in self._chunks(column) for name in chunk.encodings}
        return bool(encodings) and not any(name.startswith("DELTA") for name in encodings)

    def _rows_that_fit(self) -> int:
        """How many rows fit in a batch's bytes. With long messages, that is few."""
        groups = map(self._metadata.row_group, self.row_groups)
        widest = max((each.total_byte_size // max(each.num_rows, 1) for each in groups), default=0)
        return max(BATCH_BYTES // max(int(widest), 1), 1)

    def _open(self, **options: Any) -> pq.ParquetFile:
        # Reading ahead would keep every row group in memory until the file is closed.
        return pq.ParquetFile(
            self._file,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )
