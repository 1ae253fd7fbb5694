"""The Box-Cox transform and its relatives as a scikit-learn transformer."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, get_args

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nbpipeline.core import transforms
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.likelihoods import pooled_moments
from nbpipeline.core.numeric.parallel import map_items, map_rows
from nbpipeline.core.settings import TransformName
from nbpipeline.core.summary.histogram import Histogram
from nbpipeline.core.transforms import Transform
from nbpipeline.errors import DataError
from nbpipeline.estimators.inputs import Numbers
from nbpipeline.estimators.levels import Codes, factorize
from nbpipeline.estimators.persistence import Saveable

# A column with no more distinct values than this is fitted exactly; others, to about six digits.
BUCKETS = 4_096
MOST_CLASSES = 100
# Each column of a block costs a dozen NumPy calls, however wide the table.
_FEWEST_BLOCK_ROWS = 8_192


class BoxCox(OneToOneFeatureMixin, TransformerMixin, Saveable):  # type: ignore[misc]
    """Make each column more nearly normal: y = (u^lambda - 1) / lambda, or ln u at lambda 0.

    u is the value over its column's geometric mean, after a stored shift if the training rows
    reach zero or below. Lambda is the likeliest between -5 and 5. Missing cells stay missing, and
    a later value of zero or below is treated as a hundredth of the smallest training value.

    Parameters
    ----------
    method : "box-cox", "yeo-johnson", "log", "sqrt", "reciprocal", "reciprocal-sqrt" or
        "arcsine-sqrt".
    standardize : whether to give each transformed training column mean 0 and variance 1.

    Attributes
    ----------
    lambdas_ : (columns,) the powers; NaN for a column that has none, such as a constant one.
    transforms_ : each column's `Transform`, with its shift and scale.
    mean_, scale_ : (columns,) what standardizing subtracts and divides by.

    Examples
    --------
    >>> BoxCox().fit([[1.0], [10.0], [100.0]]).lambdas_
    array([0.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "method": [StrOptions(set(get_args(TransformName)) - {"auto", "none"})],
        "standardize": ["boolean"],
    }
    transforms_: list[Transform]

    def __init__(self, method: TransformName = "box-cox", *, standardize: bool = True) -> None:
        self.method = method
        self.standardize = standardize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each column's lambda. If `y` holds classes, it makes each class normal on its own.

        Any other `y`, such as a regression's target, is ignored.
        """
        self._validate_params()
        table = Numbers(self, X, reset=True)
        classes, codes = _groups(y, table.rows)
        weights = np.ones(table.rows)

        def fit_column(index: int) -> tuple[Transform, float, float]:
            histogram = Histogram.of(table.column(index), codes, weights, classes, BUCKETS)
            return _fit_histogram(self.method, histogram)

        fitted, means, variances = zip(*map_items(fit_column, range(table.columns)), strict=True)
        self.transforms_ = list(fitted)
        self.lambdas_ = np.array([each.power for each in fitted], dtype=np.float64)
        self.mean_, self.scale_ = np.zeros(table.columns), np.ones(table.columns)
        if self.standardize:
            self.mean_ = np.array(means)
            self.scale_ = np.sqrt([variance or 1.0 for variance in variances])
        return self

    def transform(self, X: Any) -> Floats:
        """(rows, columns) transformed values."""
        check_is_fitted(self)

        def forward(j: int, values: Floats) -> Floats:
            result: Floats = self.transforms_[j].apply(values) - self.mean_[j]
            result /= self.scale_[j]
            return result

        return _by_column(Numbers(self, X, reset=False), forward)

    def inverse_transform(self, X: Any) -> Floats:
        """The values that `transform` takes to X."""
        check_is_fitted(self)

        def backward(j: int, values: Floats) -> Floats:
            return self.transforms_[j].invert(values * self.scale_[j] + self.mean_[j])

        return _by_column(Numbers(self, X, reset=False, named=False), backward)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.transforms_ = [Transform(**fields) for fields in state["transforms_"]]


def _groups(y: Any, rows: int) -> tuple[int, Codes]:
    """The number of classes and each row's; one class if `y` does not hold classes."""
    if y is not None and (labels := _one_column(y)) is not None:
        if len(labels) != rows:
            raise DataError(f"X has {rows} rows, but y has {len(labels)}.")
        classes, codes = factorize(labels)
        measured = classes.dtype.kind == "f" and (classes % 1).any()
        if len(classes) <= min(MOST_CLASSES, rows // 3) and not measured:
            # Unlabelled rows form a class of their own.
            return len(classes) + 1, codes + 1
    return 1, np.zeros(rows, np.intp)


def _one_column(y: Any) -> Any:
    labels = np.asarray(y)
    return labels.ravel() if labels.shape[1:] in ((), (1,)) else None


def _fit_histogram(method: TransformName, histogram: Histogram) -> tuple[Transform, float, float]:
    """The transform, and the mean and variance of the transformed column."""
    classes = list(zip(histogram.means.T, histogram.weights.T, histogram.deviations.T, strict=True))
    transform = transforms.fit(method, [transforms.points_of(buckets) for buckets in classes])
    means, variances = np.transpose([transform.moments(buckets) for buckets in classes])
    mean, variance = pooled_moments(histogram.weights.sum(axis=0), means, variances)
    return transform, float(mean), float(variance)


def _by_column(table: Numbers, function: Callable[[int, Floats], Floats]) -> Floats:
    result = np.empty((table.rows, table.columns), order="F")

    def work(start: int, stop: int) -> None:
        block = table.block(start, stop)
        table.refuse_infinity(np.isinf(block))
        for j in range(table.columns):
            result[start:stop, j] = function(j, block[:, j])

    map_rows(work, table.rows, max(table.block_rows, _FEWEST_BLOCK_ROWS))
    return result
