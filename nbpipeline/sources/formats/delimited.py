"""CSV, TSV and their kin.

Arrow reads each block that is plain. A block with a ragged line, an odd quote or a line break in
a cell goes to the `csv` module, which is slower but says on which line the trouble is.
"""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError
from nbpipeline.sources.formats.body import WRITTEN, body
from nbpipeline.sources.formats.header import (
    TOP_ROWS,
    find_header,
    likeliest_header,
    matches,
    usual_width,
)
from nbpipeline.sources.formats.lines import Lines, split_lines
from nbpipeline.sources.formats.records import CsvDialect, Record
from nbpipeline.sources.raw import RawTable, batch_of

_SEPARATORS = "\t;|, "
_MARKUP = re.compile(r"(?i)\s*<(!doctype|!--|\?xml|html|head|body|meta|style|table|div)\b")
_SHOWN_CHARACTERS = 200


class DelimitedTable(RawTable):
    def __init__(
        self, name: str, stream: IO[bytes], reading: ReadOptions, expected: Collection[str]
    ) -> None:
        self._lines = Lines(name, stream, reading.encoding)
        top = self._lines.top(reading.skip, TOP_ROWS)
        if "\0" in "".join(top[:1]):
            raise DataError(
                f"{name} is not Parquet, Excel or text in a common encoding. If it is text, "
                "set encoding to the one it was saved in."
            )
        if _MARKUP.match("".join(top[:10])):
            raise DataError(
                f"{name} is a web page or an XML file (HTML, even if it is named .xls). Open it "
                "in a spreadsheet program, and save it as .xlsx or CSV."
            )
        self._dialect = _dialect_of(top, reading, expected)
        records = list(self._dialect.records(top, iter(self._lines)))
        header = find_header([record.cells for record in records], reading, expected, name)
        first = records[header.body].line if header.body < len(records) else len(top)
        self._top, self._lines_read = "".join(top[first:]), reading.skip + first
        self._header = header.cells
        super().__init__(
            name,
            header.names,
            separator=self._dialect.separator,
            encoding=self._lines.encoding,
            quotes=self._dialect.quotes,
            header=bool(header.cells),
        )

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        self.footer = yield from body(self._all_batches(), self._header, self.name)

    def _all_batches(self) -> Iterator[pa.RecordBatch]:
        blocks = self._lines.blocks()
        for block in chain([self._top + next(blocks, "")], blocks):
            # Fixed-width exports pad their cells with NUL.
            block = block.replace("\0", "") if "\0" in block else block
            batch = self._read_plain(block)
            yield self._read_line_by_line(block) if batch is None else batch

    def _read_plain(self, block: str) -> pa.RecordBatch | None:
        dialect, data = self._dialect, block.encode()
        if dialect.separator == " " or (dialect.quotes and b'"' in data and not self._plain(data)):
            return None
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=self.columns, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quotes and '"'),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(self.columns, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        line_feeds = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        self._lines_read += line_feeds or data.count(b"\r")
        return pa.record_batch([column.combine_chunks() for column in table.columns], self.columns)

    def _plain(self, data: bytes) -> bool:
        return bool(pc.match_substring_regex(pa.scalar(data), self._dialect.plain_block).as_py())

    def _read_line_by_line(self, block: str) -> pa.RecordBatch:
        lines, width = split_lines(block), len(self.columns)
        rows, problems = [], []
        for record in self._dialect.records(lines, iter(self._lines)):
            fault = self._fault(record)
            if fault and not re.search(WRITTEN, "".join(record.cells)):
                continue
            typed = fault and lines[record.line].strip()[:_SHOWN_CHARACTERS]
            problems.append(fault and f"line {self._lines_read + record.line + 1} {fault}: {typed}")
            rows.append((record.cells + [""] * width)[:width] if fault else record.cells)
        self._lines_read += len(lines)
        cells = zip(*rows, strict=True) if rows else [()] * width
        return batch_of(self.columns, [pa.array(each, pa.string()) for each in cells], problems)

    def _fault(self, record: Record) -> str | None:
        cells, width = len(record.cells), len(self.columns)
        if record.bare and (cells != width or sum('"' in cell for cell in record.cells) > 1):
            return "has a quote that is not closed or not doubled"
        return None if cells == width else f"should have {width} cells but has {cells}"


def _dialect_of(top: list[str], reading: ReadOptions, expected: Collection[str]) -> CsvDialect:
    # The sniffers of `csv` and DuckDB both take tab-separated messages for something else.
    present = [each for each in _SEPARATORS if each == "\t" or any(each in line for line in top)]
    separator = reading.separator or max(present, key=lambda each: _fit(each, top, expected))
    quotes = reading.quotes
    if quotes is None:
        records = CsvDialect(separator).records(top[:], iter(()))
        bare = separator == "\t" and any(record.bare for record in records)
        quotes = not bare or any('"' in line for line in top[:1]) or '""' in "".join(top)
    return CsvDialect(separator, quotes)


def _fit(separator: str, top: list[str], expected: Collection[str]) -> tuple[int, ...]:
    """How well the lines split into a table, by criteria in falling order of weight."""
    records = CsvDialect(separator).records(top[:], iter(()))
    rows = [record.cells for record in records if any(cell.strip() for cell in record.cells)]
    if not rows:
        return ()
    rows = rows[likeliest_header(rows, expected) :]
    width = usual_width(rows)
    regular = sum(len(row) == width for row in rows) / len(rows)
    names = matches(rows[0], expected)
    # Tabs are seldom there by chance, and spaces often are.
    rarity = {"\t": 2, " ": 0}.get(separator, 1)
    return regular >= 0.5, names, width > 1, regular >= 0.9, rarity, width
