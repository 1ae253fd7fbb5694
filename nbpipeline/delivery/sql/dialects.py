"""Where DuckDB and PostgreSQL differ. Every argument and result that is a `str` is SQL."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from nbpipeline.errors import ConfigError, suggest

DOUBLE = "DOUBLE PRECISION"


def number(value: float) -> str:
    """A float that reads back to the last bit. Without an exponent, DuckDB would take a decimal."""
    digits = repr(float(value))
    digits += "" if "e" in digits else "e0"
    return f"({digits})" if digits.startswith("-") else digits


def clamped(value: str, low: float | None, high: float | None) -> str:
    """Mind that both databases turn a null into a bound here."""
    value = value if low is None else f"GREATEST({value}, {number(low)})"
    return value if high is None else f"LEAST({value}, {number(high)})"


class Dialect(ABC):
    name: str
    # Ends a subquery whose columns must be computed once and not copied into each use.
    fence: str
    most_columns: int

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
    def type_of(self, value: str) -> str:
        """The name of the value's type, in lower case."""

    @abstractmethod
    def composed(self, value: str) -> str:
        """Text in Unicode's composed form."""

    @abstractmethod
    def fields(self, row: str) -> str:
        """All the columns of a whole row that is held in one."""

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

    def type_of(self, value: str) -> str:
        return f"lower(typeof({value}))"

    def composed(self, value: str) -> str:
        return f"nfc_normalize({value})"

    def fields(self, row: str) -> str:
        return f"{row}.*"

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

    def text(self, value: str) -> str:
        # What a backslash means in a plain literal depends on a setting of the server.
        literal = super().text(value)
        return "E" + literal.replace("\\", "\\\\") if "\\" in value else literal

    def type_of(self, value: str) -> str:
        return f"CAST(pg_typeof({value}) AS TEXT)"

    def composed(self, value: str) -> str:
        return f"normalize({value}, NFC)"

    def fields(self, row: str) -> str:
        return f"({row}).*"

    def edges_passed(self, value: str, edges: Sequence[float]) -> str:
        return f"width_bucket({value}, {self.array(edges)})"

    def position(self, value: str, levels: Sequence[str]) -> str:
        self.texts(levels)  # JSON would carry a NUL past the refusal.
        places = json.dumps({level: at for at, level in enumerate(levels)}, ensure_ascii=False)
        return f"CAST(CAST({self.text(places)} AS JSONB) ->> {value} AS INTEGER)"

    def array(self, values: Iterable[float]) -> str:
        return f"CAST('{{{','.join(map(repr, values))}}}' AS {DOUBLE}[])"


def dialect_named(name: str) -> Dialect:
    known = {"duckdb": DuckDB(), "postgresql": PostgreSQL(), "postgres": PostgreSQL()}
    if name.lower() not in known:
        raise ConfigError(f"There is no SQL export for {name!r}. {suggest(name, known)}")
    return known[name.lower()]
