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

LeftOut = Literal["id", "time", "unusable", "unclear"]

# Types are inferred from at most this many rows, at the start of a table.
SAMPLE_ROWS = 200_000

# These match the end of a column's name, written as lower-case words with spaces between.
_ID_NAME = re.compile(r"\b(id|uuid|guid|key|index|no|nr|number|phone|ticket|invoice|编号)$")
_CODE_NAME = re.compile(
    r"\b(id|code|zip|zipcode|postcode|postal|mcc|sku|plz)$"
    # The whole name must be the thing: `company` is a code, but `years at company` is not.
    r"|^(agent|agency|branch|carrier|company|customer|dealer|department|district|merchant|office"
    r"|product|region|seller|shop|store|supplier|terminal|vendor)( (no|nr|num|number))?$"
)
_TIME_NAME = re.compile(r"\b(date|time|timestamp|ts|at|day|dt)$")
_DATE_NAME = re.compile(r"\b(date|dt)$")
_AMOUNT_NAME = re.compile(r"\b(amount|amt|balance|price|cost|income|total|quantity|qty)$")

# A cell with one number in it, and the short text before and after that.
_AROUND_A_NUMBER = (
    r"^(?P<before>\D{0,12}?)(?P<number>[-+]?\d(?:[\d.,' ]*\d)?)"
    r" ?(?P<after>[^\d_@-]{0,16}|\d\d?/\d\d?)$"
)
# A year beside a day or a clock, in a layout or a language that may not be readable.
_LIKE_A_TIME = r"^(.{0,24}\b\d\d?\D{1,16}(19|20)\d\d|(19|20)\d\d\D{1,12}\d\d?)(\D.{0,30})?$"
# A column with no more values than this loses nothing by being a category.
_FEW_LEVELS = 20
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_CODE = "a code, not a quantity"


class Guess(NamedTuple):
    """How to model a column, or why it is left out. `note` gives a reason that is not obvious.

    An unclear column seems to hold numbers, but some of its cells cannot be read as such.
    """

    kind: Kind | LeftOut
    note: str = ""
    # The unit that stands beside every number of an unclear column, if there is one.
    unit: str = ""


_TIME = Guess("time", "a date or time")


class _Levels(NamedTuple):
    """A column's distinct values as text, without blanks, and the rows that each has."""

    text: pa.Array
    counts: pa.Array

    @classmethod
    def of(cls, column: pa.Array, missing: Collection[str]) -> _Levels:
        column = decoded(column)
        hashable = is_text(column.type) or pa.types.is_integer(column.type)
        values, counts = (column if hashable else as_text(column, ())).value_counts().flatten()
        text = as_text(values, missing)
        return cls(text.drop_null(), counts.filter(text.is_valid()))

    def rows(self, chosen: pa.Array | None = None) -> int:
        return pc.sum(self.counts if chosen is None else self.counts.filter(chosen)).as_py() or 0

    def match(self, pattern: str) -> pa.Array:
        return pc.match_substring_regex(self.text, pattern)

    def all_match(self, pattern: str) -> bool:
        return not self.match(pattern).false_count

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
            return _TIME
        case "number" | "integer":
            whole = levels.all_match(r"^\d{1,18}(\.0+)?$")
            return _whole_numbers(name, levels) if whole else Guess("number")
        case "text" if not given and _is_named(name, _AMOUNT_NAME) and levels.all_match(r"^-?\d+$"):
            return Guess("number")
    return (not given and _unreadable(name, levels)) or _words(name, levels)


def names_a_code(name: str) -> bool:
    """Whether whole numbers under this name are codes, as in `area_code`."""
    return _is_named(name, _CODE_NAME)


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+", name)
    return bool(pattern.search(" ".join(words).lower()))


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
        # A few bands, such as <5 and >5, would be confused if they were read as their bounds.
        banded = len(spelt) <= _FEW_LEVELS and levels.match(r"^[<>≤≥].*\d$|\+$").true_count
        coded = pc.match_substring_regex(spelt, r"^[A-Z]*0\d+$|^\d{19,}$").true_count
        if banded or (coded and not levels.match(r"^-0\d|^0\d+-$").true_count):
            return "text"
        return "number" if pc.match_substring_regex(spelt, r"^-?\d+$").false_count else "integer"
    return "time" if _are_dates(levels) else "text"


def _are_dates(levels: _Levels) -> bool:
    return bool(dated(levels.text[:20]).true_count) and levels.nearly_all(dated(levels.text))


def _unreadable(name: str, levels: _Levels) -> Guess | None:
    """The guess for a column whose cells mostly hold a time or a number that cannot be read."""
    if len(levels.text) <= _FEW_LEVELS or _is_named(name, _ID_NAME) or names_a_code(name):
        return None
    most = levels.rows() / 2
    if levels.rows(levels.match(r"\d")) <= most:
        return None
    if levels.rows(levels.match(_LIKE_A_TIME)) > most:
        return _TIME
    parts = pc.extract_regex(levels.text, _AROUND_A_NUMBER)
    before, number, after = (part.fill_null("") for part in parts.flatten())
    has_number, numbers = numeric(number), numeric(levels.text)
    if levels.rows(has_number) <= most or levels.match(r"^\D*0\d+\D*$").true_count:
        return None
    # Codes such as C-1042, E11.9 and 12F have a letter first, or many different endings.
    endings = after.unique().to_pylist()
    quantities = r"^[^A-Za-z]*\d[.,/]\d|\d[.,]\d\d\D*$|^[A-Z]{3} [-\d]"
    quantities += r"|^-?\d" if len(endings) <= 4 else ""
    if (
        not numbers.false_count
        or max(levels.rows(numbers), 2 * levels.rows(levels.match(quantities))) <= most
    ):
        return None
    unread = pc.invert(numbers)
    examples = ", ".join(map(repr, levels.text.filter(unread)[:3].to_pylist()))
    note = f"holds numbers, but {levels.rows(unread):,} of its cells, such as {examples}, are not"
    units = (each.filter(has_number).unique().to_pylist() for each in (after, before))
    unit = next((found[0].strip() for found in units if len(found) == 1 and found[0]), "")
    return Guess("unclear", f"{note} plain ones", unit if re.fullmatch(r"[^\d\s]+", unit) else "")


def _whole_numbers(name: str, levels: _Levels) -> Guess:
    values = pc.replace_substring_regex(levels.text, r"\.0+$", "").cast(pa.int64())
    low, high = (bound.as_py() for bound in pc.min_max(values).values())
    rows = levels.rows()
    # Measured values in a range this narrow would repeat rows² / (2 range) > 20 times by chance.
    # So row numbers are told even after a filter has left gaps among them.
    row_numbers = len(values) == rows >= 20 and high - low < max(1.01 * rows, rows**2 / 40)
    # Dates such as 20260301 prove themselves. Unix times and day numbers need their name too.
    compact = high > 19_000_000 and _are_dates(levels)
    unix = any(10**power <= low <= high < 2 * 10**power for power in (9, 12, 15))
    day_numbers = 25_569 <= low <= high < 73_050 and _is_named(name, _DATE_NAME)
    if compact or day_numbers or (unix and _is_named(name, _TIME_NAME)):
        return _TIME
    if row_numbers or (_is_named(name, _ID_NAME) and len(values) > 0.9 * rows):
        return Guess("id", "an id")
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
    if count > 0.9 * rows and (rows >= 20 or _is_named(name, _ID_NAME)):
        return Guess("id", "an id")
    return Guess("category", _CODE if levels.all_match(r"^\d+$") else "")
