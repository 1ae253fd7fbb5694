"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5, (20), R$ 12, 12 EUR, 15%."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.errors import DataError
from nbpipeline.schema.cells import as_text, decoded, is_text, respelt, without

_NO_NUMBER = r"(?i)^(?:n/?a|n\.a\.|nan|null|none|nil|unknown|missing|[-–—.]|--|<na>)$"

_EVIDENCE_ROWS = 5_000
_CURRENCY = (
    r"(?:[A-Z]{0,3}\p{Sc}[A-Z]{0,3}|(?i:euros?|eur|usd|gbp|kr|zł|kč|lei|руб|грн)\.?"
    "|AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW"
    "|KWD|KZT|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD"
    r"|UAH|VND|ZAR|R[sp]\.?|RM|R |Fr\.|Ft|TL|人民币|[美欧日港]?元|円|원)"
)
_DEBIT = r"(?i: ?dr\.?$)"
# Applied in order, these leave a sign, digits and their marks.
_RESPELLINGS = (
    # Invisible direction marks, and the two ways in which a spreadsheet keeps a number as text.
    (r"""\p{Cf}|^'|^="(.*)"$""", r"\1"),
    (r"[−–—▲△]", "-"),
    # Accounting formats write zero as `$ -`, and a whole amount as `12,-`.
    (rf"^{_CURRENCY} *-+$|^-+ *{_CURRENCY}$", "0"),
    (r"^<([^<>]*)>$", r"(\1)"),
    (r"^[<>≤≥]=? *|\+$", ""),
    (rf"^([-+(]?) *{_CURRENCY} *| *{_CURRENCY} *(\)|-|(?i:[cd]r\.?))?$", r"\1\2"),
    (rf"(\d)[.,]-+$|{_DEBIT}", r"\1"),
    (r"^\( *([^-+]*?) *\)$|^([^-+]*[\d%]) *(?:-|(?i:cr\.?))$|^- +(.*)", r"-\1\2\3"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    fraction = rf"(?:[{decimal}]\d*)?"
    plain = rf"(?:\d+{fraction}|[{decimal}]\d+)(?:e[-+]?\d{{1,3}}| ?%)?"
    return rf"(?i)^[-+]?(?:{plain}|(?:{grouped}|{lakhs}){fraction}(?: ?%)?|inf|infinity)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Notation:
    """A table's decimal mark, which the pipeline file gives or the first rows show."""

    def __init__(
        self, table: str, top: pa.RecordBatch, decimal: str | None, separator: str | None
    ) -> None:
        self._table, self._decimal, self._separator = table, decimal, separator
        self._top = top.slice(0, _EVIDENCE_ROWS)

    def mark(self, column: str) -> str | None:
        """The column's decimal mark; None if nothing shows it, or if the signs disagree."""
        if own := self._marks.get(column):
            return own if self._decimal in (None, own) else None
        shown = set(self._marks.values())
        if self._decimal:
            return self._decimal if self._decimal in shown or not shown else None
        # Where commas separate cells, "1,2" is more likely a list than a hint about numbers.
        return shown.pop() if len(shown) == 1 and shown != {self._separator} else None

    def read(
        self, name: str, column: pa.Array, missing: Collection[str]
    ) -> tuple[pa.Array, pa.Array | None]:
        """The column as floats, and a mask of the cells that are no numbers, if there are any."""
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not is_text(kind):
            return _without_sentinels(_typed(decoded(column)), missing), None
        mark = self.mark(name)
        if not missing and (mark == "." or not (mark or self.doubts_points)):
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.float64()), None
        encoded = decoded(column).dictionary_encode()
        typed = as_text(encoded.dictionary, missing)
        text = _normalized(typed)
        numbers = _parsed(text, mark) if mark else self._either_way(name, text)
        if text is not typed:
            numbers = _without_unclear_debits(typed, numbers)
        unread = pc.and_(text.is_valid(), numbers.is_null()).take(encoded.indices)
        return _without_sentinels(numbers, missing).take(encoded.indices), unread

    @cached_property
    def _marks(self) -> dict[str, str]:
        columns = zip(self._top.column_names, self._top.columns, strict=True)
        marks = {name: _evident_mark(column) for name, column in columns}
        return {name: mark for name, mark in marks.items() if mark}

    @property
    def doubts_points(self) -> bool:
        """Whether 1.234 may be over a thousand, as it is where semicolons separate cells."""
        return self._separator == ";" or "," in (self._decimal, *self._marks.values())

    def _either_way(self, name: str, text: pa.Array) -> pa.Array:
        point, comma = _parsed(text, "."), _parsed(text, ",")
        unclear = pc.not_equal(point, comma)
        if not self.doubts_points:
            unclear = pc.and_(unclear, pc.match_substring(text, ","))
        if unclear.true_count:
            at = pc.index(unclear, True).as_py()
            raise DataError(
                f"{self._table}, column {name!r}: {text[at]} is {point[at].as_py():g} with a "
                f"decimal point and {comma[at].as_py():g} with a decimal comma. "
                'Set decimal: "." or decimal: ",", and write every number that way.'
            )
        return pc.coalesce(point, comma)


def numeric(text: pa.Array) -> pa.Array:
    """Which cells are numbers, by either decimal mark; null for those that say "no number"."""
    text = _normalized(text)
    return pc.or_(*(pc.match_substring_regex(text, each) for each in _PATTERNS.values()))


def _evident_mark(column: pa.Array) -> str | None:
    column = decoded(column)
    if column.type not in (pa.string(), pa.large_string()):
        return None
    marked = column.filter(pc.match_substring_regex(column, r"\d[.,]\d"))
    if not len(marked):
        return None
    text = _normalized(as_text(marked.unique()[:200], ()))
    point, comma = (pc.match_substring_regex(text, _PATTERNS[mark]) for mark in ".,")
    if 2 * pc.or_(point, comma).true_count < len(text) or point.true_count == comma.true_count:
        return None
    return "." if point.true_count > comma.true_count else ","


def _normalized(text: pa.Array) -> pa.Array:
    """The text with its signs, digits and spaces in ASCII, and null where it says "no number"."""
    if not pc.match_substring_regex(text, r"^-?[\d.,]*\d$").false_count:
        return text
    text = without(text, pc.match_substring_regex(text, _NO_NUMBER))
    if pc.string_is_ascii(text).false_count:
        # Superscripts and fractions would turn into digits.
        text = pc.utf8_normalize(pc.replace_substring_regex(text, r"\p{No}", "#"), "NFKC")
        if pc.match_substring_regex(text, "[٠-٩۰-۹]").true_count:
            text = respelt(
                text, zip("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "0123456789" * 2 + ".,", strict=True)
            )
    return respelt(text, _RESPELLINGS)


def _parsed(text: pa.Array, mark: str) -> pa.Array:
    text = without(text, pc.invert(pc.match_substring_regex(text, _PATTERNS[mark])))
    digits = pc.replace_substring_regex(text, "[, '’]" if mark == "." else "[. '’]", "")
    return pc.replace_substring(pc.replace_substring(digits, ",", "."), "%", "e-2").cast(
        pa.float64()
    )


def _without_unclear_debits(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """CR is negative and DR positive. Beside unmarked amounts, though, DR may mean overdrawn."""
    debit = pc.match_substring_regex(text, _DEBIT)
    unmarked = pc.and_not(pc.greater(numbers, 0), debit)
    return without(numbers, debit) if debit.true_count and unmarked.true_count else numbers


def _typed(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type):
        # By way of text, 0.1 becomes the same float as in any other format.
        column = column.cast(pa.string())
    elif pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    return column.cast(pa.float64(), safe=False)


def sentinels(missing: Collection[str]) -> pa.Array:
    """The numbers among the words for a missing value, such as -999."""
    return _parsed(pa.array(missing, pa.string()), ".").drop_null()


def _without_sentinels(numbers: pa.Array, missing: Collection[str]) -> pa.Array:
    return without(numbers, pc.is_in(numbers, sentinels(missing))) if missing else numbers
