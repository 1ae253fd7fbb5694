"""What each term does, as a curve, a list of levels, a grid or words, beside the model before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from statistics import fmean
from typing import NamedTuple

from nbpipeline.core.diagnostics.profiles import ModelProfile, TermProfile, ValueBin
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Point, Series, guide

WORDS_SHOWN = 12
_MOST_TICKS = 6
# The actual rate of fewer rows is noise, and would stretch the chart.
_FEWEST_ROWS = 10
# The bars of rows take this share of a chart's height.
_BAR_HEIGHT = 0.3


class Reading(NamedTuple):
    """One cell of a term, for one class. The `earlier` figures are those of the model before."""

    bins: tuple[ValueBin, ...]
    rows: float
    actual_rate: float
    effect: float
    probability: float
    earlier_effect: float | None
    earlier_probability: float | None


class GridSlice(NamedTuple):
    """A joint term's first two columns, at one value of any further ones."""

    caption: str
    rows: list[tuple[ValueBin, list[Reading | None]]]


@dataclass(frozen=True)
class TermView:
    term: TermProfile
    label: str
    prior: float
    readings: dict[tuple[int, ...], Reading]

    @property
    def moved(self) -> float | None:
        """The mean change in a training row's log odds from this term since the model before."""
        changes = [
            (abs(one.effect - one.earlier_effect), one.rows)
            for one in self.readings.values()
            if one.earlier_effect is not None
        ]
        return fmean(*zip(*changes, strict=True)) if changes else None

    def words(self, sign: int) -> list[Reading]:
        """The strongest words for the class (1), or against it (-1)."""
        own = [one for one in self.readings.values() if sign * one.effect > 0]
        return sorted(own, key=lambda one: -abs(one.effect))[:WORDS_SHOWN]

    def slices(self) -> list[GridSlice]:
        down, across, *further = self.term.bins
        slices = []
        for rest in sorted({at[2:] for at in self.readings}):
            named = zip(self.term.columns[2:], further, rest, strict=True)
            caption = ", ".join(f"{column}: {bins[at].label}" for column, bins, at in named)
            rows = [
                (value, [self.readings.get((row, column, *rest)) for column in range(len(across))])
                for row, value in enumerate(down)
            ]
            slices.append(GridSlice(caption, [row for row in rows if any(row[1])]))
        return slices

    @cached_property
    def chart(self) -> Chart:
        """A number's bins stand side by side, so that a long tail does not squeeze the rest."""
        cells = list(self.readings.values())
        own = [one.probability for one in cells]
        actual = [one.actual_rate if one.rows >= _FEWEST_ROWS else None for one in cells]
        earlier = [one.earlier_probability for one in cells]
        y = Axis.covering([0, self.prior, *own, *actual, *earlier], wording.short_percent)
        every = ceil(len(cells) / _MOST_TICKS)
        ticks = [(at, _tick(one.bins[0])) for at, one in enumerate(cells)][::-every][::-1]
        x = Axis(-0.5, len(cells) - 0.5, tuple(ticks))
        tallest = max(one.rows for one in cells)
        bars = [(at, _BAR_HEIGHT * y.high * one.rows / tallest) for at, one in enumerate(cells)]
        series = [
            Series("Rows", bars, "bars", "quiet faint"),
            guide("Base rate", (x.low, self.prior), (x.high, self.prior)),
            Series("Actual", list(enumerate(actual)), "dots", "colour-1"),
            Series("Before" if any(earlier) else "", _line(cells, earlier), "guide", "colour-3"),
            Series("Model", _line(cells, own)),
        ]
        label, rows = wording.shorten(self.label), wording.counted(tallest, "row")
        note = f"Probability of {label}. The tallest bar is {rows}."
        tips = [(at, _tip(one)) for at, one in enumerate(cells)]
        return Chart(self.term.name, note, x, y, series, tips)


def term_views(profile: ModelProfile, earlier: ModelProfile | None, label: str) -> list[TermView]:
    place = profile.classes.index(label)
    earlier = earlier if earlier and label in earlier.classes else None
    twins = {frozenset(term.columns): term for term in earlier.terms} if earlier else {}
    views = []
    for term in profile.terms:
        twin = twins.get(frozenset(term.columns))
        before = _earlier_figures(term, twin, earlier, label) if earlier and twin else {}
        readings = {
            cell.at: Reading(
                tuple(bins[at] for bins, at in zip(term.bins, cell.at, strict=True)),
                cell.rows,
                cell.class_rows[place] / cell.rows,
                cell.effects[place],
                profile.probability(cell, place),
                *before.get(cell.at, (None, None)),
            )
            for cell in term.cells
        }
        views.append(TermView(term, label, profile.priors[place], readings))
    return views


def _earlier_figures(
    term: TermProfile, twin: TermProfile, earlier: ModelProfile, label: str
) -> dict[tuple[int, ...], tuple[float, float]]:
    """For each of the term's cells, the effect and the probability in its twin's nearest cell."""
    place, cells = earlier.classes.index(label), {cell.at: cell for cell in twin.cells}
    order = [term.columns.index(column) for column in twin.columns]
    matches = [
        [_nearest(value, bins) for value in term.bins[axis]]
        for axis, bins in zip(order, twin.bins, strict=True)
    ]
    figures = {}
    for cell in term.cells:
        at = tuple(match[cell.at[axis]] for axis, match in zip(order, matches, strict=True))
        if found := cells.get(at):
            figures[cell.at] = found.effects[place], earlier.probability(found, place)
    return figures


def _nearest(value: ValueBin, bins: Sequence[ValueBin]) -> int:
    """The position of the same level, or of the closest range of numbers; else -1."""
    if value.low is None or value.high is None:
        return next((at for at, one in enumerate(bins) if one.label == value.label), -1)
    distances = [
        (abs(one.low - value.low) + abs(one.high - value.high), at)
        for at, one in enumerate(bins)
        if one.low is not None and one.high is not None
    ]
    return min(distances, default=(0, -1))[1]


def _line(cells: Sequence[Reading], values: Sequence[float | None]) -> list[Point]:
    """The line breaks before the missing values, which have no place in the order."""
    points: list[Point] = list(enumerate(values))
    if cells[-1].bins[0].low is None:
        points.insert(-1, (len(cells) - 1.5, None))
    return points


def _tick(value: ValueBin) -> str:
    if value.low is None:
        return "missing"
    # A year needs all four of its digits.
    digits = 4 if 1000 <= abs(value.low) < 1e4 else 3
    return wording.short(float(f"{value.low:.{digits}g}"))


def _tip(one: Reading) -> str:
    before = one.earlier_probability
    return "\n".join(
        [
            f"{one.bins[0].label}: {wording.counted(one.rows, 'row')}",
            f"Model: {wording.percent(one.probability)} (odds {wording.factor(one.effect)})",
            *([] if before is None else [f"Before: {wording.percent(before)}"]),
            f"Actual: {wording.percent(one.actual_rate)}",
        ]
    )
