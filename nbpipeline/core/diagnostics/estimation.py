"""Quality before the labels arrive, estimated from calibrated scores.

If the probabilities are right, a row of probability p is worth p positives and 1 - p negatives,
and any figure can be computed from those expected counts. The method is known as confidence-based
performance estimation. It follows a change in who is scored. It cannot see a change in how the
outcome follows from the columns, because the scores then stay as they were.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, ratio, totals_by
from nbpipeline.core.results import QualityEstimate

# Rows are counted in bins of the log odds, so a day of any size takes the same memory.
_BINS, _WIDEST = 1024, 16.0
_MOST_CLASSES = 20


class QualityEstimator:
    """Takes a day's published scores, batch by batch."""

    def __init__(self, classes: Sequence[str], positive: str | None) -> None:
        self._positive = positive
        # As in the measured figure, over two classes give the mean of each against the rest.
        ranked = [f"probability_{label}" for label in classes] if len(classes) > 2 else None
        self._columns = (ranked or ["probability"]) if len(classes) <= _MOST_CLASSES else []
        self._bins = np.zeros((len(self._columns), 2, _BINS))
        # The flagged rows, the positives expected among them, and the variance of that number.
        self._flagged = np.zeros(3)
        self._expected = 0.0
        self.lowest_flagged: float | None = None

    def add(self, scores: pa.Table) -> None:
        for bins, column in zip(self._bins, self._columns, strict=True):
            probability = scores[column].to_numpy()
            with np.errstate(divide="ignore"):
                log_odds = np.log(probability / (1 - probability)).clip(-_WIDEST, _WIDEST)
            places = ((log_odds + _WIDEST) * ((_BINS - 1) / (2 * _WIDEST))).astype(np.intp)
            bins += np.bincount(places, minlength=_BINS), totals_by(places, probability, _BINS)
        if self._positive is None:
            return
        self._expected += float(scores["probability"].to_numpy().sum())
        is_flagged = pc.is_in(scores["prediction"], pa.array([self._positive]))
        if len(flagged := scores["probability"].filter(is_flagged).to_numpy()):
            self._flagged += len(flagged), flagged.sum(), flagged @ (1 - flagged)
            earlier = 1.0 if self.lowest_flagged is None else self.lowest_flagged
            self.lowest_flagged = min(earlier, float(flagged.min()))

    def estimate(self) -> QualityEstimate:
        rankings = [_ranking(*bins) for bins in self._bins if 0 < bins[1].sum() < bins[0].sum()]
        figures: dict[str, float] = {}
        if rankings:
            aucs, variances, precisions = np.transpose(rankings)
            figures |= {
                "auc": aucs.mean(),
                "auc_error": np.sqrt(variances.sum()) / len(aucs),
                "average_precision": precisions.mean(),
            }
        rows, hits, variance = self._flagged
        if rows and self._expected:
            figures |= {
                "precision": hits / rows,
                "precision_error": np.sqrt(variance) / rows,
                "recall": hits / self._expected,
            }
        return QualityEstimate(**figures)


def _ranking(rows: Floats, positives: Floats) -> tuple[float, float, float]:
    """Return the expected AUC, its variance over the labels' draws, and the average precision.

    The variance is the delta method's: a row that turns positive moves the AUC by
    (negatives below it / N - AUC) / P - (positives above it / P - AUC) / N.
    """
    negatives = rows - positives
    all_positives, all_negatives = positives.sum(), negatives.sum()
    below = (negatives.cumsum() - negatives / 2) / all_negatives
    above = 1 - (positives.cumsum() - positives / 2) / all_positives
    auc = positives @ below / all_positives
    influence = (below - auc) / all_positives - (above - auc) / all_negatives
    variance = ratio(positives * negatives, rows) @ influence**2
    precision = ratio(positives[::-1].cumsum(), rows[::-1].cumsum())
    return float(auc), float(variance), float(positives[::-1] @ precision / all_positives)
