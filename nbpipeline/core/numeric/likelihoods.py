"""The formulas of the five families. The estimators and the model's terms both use these.

Classes run along the first axis of every array.
"""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats, ratio
from nbpipeline.core.settings import MEstimate

# Laplace's pseudo-count (one for all levels, or one for each), or the m-estimate.
Smoothing = float | Floats | MEstimate

# Stands for log 0. Its exponential is exactly 0, yet sums and differences of it stay numbers.
IMPOSSIBLE = -1e4

# A class whose variance is below this share of the column's has, in effect, a single value.
_SINGLE_VALUE = 1e-9
# Such a class is given this share of the column's range as its standard deviation.
_SINGLE_VALUE_WIDTH = 0.005
_ROUNDING = 1e-13


def log_probabilities(counts: Floats, smoothing: Smoothing, levels: int | None = None) -> Floats:
    """log P(level | class) from (classes, levels) counts: the categorical and multinomial model.

    Laplace gives (count + a) / (total + a levels), the m-estimate (count + m p) / (total + m).
    `levels` is the number of levels when `counts` leaves out empty ones.
    """
    levels = levels or max(counts.shape[-1], 1)
    return _log_share(counts, counts.sum(axis=-1, keepdims=True), smoothing, levels)


def complement_weights(counts: Floats, smoothing: Smoothing, norm: bool = False) -> Floats:
    """-log P(feature | any other class), from (classes, features) counts (Rennie et al., 2003).

    The family's score is the weighted sum alone, without a prior. `norm` makes each class's
    weights sum to one.
    """
    weights = -log_probabilities(counts.sum(axis=0) - counts, smoothing)
    if norm:
        return ratio(weights, weights.sum(axis=1, keepdims=True))
    return weights


def bernoulli_log_probabilities(
    present: Floats, totals: Floats, smoothing: Smoothing
) -> tuple[Floats, Floats]:
    """log P(present | class) and log P(absent | class), each (classes, features).

    `totals` counts the rows where the feature is known: (classes,) or (classes, features).
    A given `p` of the m-estimate is the prior probability of presence.
    """
    totals = totals.reshape(len(totals), -1)
    for_absence = smoothing
    if isinstance(smoothing, MEstimate) and smoothing.p is not None:
        for_absence = smoothing.model_copy(update={"p": 1 - smoothing.p})
    absent = np.maximum(totals - present, 0.0)
    return _log_share(present, totals, smoothing, 2), _log_share(absent, totals, for_absence, 2)


def _log_share(counts: Floats, totals: Floats, smoothing: Smoothing, levels: int) -> Floats:
    if isinstance(smoothing, MEstimate):
        share = 1 / levels if smoothing.p is None else smoothing.p
        counts, totals = counts + smoothing.m * share, totals + smoothing.m
    else:
        counts, totals = counts + smoothing, totals + np.mean(smoothing) * levels
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = counts / totals
        if not totals.all():
            shares = np.where(totals > 0, shares, 1 / levels)
        return np.maximum(np.log(shares, out=shares), IMPOSSIBLE, out=shares)


def pooled_moments(counts: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and variance (ddof 0) of the groups along the first axis, taken together."""
    totals = counts.sum(axis=0)
    shares = counts / np.where(totals > 0, totals, 1.0)
    # Measured from the largest group's mean, equal means give a spread of exactly zero.
    anchor = np.take_along_axis(means, counts.argmax(axis=0, keepdims=True), axis=0)[0]
    mean = anchor + (shares * (means - anchor)).sum(axis=0)
    return mean, (shares * (variances + (means - mean) ** 2)).sum(axis=0)


def normal_curves(
    counts: Floats, means: Floats, variances: Floats, ranges: Floats | float
) -> tuple[Floats, Floats]:
    """Means and variances that are safe to score with, each (classes,) or (classes, columns).

    `ranges` is each column's largest value less its smallest. A column is judged by its own spread,
    so units never matter. A class with a single value gets a narrow curve, and a class with no
    value the whole column's. A constant column gets variance 0, which means no evidence.
    """
    means, variances = np.where(counts > 0, means, 0.0), np.where(counts > 0, variances, 0.0)
    mean, total = pooled_moments(counts, means, variances)
    _, within = pooled_moments(counts, np.zeros_like(means), variances)
    rounding = (_ROUNDING * np.abs(means).max(axis=0)) ** 2
    single = variances <= np.maximum(_SINGLE_VALUE * within, rounding)
    narrow = np.minimum((_SINGLE_VALUE_WIDTH * ranges) ** 2, total)
    variances = np.where(single, np.maximum(narrow, variances), variances)
    variances = np.where(counts > 0, variances, total)
    return np.where(counts > 0, means, mean), np.where(total > rounding, variances, 0.0)


def gaussian_coefficients(variances: Floats) -> tuple[Floats, Floats]:
    """The log density is peak - curvature (x - mean)^2. Both are zero at variance 0."""
    spread = variances > 0
    safe = np.where(spread, variances, 1.0)
    return -0.5 * np.log(2 * np.pi * safe) * spread, 0.5 / safe * spread
