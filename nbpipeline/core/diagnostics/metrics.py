"""A model's quality on labelled, weighted rows, and the paired comparison of two models."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, totals_by
from nbpipeline.core.results import Curves, Quality

# The probability that a loss is charged at when the model gave the true class less.
SMALLEST_PROBABILITY = 1e-15
CURVE_POINTS = 100
CALIBRATION_BINS = 10
# A year of these records is read for one page, so several classes share the room.
CURVED_CLASSES, CLASS_CURVE_POINTS = 12, 25


class LossGap(NamedTuple):
    """Two mean log losses, and the standard errors by which `a` exceeds `b` on the same rows."""

    a: float
    b: float
    z: float


class _Ranking:
    """The positive and negative weight at or above each distinct score, from the highest down."""

    def __init__(self, scores: Floats, positive: Mask, weights: Floats) -> None:
        order = np.argsort(-scores)
        scores, positive, weights = scores[order], positive[order], weights[order]
        ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
        self.hits, self.misses, self.expected = (
            np.append(0.0, np.cumsum(weights * part)[ends])
            for part in (positive, ~positive, scores)
        )
        self.cut_offs = scores[ends]
        self.taken = self.hits + self.misses
        self.recall = self.hits / self.hits[-1]
        self.auc = float(np.trapezoid(self.recall, self.misses / self.misses[-1]))
        self.average_precision = float(np.diff(self.recall) @ (self.hits[1:] / self.taken[1:]))
        # The standard error of the Mann-Whitney statistic when the scores know nothing.
        some, others = _effective_rows(weights[positive]), _effective_rows(weights[~positive])
        self.chance_error = math.sqrt((some + others + 1) / (12 * some * others))

    def curves(self, label: str, points: int) -> Curves:
        share, false_alarms = self.taken / self.taken[-1], self.misses / self.misses[-1]
        # Even steps along the ROC curve keep the detail where rare positives are found.
        at = _steps(self.recall + false_alarms, points)
        found = at[1:]
        edges = _steps(share, CALIBRATION_BINS)
        sizes = np.diff(self.taken[edges])
        predicted, actual = (np.diff(part[edges]) / sizes for part in (self.expected, self.hits))
        return Curves(
            label=label,
            auc=self.auc,
            average_precision=self.average_precision,
            ks=float(np.abs(self.recall - false_alarms).max()),
            cut_offs=self.cut_offs[found - 1].tolist(),
            roc=_points(false_alarms[at], self.recall[at]),
            precision_recall=_points(self.recall[found], self.hits[found] / self.taken[found]),
            lift=_points(share[found], self.recall[found] / share[found]),
            calibration=_points(predicted[::-1], actual[::-1]),
        )


def quality(
    classes: Sequence[str],
    positive: str | None,
    labels: pa.Array,
    probabilities: Floats,
    predicted: Integers,
    base_rates: Floats,
    weights: Floats | None = None,
    rows: Floats | None = None,
) -> Quality:
    """How well (rows, classes) `probabilities` and `predicted` class indices fit the `labels`.

    With over two classes, the AUC and average precision are means of each class against the rest.
    A label that the model lacks becomes a further class, of probability zero. The `weights` say
    how much each row matters. The counts ignore them, and follow how many `rows` each stands for.
    """
    names = (*classes, *sorted(set(pc.unique(labels).to_pylist()) - set(classes)))
    codes = _codes(labels, names)
    weights = np.ones(len(codes)) if weights is None else np.asarray(weights, dtype=np.float64)
    rows = np.ones(len(codes)) if rows is None else rows
    if not (counted := weights > 0).all():
        codes, weights, rows = codes[counted], weights[counted], rows[counted]
        probabilities, predicted = probabilities[counted], predicted[counted]
    size = len(names)
    confusion = np.bincount(codes * size + predicted, rows, size * size).reshape(size, size)
    class_rows, class_weights = confusion.sum(axis=1), totals_by(codes, weights, size)

    target = None if positive is None else names.index(positive)
    judged = [target] if target is not None and len(classes) == 2 else range(len(classes))
    ranked = [code for code in judged if class_rows[code] > 0 and np.count_nonzero(class_rows) > 1]
    commonest = sorted(ranked, key=lambda code: -class_rows[code]) if target is None else []
    # Every class's ranking together would take several times the memory of the probabilities.
    figures, rankings = [], {}
    for code in ranked:
        ranking = _Ranking(probabilities[:, code], codes == code, weights)
        figures.append((ranking.auc, ranking.chance_error, ranking.average_precision))
        if code == target or code in commonest[:CURVED_CLASSES]:
            rankings[code] = ranking
    auc = auc_z = average_precision = predicted_rate = actual_rate = None
    if figures:
        aucs, errors, precisions = np.transpose(figures)
        auc, average_precision = float(aucs.mean()), float(precisions.mean())
        # A class of three rows says little about chance, so it must not drown the others.
        auc_z = float(((aucs - 0.5) / errors**2).sum() / (1 / errors).sum())
    if target is not None and len(codes):
        predicted_rate = _mean(probabilities[:, target], weights)
        actual_rate = class_weights[target] / class_weights.sum()
    return Quality(
        rows=float(rows.sum()),
        classes=names,
        class_rows=class_rows.tolist(),
        auc=auc,
        auc_z=auc_z,
        average_precision=average_precision,
        log_loss=_mean(_losses(probabilities, codes), weights),
        base_log_loss=_mean(
            _losses(np.tile(base_rates, (size, 1)), np.arange(size)), class_weights
        ),
        predicted_rate=predicted_rate,
        actual_rate=actual_rate,
        confusion=tuple(map(tuple, confusion.tolist())),
        curves=rankings[target].curves(names[target], CURVE_POINTS)
        if target is not None and target in rankings
        else Curves(),
        class_curves=[
            rankings[code].curves(names[code], CLASS_CURVE_POINTS)
            for code in commonest[:CURVED_CLASSES]
        ],
    )


def loss_gap(
    classes_a: Sequence[str],
    probabilities_a: Floats,
    classes_b: Sequence[str],
    probabilities_b: Floats,
    labels: pa.Array,
    weights: Floats | None = None,
) -> LossGap:
    """Compare two models, whose classes may differ, row by row: each row's difficulty cancels."""
    weights = np.ones(len(labels)) if weights is None else weights
    losses_a = _losses(probabilities_a, _codes(labels, classes_a))
    losses_b = _losses(probabilities_b, _codes(labels, classes_b))
    a, b = _mean(losses_a, weights), _mean(losses_b, weights)
    if np.count_nonzero(weights) < 2:
        return LossGap(a, b, 0.0)
    error = np.linalg.norm(weights * (losses_a - losses_b - (a - b))) / weights.sum()
    # The floor keeps rounding between equal models from looking like a difference.
    return LossGap(a, b, (a - b) / max(float(error), 1e-9))


def _codes(labels: pa.Array, classes: Sequence[str]) -> Integers:
    """Each label's index in `classes`, or one past the end."""
    found = pc.index_in(labels, pa.array(classes, pa.string())).fill_null(len(classes))
    return np.asarray(found, dtype=np.intp)


def _losses(probabilities: Floats, codes: Integers) -> Floats:
    known = codes < probabilities.shape[1]
    given = probabilities[np.arange(len(codes)), codes * known] * known
    losses: Floats = -np.log(np.maximum(given, SMALLEST_PROBABILITY))
    return losses


def _mean(values: Floats, weights: Floats) -> float:
    total = weights.sum()
    return float((values * weights).sum() / total) if total else math.nan


def _effective_rows(weights: Floats) -> float:
    """Kish's size: how many equally weighted rows would be as informative."""
    return float(weights.sum() ** 2 / (weights * weights).sum())


def _steps(rising: Floats, count: int) -> Integers:
    return np.unique(rising.searchsorted(np.linspace(0, rising[-1], count + 1)))


def _points(x: Floats, y: Floats) -> tuple[tuple[float, float], ...]:
    return tuple(zip(x.round(6).tolist(), y.round(6).tolist(), strict=True))
