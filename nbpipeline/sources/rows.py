"""A batch of raw rows, whose columns are given types as they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.source import Source
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.schema.cells import as_text, dates, decoded, is_text, readable, without
from nbpipeline.schema.guessing import type_of
from nbpipeline.schema.names import loose
from nbpipeline.schema.numbers import Notation
from nbpipeline.schema.spelling import Spelling
from nbpipeline.schema.times import as_time, date_order
from nbpipeline.schema.types import ColumnType, DateOrder
from nbpipeline.sources.columns import PROBLEM
from nbpipeline.sources.limits import MOST_CELL_BYTES
from nbpipeline.sources.origins import OpenTable
from nbpipeline.sources.scope import Column, Computed

_SHOWN_CHARACTERS = 60
_NO_DATE = "is not a date (set dates to its format, as in '%d%m%Y', or to spreadsheet for 45292)"
# Databases write 0001-01-01, 1900-01-01 and 9999-12-31 for "no date".
_FIRST_DAY, _LAST_DAY = dates([date(1900, 1, 2), date(2199, 12, 31)])


class BaseConventions(ABC):
    """How a table's cells are to be read as values."""

    def __init__(self, name: str, source: Source, zone: str) -> None:
        self.name, self.zone, self.missing = name, zone, source.missing
        self._types = {loose(name): kind for name, kind in source.types.items()}

    @abstractmethod
    def notation_of(self, column: str) -> Notation: ...

    @abstractmethod
    def order(self, column: Column, cells: pa.Array) -> DateOrder | None: ...

    def type(self, name: str, cells: pa.Array) -> ColumnType | None:
        """The type under which expressions see a source column."""
        if loose(name) not in self._types and (found := type_of(cells, self.missing)):
            self._types[loose(name)] = found
        return self._types.get(loose(name))


class Conventions(BaseConventions):
    """Those of an open table. Each is settled once and then holds for all its rows."""

    def __init__(self, table: OpenTable, top: pa.RecordBatch) -> None:
        super().__init__(table.raw.name, table.origin.source, table.pipeline.timezone)
        self.table, self.source = table, table.origin.source
        self.orders: dict[str, DateOrder | None] = {}
        self._top = top

    def notation_of(self, column: str) -> Notation:
        return self.notation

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

    def spelling(self, rows: Rows, columns: Iterable[str]) -> Spelling:
        """What `StoredConventions` needs in order to read these columns as this table does."""
        texts = [name for name in columns if is_text(decoded(rows.cells(name)[:0]).type)]
        for name in texts:
            if self._types.get(loose(name)) == "time" and name not in self.orders:
                as_time(rows.cells(name), self.zone, partial(self.order, name, rows.cells(name)))
        marks = {name: self.notation.mark(name) for name in texts}
        return Spelling(
            missing=self.missing,
            separator=";" if texts and self.notation.doubts_points else None,
            decimals={name: mark for name, mark in marks.items() if mark},
            dates={name: order for name in texts if (order := self.orders.get(name))},
        )


class StoredConventions(BaseConventions):
    """Those of cells whose file is closed, and may be gone. `spelling` says what it showed."""

    def __init__(self, name: str, source: Source, zone: str, spelling: Spelling) -> None:
        super().__init__(name, source, zone)
        self.missing = tuple(dict.fromkeys((*source.missing, *spelling.missing)))
        self._spelling, self._dates = spelling, source.dates

    def notation_of(self, column: str) -> Notation:
        mark, separator = self._spelling.decimals.get(column), self._spelling.separator
        return Notation(self.name, pa.record_batch({}), mark, separator)

    def order(self, column: Column, cells: pa.Array) -> DateOrder | None:
        where = f"{self.name}, column {_name(column)!r}"
        return self._spelling.dates.get(_name(column)) or date_order([cells], self._dates, where)


class Rows:
    """`problems` says, for each row, the first thing that was found wrong with it."""

    def __init__(self, conventions: BaseConventions, batch: pa.RecordBatch) -> None:
        self.conventions, self._batch = conventions, batch
        self._zone = conventions.zone
        self._computed: dict[Computed, pa.Array] = {}
        self._times: dict[Column, pa.Array] = {}
        self.missing = conventions.missing
        broken = PROBLEM in batch.column_names
        self.problems = batch[PROBLEM] if broken else pa.nulls(batch.num_rows, pa.string())

    def __len__(self) -> int:
        return int(self._batch.num_rows)

    def unchecked(self) -> Rows:
        """The same rows, to find problems in that should not be held against these."""
        return Rows(self.conventions, self._batch)

    def problems_of(self, rows: pa.BooleanArray) -> pa.Array:
        """The problems of these rows, and null for the others."""
        return without(self.problems, pc.invert(rows))

    def only(self, wanted: pa.BooleanArray) -> Rows:
        kept = Rows(self.conventions, self._batch.filter(wanted))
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
        numbers, unread = self.conventions.notation_of(name).read(name, cells, self.missing)
        self._note(column, unread, "is not a number; if it means no value, list it in missing")
        return numbers

    def times(self, column: Column) -> pa.Array:
        if column not in self._times:
            self._times[column], unread = self._as_time(column, self._zone)
            self._note(column, unread, _NO_DATE)
        return self._times[column]

    def instants(self, column: Column) -> pa.Array | None:
        """The times in UTC, or None if they are only dates.

        When the clocks go back, a local hour comes twice. A time with an offset tells which it is.
        """
        local = self.times(column)
        if not pc.not_equal(pc.floor_temporal(local, unit="day"), local).true_count:
            return None
        if self._zone == "UTC":
            return local
        stated = self._as_time(column, "UTC")[0]
        assumed = pc.assume_timezone(local, self._zone, ambiguous="latest", nonexistent="latest")
        return pc.if_else(pc.equal(stated, local), assumed.cast(local.type), stated)

    def with_columns(self, columns: pa.Table) -> Rows:
        """These rows with further columns, which replace any of the same name."""
        arrays = dict(zip(self._batch.column_names, self._batch.columns, strict=True))
        arrays |= {name: columns[name].combine_chunks() for name in columns.column_names}
        wider = Rows(self.conventions, pa.record_batch(arrays))
        wider.problems = self.problems
        return wider

    def _as_time(self, column: Column, zone: str) -> tuple[pa.Array, pa.Array | None]:
        cells = self.cells(column)
        return as_time(cells, zone, lambda: self.conventions.order(column, cells))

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
        values = self.typed(column)
        if values.type not in (pa.bool_(), pa.null()):
            raise ConfigError(f"{_name(column)} must be true or false for each row, as in a > 0.")
        return values.cast(pa.bool_())

    def typed(self, column: Column) -> pa.Array:
        """The column as an expression sees it."""
        cells = self.cells(column)
        if isinstance(column, Computed):
            return cells
        match self.conventions.type(column, cells):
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

        inputs = {name: self.typed(each) for name, each in column.inputs}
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
        table = self.conventions.name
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
