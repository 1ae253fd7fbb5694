"""Where DuckDB and PostgreSQL differ. Every argument and result that is a `str` is SQL."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from nbpipeline.errors import ConfigError, suggest

DOUBLE = "DOUBLE PRECISION"


def number(value: float) -> str:
    """A float that reads back to the last bit. Without an exponent, DuckDB would take a decimal."""
    digits = repr(float(value))
    digits += "" if "e" in digits else "e0"
    return f"({digits})" if digits.startswith("-") else digits


def clamped(value: str, low: float | None, high: float | None) -> str:
    """The value limited to a range. In both databases, a null becomes one of the bounds."""
    value = value if low is None else f"GREATEST({value}, {number(low)})"
    return value if high is None else f"LEAST({value}, {number(high)})"


class Dialect(ABC):
    name: str
    # Ends a subquery whose columns must be computed once and not copied into each use.
    fence: str
    most_columns: int
    # Of a value: the name of its type in lower case, its text in Unicode's composed form, and
    # all its columns if it holds a whole row.
    type_of: Callable[[str], str]
    composed: Callable[[str], str]
    fields: Callable[[str], str]

    def text(self, value: str) -> str:
        if "\0" in value:
            raise ConfigError(
                f"The model cannot be exported: SQL text cannot hold the NUL character in "
                f"{value[:60]!r}. Remove it in derive."
            )
        return "'" + value.replace("'", "''") + "'"

    def texts(self, values: Iterable[str]) -> str:
        return ", ".join(map(self.text, values))

    @abstractmethod
    def edges_passed(self, value: str, edges: Sequence[float]) -> str:
        """How many of the ascending `edges` are at or below the value."""

    @abstractmethod
    def position(self, value: str, levels: Sequence[str]) -> str:
        """The value's place among `levels`, from 0, or null. It must not scan them for each row."""

    @abstractmethod
    def array(self, values: Iterable[float]) -> str: ...


class DuckDB(Dialect):
    name, fence, most_columns = "DuckDB", "", 100_000
    type_of = "lower(typeof({}))".format
    composed = "nfc_normalize({})".format
    fields = "{}.*".format

    def edges_passed(self, value: str, edges: Sequence[float]) -> str:
        def search(low: int, high: int) -> str:
            if low == high:
                return str(low)
            middle = (low + high) // 2
            below, above = search(low, middle), search(middle + 1, high)
            return f"CASE WHEN {value} < {number(edges[middle])} THEN {below} ELSE {above} END"

        return search(0, len(edges))

    def position(self, value: str, levels: Sequence[str]) -> str:
        return f"CAST(enum_code(TRY_CAST({value} AS ENUM({self.texts(levels)}))) AS INTEGER)"

    def array(self, values: Iterable[float]) -> str:
        return f"CAST('[{','.join(map(repr, values))}]' AS DOUBLE[])"


class PostgreSQL(Dialect):
    name, fence, most_columns = "PostgreSQL", " OFFSET 0", 1664
    type_of = "CAST(pg_typeof({}) AS TEXT)".format
    composed = "normalize({}, NFC)".format
    fields = "({}).*".format

    def text(self, value: str) -> str:
        # What a backslash means in a plain literal depends on a setting of the server.
        literal = super().text(value)
        return "E" + literal.replace("\\", "\\\\") if "\\" in value else literal

    def edges_passed(self, value: str, edges: Sequence[float]) -> str:
        return f"width_bucket({value}, {self.array(edges)})"

    def position(self, value: str, levels: Sequence[str]) -> str:
        self.texts(levels)  # This refuses a NUL character, which JSON would hide.
        places = json.dumps({level: at for at, level in enumerate(levels)}, ensure_ascii=False)
        return f"CAST(CAST({self.text(places)} AS JSONB) ->> {value} AS INTEGER)"

    def array(self, values: Iterable[float]) -> str:
        return f"CAST('{{{','.join(map(repr, values))}}}' AS {DOUBLE}[])"


def dialect_named(name: str) -> Dialect:
    known = {"duckdb": DuckDB(), "postgresql": PostgreSQL(), "postgres": PostgreSQL()}
    if name.lower() not in known:
        raise ConfigError(f"There is no SQL export for {name!r}. {suggest(name, known)}")
    return known[name.lower()]
