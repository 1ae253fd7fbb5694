"""How figures and days are written, on the pages and in alerts alike."""

from datetime import date

UNKNOWN = "–"


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if round(value) == 1 else 's'}"


def decimal(value: float | None, places: int = 3) -> str:
    return UNKNOWN if value is None else f"{value:z,.{places}f}".replace("-", "−")


def signed(value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−")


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
