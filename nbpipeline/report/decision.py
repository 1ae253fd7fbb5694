"""The cut-off in use, why it lies there, and what other cut-offs would do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from nbpipeline.config.resolved import ModelInputs
from nbpipeline.core.results import Quality
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Series, guide
from nbpipeline.store.records import ModelVersion, Publication

if TYPE_CHECKING:
    from nbpipeline.core.model import Model

# The other cut-offs listed are those that first reach these recalls.
RECALLS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class CutOff:
    """`probability` is None where no one probability parts the flagged rows from the others."""

    probability: float | None
    why: str


class OperatingPoint(NamedTuple):
    """What flagging from `cut_off` up does. `workload` is the share of rows flagged."""

    cut_off: float | None
    workload: float
    precision: float | None
    recall: float | None
    in_use: bool = False


def cut_off_of(version: ModelVersion, model: Model, published: Publication | None) -> CutOff:
    decision = ModelInputs.model_validate(version.settings).decision
    if decision.costs and decision.ranks_by_saving:
        miss, alarm = decision.costs.false_negative, decision.costs.false_positive
        why = (
            f"A miss costs {wording.cell(miss)} and a false alarm costs {wording.cell(alarm)} "
            "(decision.costs). A row is flagged when that is expected to save money"
        )
        most = f", up to the {decision.top_k:,} that save most each day" if decision.top_k else ""
        return CutOff(None, f"{why}{most}.")
    if decision.top_k:
        why = f"The {wording.counted(decision.top_k, 'open row')} of highest probability are "
        why += "flagged each day (decision.top_k), so the cut-off is that of the last one in."
        return CutOff(published.lowest_flagged if published else None, why)
    if decision.threshold is not None:
        return CutOff(decision.threshold, "The pipeline file sets it (decision.threshold).")
    if decision.costs:
        miss, alarm = float(decision.costs.false_negative), float(decision.costs.false_positive)
        return CutOff(
            alarm / (alarm + miss),
            f"A miss costs {wording.cell(miss)} and a false alarm costs {wording.cell(alarm)} "
            "(decision.costs), so from here on flagging a row is the cheaper choice.",
        )
    weights = dict(zip(model.classes, model.decision_weights.tolist(), strict=True))
    even = max(weights.values()) < 1.001 * min(weights.values())
    why = "No decision rule is set, so the likeliest class is predicted."
    if not even:
        why = (
            "No decision rule is set, so the classes are weighed as they were balanced: a rare "
            "class is predicted when it is likely enough compared with its usual rate."
        )
    if len(weights) > 2 or model.positive is None:
        return CutOff(None, why)
    probability = 1 - weights[model.positive] / sum(weights.values())
    usual = version.class_rows[model.positive] / sum(version.class_rows.values())
    if abs(probability / usual - 1) < 1e-3:
        why = (
            "No decision rule is set, so the cut-off is the rate in the training rows: any row "
            "that is riskier than the average is flagged."
        )
    return CutOff(probability, why)


def at_cut_off(quality: Quality, positive: str | None = None) -> OperatingPoint | None:
    """What the predictions did, from the confusion matrix. None without a positive class."""
    if (label := positive or quality.curves.label) not in quality.classes or not quality.rows:
        return None
    code = quality.classes.index(label)
    hits, flagged = quality.confusion[code][code], sum(row[code] for row in quality.confusion)
    actual = quality.class_rows[code]
    precision, recall = (hits / whole if whole else None for whole in (flagged, actual))
    return OperatingPoint(None, flagged / quality.rows, precision, recall, in_use=True)


def operating_points(quality: Quality, positive: str | None, own: CutOff) -> list[OperatingPoint]:
    """The cut-off in use among others, from the lightest workload to the heaviest."""
    if not (in_use := at_cut_off(quality, positive)):
        return []
    curve = _curve(quality)
    others = {next((p for p in curve if (p.recall or 0) >= wanted), None) for wanted in RECALLS}
    points = [in_use._replace(cut_off=own.probability), *filter(None, others)]
    return sorted(points, key=lambda point: point.workload)


def workload_chart(quality: Quality, points: list[OperatingPoint]) -> Chart | None:
    if not (curve := _curve(quality)):
        return None
    in_use = next(point.workload for point in points if point.in_use)
    # With a rare class, everything of interest happens in the first few percent of the rows.
    reach = max(3 * in_use, 5 * (quality.actual_rate or 0))
    x = Axis.covering([0, min(reach, 1)], wording.short_percent, "Share of rows flagged")
    curve = [point for point in curve if point.workload <= x.high]
    series = [
        guide("In use", (in_use, 0), (in_use, 1)),
        Series("Recall", [(one.workload, one.recall) for one in curve], tone="colour-1"),
        Series("Precision", [(one.workload, one.precision) for one in curve]),
    ]
    tip = "Cut-off {}\nFlags {} of rows\nPrecision {}\nRecall {}"
    tips = [(one.workload, tip.format(*map(wording.percent, one[:4]))) for one in curve]
    note = f"Flagging {wording.shorten(quality.curves.label)}, on the held-out rows."
    return Chart("Precision and recall by workload", note, x, Axis.of_shares(), series, tips)


def _curve(quality: Quality) -> list[OperatingPoint]:
    curves = quality.curves
    points = zip(curves.cut_offs, curves.lift, curves.precision_recall, strict=False)
    return [
        OperatingPoint(cut_off, share, precision, recall)
        for cut_off, (share, _), (recall, precision) in points
    ]
