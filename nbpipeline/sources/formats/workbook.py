"""Excel and OpenDocument workbooks."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError, suggest
from nbpipeline.schema.cells import cell_text
from nbpipeline.sources.formats.header import (
    TOP_ROWS,
    WRITTEN,
    find_header,
    matches,
    without_padding,
)
from nbpipeline.sources.limits import batch_rows
from nbpipeline.sources.raw import RawTable, untyped_column


class SheetTable(RawTable):
    """The sheet that `reading` names, or else the one that holds the expected columns."""

    def __init__(
        self, name: str, data: bytes, reading: ReadOptions, expected: Collection[str]
    ) -> None:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            title = _chosen_sheet(book, name, reading, expected)
            self._rows = _rows(book, title, reading)
        except CalamineError as error:
            raise DataError(f"{name} cannot be read as a workbook: {error}.") from None
        top = list(islice(self._rows, TOP_ROWS))
        header = find_header([list(map(cell_text, row)) for row in top], reading, expected, name)
        self._rows = chain(top[header.body :], self._rows)
        sheet = title if len(book.sheet_names) > 1 else None
        super().__init__(name, header.names, header=header.named, sheet=sheet)

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        filled = (row for row in self._rows if any(re.search(WRITTEN, str(cell)) for cell in row))
        while rows := list(islice(filled, batch_rows(len(self.columns)))):
            arrays = [
                untyped_column([None if cell == "" else cell for cell in cells])
                for cells in zip(*rows, strict=True)
            ]
            yield without_padding(pa.record_batch(arrays, self.columns))


def _rows(book: CalamineWorkbook, title: str, reading: ReadOptions) -> Iterator[list[Any]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    return islice(sheet.iter_rows(), reading.skip, None) if sheet.height else iter(())


def _chosen_sheet(
    book: CalamineWorkbook, name: str, reading: ReadOptions, expected: Collection[str]
) -> str:
    titles = book.sheet_names
    if reading.sheet is not None and reading.sheet not in titles:
        raise DataError(f"{name} has no sheet {reading.sheet!r}. {suggest(reading.sheet, titles)}")
    if reading.sheet is not None or len(titles) == 1:
        return reading.sheet or titles[0]
    fits = {title: _fit(_rows(book, title, reading), expected) for title in titles}
    best = [title for title in titles if fits[title] == max(fits.values())]
    if len(best) > 1:
        raise DataError(f"{name} has several sheets. Set sheet to one of: {', '.join(best)}.")
    return best[0]


def _fit(rows: Iterator[list[Any]], expected: Collection[str]) -> int:
    top = islice(rows, TOP_ROWS)
    return max((matches(list(map(cell_text, row)), expected) for row in top), default=-1)
