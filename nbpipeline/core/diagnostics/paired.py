"""The difference between two models' figures on the same rows, with an interval.

Each figure comes with every row's influence on it: w d(figure)/dw, where w is the row's weight.
The influences sum to zero, and the sum of their squares estimates the figure's variance. Summing
them within a cluster first allows for rows that are not independent (Cameron and Miller, "A
Practitioner's Guide to Cluster-Robust Inference", 2015).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nbpipeline.core.numeric.arrays import Floats, Integers, Mask

# Neighbouring days are alike, so they are joined into runs, but never into fewer than this.
FEWEST_RUNS = 10


class Statistic(NamedTuple):
    value: float
    influence: Floats


class _Ties:
    """The positive and the negative weight at each distinct score, from the lowest up."""

    def __init__(self, scores: Floats, positive: Mask, weights: Floats) -> None:
        self.rank = np.unique(scores, return_inverse=True)[1]
        self.hits = np.bincount(self.rank, weights * positive)
        self.misses = np.bincount(self.rank, weights * ~positive)


def mean(values: Floats, weights: Floats) -> Statistic:
    shares = weights / weights.sum()
    value = float(shares @ values)
    return Statistic(value, shares * (values - value))


def auc(scores: Floats, positive: Mask, weights: Floats) -> Statistic:
    """ROC AUC. The influences are DeLong's: each row's share of rightly ordered pairs, centred."""
    ties = _Ties(scores, positive, weights)
    hits, misses = ties.hits / ties.hits.sum(), ties.misses / ties.misses.sum()
    misses_below, hits_above = np.cumsum(misses) - misses / 2, 1 - np.cumsum(hits) + hits / 2
    value = float(hits @ misses_below)
    of_hit = (misses_below - value) / ties.hits.sum()
    of_miss = (hits_above - value) / ties.misses.sum()
    return Statistic(value, weights * np.where(positive, of_hit[ties.rank], of_miss[ties.rank]))


def average_precision(scores: Floats, positive: Mask, weights: Floats) -> Statistic:
    """The mean, over the positive rows, of the precision among the rows that score as high.

    A row moves it in two ways: as one of those positives, and through the precision at every
    positive that scores no higher than it does.
    """
    ties = _Ties(scores, positive, weights)
    found, taken = (np.cumsum(part[::-1])[::-1] for part in (ties.hits, ties.hits + ties.misses))
    precision, shares = found / taken, ties.hits / found[0]
    value = float(shares @ precision)
    of_hit = (precision - value) / found[0] + np.cumsum(shares * (1 - precision) / taken)
    of_miss = -np.cumsum(shares * precision / taken)
    return Statistic(value, weights * np.where(positive, of_hit[ties.rank], of_miss[ties.rank]))


def one_against_rest(
    figure: Callable[[Floats, Mask, Floats], Statistic],
    probabilities: Floats,
    labels: Integers,
    weights: Floats,
    classes: list[int],
) -> Statistic:
    """The mean of a ranking figure over these classes, each against all others."""
    value, influence = 0.0, np.zeros(len(labels))
    for code in classes:
        own = figure(probabilities[:, code], labels == code, weights)
        value, influence = value + own.value, influence + own.influence
    return Statistic(value / len(classes), influence / len(classes))


class Clusters:
    """Which rows share a day, and which share an id.

    `training_rows` is how many rows the models learnt from. What a model learnt by chance stays
    with it on all the rows that it scores, so the rows cannot show that noise. It is allowed for
    as Nadeau and Bengio do ("Inference for the Generalization Error", 2003): the variance grows by
    tested / training rows. That share stops at 1, since by then the window has been renewed.
    """

    def __init__(self, days: Integers, ids: Integers, training_rows: float) -> None:
        distinct, day = np.unique(days, return_inverse=True)
        runs = len(distinct) // max(1, len(distinct) // FEWEST_RUNS)
        self._runs = day * runs // len(distinct)
        self._ids = np.unique(ids, return_inverse=True)[1]
        self._both = np.unique(self._ids * runs + self._runs, return_inverse=True)[1]
        self._inflation = 1 + min(1.0, len(days) / training_rows)

    def margin(self, influence: Floats, confidence: float) -> float:
        """Half the width of the interval.

        With two ways of clustering, the variance is V(runs) + V(ids) - V(both). Each part gets the
        t quantile of its own number of clusters, and the sum is never less than either alone.
        """
        by_run, by_id, by_both = (
            _squared_margin(influence, clusters, confidence)
            for clusters in (self._runs, self._ids, self._both)
        )
        return math.sqrt(self._inflation * max(by_run + by_id - by_both, by_run, by_id))


def _squared_margin(influence: Floats, clusters: Integers, confidence: float) -> float:
    """By the jackknife, which stays honest when a few clusters hold most of the rows."""
    sizes = np.bincount(clusters)
    if (count := len(sizes)) < 2:
        return 0.0
    left_out = np.bincount(clusters, influence) / (1 - sizes / len(clusters))
    variance = (count - 1) / count * (left_out @ left_out)
    return float(variance * stdtrit(count - 1, (1 + confidence) / 2) ** 2)
