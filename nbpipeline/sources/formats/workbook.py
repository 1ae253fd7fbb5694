"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import batched, chain, islice, product
from string import ascii_uppercase
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError, suggest
from nbpipeline.schema.cells import cell_text
from nbpipeline.schema.names import numbered
from nbpipeline.sources.formats.body import body
from nbpipeline.sources.formats.header import TOP_ROWS, find_header, matches
from nbpipeline.sources.limits import batch_rows
from nbpipeline.sources.raw import RawTable, untyped_column

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_REFERENCE = re.compile(rb'(<(?:\w+:)?(?:row|c) (?:[^>]*? )?r=")([A-Z]*)(\d+)')
# The rows that `skip` may count keep their numbers.
_KEPT_ROWS = 1000


class SheetTable(RawTable):
    """The sheet that `reading` names, or else the one that holds the expected columns."""

    def __init__(
        self, name: str, data: bytes, reading: ReadOptions, expected: Collection[str]
    ) -> None:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(_compacted(data)))
            title = _chosen_sheet(book, name, reading, expected)
            rows = _rows(book, title, reading)
        except CalamineError as error:
            raise DataError(f"{name} cannot be read as a workbook: {error}.") from None
        top = list(islice(rows, TOP_ROWS))
        header = find_header([list(map(cell_text, row)) for row in top], reading, expected, name)
        names, first = header.names[:], top[header.body :]
        self._header, self._rows = header.cells, chain(first, rows)
        # A stray cell beside the table makes no column.
        while header.cells and len(names) > 1 and names[-1] == numbered(len(names)):
            if sum(row[len(names) - 1] != "" for row in first) > max(1, len(first) / 10):
                break
            names.pop()
        sheet = title if len(book.sheet_names) > 1 else None
        super().__init__(name, names, header=bool(header.cells), sheet=sheet)

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        self.footer = yield from body(self._all_batches(), self._header, self.name)

    def _all_batches(self) -> Iterator[pa.RecordBatch]:
        for rows in batched(self._rows, batch_rows(len(self.columns)), strict=False):
            columns = islice(zip(*rows, strict=True), len(self.columns))
            arrays = [untyped_column([None if c == "" else c for c in cells]) for cells in columns]
            yield pa.record_batch(arrays, self.columns)


def _rows(book: CalamineWorkbook, title: str, reading: ReadOptions) -> Iterator[list[Any]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    rows = islice(sheet.iter_rows(), reading.skip, None) if sheet.height else iter(())
    return (row for row in rows if row.count("") < len(row))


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


def _compacted(data: bytes) -> bytes:
    """An xlsx file without the unused rows and columns of sheets that are mostly empty.

    calamine allocates a sheet's whole rectangle, so one cell in Z1048576 would cost it 900 MB.
    """
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as book:
        if sparse := [part for part in book.infolist() if _is_sparse(book, part)]:
            with zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
                for part in book.infolist():
                    xml = book.read(part)
                    copy.writestr(part.filename, _renumbered(xml) if part in sparse else xml)
            return out.getvalue()
    return data


def _is_sparse(book: zipfile.ZipFile, part: zipfile.ZipInfo) -> bool:
    """Whether the part is a sheet whose rectangle has more cells than its XML has bytes."""
    if "worksheets/" not in part.filename or not (
        size := _DIMENSION.search(book.open(part).read(4096))
    ):
        return False
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(size[1])))
    return columns * int(size[2]) > max(part.file_size, 10**6)


def _renumbered(xml: bytes) -> bytes:
    """The sheet with the rows and columns that it uses moved next to each other."""
    _, letters, numbers = zip((b"", b"", b"1"), *_REFERENCE.findall(xml), strict=True)
    used = sorted({*map(int, numbers), *range(1, _KEPT_ROWS + 1)})
    rows = {old: new for new, old in enumerate(used, 1)}
    names = (
        "".join(each).encode() for n in range(4) for each in product(ascii_uppercase, repeat=n)
    )
    columns = dict(zip(sorted(set(letters), key=lambda old: (len(old), old)), names, strict=False))
    return _REFERENCE.sub(lambda at: b"%b%b%d" % (at[1], columns[at[2]], rows[int(at[3])]), xml)
