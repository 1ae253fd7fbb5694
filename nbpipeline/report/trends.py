"""The charts of a pipeline's days."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from statistics import fmean

from nbpipeline.config.calendar import days_from
from nbpipeline.core.diagnostics.segments import Interval
from nbpipeline.core.results import Drift
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Point, Series, colour, guide
from nbpipeline.report.decision import at_cut_off
from nbpipeline.report.estimates import COVERAGE, EstimatedFigure
from nbpipeline.store.records import DayQuality, LedgerEntry, Publication

ByDay = Mapping[date, float | None]

# One gross fault would otherwise flatten every other day.
HIGHEST_DRIFT_SHOWN = 3.0
# Over more days than this, a daily line is a thicket, and its weekly mean is drawn over it.
MOST_PLAIN_DAYS = 60


def quality_charts(
    qualities: Sequence[DayQuality],
    ledger: Sequence[LedgerEntry],
    estimates: tuple[EstimatedFigure, EstimatedFigure],
) -> list[Chart]:
    """`estimates` are those of the AUC and of the precision."""
    auc, precision = (figure.ahead for figure in estimates)
    if not (known := [*(one.day for one in qualities), *auc, *precision]):
        return []
    days = Axis.of_days(min(known), max(known))

    def figure(name: str) -> ByDay:
        return {one.day: getattr(one.quality, name) for one in qualities}

    flagged = {one.day: at_cut_off(one.quality) for one in qualities}
    decision = {
        "Precision": {day: point and point.precision for day, point in flagged.items()},
        "Recall": {day: point and point.recall for day, point in flagged.items()},
    }
    ranking = {"Average precision": figure("average_precision"), "Chance": figure("actual_rate")}
    rate = {"Predicted": figure("predicted_rate"), "Actual": figure("actual_rate")}
    # Both losses rise and fall with the day's class rate, so their ratio is drawn.
    losses = {one.day: (one.quality.log_loss, one.quality.base_log_loss) for one in qualities}
    loss = {"Model": {day: own / base if base else None for day, (own, base) in losses.items()}}
    chance, base_rate = _level("Chance", days, 0.5), _level("Base rate", days, 1)
    several = any(len(one.quality.classes) > 2 for one in qualities)
    mean = " The mean over the classes." * several
    lines = partial(_lines, days)
    charts = [
        lines(
            "AUC",
            f"How well the scores rank. Higher is better.{mean}",
            {"AUC": figure("auc")},
            [chance, *_rollbacks(ledger, days)],
            ahead=auc,
        ),
        lines(
            "At the cut-off",
            "Right flags, and positives found.",
            decision,
            ahead=precision,
            shares=True,
        ),
        lines("Average precision", f"Over all cut-offs. Higher is better.{mean}", ranking),
        lines(
            "Log loss",
            "As a share of the base rate's. Lower is better.",
            loss,
            [base_rate],
            shares=True,
        ),
        lines("Predicted against actual rate", "The two should agree.", rate, shares=True),
    ]
    # With many classes and no positive one, some figures do not exist.
    return [chart for chart in charts if chart]


def sparkline(qualities: Sequence[DayQuality]) -> Chart:
    aucs = {one.day: one.quality.auc or 0 for one in qualities}
    # A fixed least range keeps a steady model's line flat.
    low, high = min(aucs.values()), max(aucs.values())
    y = Axis(min(low, high - 0.1), max(high, low + 0.1), ())
    return Chart(
        "AUC by day", "", Axis.of_days(min(aucs), max(aucs)), y, [Series("", _points(aucs))]
    )


def volume_chart(publications: Sequence[Publication]) -> Chart:
    def bars(name: str, mode: str) -> Series:
        points = [(one.day.toordinal(), one.rows) for one in publications if one.mode == mode]
        return Series(name, points, "bars", name.lower())

    return Chart(
        "Volume",
        "Rows scored each day.",
        Axis.of_days(publications[0].day, publications[-1].day),
        Axis.covering([0, 5, *(one.rows for one in publications)]),
        [one for one in (bars("Live", "live"), bars("Backfilled", "backfill")) if one.points],
        [
            (one.day.toordinal(), f"{wording.day(one.day)}\n{wording.counted(one.rows, 'row')}")
            for one in publications
        ],
    )


def drift_chart(publications: Sequence[Publication]) -> Chart:
    days = Axis.of_days(publications[0].day, publications[-1].day)
    column: dict[date, float | None] = {}
    score: dict[date, float | None] = {}
    tips = []
    for one in publications:
        worst = max((d for d in one.drift if d.column is not None), key=severity, default=None)
        own = next((drift for drift in one.drift if drift.column is None), None)
        column[one.day], score[one.day] = (
            min(severity(drift), HIGHEST_DRIFT_SHOWN) if drift else None for drift in (worst, own)
        )
        lines = [
            f"{drift.column or 'Score'}: {wording.decimal(severity(drift), 2)} × its threshold"
            for drift in filter(None, (worst, own))
        ]
        tips.append((one.day.toordinal(), "\n".join([wording.day(one.day), *lines])))
    series = [
        _level("Alert", days, 1, "bad"),
        Series("Score", _points(score), tone="colour-1"),
        Series("Most drifted column", _points(column)),
    ]
    y = Axis.covering([0, 1.2, *column.values(), *score.values()], lambda v: f"{wording.short(v)}×")
    return Chart(
        "Drift", "Distance from the training rows, in thresholds, up to 3.", days, y, series, tips
    )


def severity(drift: Drift) -> float:
    """The distance in thresholds, which makes columns and day sizes comparable."""
    return drift.distance / drift.threshold


def _lines(
    days: Axis,
    title: str,
    note: str,
    figures: Mapping[str, ByDay],
    marks: Sequence[Series] = (),
    *,
    ahead: Mapping[date, Interval] | None = None,
    shares: bool = False,
) -> Chart | None:
    """The first figure is the subject, drawn on top. `ahead` continues it with estimates."""
    figures = {name: by for name, by in figures.items() if set(by.values()) - {None}}
    if not (figures or ahead):
        return None
    write = wording.percent if shares else wording.decimal
    weekly = days.high - days.low > MOST_PLAIN_DAYS
    series, said = list[Series](), defaultdict[date, list[str]](list)
    for index, (name, values) in enumerate(figures.items()):
        tone, means = colour(index), _weekly_means(values)
        if weekly:
            series.append(Series(name, _points(means), tone=f"{tone} bold"))
            series.append(Series("", _points(values), tone=f"{tone} faint"))
        else:
            series.append(Series(name, _points(values), tone=tone))
        for day, value in values.items():
            mean = f" (7-day mean {write(means[day])})" * weekly
            said[day].append(f"{name}: {write(value)}{mean}")
    if ahead:
        series += _estimated(ahead)
        for day, (value, low, high) in ahead.items():
            said[day].append(f"Estimated: {write(value)} ({write(low)} to {write(high)})")
    series = [*marks, *reversed(series)]
    drawn = [value for one in series for _, value in one.points]
    # With no level to read against, an axis that left out zero would make noise look large.
    y = Axis.covering(
        drawn if marks else [0, *drawn], wording.short_percent if shares else wording.short
    )
    tips = [(day.toordinal(), "\n".join([wording.day(day), *said[day]])) for day in sorted(said)]
    return Chart(title, note + " Bold: 7-day mean." * weekly, days, y, series, tips)


def _estimated(ahead: Mapping[date, Interval]) -> list[Series]:
    # The band covers each day's whole width, so that one day alone still shows.
    edges = [(day.toordinal() + side, one) for day, one in ahead.items() for side in (-0.5, 0.5)]
    outline = [(x, one.high) for x, one in edges] + [(x, one.low) for x, one in reversed(edges)]
    return [
        Series("Estimated", [(x, one.value) for x, one in edges], "guide", "colour-0"),
        Series(f"{COVERAGE:.0%} band", outline, "band", "colour-0 faint"),
    ]


def _weekly_means(values: ByDay) -> ByDay:
    means: dict[date, float | None] = {}
    for day in values:
        week = (values.get(day - timedelta(days=age)) for age in range(7))
        known = [value for value in week if value is not None]
        means[day] = fmean(known) if known else None
    return means


def _points(values: ByDay) -> list[Point]:
    """A day without a figure leaves a gap in the line."""
    return [(day.toordinal(), values.get(day)) for day in days_from(min(values), max(values))]


def _level(name: str, days: Axis, value: float, tone: str = "quiet") -> Series:
    return guide(name, (days.low, value), (days.high, value), tone)


def _rollbacks(ledger: Sequence[LedgerEntry], days: Axis) -> list[Series]:
    """Promotions happen most nights and would hide the line, so only rollbacks are marked."""
    at = [entry.day.toordinal() for entry in ledger if entry.action == "rollback"]
    points = [(x, y) for x in at if days.low <= x <= days.high for y in (0.5, 1, None)]
    return [Series("Rollback", points, "guide", "bad")] if points else []
