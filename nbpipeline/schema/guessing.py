"""Inferring a column's type from its name and its values. The target plays no part.

The pipeline and `NaiveBayes` both call `guess`, so they model the same table in the same way.
"""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.settings import Kind
from nbpipeline.schema.cells import as_text, decoded, is_text, readable
from nbpipeline.schema.numbers import numeric
from nbpipeline.schema.times import dated
from nbpipeline.schema.types import ColumnType

LeftOut = Literal["id", "time", "unusable"]

# Types are inferred from at most this many rows, at the start of a table.
SAMPLE_ROWS = 200_000

_ID_WORDS = {"id", "uuid", "guid", "key", "index", "no", "nr", "number", "phone", "编号"}
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "postal", "mcc", "sku", "plz"}
_TIME_WORDS = {"date", "time", "timestamp", "ts", "at", "day", "dt"}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_CODE = "a code, not a quantity"


class Guess(NamedTuple):
    """How to model a column, or why it is left out. `note` gives a reason that is not obvious."""

    kind: Kind | LeftOut
    note: str = ""


class _Levels(NamedTuple):
    """A column's distinct values as text, without blanks, and the rows that each has."""

    text: pa.Array
    counts: pa.Array

    @classmethod
    def of(cls, column: pa.Array, missing: Collection[str]) -> "_Levels":
        column = decoded(column)
        hashable = is_text(column.type) or pa.types.is_integer(column.type)
        values, counts = (column if hashable else as_text(column, ())).value_counts().flatten()
        text = as_text(values, missing)
        return cls(text.drop_null(), counts.filter(text.is_valid()))

    def rows(self, chosen: pa.Array | None = None) -> int:
        return pc.sum(self.counts if chosen is None else self.counts.filter(chosen)).as_py() or 0

    def all_match(self, pattern: str) -> bool:
        return not pc.match_substring_regex(self.text, pattern).false_count

    def nearly_all(self, good: pa.Array) -> bool:
        """Whether at most one row, or one in a hundred, is not `good`. Nulls are not counted."""
        right, wrong = self.rows(good), self.rows(pc.invert(good))
        return right > wrong and wrong <= max(1, right / 100)


def type_of(column: pa.Array, missing: Collection[str]) -> ColumnType | None:
    """The SQL type of a column's values, or None if it has no values."""
    return _stored_type(column) or _spelt_type(_Levels.of(column, missing))


def guess(name: str, column: pa.Array, missing: Collection[str], given: ColumnType | None) -> Guess:
    """How to model a column. `given` is the type that the pipeline file declares for it."""
    if not readable(column):
        return Guess("unusable", "holds nested or binary values")
    if pa.types.is_floating(column.type) and _has_fractions(column[:100]) and not given:
        return Guess("number")
    levels = _Levels.of(column, missing)
    match len(levels.text) and (given or _stored_type(column) or _spelt_type(levels)):
        case 0:
            return Guess("unusable", "has no values")
        case "time":
            return Guess("time", "a date or time")
        case "number" | "integer":
            whole = levels.all_match(r"^\d{1,18}(\.0+)?$")
            return _whole_numbers(name, levels) if whole else Guess("number")
    return _words(name, levels)


def names_a_code(name: str) -> bool:
    """Whether whole numbers under this name are codes, as in `area_code`."""
    return _last_word(name) in _CODE_WORDS


def _last_word(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+", name) or [""]
    return str(words[-1]).lower()


def _has_fractions(numbers: pa.Array) -> bool:
    numbers = numbers.cast(pa.float64())
    return bool(pc.less(pc.floor(numbers), numbers).true_count)


def _stored_type(column: pa.Array) -> ColumnType | None:
    kind = getattr(column.type, "value_type", column.type)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind):
        return "number"
    return "boolean" if kind == pa.bool_() else "integer" if pa.types.is_integer(kind) else None


def _spelt_type(levels: _Levels) -> ColumnType | None:
    if levels.all_match("(?i)^(true|false)$"):
        return "boolean" if len(levels.text) else None
    numbers = numeric(levels.text)
    # Many numbers and a word or two, such as "pending", are numbers. Those rows are quarantined.
    if levels.nearly_all(numbers) or (numbers.true_count > 30 and numbers.false_count <= 2):
        spelt = levels.text.filter(numbers)
        if pc.match_substring_regex(spelt, r"^0\d+$|^\d{19,}$").true_count:
            return "text"
        return "number" if pc.match_substring_regex(spelt, r"^-?\d+$").false_count else "integer"
    timed = dated(levels.text[:20]).true_count and levels.nearly_all(dated(levels.text))
    return "time" if timed else "text"


def _whole_numbers(name: str, levels: _Levels) -> Guess:
    values = pc.replace_substring_regex(levels.text, r"\.0+$", "").cast(pa.int64())
    low, high = (bound.as_py() for bound in pc.min_max(values).values())
    rows = levels.rows()
    row_numbers = len(values) == rows >= 20 and high - low < 1.01 * rows
    if row_numbers or (_last_word(name) in _ID_WORDS and len(values) > 0.9 * rows):
        return Guess("id", "an id")
    if _last_word(name) in _TIME_WORDS and any(
        start <= low <= high < stop
        for start, stop in ((19_700_101, 21_000_000), (10**9, 2 * 10**9), (10**12, 2 * 10**12))
    ):
        return Guess("time", "a date or time")
    return Guess("category", _CODE) if names_a_code(name) else Guess("number")


def _words(name: str, levels: _Levels) -> Guess:
    rows, count = levels.rows(), len(levels.text)
    gaps = pc.count_substring_regex(levels.text[:2000], rf"\s+|{_UNSPACED}{{2}}")
    words = pc.mean(gaps).as_py() + 1
    # The longer the values, the more often they may repeat and still be free text.
    if any(
        words >= n and count > least for n, least in ((2.5, 0.9 * rows), (4, 0.3 * rows), (5, 50))
    ):
        return Guess("text")
    if count > 0.9 * rows and (rows >= 20 or _last_word(name) in _ID_WORDS):
        return Guess("id", "an id")
    return Guess("category", _CODE if levels.all_match(r"^\d+$") else "")
