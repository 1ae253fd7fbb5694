"""The geometry of a chart. The `chart` macro draws it as SVG, so the pages need no chart script.

Places are percentages of the plot, which lets a chart fill its card while text keeps its size.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, pairwise
from math import ceil, floor, isfinite, log10
from typing import Literal, Self

from nbpipeline.report import wording

Point = tuple[float, float | None]
COLOURS = 8
MOST_DOTS = 21
# Beyond this, an axis's own arithmetic would overflow.
HUGE = 1e300


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    title: str = ""

    @classmethod
    def covering(
        cls,
        values: Iterable[float | None],
        label: Callable[[float], str] = wording.short,
        title: str = "",
    ) -> Self:
        """An axis between round numbers that holds the values, short of infinite ones."""
        finite = [value for value in values if value is not None and abs(value) < HUGE] or [0]
        low, high = min(finite), max(finite)
        if high - low <= 1e-9 * abs(high) + 1 / HUGE:
            high = low + max(abs(low) / 10, 1)
        rough = (high - low) / 5
        unit = 10.0 ** floor(log10(rough))
        step = next(size * unit for size in (1, 2, 2.5, 5, 10) if size * unit >= rough * 0.999)
        steps = range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)
        ticks = tuple((index * step, label(index * step)) for index in steps)
        return cls(ticks[0][0], ticks[-1][0], ticks, title)

    @classmethod
    def of_days(cls, first: date, last: date) -> Self:
        """An axis of day ordinals, a week or more long, with a few ticks on days or months."""
        first = min(first, last - timedelta(days=6))
        days = [date.fromordinal(day) for day in range(first.toordinal(), last.toordinal() + 1)]
        if len(days) > 120:
            ticks = [(day.toordinal(), f"{day:%b}") for day in days if day.day == 1]
        else:
            ticks = [(day.toordinal(), f"{day.day} {day:%b}") for day in days]
        every = ceil(len(ticks) / 6)
        return cls(first.toordinal() - 0.5, last.toordinal() + 0.5, tuple(ticks[::every]))

    @classmethod
    def of_shares(cls, title: str = "") -> Self:
        return cls(0, 1, tuple((n / 4, wording.short_percent(n / 4)) for n in range(5)), title)

    def place(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(100 * min(max(share, 0), 1), 2)

    def span(self, start: float, end: float) -> tuple[float, float]:
        """The place and the width of a bar."""
        left, right = sorted((self.place(start), self.place(end)))
        return left, round(right - left, 2)


@dataclass(frozen=True)
class Series:
    """`tone` is a colour class of the style sheet. A series without a name has no legend entry.

    A band's points go round its outline.
    """

    name: str
    points: Sequence[Point]
    mark: Literal["line", "dots", "bars", "guide", "band"] = "line"
    tone: str = "colour-0"


@dataclass(frozen=True)
class Chart:
    """`tips` holds, in order of x, the text shown when the pointer is nearest to that x."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    tips: Sequence[tuple[float, str]] = ()

    def path(self, series: Series) -> str:
        """SVG path data in a 100 by 100 box. A line breaks where a value is missing."""
        runs = list(self._runs(series.points))
        if series.mark == "bars":
            half = 40 / (self.x.high - self.x.low)
            return "".join(
                f"M{x - half:.2f} 100V{y:g}h{2 * half:.2f}V100z" for run in runs for x, y in run
            )
        if series.mark == "dots":
            return _dots(runs)
        return "".join("M" + "L".join(f"{x:g} {y:g}" for x, y in run) for run in runs)

    def dots(self, line: Series) -> str:
        """Path data that marks each point of a short line, and the lone points of a long one."""
        short = len(line.points) <= MOST_DOTS
        return _dots(run for run in self._runs(line.points) if short or len(run) == 1)

    def bands(self) -> Iterator[tuple[float, float, str]]:
        """The place, width and text of each strip that answers to the pointer."""
        middles = [(left + right) / 2 for (left, _), (right, _) in pairwise(self.tips)]
        edges = pairwise([self.x.low, *middles, self.x.high])
        for (start, end), (_, text) in zip(edges, self.tips, strict=False):
            yield *self.x.span(start, end), text

    def _runs(self, points: Sequence[Point]) -> Iterator[list[tuple[float, float]]]:
        placed = (
            (self.x.place(x), 100 - self.y.place(y)) if y is not None and isfinite(y) else None
            for x, y in points
        )
        return (list(filter(None, run)) for known, run in groupby(placed, bool) if known)


def _dots(runs: Iterable[list[tuple[float, float]]]) -> str:
    # A circle would stretch with the box. The round ends of a hair-long stroke do not.
    return "".join(f"M{x:g} {y:g}h.001" for run in runs for x, y in run)


def colour(index: int) -> str:
    return f"colour-{index % COLOURS}"


def guide(name: str, start: Point, end: Point, tone: str = "quiet") -> Series:
    """A dashed line to read a series against."""
    return Series(name, (start, end), "guide", tone)
