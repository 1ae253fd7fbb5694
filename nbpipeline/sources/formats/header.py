"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError
from nbpipeline.schema.names import loose, numbered
from nbpipeline.sources.columns import PROBLEM

TOP_ROWS = 200
# A row with nothing but spaces and dashes is a gap or a rule, not data.
WRITTEN = r"[^\s-]"

_TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計):?\s*$"

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """The columns' names, and the position of the first row that follows them."""

    names: list[str]
    body: int
    named: bool


def find_header(
    rows: Sequence[Row], reading: ReadOptions, expected: Collection[str], table: str
) -> Header:
    """The header of a table whose first rows are `rows`."""
    filled = {index: [cell.strip() for cell in row] for index, row in enumerate(rows)}
    filled = {index: row for index, row in filled.items() if any(row)}
    if not filled:
        raise DataError(f"{table} is empty. Export it again.")
    width = usual_width(list(filled.values()))
    at = _likeliest(filled, expected)
    below = [row for index, row in filled.items() if index > at]
    named = reading.header
    if named is None and reading.columns:
        named = 2 * matches(filled[at], set(map(loose, reading.columns))) > len(reading.columns)
    elif named is None:
        named = _names_columns(filled[at], below, expected)
    # A header that was found, and not declared, may have its columns in another order.
    renamed = reading.columns if reading.header or not named else None
    given = list(renamed or (filled[at] if named else [""] * width))
    if renamed and len(given) != width:
        raise DataError(f"{table} has {width} columns, but columns lists {len(given)} names.")
    names = [
        " ".join(name.split()) or numbered(n) for n, name in enumerate(_fitted(given, below), 1)
    ]
    return Header(names, at + 1 if named else 0, named)


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def matches(row: Row, expected: Collection[str]) -> int:
    """How many of the expected names, in their loose spelling, the row holds."""
    return len({loose(cell) for cell in row}.intersection(expected))


def without_padding(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch without its empty rows, and with a row of totals marked as a problem."""
    cells = [column for column in batch.columns if pa.types.is_string(column.type)]
    if len(cells) == batch.num_columns:
        batch = _without_empty_rows(batch)
    last = batch.slice(max(batch.num_rows - 1, 0))
    if not (last.num_rows and _is_total(last)):
        return batch
    earlier = pa.nulls(batch.num_rows, pa.string())
    if PROBLEM in batch.column_names:
        earlier, batch = batch[PROBLEM], batch.drop_columns(PROBLEM)
    total = pa.array(["a row of totals, not a row of data"])
    return batch.append_column(PROBLEM, pa.concat_arrays([earlier[:-1], total]))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    kept = None
    for column in batch.columns:
        written = pc.and_kleene(column.is_valid(), pc.match_substring_regex(column, WRITTEN))
        kept = written if kept is None else pc.or_(kept, written)
        if not kept.false_count:
            return batch
    return batch.filter(kept)


def _is_total(row: pa.RecordBatch) -> bool:
    values = zip(row.column_names, row.columns, strict=True)
    cells = [str(value[0].as_py() or "").strip() for name, value in values if name != PROBLEM]
    words = [cell for cell in cells if cell and not _NUMBER.fullmatch(cell)]
    return len(words) == 1 and not all(cells) and bool(re.match(_TOTAL, words[0]))


def _likeliest(rows: dict[int, list[str]], expected: Collection[str]) -> int:
    """The first of the full rows that name most of the expected columns. Titles are not full."""
    counts = {index: sum(map(bool, row)) for index, row in list(rows.items())[:_TITLE_ROWS]}
    full = [index for index, count in counts.items() if 2 * count > max(counts.values())]
    return max(full, key=lambda index: _named(rows[index], rows.values(), expected))


def _names_columns(row: Row, below: Collection[Row], expected: Collection[str]) -> bool:
    if _named(row, below, expected):
        return True
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
    again = (_comes_again(row, position, below) for position in range(len(row)))
    return 2 * numbers < len(row) and not any(again)


def _named(row: Row, others: Collection[Row], expected: Collection[str]) -> int:
    """How many expected names the row holds. A name is not also a value, as a class is."""
    found = (position for position, cell in enumerate(row) if loose(cell) in expected)
    return sum(not _comes_again(row, position, others) for position in found)


def _comes_again(row: Row, position: int, others: Collection[Row]) -> bool:
    cell = row[position]
    return bool(cell) and any(
        cell in other[position : position + 1] and other != row for other in others
    )


def _fitted(names: list[str], below: Sequence[Row]) -> list[str]:
    """The names, with or without the empty last column that a trailing separator leaves."""
    width = usual_width(below) if below else len(names)
    if width > len(names) and not any(any(row[len(names) :]) for row in below):
        return names + [""] * (width - len(names))
    return names if any(names[width:]) else names[:width]
