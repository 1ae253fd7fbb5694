"""The charts of one run: a model's curves, and the normality of its columns."""

from collections.abc import Sequence
from operator import itemgetter
from statistics import linear_regression

from nbpipeline.core.results import Normality, Quality
from nbpipeline.report import wording
from nbpipeline.report.charts import COLOURS, Axis, Chart, Series, colour, guide


def curve_charts(quality: Quality, positive: str | None) -> list[Chart]:
    """The curves of the positive class, or a line for each of the commonest classes."""
    own = quality.curves
    if own.roc and not own.label:
        # A record of store format 1 has only the figures of all classes together.
        figures = {"auc", "average_precision"} if len(quality.classes) == 2 else set()
        own = own.model_copy(update={"label": positive, **quality.model_dump(include=figures)})
    drawn = [own] if own.roc else quality.class_curves[:COLOURS]
    if not drawn:
        return []

    def chart(
        title: str, note: str, axes: tuple[Axis, Axis], curve: str, figure: str, tip: str
    ) -> Chart:
        series, lines = [], []
        for index, one in enumerate(drawn):
            name, points = (
                wording.shorten(one.label),
                sorted(getattr(one, curve), key=itemgetter(0)),
            )
            shown = f"{name}: {wording.decimal(getattr(one, figure))}" if figure else name
            series.append(Series(shown, points, tone=colour(index)))
            lines.append((name, points))
        tips = [(x, _tip(tip, x, lines)) for x in sorted({x for x, _ in lines[0][1]})]
        return Chart(title, note, *axes, [*chance[curve], *reversed(series)], tips)

    highest_rate = max(rate for one in drawn for point in one.calibration for rate in point)
    rates = Axis.covering([0, highest_rate], wording.short_percent, "Predicted rate")
    lifts = [0, 1, *(y for one in drawn for _, y in one.lift)]
    rate, shares = quality.actual_rate, Axis.of_shares()
    chance = {
        "roc": [guide("", (0, 0), (1, 1))],
        "precision_recall": [guide("", (0, rate), (1, rate))] if rate else [],
        "lift": [guide("", (0, 1), (1, 1))],
        "calibration": [guide("", (0, 0), (rates.high, rates.high))],
    }
    return [
        chart(
            "ROC",
            "Share of the class caught, and its AUC.",
            (Axis.of_shares("False positive rate"), shares),
            "roc",
            "auc",
            "{name}: catches {y_share}, and {x} of the others",
        ),
        chart(
            "Precision and recall",
            "Precision, and its average.",
            (Axis.of_shares("Recall"), shares),
            "precision_recall",
            "average_precision",
            "{name}: precision {y_share} at recall {x}",
        ),
        chart(
            "Lift",
            "The class's rate, as a multiple of chance.",
            (
                Axis.of_shares("Share of rows, highest scores first"),
                Axis.covering(lifts, lambda y: f"{wording.short(y)}×"),
            ),
            "lift",
            "",
            "{name}: {y:.2f}× in the top {x}",
        ),
        chart(
            "Calibration",
            "Actual rate. It should follow the diagonal.",
            (rates, rates),
            "calibration",
            "",
            "{name}: predicted {x}, actual {y_share}",
        ),
    ]


def probability_plot(title: str, classes: Sequence[Normality]) -> Chart | None:
    """A normal class falls on its straight line. None if no class has points."""
    drawn = [(colour(index), one) for index, one in enumerate(classes[:COLOURS]) if one.expected]
    if not drawn:
        return None
    dots = [
        Series(
            f"{wording.shorten(one.label)}: {one.verdict}",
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


def _tip(sentence: str, at: float, lines: Sequence[tuple[str, list[tuple[float, float]]]]) -> str:
    """The sentence for each line's point that is nearest to `at`."""
    said = []
    for name, points in lines:
        x, y = min(reversed(points), key=lambda point: abs(point[0] - at))
        said.append(
            sentence.format(name=name, x=wording.percent(x), y=y, y_share=wording.percent(y))
        )
    return "\n".join(said)
