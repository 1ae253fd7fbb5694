"""Paths that hold a day: `events/{day}.csv`, or `{day:%Y/%m/%d}` in strftime's terms."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

_DAY = re.compile(r"\{day(?::([^}]+))?\}")
_FIELD = re.compile(r"%-?[A-Za-z]")
_ISO_DAY = "%Y-%m-%d"
_DIGITS = {"%Y": "4", "%j": "3", "%y": "2", "%m": "2", "%d": "2", "%-m": "1,2", "%-d": "1,2"}


def on_day(pattern: str, day: date) -> str:
    """The pattern with the day filled in."""
    return _DAY.sub(lambda match: day.strftime(match[1] or _ISO_DAY), pattern)


def any_day(pattern: str) -> str:
    """A glob that matches the pattern on every day."""
    return re.sub(r"[*\0]*\0[*\0]*", "*", _marked(pattern))


def days_in(paths: Iterable[str], pattern: str) -> list[date]:
    """The days that the paths spell."""
    spellings = (match[1] or _ISO_DAY for match in _DAY.finditer(pattern))
    fields = [field for spelling in spellings for field in _FIELD.findall(spelling)]
    expression = re.escape(_marked(pattern)).replace(r"\*\*/", ".*")
    expression = expression.replace(r"\*", "[^/]*?").replace(r"\?", "[^/]")
    for field in fields:
        value = rf"\d{{{_DIGITS[field]}}}" if field in _DIGITS else r"[^\W\d_]+"
        expression = expression.replace("\0", f"({value})", 1)
    days = set()
    for match in filter(None, map(re.compile(expression).fullmatch, paths)):
        # strptime refuses a field that comes twice, as the year does in `{day:%Y}/{day}.csv`.
        once = dict(zip((field.replace("-", "") for field in fields), match.groups(), strict=True))
        with suppress(ValueError):
            days.add(datetime.strptime(" ".join(once.values()), " ".join(once)).date())
    return sorted(days)


def _marked(pattern: str) -> str:
    """The pattern with a NUL, which no path holds, for each field of the day."""
    return _DAY.sub(lambda match: _FIELD.sub("\0", match[1] or _ISO_DAY), pattern)
