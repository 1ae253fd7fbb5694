"""A batch of raw rows, whose columns are given types as they are asked for."""

from collections.abc import Callable
from datetime import date
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.errors import ConfigError, DataError
from nbpipeline.schema.cells import as_text, dates, decoded, is_text, readable, without
from nbpipeline.schema.guessing import type_of
from nbpipeline.schema.names import loose
from nbpipeline.schema.numbers import Notation
from nbpipeline.schema.times import as_time, date_order
from nbpipeline.schema.types import ColumnType, DateOrder
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import MOST_CELL_BYTES
from nbpipeline.sources.origins import OpenTable
from nbpipeline.sources.scope import Column, Computed

_SHOWN_CHARACTERS = 60
_NO_DATE = "is not a date (for day numbers such as 45292, set dates: spreadsheet)"
# Databases write 0001-01-01, 1900-01-01 and 9999-12-31 for "no date".
_FIRST_DAY, _LAST_DAY = dates([date(1900, 1, 2), date(2199, 12, 31)])


class Conventions:
    """How one table spells its values. Each is settled once and then holds for all its rows."""

    def __init__(self, table: OpenTable, top: pa.RecordBatch) -> None:
        self.table, self.source = table, table.origin.source
        self.orders: dict[str, DateOrder | None] = {}
        self._top = top
        self._types = {loose(name): kind for name, kind in self.source.types.items()}

    @cached_property
    def notation(self) -> Notation:
        features = self.table.pipeline.features or {}
        words = {loose(name) for name, feature in features.items() if feature.type != "number"}
        names = enumerate(self._top.column_names)
        telling = self._top.select([at for at, name in names if loose(name) not in words])
        raw = self.table.raw
        return Notation(raw.name, telling, self.source.decimal, raw.found.get("separator"))

    def order(self, column: Column, cells: pa.Array) -> DateOrder | None:
        name = column if isinstance(column, str) else column.key
        if name not in self.orders or not (self.orders[name] or isinstance(column, str)):
            # A table in date order may not reach the 13th of a month in its first batch.
            whole = self.table.rescan(column) if isinstance(column, str) else [cells]
            where = f"{self.table.raw.name}, column {name!r}"
            self.orders[name] = date_order(whole, self.source.dates, where)
        return self.orders[name]

    def type(self, name: str, cells: pa.Array) -> ColumnType | None:
        """The type under which expressions see a stored column."""
        if loose(name) not in self._types and (found := type_of(cells, self.source.missing)):
            self._types[loose(name)] = found
        return self._types.get(loose(name))


