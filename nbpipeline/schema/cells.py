"""Cells as text: categories, ids and messages, the same whatever format held them."""

import unicodedata
from collections.abc import Collection, Iterable
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

BLANKS = ("", "?", "NULL", "\\N", "#N/A")

_VIEWED = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
_UNTIDY_LEVEL = r"(?i)\.0+$|^(?:true|false)$"
_TIDYING = ((r"^(-?\d+)\.0+$", r"\1"), (r"(?i)^true$", "true"), (r"(?i)^false$", "false"))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def readable(column: pa.Array) -> bool:
    """Whether each cell is one plain value: no list, no record, no bytes that are not text."""
    if pa.types.is_dictionary(column.type):
        return readable(column.dictionary)
    kind = getattr(column.type, "storage_type", column.type)
    if kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(column.type):
        try:
            column.cast(pa.string())
        except pa.ArrowInvalid:
            return False
    return not pa.types.is_nested(kind)


def decoded(column: pa.Array) -> pa.Array:
    """The column without dictionary encoding."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def without_views(column: pa.Array) -> pa.Array:
    """The column with plain strings for string views, which few of Arrow's functions take."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type in _VIEWED:
        return column.cast(pa.dictionary(pa.int32(), _VIEWED[kind.value_type]))
    return column.cast(_VIEWED[kind]) if kind in _VIEWED else column


def cell_text(value: object) -> str:
    """A cell as it would be typed: 12, not 12.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_text(column: pa.Array, missing: Collection[str]) -> pa.Array:
    """Strings without surrounding spaces, with composed accents, and null for a blank."""
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary, missing).take(column.indices)
    text = _composed(pc.utf8_trim_whitespace(_strings(column)))
    blank = pc.is_in(text, strings([*BLANKS, *missing]))
    return without(text, blank)


def as_category(column: pa.Array, missing: Collection[str]) -> pa.DictionaryArray:
    """Levels as typed, except that 415.0 becomes 415 and TRUE becomes true in every format."""
    if not pa.types.is_dictionary(column.type):
        hashable = is_text(column.type) or pa.types.is_integer(column.type)
        column = (column if hashable else _strings(column)).dictionary_encode()
    levels = as_text(column.dictionary, missing)
    if pc.match_substring_regex(levels, _UNTIDY_LEVEL).true_count:
        levels = respelt(levels, _TIDYING)
    tidy = levels.dictionary_encode()
    if len(tidy.dictionary) == len(levels) and column.indices.type == pa.int32():
        return pa.DictionaryArray.from_arrays(column.indices, levels, safe=False)
    return tidy.take(column.indices)


def as_id(column: pa.Array) -> pa.Array:
    if pa.types.is_signed_integer(column.type) or column.type in (pa.uint16(), pa.uint32()):
        return column.cast(pa.int64())
    return as_text(column, ())


def plain_digits(ids: pa.Array) -> pa.Array:
    """Ids of digits without what spreadsheets add or take: leading zeros, `.0` and separators."""
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+(\.0+)?$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^'?0*(\d+?)(\.0+)?$", r"\1")


def respelt(text: pa.Array, rules: Iterable[tuple[str, str]]) -> pa.Array:
    """The text after each pattern in turn is replaced by its new spelling."""
    for pattern, spelling in rules:
        text = pc.replace_substring_regex(text, pattern, spelling)
    return text


def without(column: pa.Array, unwanted: pa.BooleanArray) -> pa.Array:
    """The column with null in the unwanted places."""
    if not unwanted.true_count:
        return column
    return pc.if_else(unwanted, pa.nulls(len(column), column.type), column)


def strings(values: Collection[str]) -> pa.StringArray:
    """A short array of strings. `pa.array` would import pandas, which takes 0.2 seconds."""
    text = "\0".join(values).encode()
    offsets = pa.py_buffer(bytes(4) + len(text).to_bytes(4, "little"))
    joined = pa.StringArray.from_buffers(1, offsets, pa.py_buffer(text))
    return pc.split_pattern(joined, "\0").flatten()


def dates(days: Iterable[date]) -> pa.Date32Array:
    """A short array of days, made without pandas too. There must be at least one."""
    return strings([day.isoformat() for day in days]).cast(pa.date32())


def _strings(column: pa.Array) -> pa.StringArray:
    if isinstance(column, pa.ExtensionArray):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_floating(column.type):
        if column.type == pa.float16():
            column = column.cast(pa.float32())
        column = without(column, pc.is_nan(column))
        # Arrow would write a long whole number with an exponent.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**62))
        integers = column.cast(pa.int64(), safe=False)
        return pc.if_else(whole, integers.cast(pa.string()), column.cast(pa.string()))
    return column.cast(pa.string())


def _composed(text: pa.StringArray) -> pa.StringArray:
    """Replaces no-break spaces, and joins accents to their letters, which macOS stores apart."""
    if not pc.string_is_ascii(text).false_count:
        return text
    text = pc.replace_substring(text, "\xa0", " ")
    apart = pc.match_substring_regex(text, r"[\p{Mn}\x{1160}-\x{11ff}]").fill_null(False)
    joined = [unicodedata.normalize("NFC", value) for value in text.filter(apart).to_pylist()]
    return pc.replace_with_mask(text, apart, pa.array(joined, pa.string()))
