"""A comparison as one HTML file that needs no server and no network."""

from collections.abc import Callable, Sequence

from nbpipeline.comparing.results import DayFigures, FileComparison
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Point, Series, colour, guide
from nbpipeline.report.rendering import render_page


def render(found: FileComparison) -> str:
    return render_page(
        "comparison", root=None, found=found, by_day=_day_charts(found), curves=_curve_charts(found)
    )


def _lines(found: FileComparison, points: Sequence[Sequence[Point]]) -> list[Series]:
    """The baseline is drawn first, so that the candidate lies on top."""
    return [
        Series(found.baseline, points[1], tone=colour(1)),
        Series(found.candidate, points[0], tone=colour(0)),
    ]


def _day_charts(found: FileComparison) -> list[Chart]:
    if len(found.days) < 2:
        return []
    days = Axis.of_days(found.days[0].day, found.days[-1].day)

    def chart(title: str, note: str, pair: Callable[[DayFigures], Sequence[float | None]]) -> Chart:
        points = [[(one.day.toordinal(), pair(one)[side]) for one in found.days] for side in (0, 1)]
        tips = [
            (
                one.day.toordinal(),
                f"{wording.day(one.day)}: {' against '.join(map(wording.decimal, pair(one)))}",
            )
            for one in found.days
        ]
        y = Axis.covering(value for line in points for _, value in line)
        return Chart(title, note, days, y, _lines(found, points), tips)

    shares = [(one.day.toordinal(), one.changed / one.rows) for one in found.days]
    return [
        chart("AUC by day", "Higher is better.", lambda one: one.auc),
        chart("Log loss by day", "Lower is better.", lambda one: one.log_loss),
        Chart(
            "Decisions that change",
            "As a share of the day's rows.",
            days,
            Axis.covering([0, 0.01, *(share for _, share in shares)], wording.short_percent),
            [Series("", shares, "bars")],
        ),
    ]


def _curve_charts(found: FileComparison) -> list[Chart]:
    def chart(name: str, title: str, note: str, x_title: str, diagonal: str = "") -> Chart:
        points = [getattr(quality.curves, name) for quality in found.qualities]
        top = max(max(point) for line in points for point in line)
        x = Axis.covering([0, top], wording.short_percent, x_title)
        guides = [guide(diagonal, (0, 0), (x.high, x.high))] if diagonal else []
        y = Axis.covering([0, top], wording.short_percent)
        return Chart(title, note, x, y, [*guides, *_lines(found, points)])

    if not found.qualities[0].curves.roc:
        return []
    return [
        chart("roc", "ROC curve", "The share of positives found.", "False alarms", "Chance"),
        chart(
            "precision_recall", "Precision", "The share of flagged rows that are right.", "Recall"
        ),
        chart("calibration", "Calibration", "The actual rate.", "Predicted rate", "Ideal"),
    ]
