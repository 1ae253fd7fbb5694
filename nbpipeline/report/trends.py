"""The charts of a pipeline's days."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from statistics import fmean

from nbpipeline.config.calendar import days_from
from nbpipeline.core.results import Drift
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Point, Series, guide
from nbpipeline.store.records import DayQuality, LedgerEntry, Publication

ByDay = Mapping[date, float | None]

# One gross fault would otherwise flatten every other day.
HIGHEST_DRIFT_SHOWN = 3.0
# Over more days than this, a daily line is a thicket, and its weekly mean is drawn over it.
MOST_PLAIN_DAYS = 60


def quality_charts(qualities: Sequence[DayQuality], ledger: Sequence[LedgerEntry]) -> list[Chart]:
    if not qualities:
        return []
    days = Axis.of_days(qualities[0].day, qualities[-1].day)

    def figure(name: str) -> ByDay:
        return {one.day: getattr(one.quality, name) for one in qualities}

    auc = {"AUC": figure("auc")}
    precision = {"Average precision": figure("average_precision"), "Chance": figure("actual_rate")}
    rate = {"Predicted": figure("predicted_rate"), "Actual": figure("actual_rate")}
    marks = [_level("Chance", days, 0.5), *_rollbacks(ledger, days)]
    charts = [
        _lines("AUC", "How well the scores rank. Higher is better.", days, auc, marks),
        _lines("Precision and recall", "Area under the curve. Higher is better.", days, precision),
        _loss_chart(qualities, days),
        _lines(
            "Predicted against actual rate", "The two should agree.", days, rate, as_shares=True
        ),
    ]
    # With many classes and no positive one, some figures do not exist.
    return [chart for chart in charts if chart.path(chart.series[-1])]


def sparkline(aucs: Mapping[date, float]) -> Chart:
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


def _loss_chart(qualities: Sequence[DayQuality], days: Axis) -> Chart:
    """Both losses rise and fall with the day's class rate, so this draws their ratio."""
    losses = {one.day: (one.quality.log_loss, one.quality.base_log_loss) for one in qualities}
    ratios = {day: own / base if base else None for day, (own, base) in losses.items()}
    note = "As a share of the base rate's. Lower is better."
    chart = _lines(
        "Log loss", note, days, {"Model": ratios}, [_level("Base rate", days, 1)], as_shares=True
    )
    tips = [
        (day.toordinal(), f"{wording.day(day)}\nModel: {own:.3f}\nBase rate: {base:.3f}")
        for day, (own, base) in losses.items()
    ]
    return replace(chart, tips=tips)


def _lines(
    title: str,
    note: str,
    days: Axis,
    figures: Mapping[str, ByDay],
    marks: Sequence[Series] = (),
    *,
    as_shares: bool = False,
) -> Chart:
    """The first figure is the subject, drawn on top; the second is what to read it against."""
    tones = ("colour-0", "colour-1")
    write = wording.percent if as_shares else wording.decimal
    tick = wording.short_percent if as_shares else wording.short
    lines = [
        Series(name, _points(values), tone=tone)
        for (name, values), tone in zip(figures.items(), tones, strict=False)
    ]
    tips = [
        (
            day.toordinal(),
            "\n".join(
                [wording.day(day), *(f"{name}: {write(by[day])}" for name, by in figures.items())]
            ),
        )
        for day in next(iter(figures.values()))
    ]
    if len(lines[0].points) > MOST_PLAIN_DAYS:
        daily = [replace(line, name="", tone=f"{line.tone} faint") for line in lines]
        lines = [*map(_weekly_mean, lines), *daily]
        note += " Bold: 7-day mean."
    series = [*marks, *reversed(lines)]
    values = [value for one in series for _, value in one.points]
    # With no level to read against, an axis that left out zero would make noise look large.
    y = Axis.covering(values if marks else [0, *values], tick)
    return Chart(title, note, days, y, series, tips)


def _weekly_mean(line: Series) -> Series:
    points: list[Point] = []
    for end, (x, _) in enumerate(line.points, start=1):
        week = [y for _, y in line.points[max(end - 7, 0) : end] if y is not None]
        points.append((x, fmean(week) if week else None))
    return replace(line, points=points, tone=f"{line.tone} bold")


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
