"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError
from nbpipeline.schema.names import loose, numbered

TOP_ROWS = 200
NUMBER = re.compile(r"[-+]?[\d.,]*\d")

_YEAR = re.compile(r"(19|20)\d\d")

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """The columns' names, and the position of the first row that follows them.

    `cells` is the header row as it was typed. It is empty if the table has no header.
    """

    names: list[str]
    body: int
    cells: Row


def find_header(
    rows: Sequence[Row], reading: ReadOptions, expected: Collection[str], table: str
) -> Header:
    """The header of a table whose first rows are `rows`."""
    places = [index for index, row in enumerate(rows) if any(cell.strip() for cell in row)]
    filled = [[cell.lstrip("\ufeff").strip() for cell in rows[index]] for index in places]
    if not filled:
        raise DataError(f"{table} is empty. Export it again.")
    at = likeliest_header(filled, expected)
    given, named, width = filled[at], reading.header, usual_width(filled[at:])
    if named is None and reading.columns:
        named = 2 * matches(given, set(map(loose, reading.columns))) > len(reading.columns)
    elif named is None:
        named = bool(_expected_names(given, filled[at + 1 :], expected)) or _looks_like_names(
            given, filled[at + 1 :]
        )
    for upper in (at, at - 1) if named else ():
        if 0 <= upper < len(filled) - 1 and (merged := _merged(filled[upper:], filled[at])):
            given, at = merged, upper + 1
            break
    # A header that was found, and not declared, may have its columns in another order.
    if reading.columns and (reading.header or not named):
        if len(given := list(reading.columns)) != width:
            raise DataError(f"{table} has {width} columns, but columns lists {len(given)} names.")
    elif not named:
        given = [""] * width
    fitted = _fitted(given, filled[at + 1 :])
    names = [" ".join(name.split()) or numbered(n) for n, name in enumerate(fitted, 1)]
    return Header(names, places[at] + 1, rows[places[at]]) if named else Header(names, 0, ())


def likeliest_header(rows: Sequence[Row], expected: Collection[str]) -> int:
    """The index of the row that has most of the expected names, or else of the first full row.

    Titles and notes are not full: they have another number of cells, or leave most of them empty.
    """
    width = usual_width(rows)
    counts = [sum(map(bool, row)) for row in rows]
    fitting = [abs(len(row) - width) <= 1 for row in rows]
    most = max(count for count, fits in zip(counts, fitting, strict=True) if fits)

    def likeliness(index: int) -> tuple[int, ...]:
        full = 2 * counts[index] > most
        names = full and _expected_names(rows[index], rows, expected)
        return names, full and fitting[index], names and counts[index]

    unbeatable = counts[0] == most and likeliness(0)[:2] == (len(expected), True)
    return 0 if unbeatable else max(range(len(rows)), key=likeliness)


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Rows of a single cell, which may be notes, count for less."""
    votes: Counter[int] = Counter()
    for row in rows:
        votes[len(row)] += min(len(row), 5)
    return max(votes, key=lambda width: (votes[width], width))


def matches(row: Row, expected: Collection[str]) -> int:
    """How many of the expected names, in their loose spelling, the row holds."""
    return len(set(loose("\0".join(row)).split("\0")).intersection(expected))


def _expected_names(row: Row, others: Collection[Row], expected: Collection[str]) -> int:
    """How many expected names the row holds. A name does not come again below, as a class does."""
    if not matches(row, expected):
        return 0
    found = (position for position, cell in enumerate(row) if loose(cell) in expected)
    return sum(not _comes_again(row, position, others) for position in found)


def _looks_like_names(row: Row, below: Collection[Row]) -> bool:
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
    again = (_comes_again(row, position, below) for position in range(len(row)))
    return 2 * numbers < len(row) and not any(again)


def _comes_again(row: Row, position: int, others: Collection[Row]) -> bool:
    """Whether the row's cell is also a value of its column. Joined files repeat a whole header."""
    cell = row[position]
    return bool(cell) and any(
        cell in other[position : position + 1] and sorted(other) != sorted(row) for other in others
    )


def _merged(rows: Sequence[Row], found: Row) -> list[str] | None:
    """The names of a header in the first two `rows`, if they make one. `found` is one of the two.

    A merged cell has its text in its first column and row, so each row fills the other's gaps.
    A lower name that repeats, such as Q1 under both Calls and Minutes, gets the upper one too.
    """
    upper, lower, *below = rows
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    repeats = Counter(filter(None, lower))
    lower_gaps = any(above and not under for above, under in pairs)
    # The first column may be an index that has no name.
    upper_gaps = any(under and not above for above, under in pairs[1:])
    repeated = found is lower and len(repeats) < repeats.total()
    words = ["" if _YEAR.fullmatch(cell) else cell for cell in lower]
    if not (upper_gaps and (lower_gaps or repeated) and sum(map(bool, upper)) > 1):
        return None
    if any(map(NUMBER.fullmatch, words)) or not _looks_like_names(words, below):
        return None
    names, group = [], ""
    for above, under in pairs:
        group = above or group
        vague = repeats[under] > 1 or _YEAR.fullmatch(under)
        names.append(f"{group} {under}" if vague else under or above)
    return names


def _fitted(names: list[str], below: Sequence[Row]) -> list[str]:
    """The names, with or without the empty last column that a trailing separator leaves."""
    width = usual_width(below) if below else len(names)
    if width > len(names) and not any(any(row[len(names) :]) for row in below if len(row) == width):
        return names + [""] * (width - len(names))
    return names if any(names[width:]) else names[:width]
