"""Gaussian naive Bayes: one normal curve for each class and column."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nbpipeline.core.model.terms.curve import FARTHEST
from nbpipeline.core.numeric import likelihoods
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.errors import ConfigError
from nbpipeline.estimators.families.base import NOT_NEGATIVE, Family, Scorer, log_priors
from nbpipeline.estimators.families.gaussian_kernels import accumulate, score
from nbpipeline.estimators.inputs import Numbers
from nbpipeline.estimators.levels import Codes


class GaussianNB(Family):
    """Naive Bayes for measurements. Missing cells are skipped, and units never matter.

    Parameters
    ----------
    priors : (classes,) probabilities, default: each class's share of the rows.
    var_smoothing : if given, this share of the widest column's variance is added to every variance,
        as in scikit-learn. By default only a class with a single value has its variance raised.

    Attributes
    ----------
    theta_, var_ : (classes, columns) means and variances. A column of variance 0 is ignored.
    classes_, class_count_, class_prior_, epsilon_ : as in scikit-learn.

    Examples
    --------
    >>> GaussianNB().fit([[1.0], [2.0], [7.0], [9.0]], ["a", "a", "b", "b"]).predict([[6.0]])
    array(['b'], dtype='<U1')
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "priors": ["array-like", None],
        "var_smoothing": [NOT_NEGATIVE, None],
    }
    # Weight, mean and variance, stacked: (3, classes, columns).
    _moments: Floats
    _unweighted: Floats
    _extremes: Floats

    def __init__(
        self, *, priors: ArrayLike | None = None, var_smoothing: float | None = None
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _read(self, X: Any, *, reset: bool) -> Numbers:
        return Numbers(self, X, reset=reset)

    def _learn(self, table: Numbers, codes: Codes, weights: Floats | None, *, first: bool) -> None:
        size = len(self.classes_)
        moments, extremes, class_count = _measure(table, codes, weights, size)
        # scikit-learn takes the widest column's variance without the weights.
        unweighted = moments if weights is None else _measure(table, codes, None, size)[0]
        if not first:
            moments = _merged([self._moments, moments])
            unweighted = _merged([self._unweighted, unweighted])
            extremes = _outermost([self._extremes, extremes])
        self._moments, self._unweighted, self._extremes = moments, unweighted, extremes
        self.class_count_ = self.class_count_ + class_count
        self.class_prior_ = self._priors(self.priors)
        if abs(self.class_prior_.sum() - 1) > 1e-5:
            raise ConfigError(f"The sum of the priors should be 1, not {self.class_prior_.sum()}.")

        counts, means, variances = moments
        ranges = np.maximum(extremes[1] - extremes[0], 0)
        self.theta_, self.var_ = likelihoods.normal_curves(counts, means, variances, ranges)
        self.epsilon_ = 0.0
        if self.var_smoothing:
            self.epsilon_ = self.var_smoothing * likelihoods.pooled_moments(*unweighted)[1].max()
            self.var_ = np.where(counts > 0, variances, self.var_) + self.epsilon_

    def _scorer(self, table: Numbers) -> Scorer:
        peaks, curvatures = likelihoods.gaussian_coefficients(self.var_)
        priors = log_priors(self.class_prior_)

        def write(start: int, stop: int, joint: Floats) -> None:
            block = table.block(start, stop)
            if not score(block, priors, self.theta_, peaks, curvatures, joint):
                table.refuse_infinity(np.isinf(block))
                block = block.clip(-FARTHEST, FARTHEST)
                score(block, priors, self.theta_, peaks, curvatures, joint)

        return write


def _measure(
    table: Numbers, codes: Codes, weights: Floats | None, classes: int
) -> tuple[Floats, Floats, Floats]:
    """The moments, each column's least and greatest value, and each class's weight."""

    def tally(blocks: Iterator[tuple[int, int]]) -> tuple[Floats, Floats, Floats]:
        sums = np.zeros((classes, 4, table.columns))
        extremes = np.full((2, table.columns), [[np.inf], [-np.inf]])
        totals = np.zeros(classes)
        for start, stop in blocks:
            block = table.block(start, stop)
            each = np.ones(stop - start) if weights is None else weights[start:stop]
            accumulate(block, codes[start:stop], each, sums, extremes, totals)
        table.refuse_infinity((extremes[0] == -np.inf) | (extremes[1] == np.inf))
        counts, gaps, squares, origins = sums.transpose(1, 0, 2)
        divisors = np.where(counts > 0, counts, 1.0)
        means = origins + gaps / divisors
        variances = np.maximum(squares / divisors - (gaps / divisors) ** 2, 0.0)
        return np.array([counts, means, variances]), extremes, totals

    moments, extremes, totals = zip(*table.tallies(tally, classes), strict=True)
    return _merged(list(moments)), _outermost(list(extremes)), np.sum(totals, axis=0)


def _merged(parts: list[Floats]) -> Floats:
    if len(parts) == 1:
        return parts[0]
    counts, means, variances = np.stack(parts, axis=1)
    return np.array([counts.sum(axis=0), *likelihoods.pooled_moments(counts, means, variances)])


def _outermost(parts: list[Floats]) -> Floats:
    lowest, highest = np.stack(parts, axis=1)
    return np.array([lowest.min(axis=0), highest.max(axis=0)])
