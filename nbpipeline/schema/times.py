"""Dates and times as people write them, read as the wall clock of the pipeline's time zone."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.errors import DataError
from nbpipeline.schema.cells import as_text, respelt, without
from nbpipeline.schema.types import DateOrder

TIME = pa.timestamp("us")

# Only abbreviations that have one meaning are listed. CST and IST have several.
_OFFSETS = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
# Applied in order, these leave a date, and then a clock with colons.
_RESPELLINGS = (
    (r"^((?:19|20)\d{6})[T _]?(\d\d)(\d\d)(\d\d)(?:\.?(\d{3})\b)?", r"\1 \2:\3:\4.\5"),
    (r"^((?:19|20)\d{6})[T _]?(\d\d)(\d\d)$", r"\1 \2:\3"),
    (r"(\d[ T-]\d\d?)\.(\d\d)\.(\d\d)\b", r"\1:\2:\3"),
    (r"( \d\d?:\d\d.*)( \d{4})$", r"\2\1"),
    (r" \(.*\)$|\[.*\]$", ""),
    *((f" {name}$", f"{hours:+03}") for name, hours in _OFFSETS.items()),
)
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?(?P<date>.*?)"
    r"(?:(?:[T:_-]|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,:](?P<fraction>\d{0,6})\d*)?)?"
    r"\pZ*(?P<half>[ap]m)? *(?P<zone>Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<east>\d\d):?(?P<odd>\d\d)?)?(?: UTC)?)?$"
)
_CLEAR_FORMATS = (
    "%Y %m %d",
    *(f"%d {month} {year}" for month in ("%b", "%B") for year in ("%Y", "%y")),
    *(f"{month} %d %Y" for month in ("%b", "%B")),
    *(f"%Y {month} %d" for month in ("%b", "%B")),
)
_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}
_UNCLEAR = re.compile(r"\d\d?([-/])\d\d?\1(\d\d|\d{4})|\d\d?\.\d\d?\.\d\d")
_SPREADSHEET_EPOCH = 25_569
_MICROSECONDS_A_DAY = 86_400e6


def as_time(
    column: pa.Array, zone: str, order: Callable[[], DateOrder | None]
) -> tuple[pa.Array, pa.Array | None]:
    """The column as local times, and a mask of the cells that are no times, if there are any.

    `order` is asked only about cells that need it, such as 03/04/2024.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _local(column, zone), None
    text = as_text(column, ())
    for iso in (TIME, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(iso)
            return _local(text.cast(iso), zone), None
    encoded = text.dictionary_encode()
    spelt = encoded.dictionary
    times = pc.coalesce(_written(spelt, zone, order), _counted(spelt, zone, order))
    if times.null_count and "%" in (layout := order() or ""):
        times = pc.coalesce(_formatted(spelt, layout, zone), times)
    return times.take(encoded.indices), times.is_null().take(encoded.indices)


def date_order(
    columns: Iterable[pa.Array], given: DateOrder | None, where: str
) -> DateOrder | None:
    """The order of day, month and year: the one in which most dates of a column exist."""
    if given and "%" in given:
        return given
    dates: set[str] = set()
    best = list(_FORMATS)
    for column in columns:
        dates.update(filter(_UNCLEAR.fullmatch, _dates(as_text(column, ()).unique())))
        read = {order: sum(bool(_date(text, order)) for text in dates) for order in _FORMATS}
        best = [order for order in read if read[order] == max(read.values())]
        if given or len(best) == 1:
            break
    if not dates or given in best:
        return given
    if given:
        raise DataError(f"{where}: the dates are not {given}. Set dates: {best[0]}.")
    for text in sorted(dates):
        readings = {order: day for order in best if (day := _date(text, order))}
        if len(set(readings.values())) > 1:
            choices = " or ".join(f"dates: {order} for {day}" for order, day in readings.items())
            raise DataError(f"{where}: {text} can be read in more than one way. Set {choices}.")
    return best[0]


def dated(text: pa.Array) -> pa.Array:
    """Which cells spell a date, in any order, with or without a time of day."""
    dates = _parts(text).field("date")
    shaped = dates.filter(pc.match_substring_regex(dates, r"^(\D{0,12}\d{1,4}){2,3}\D?$")).unique()
    known = [each for each in shaped.to_pylist() if any(_date(each, order) for order in _FORMATS)]
    return pc.is_in(dates, pa.array(known, pa.string()))


def _local(column: pa.Array, zone: str) -> pa.Array:
    if getattr(column.type, "tz", None):
        return pc.local_timestamp(column.cast(pa.timestamp("us", zone), safe=False))
    return column.cast(TIME, safe=False)


def _parts(text: pa.Array) -> pa.StructArray:
    """Each cell's date, and the parts of its clock. Common layouts need no respelling."""
    usual = r"^(\d{1,4}[-/.]){2}\d{1,4}([ T][\d:]+( [AP]M)?)?$"
    unusual = pc.match_substring_regex(text, usual).false_count
    return pc.extract_regex(respelt(text, _RESPELLINGS) if unusual else text, _PARTS)


def _formatted(text: pa.Array, layout: str, zone: str) -> pa.Array:
    def parsed(cell: str) -> datetime | None:
        try:
            time = datetime.strptime(cell, layout)
        except ValueError, re.error:
            return None
        return time.astimezone(ZoneInfo(zone)).replace(tzinfo=None) if time.tzinfo else time

    return pa.array(map(parsed, text.to_pylist()), TIME)


def _dates(text: pa.Array) -> list[str]:
    return list(_parts(text).field("date").unique().drop_null().to_pylist())


@lru_cache(maxsize=2**16)
def _date(text: str, order: DateOrder | None) -> date | None:
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    elif re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", text) and order != "month-first":
        order = "day-first"
    words = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    if len(words) != 3:
        return None
    for spelling in (*_CLEAR_FORMATS, *(_FORMATS.get(order, ()) if order else ())):
        with suppress(ValueError):
            return datetime.strptime(" ".join(words).replace("sept ", "sep "), spelling).date()
    return None


def _written(text: pa.Array, zone: str, order: Callable[[], DateOrder | None]) -> pa.Array:
    parts = _parts(text)
    dates = parts.field("date").dictionary_encode()
    spelt = dates.dictionary.to_pylist()
    chosen = order() if any(re.match(r"\d\d?[-/.]\d", each) for each in spelt) else None
    days = pa.array([_date(each, chosen) for each in spelt], pa.date32()).take(dates.indices)

    def number(part: str) -> pa.Array:
        return pc.utf8_lpad(parts.field(part), 1, "0").cast(pa.int64()).to_numpy()

    def reads(part: str, pattern: str) -> pa.Array:
        found = pc.match_substring_regex(parts.field(part), pattern, ignore_case=True)
        return found.to_numpy(zero_copy_only=False)

    hour = number("hour")
    hour = hour - 12 * ((hour == 12) & reads("half", ".")) + 12 * reads("half", "pm")
    east = (60 * number("east") + number("odd")) * (1 - 2 * reads("sign", "-"))
    seconds = 60 * (60 * hour + number("minute") - east) + number("second")
    fraction = pc.utf8_rpad(parts.field("fraction"), 6, "0").cast(pa.int64()).to_numpy()
    clock = pa.array(seconds * 10**6 + fraction, pa.duration("us"), mask=hour > 23)
    times = pc.add(days.cast(TIME), clock)
    absolute = _local(times.cast(pa.timestamp("us", "UTC")), zone)
    return pc.if_else(reads("zone", ".") | reads("sign", "."), absolute, times)


def _counted(text: pa.Array, zone: str, order: Callable[[], DateOrder | None]) -> pa.Array:
    """Unix time from seconds to nanoseconds, and a spreadsheet's days if the file says so."""

    def microseconds(pattern: str, factor: float) -> pa.Array:
        numbers = without(text, pc.invert(pc.match_substring_regex(text, pattern)))
        return pc.round(pc.multiply(numbers.cast(pa.float64()), factor)).cast(pa.int64())

    units = (
        (r"^1\d{9}(\.\d+)?$", 1e6),
        *((rf"^1\d{{{n}}}$", 10.0 ** (15 - n)) for n in (12, 15, 18)),
    )
    unix = pc.coalesce(*(microseconds(*unit) for unit in units))
    times = _local(unix.cast(pa.timestamp("us", "UTC")), zone)
    serial = microseconds(r"^\d{5}(\.\d+)?$", _MICROSECONDS_A_DAY)
    if serial.null_count < len(serial) and order() == "spreadsheet":
        since_1970 = pc.subtract(serial, int(_SPREADSHEET_EPOCH * _MICROSECONDS_A_DAY))
        return pc.coalesce(times, since_1970.cast(TIME))
    return times
