"""What a column holds, judged from its name and its own values, never from the target."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.settings import Kind
from nbpipeline.schema.cells import as_text, decoded, readable
from nbpipeline.schema.numbers import numeric
from nbpipeline.schema.times import dated
from nbpipeline.schema.types import ColumnType

LeftOut = Literal["id", "time", "unusable"]

_ID_WORDS = {"id", "uuid", "guid", "key", "index", "no", "nr", "number", "phone", "编号"}
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "postal", "mcc", "sku", "plz"}
_TIME_WORDS = {"date", "time", "timestamp", "ts", "at", "day", "dt"}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


class Guess(NamedTuple):
    """`note` says why, where that is not plain."""

    kind: Kind | LeftOut
    note: str = ""


def type_of(column: pa.Array, missing: Collection[str]) -> ColumnType | None:
    """The SQL type of a column's values; None if it has none."""
    kind = decoded(column[:0]).type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_integer(kind):
        return "integer"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind):
        return "number"
    counted = as_text(column, missing).drop_null().value_counts()
    return _spelt_type(counted.field("values"), counted.field("counts")) if len(counted) else None


def guess(name: str, column: pa.Array, missing: Collection[str], given: ColumnType | None) -> Guess:
    """How to model a column, or why it cannot be."""
    if not readable(column):
        return Guess("unusable", "holds nested or binary values")
    if pa.types.is_floating(column.type) and _has_fractions(column[:100]) and not given:
        return Guess("number")
    text = as_text(column, missing).drop_null()
    if not len(text):
        return Guess("unusable", "has no values")
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+", name) or [""]
    last_word, levels = words[-1].lower(), text.unique()
    match given or type_of(column, missing):
        case "time":
            return Guess("time", "a date or time")
        case "number" | "integer":
            whole = not pc.match_substring_regex(levels, r"^\d{1,18}(\.0+)?$").false_count
            return _whole_numbers(last_word, text, levels) if whole else Guess("number")
        case _:
            return _words(last_word, text, levels)


def mixes_case(levels: pa.Array) -> bool:
    """Whether some level is also spelt in another letter case. Single letters may mean that."""
    words = levels.filter(pc.greater(pc.utf8_length(levels), 1))
    return len(pc.utf8_lower(words).unique()) < len(words)


def _has_fractions(numbers: pa.Array) -> bool:
    numbers = numbers.cast(pa.float64())
    return bool(pc.less(pc.floor(numbers), numbers).true_count)


def _spelt_type(levels: pa.Array, counts: pa.Array) -> ColumnType | None:
    def mostly(good: pa.Array) -> bool:
        """A row of units or a slip of the hand does not make a column text."""
        right, wrong = (
            pc.sum(counts.filter(rows)).as_py() or 0 for rows in (good, pc.invert(good))
        )
        return right > wrong and wrong <= max(1, right / 100)

    if not pc.match_substring_regex(levels, "(?i)^(true|false)$").false_count:
        return "boolean"
    numbers = numeric(levels)
    if numbers.null_count == len(levels):
        return "text"
    # Many numbers and a word or two, such as "pending", are numbers; the rows with words say so.
    if mostly(numbers) or (numbers.true_count > 30 and numbers.false_count <= 2):
        spelt = levels.filter(numbers)
        if pc.match_substring_regex(spelt, r"^0\d+$|^\d{19,}$").true_count:
            return "text"
        return "number" if pc.match_substring_regex(spelt, r"^-?\d+$").false_count else "integer"
    return "time" if dated(levels[:20]).true_count and mostly(dated(levels)) else "text"


def _whole_numbers(last_word: str, text: pa.Array, levels: pa.Array) -> Guess:
    values = pc.replace_substring_regex(levels, r"\.0+$", "").cast(pa.int64())
    low, high = (bound.as_py() for bound in pc.min_max(values).values())
    distinct = len(levels) / len(text)
    counting = distinct == 1 and len(text) >= 20 and high - low < 1.01 * len(text)
    if counting or (last_word in _ID_WORDS and distinct > 0.9):
        return Guess("id", "an id")
    if last_word in _TIME_WORDS and any(
        start <= low <= high < stop
        for start, stop in ((19_700_101, 21_000_000), (10**9, 2 * 10**9), (10**12, 2 * 10**12))
    ):
        return Guess("time", "a date or time")
    if last_word in _CODE_WORDS:
        return Guess("category", "a code, not a quantity")
    return Guess("number")


def _words(last_word: str, text: pa.Array, levels: pa.Array) -> Guess:
    distinct = len(levels) / len(text)
    some = levels[:2000]
    words = pc.mean(pc.count_substring_regex(some, rf"\s+|{_UNSPACED}{{2}}")).as_py() + 1
    if (words >= 4 and distinct > 0.3) or (words >= 5 and len(levels) > 50):
        return Guess("text")
    if distinct > 0.9 and (len(text) >= 20 or last_word in _ID_WORDS):
        return Guess("text") if words >= 2.5 else Guess("id", "an id")
    coded = not pc.match_substring_regex(some, r"^\d+$").false_count
    return Guess("category", "a code, not a quantity" if coded else "")