class Rows:
    """`problems` says, for each row, the first thing that was found wrong with it."""

    def __init__(self, conventions: Conventions, batch: pa.RecordBatch) -> None:
        self._conventions, self._batch = conventions, batch
        self._zone = conventions.table.pipeline.timezone
        self._computed: dict[Computed, pa.Array] = {}
        self.missing = conventions.source.missing
        broken = PROBLEM in batch.column_names
        self.problems = batch[PROBLEM] if broken else pa.nulls(batch.num_rows, pa.string())

    def __len__(self) -> int:
        return int(self._batch.num_rows)

    def only(self, wanted: pa.BooleanArray) -> "Rows":
        kept = Rows(self._conventions, self._batch.filter(wanted))
        kept.problems = self.problems.filter(wanted)
        return kept

    def cells(self, column: Column) -> pa.Array:
        """The column's values as they are stored or computed."""
        if isinstance(column, str):
            return self._checked(column, self._batch[column])
        if column not in self._computed:
            self._computed[column] = self._checked(column, self._compute(column))
        return self._computed[column]

    def numbers(self, column: Column) -> pa.Array:
        cells = self.cells(column)
        if pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type):
            raise self._unusable(column, "holds dates or times, not numbers. Derive a number")
        name = _name(column)
        numbers, unread = self._conventions.notation.read(name, cells, self.missing)
        self._note(column, unread, "is not a number; if it means no value, list it in missing")
        return numbers

    def times(self, column: Column) -> pa.Array:
        cells = self.cells(column)
        times, unread = as_time(cells, self._zone, lambda: self._conventions.order(column, cells))
        self._note(column, unread, _NO_DATE)
        return times

    def days(self, column: Column) -> pa.Array:
        days = self.times(column).cast(pa.date32())
        odd = pc.or_(pc.less(days, _FIRST_DAY), pc.greater(days, _LAST_DAY))
        self._note(column, odd, "stands for no date")
        days = without(days, odd)
        if days.null_count:
            self._add(
                days.is_null(), lambda _: f"{_name(column)} is missing, so the row has no day"
            )
        return days

    def truths(self, column: Column) -> pa.Array:
        """A condition's value for each row."""
        values = self._typed(column)
        if values.type not in (pa.bool_(), pa.null()):
            raise ConfigError(f"{_name(column)} must be true or false for each row, as in a > 0.")
        return values.cast(pa.bool_())

    def _typed(self, column: Column) -> pa.Array:
        """The column as an expression sees it."""
        cells = self.cells(column)
        if isinstance(column, Computed):
            return cells
        match self._conventions.type(column, cells):
            case "number":
                numbers = self.numbers(column)
                return without(numbers, pc.is_nan(numbers))
            case "integer":
                return self._integers(column)
            case "boolean":
                return self.numbers(column).cast(pa.bool_())
            case "time":
                return self.times(column)
            case "text":
                return as_text(cells, self.missing)
        return pa.nulls(len(self))

    def _integers(self, column: str) -> pa.Array:
        cells = self.cells(column)
        if pa.types.is_signed_integer(cells.type) and not self.missing:
            return cells.cast(pa.int64())
        numbers = self.numbers(column)
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
        odd = pc.and_not(pc.invert(whole), pc.is_nan(numbers))
        self._note(column, odd, "is not a whole number; give the column another type in types")
        return without(numbers, pc.invert(whole)).cast(pa.int64())

    def _compute(self, column: Computed) -> pa.Array:
        from nbpipeline.sources.sql import evaluate

        inputs = {name: self._typed(each) for name, each in column.inputs}
        table = pa.table(inputs or {"nothing": pa.nulls(len(self))})
        values, failed = evaluate(column.expression, column.key, table, self._zone)
        self._add(failed, lambda _: f"{column.key}: {column.expression} fails on this row")
        return values

    def _checked(self, column: Column, cells: pa.Array) -> pa.Array:
        if not readable(cells):
            raise self._unusable(column, "holds nested or binary values. Flatten it in the source")
        values = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        if not is_text(values.type) or values.get_total_buffer_size() <= MOST_CELL_BYTES:
            return cells
        if (pc.max(pc.binary_length(values)).as_py() or 0) <= MOST_CELL_BYTES:
            return cells
        cells = decoded(cells)
        long = pc.greater(pc.binary_length(cells), MOST_CELL_BYTES)
        limit = f"{_name(column)} is longer than the limit of {MOST_CELL_BYTES:,} bytes for a cell"
        self._add(long, lambda _: limit)
        return without(cells, long)

    def _unusable(self, column: Column, why: str) -> DataError:
        table = self._conventions.table.raw.name
        return DataError(f"{table}, column {_name(column)!r} {why}, or leave it out.")

    def _note(self, column: Column, rows: pa.BooleanArray | None, rule: str) -> None:
        def sentences(rows: pa.BooleanArray) -> pa.Array:
            typed = as_text(self.cells(column).filter(rows), ())
            shown = pc.utf8_slice_codeunits(typed, 0, _SHOWN_CHARACTERS)
            return pc.binary_join_element_wise(f"{_name(column)}: '", shown, f"' {rule}", "")

        if rows is not None:
            self._add(rows, sentences)

    def _add(self, rows: pa.BooleanArray, why: Callable[[pa.BooleanArray], pa.Array | str]) -> None:
        if rows.true_count:
            new = pc.and_(rows.fill_null(False), self.problems.is_null())
            self.problems = pc.replace_with_mask(self.problems, new, why(new))


def _name(column: Column) -> str:
    return column if isinstance(column, str) else column.key
