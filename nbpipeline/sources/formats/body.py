"""Telling a table's rows from the lines between and below them: gaps, headers and a footer."""

import re
from collections.abc import Generator, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.errors import DataError
from nbpipeline.schema.cells import strings
from nbpipeline.schema.labels import is_placeholder
from nbpipeline.schema.names import loose
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.formats.header import NUMBER, Row

# A row with nothing but spaces, dashes, equals signs and backticks is a gap or a rule.
WRITTEN = r"[^\s=`-]"

_FOOTER_ROWS, _TAIL_ROWS = 50, 250
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|итого|合计|总计|合計):?")
# A cell is a note if it has one of these and no other cell of its column has.
_TRAITS = [re.compile(pattern) for pattern in (r"\s", ":", r"^\D*$", r"\d", r"^[^\w+-]")]


class _Line(NamedTuple):
    cells: Row
    ragged: bool


def body(
    batches: Iterable[pa.RecordBatch], header: Row, table: str
) -> Generator[pa.RecordBatch, None, int]:
    """The batches without empty rows, repeats of the header, and the notes and totals at the end.

    A batch whose last row may be part of a footer is held until the next one has been read.
    Returns how many lines the footer has.
    """
    earlier = held = None
    for batch in batches:
        batch = _without_headers(_without_gaps(batch), header, table)
        if held is not None and len(batch) < _FOOTER_ROWS and (both := _joined(held, batch)):
            batch = both
        elif held is not None:
            yield (earlier := held)
        held = batch if any(map(_may_be_footer, _lines(batch[-1:]))) else None
        if held is None:
            yield (earlier := batch)
    if held is None:
        return 0
    above = [] if earlier is None else _lines(earlier[-_TAIL_ROWS:])
    footer = min(_footer_rows([*above, *_lines(held[-_TAIL_ROWS:])]), len(held))
    yield held[: len(held) - footer]
    return footer


def _joined(*batches: pa.RecordBatch) -> pa.RecordBatch | None:
    try:
        tables = [pa.Table.from_batches([batch]) for batch in batches]
        both = pa.concat_tables(tables, promote_options="default").combine_chunks()
    except pa.ArrowTypeError:
        return None
    return next(iter(both.to_batches()), None)


def _without_gaps(batch: pa.RecordBatch) -> pa.RecordBatch:
    kept = None
    for column in batch.columns:
        written = column.is_valid()
        if pa.types.is_string(column.type):
            written = pc.and_kleene(written, pc.match_substring_regex(column, WRITTEN))
        kept = written if kept is None else pc.or_(kept, written)
        if not kept.false_count:
            return batch
    return batch.filter(kept)


def _without_headers(batch: pa.RecordBatch, header: Row, table: str) -> pa.RecordBatch:
    """Files that were joined end to end repeat their header."""
    width = batch.num_columns - (PROBLEM in batch.column_names)
    names = [loose(cell) for cell in header[:width]]
    # The first cell may carry a byte order mark, so the last one with a name is looked at.
    last = max((position for position, name in enumerate(names) if name), default=None)
    if last is None or not pa.types.is_string(batch[last].type):
        return batch
    found = pc.is_in(batch[last], strings([cell for cell in header if cell.strip()]))
    if not found.true_count:
        return batch
    repeats = []
    for row, _ in _lines(batch.filter(found)):
        cells = [loose(cell.strip('\ufeff"')) for cell in row[: len(names)]]
        if cells != names and sorted(cells) == sorted(names):
            raise DataError(
                f"{table} repeats its header with the columns in another order. Keep the files "
                "that were joined in a folder, and name that as the source."
            )
        repeats.append(cells == names)
    return batch.filter(pc.invert(pc.replace_with_mask(found, found, pa.array(repeats))))


def _lines(batch: pa.RecordBatch) -> list[_Line]:
    columns = [column.to_pylist() for column in batch.columns]
    problems = columns.pop() if PROBLEM in batch.column_names else [None] * len(batch)
    return [
        _Line(["" if cell is None else str(cell).strip() for cell in cells], bool(problem))
        for problem, *cells in zip(problems, *columns, strict=True)
    ]


def _footer_rows(lines: Sequence[_Line]) -> int:
    """How many of the last lines are a footer. It starts with a line that is clearly not data.

    A last line that was only cut short is not such a line, so it stays and is quarantined.
    """
    tail = list(takewhile(_may_be_footer, lines[:0:-1][:_FOOTER_ROWS]))[::-1]
    data = [line.cells for line in lines[: len(lines) - len(tail)]]
    undivided = [line.ragged and not any(line.cells[1:]) for line in tail]
    for at, line in enumerate(tail):
        lines_of_text = undivided[at] and sum(undivided[at:]) > 1
        if lines_of_text or _is_total(line.cells) or _is_note(line.cells, data):
            return len(tail) - at
    return 0


def _may_be_footer(line: _Line) -> bool:
    thin = sum(map(bool, line.cells)) <= min(2, len(line.cells) / 2)
    return thin or line.ragged or _is_total(line.cells)


def _is_total(row: Row) -> bool:
    words = [cell for cell in row if cell and not NUMBER.fullmatch(cell)]
    return len(words) == 1 and not all(row) and bool(_TOTAL.fullmatch(words[0]))


def _is_note(row: Row, data: Sequence[Row]) -> bool:
    """Whether the row starts with words that are unlike all the cells above them."""
    position, cell = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    column = [each[position] for each in data if each[position]]
    # Anything could be one more message, or the start of a cell that was cut short.
    if any(each.count(" ") > 3 or len(each) > 40 or each.startswith(cell) for each in column):
        return False
    if is_placeholder(cell) or not re.search(r"[^\W\d_]{2}", cell):
        return False
    return any(trait.search(cell) and not any(map(trait.search, column)) for trait in _TRAITS)
