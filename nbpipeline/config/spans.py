"""Lengths of time, as the pipeline file spells them."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(r"(\d{1,6}) ?(s|seconds?|m|minutes?|h|hours?|d|days?|w|weeks?)")


def _as_span(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not (match := _SPAN.fullmatch(str(value).strip().lower())):
        raise ValueError(f"{value!r} is not a length of time. Write it like 30m, 2h or 7d.")
    return timedelta(seconds=int(match[1]) * _SECONDS[match[2][0]])


def _as_days(value: object) -> int:
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    match = _SPAN.fullmatch(str(value).strip().lower())
    if not match or match[2][0] not in "dw":
        raise ValueError(f"{value!r} is not a number of days. Write it like 60d or 8w.")
    return _as_span(value).days


def _written(span: timedelta) -> str:
    seconds = int(span.total_seconds())
    unit = next(unit for unit in "dhms" if not seconds % _SECONDS[unit])
    return f"{seconds // _SECONDS[unit]}{unit}"


Span = Annotated[timedelta, BeforeValidator(_as_span), PlainSerializer(_written, when_used="json")]
Days = Annotated[int, BeforeValidator(_as_days), Field(ge=0, le=36_500)]
