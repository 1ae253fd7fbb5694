"""The charts of one run: a model's curves, and the normality of its columns."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import linear_regression

from nbpipeline.core.results import Normality, Quality
from nbpipeline.report import wording
from nbpipeline.report.charts import COLOURS, Axis, Chart, Series, colour, guide


def curve_charts(quality: Quality) -> list[Chart]:
    """The curves of the positive class. There are none without one."""
    curves, rate = quality.curves, quality.actual_rate or 0
    highest_rate = max((max(point) for point in curves.calibration), default=1)
    rates = Axis.covering([0, highest_rate], wording.short_percent, "Predicted rate")
    charts = [
        Chart(
            "ROC",
            f"Positives caught. AUC {wording.decimal(quality.auc)}.",
            _shares("False positive rate"),
            _shares(),
            [guide("", (0, 0), (1, 1)), Series("", curves.roc)],
            [(x, _say("Catches {} of positives and {} of others", y, x)) for x, y in curves.roc],
        ),
        Chart(
            "Precision and recall",
            f"Precision. Average {wording.decimal(quality.average_precision)}.",
            _shares("Recall"),
            _shares(),
            [guide("", (0, rate), (1, rate)), Series("", curves.precision_recall)],
            [(x, _say("Precision {} at recall {}", y, x)) for x, y in curves.precision_recall],
        ),
        Chart(
            "Lift",
            "Positives, as a multiple of chance.",
            _shares("Share of rows, highest scores first"),
            Axis.covering([0, 1, *(y for _, y in curves.lift)], lambda y: f"{wording.short(y)}×"),
            [guide("", (0, 1), (1, 1)), Series("", curves.lift)],
            [(x, f"{y:.2f}× in the top {wording.percent(x)}") for x, y in curves.lift],
        ),
        Chart(
            "Calibration",
            "Actual rate. It should follow the diagonal.",
            rates,
            rates,
            [guide("", (0, 0), (rates.high, rates.high)), Series("", curves.calibration)],
            [(x, _say("Predicted {}, actual {}", x, y)) for x, y in curves.calibration],
        ),
    ]
    return [replace(chart, tips=sorted(chart.tips)) for chart in charts if chart.tips]


def probability_plot(title: str, classes: Sequence[Normality]) -> Chart | None:
    """A normal class falls on its straight line. None if no class has points."""
    drawn = [(colour(index), one) for index, one in enumerate(classes[:COLOURS]) if one.expected]
    if not drawn:
        return None
    dots = [
        Series(
            f"{one.label}: {one.verdict}",
            list(zip(one.expected, one.observed, strict=True)),
            "dots",
            tone,
        )
        for tone, one in drawn
    ]
    y = Axis.covering(value for _, one in drawn for value in one.observed)
    x = Axis.covering((z for _, one in drawn for z in one.expected), title="Normal quantile")
    lines = [_normal_line(one, tone, y) for tone, one in drawn if len(set(one.observed)) > 1]
    tip = "\n".join(
        f"{one.label}: skew {wording.decimal(one.skew, 2)}, "
        f"excess kurtosis {wording.decimal(one.excess_kurtosis, 2)}, "
        f"plot correlation {wording.decimal(one.plot_correlation)}"
        for _, one in drawn
    )
    more = len(classes) > COLOURS
    note = f"The first {COLOURS} of {len(classes)} classes." if more else ""
    return Chart(title, note, x, y, [*dots, *lines][::-1], [(0, tip)])


def _normal_line(normality: Normality, tone: str, y: Axis) -> Series:
    """The least-squares line through the points, as far as it stays on the chart."""
    slope, intercept = linear_regression(normality.expected, normality.observed)
    ends = (
        min(max(intercept + slope * z, y.low), y.high)
        for z in (normality.expected[0], normality.expected[-1])
    )
    start, end = (((value - intercept) / slope, value) for value in ends)
    return guide("", start, end, tone)


def _shares(title: str = "") -> Axis:
    return Axis(0, 1, tuple((n / 4, wording.short_percent(n / 4)) for n in range(5)), title)


def _say(sentence: str, *shares: float) -> str:
    return sentence.format(*map(wording.percent, shares))
