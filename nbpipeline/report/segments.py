"""The figures by segment, and the money that the decision saved."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from nbpipeline.core.diagnostics.segments import GroupFigures, segment_figures
from nbpipeline.core.diagnostics.segments.failures import id_repeats
from nbpipeline.core.results import Savings
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Series
from nbpipeline.store.records import DayQuality, Publication

POOLED_DAYS = 28
# Days are pooled only while a typical id occurs on fewer of them than this.
_MOST_REPEATS = 1.5


class SegmentTable(NamedTuple):
    column: str
    groups: list[GroupFigures]
    scored_days: list[date]
    labelled_days: list[date]
    held_out: bool


class MoneySaved(NamedTuple):
    days: list[date]
    total: Savings | None
    held_out: bool
    chart: Chart


def segment_tables(
    publications: Sequence[Publication], qualities: Sequence[DayQuality]
) -> list[SegmentTable]:
    """The newest days together, or the newest alone where the days hold the same customers.

    Pooling those would count each customer many times, and make the intervals too narrow.
    """
    labelled = [one for one in qualities if one.segments][-POOLED_DAYS:]
    distinct = labelled and id_repeats([one.sampled_ids for one in labelled]) < _MOST_REPEATS
    days = POOLED_DAYS if distinct and not labelled[-1].held_out else 1
    tables = []
    for column in publications[-1].segments if publications else ():
        scored = [one for one in publications[-days:] if column in one.segments]
        known = [one for one in labelled[-days:] if column in one.segments]
        groups = segment_figures(
            (one.segments[column] for one in scored), (one.segments[column] for one in known)
        )
        spans = [one.day for one in scored], [one.day for one in known]
        tables.append(SegmentTable(column, groups, *spans, any(one.held_out for one in known)))
    return tables


def money_saved(
    publications: Sequence[Publication], qualities: Sequence[DayQuality]
) -> MoneySaved | None:
    """None without costs. A snapshot's days repeat its rows, so they are not summed."""
    expected = {p.day: p.expected_saving for p in publications if p.expected_saving is not None}
    measured = {one.day: one.savings for one in qualities if one.savings}
    if not expected:
        return None
    held_out = any(one.held_out for one in qualities)
    summed = list(measured)[-(1 if held_out else POOLED_DAYS) :]
    saved = {day: savings.saved for day, savings in measured.items()}
    figures = {"Estimated": expected, "Held out" if held_out else "Measured": saved}
    series = [
        Series(name, [(day.toordinal(), value) for day, value in by_day.items()], tone=tone)
        for (name, by_day), tone in zip(figures.items(), ("colour-1", "colour-0"), strict=True)
        if by_day
    ]
    tips = []
    for day in expected:
        said = [f"{name}: {wording.count(by[day])}" for name, by in figures.items() if day in by]
        tips.append((day.toordinal(), "\n".join([wording.day(day), *said])))
    chart = Chart(
        "Money saved",
        "Each day, against flagging no row, in the units of decision.costs.",
        Axis.of_days(min(expected), max(expected)),
        Axis.covering([0, *expected.values(), *saved.values()]),
        series,
        tips,
    )
    total = Savings.total([measured[day] for day in summed]) if summed else None
    return MoneySaved(summed, total, held_out, chart)
