"""The reader's rules for cells, in SQL, so that a table scores as a file of its rows would."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from nbpipeline.delivery.sql.dialects import DOUBLE, Dialect, number
from nbpipeline.schema.cells import BLANKS
from nbpipeline.schema.types import ColumnType

_SPACES = " || ".join(f"chr({code})" for code in (9, 10, 13, 32, 12288))
_BOOLEAN_WORDS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0"))


@dataclass(frozen=True)
class CellSql:
    dialect: Dialect
    # The pipeline's own words and numbers for a missing value.
    missing: tuple[str, ...]
    zone: str

    def typed(self, stored: str, kind: ColumnType) -> str:
        """A stored column as an expression sees it."""
        match kind:
            case "number":
                return f"NULLIF({self.number(stored)}, CAST('NaN' AS {DOUBLE}))"
            case "integer":
                return self._without_sentinels(f"CAST({stored} AS BIGINT)")
            case "boolean":
                return f"CAST({stored} AS BOOLEAN)"
            case "text":
                return self.dialect.composed(self.text(stored))
        zoned = f"{self.dialect.type_of(stored)} = 'timestamp with time zone'"
        local = f"timezone({self.dialect.text(self.zone)}, CAST({stored} AS TIMESTAMPTZ))"
        return f"CASE WHEN {zoned} THEN {local} ELSE CAST({stored} AS TIMESTAMP) END"

    def number(self, stored: str) -> str:
        # Casting a decimal through text gives the same float as reading it from a file. The last
        # bit matters, because a bin's edge can be exactly that float.
        spelt = "('decimal', 'real', 'text', 'varchar', 'character', 'character varying')"
        return self._without_sentinels(
            f"CASE WHEN split_part({self.dialect.type_of(stored)}, '(', 1) IN {spelt} "
            f"THEN CAST({self.text(stored)} AS {DOUBLE}) ELSE CAST({stored} AS {DOUBLE}) END"
        )

    def text(self, stored: str) -> str:
        """The column as text without surrounding spaces. A blank becomes null."""
        text = f"trim(replace(CAST({stored} AS TEXT), chr(160), ' '), {_SPACES})"
        # DuckDB makes a join of each long IN list, which takes minutes for a wide table.
        blank = self.dialect.position(text, list(dict.fromkeys((*BLANKS, *self.missing))))
        return f"CASE WHEN {blank} IS NULL THEN {text} END"

    def category(self, stored: str, levels: Sequence[str]) -> str:
        """The column as levels. Booleans are spelt as the model learnt them, such as yes and no."""
        text = self.text(stored)
        if not all(level.isascii() for level in levels):
            text = self.dialect.composed(text)
        spelt = {level.lower(): level for level in levels}
        words = next((pair for pair in _BOOLEAN_WORDS if spelt.keys() & pair), None)
        if words is None or words == _BOOLEAN_WORDS[0]:
            return text
        yes, no = (self.dialect.text(spelt.get(word, word)) for word in words)
        return (
            f"CASE WHEN {self.dialect.type_of(stored)} <> 'boolean' THEN {text} "
            f"WHEN CAST({stored} AS TEXT) = 'true' THEN {yes} "
            f"WHEN {stored} IS NOT NULL THEN {no} END"
        )

    def _without_sentinels(self, value: str) -> str:
        tests = []
        for word in self.missing:
            with suppress(ValueError):
                if math.isfinite(sentinel := float(word)):
                    tests.append(f"WHEN {number(sentinel)} THEN NULL")
        return f"CASE {value} {' '.join(tests)} ELSE {value} END" if tests else value


def finite(value: str) -> str:
    """The value, or null for infinity and NaN. Both databases sort NaN above infinity."""
    return f"CASE WHEN abs({value}) <= {number(sys.float_info.max)} THEN {value} END"


def tidy_level(text: str) -> str:
    """415.0 is 415, a float's -0 is 0, and TRUE is true."""
    return (
        f"CASE WHEN lower({text}) IN ('true', 'false') THEN lower({text}) "
        f"WHEN {text} IN ('-0', '-0.0') THEN '0' "
        f"WHEN {text} LIKE '%.0%' AND {text} ~ '^-?[0-9]+[.]0+$' THEN split_part({text}, '.', 1) "
        f"ELSE {text} END"
    )
