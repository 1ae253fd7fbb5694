"""How figures and days are written, on the pages and in alerts alike."""

import math
from collections.abc import Collection
from datetime import date, datetime

UNKNOWN = "–"


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def days(values: Collection[date]) -> str:
    first, last = min(values), max(values)
    return day(first) if first == last else f"{day(first)} to {day(last)}"


def moment(value: datetime) -> str:
    return f"{day(value)}, {value:%H:%M %Z}"


def shorten(name: str, most: int = 80) -> str:
    """Long names often share their beginning or their end, so the middle is what goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def cell(value: object) -> str:
    if value is None or value != value:
        return "missing"
    return f"{value:z.10g}" if isinstance(value, float) else shorten(str(value), 200)


def count(value: float) -> str:
    return f"{value:z,.0f}".replace("-", "−")


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if round(value) == 1 else 's'}"


def decimal(value: float | None, places: int = 3) -> str:
    return UNKNOWN if value is None else f"{value:z,.{places}f}".replace("-", "−")


def signed(value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−")


def factor(log_odds: float) -> str:
    """What a change in the log odds does to the odds: ×2.5 or ÷1.3."""
    size = math.exp(min(abs(log_odds), 14))
    figure = "1M+" if size >= 1e6 else f"{size:,.{0 if size >= 100 else 1 if size >= 3 else 2}f}"
    return f"{'×' if log_odds >= 0 else '÷'}{figure}"


def probability(log_odds: float) -> float:
    # Held short of 0 and 1, which would be written as certainty.
    return 1 / (1 + math.exp(-min(max(log_odds, -30), 30)))


def percent(share: float | None) -> str:
    """To a tenth of a percent, with more digits near 0 and 1, where fraud rates live."""
    if share is None:
        return UNKNOWN
    nearness = min(share, 1 - share)
    if 0 < nearness < 1e-5:
        return "<0.001%" if share < 0.5 else ">99.999%"
    places = 1 if nearness <= 0 or nearness >= 0.01 else 2 if nearness >= 0.001 else 3
    return f"{share:.{places}%}"


def short(value: float) -> str:
    """A number for an axis: 0.25, 1500, 20k, 3M."""
    for size, suffix, least in ((1e9, "B", 1e9), (1e6, "M", 1e6), (1e3, "k", 1e4)):
        if least <= abs(value) < 1e12:
            return short(value / size) + suffix
    return f"{value:z.12g}".replace("-", "−")


def short_percent(share: float) -> str:
    return f"{short(100 * share)}%"
