"""Categorical naive Bayes: one table of level counts for each column."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_array, validate_data

from nbpipeline.core.numeric import likelihoods
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.parallel import BLOCK_ROWS, kernel, map_items
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.estimators import levels
from nbpipeline.estimators.families.base import DiscreteFamily, Scorer
from nbpipeline.estimators.inputs import column_name, is_frame, is_matrix
from nbpipeline.estimators.levels import Codes, Levels

# Whole numbers from zero are codes, whose gaps count as levels, if they are this small or dense.
FEW_CODES = 32
CODES_PER_LEVEL = 4
# Up to here, looking up each cell costs less than first finding the distinct ones.
_FEW_ROWS = 500


class _Categories:
    """A table of categories of any type. NaN and null are missing."""

    block_rows = BLOCK_ROWS

    def __init__(self, estimator: Any, X: Any, *, reset: bool) -> None:
        self._estimator = estimator
        self.data = X
        if not (is_matrix(X) or is_frame(X)):
            # NumPy would turn the numbers of a list with any text in it into text.
            kind = object if isinstance(X, list | tuple) else None
            self.data = check_array(X, dtype=kind, ensure_all_finite=False, estimator=estimator)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        self.rows, self.columns = self.data.shape

    def factorize(self, index: int) -> tuple[Levels, Codes]:
        if isinstance(self.data, np.ndarray):
            column = self.data[:, index]
        elif isinstance(self.data, pd.DataFrame):
            column = self.data.iloc[:, index]
        else:
            column = self.data.column(index)
        try:
            found, codes = levels.factorize(column)
        except DataError as error:
            raise DataError(f"{column_name(self._estimator, index)}: {error}") from None
        if found.dtype == object and len(found) and isinstance(found[0], int | float):
            found = np.array(found.tolist())
        return found, codes

    def positions(self, index: int, among: Levels) -> Codes:
        """Each cell's index `among` the levels, or -1."""
        if self.rows <= _FEW_ROWS and is_matrix(self.data):
            return levels.positions(self.data[:, index], among)
        found, codes = self.factorize(index)
        return np.append(levels.positions(found, among), levels.MISSING).take(codes)

    def map_columns(self, function: Callable[[int], Any]) -> list[Any]:
        indices = range(self.columns)
        return map_items(function, indices) if self.rows > BLOCK_ROWS else [*map(function, indices)]


class CategoricalNB(DiscreteFamily):
    """Naive Bayes for categories: codes, text or any other values, as they come.

    A missing cell, or a level that no training row had, is no evidence.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior : as in `MultinomialNB`; `alpha` is one number.
    min_categories : the fewest levels to smooth over, for all columns or for each.

    Attributes
    ----------
    categories_ : for each column, its levels in ascending order.
    category_count_, feature_log_prob_ : for each column, a (classes, levels) array.
    n_categories_ : (columns,) the number of levels that the smoothing assumes.

    Examples
    --------
    >>> model = CategoricalNB().fit([["basic"], ["plus"]], ["left", "stayed"])
    >>> model.predict_proba([["plus"], ["gold"]]).round(2).tolist()
    [[0.33, 0.67], [0.5, 0.5]]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DiscreteFamily._parameter_constraints,
        "min_categories": [Interval(Integral, 1, None, closed="left"), "array-like", None],
    }
    categories_: list[Levels]
    category_count_: list[Floats]

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.min_categories = min_categories

    def _read(self, X: Any, *, reset: bool) -> _Categories:
        return _Categories(self, X, reset=reset)

    def _learn(
        self, table: _Categories, codes: Codes, weights: Floats | None, *, first: bool
    ) -> None:
        def count(index: int) -> tuple[Levels, Floats, bool]:
            found, indices = table.factorize(index)
            counts = np.zeros((len(self.classes_), len(found)))
            _count(indices, codes, weights, counts)
            if not first:
                before = self.categories_[index], self.category_count_[index]
                found, counts = _joined(*_occurring(*before), found, counts)
            return _laid_out(*_occurring(found, counts))

        categories, counts, coded = zip(*table.map_columns(count), strict=True)
        self.categories_, self.category_count_ = list(categories), list(counts)
        self._all_coded = all(coded)
        self._count_classes(codes, weights)
        self._derive()

    def _derive(self) -> None:
        sizes = [len(found) for found in self.categories_]
        fewest = np.asarray(0 if self.min_categories is None else self.min_categories)
        if fewest.dtype.kind not in "iu" or fewest.shape not in ((), (len(sizes),)):
            raise ConfigError(
                f"min_categories must be one whole number, or one for each of the {len(sizes)} "
                f"columns, not {self.min_categories!r}."
            )
        self.n_categories_ = np.maximum(sizes, fewest, dtype=np.int64)
        smoothing = float(self._smoothing())
        self.feature_log_prob_ = [
            likelihoods.log_probabilities(counts, smoothing, size)
            for counts, size in zip(self.category_count_, self.n_categories_, strict=True)
        ]
        seen = np.hstack(self.category_count_).any(axis=0)
        self._evidence = np.ascontiguousarray((np.hstack(self.feature_log_prob_) * seen).T)
        self._starts = np.cumsum([0, *sizes])

    def _scorer(self, table: _Categories) -> Scorer:
        places = table.data
        if not (self._all_coded and is_matrix(places)):
            places = np.empty((table.columns, table.rows), np.int32).T

            def look_up(index: int) -> None:
                places[:, index] = table.positions(index, self.categories_[index])

            table.map_columns(look_up)

        def write(start: int, stop: int, joint: Floats) -> None:
            priors = self.class_log_prior_
            _write_joint(places[start:stop], self._starts, self._evidence, priors, joint)

        return write

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.classifier_tags.poor_score = True
        return tags


def _occurring(found: Levels, counts: Floats) -> tuple[Levels, Floats]:
    seen = counts.any(axis=0)
    return (found, counts) if seen.all() else (found[seen], counts[:, seen])


def _joined(old: Levels, old_counts: Floats, new: Levels, counts: Floats) -> tuple[Levels, Floats]:
    if not len(old) or not len(new):
        return (old, old_counts) if len(old) else (new, counts)
    alike = (old.dtype.kind in "fiub") == (new.dtype.kind in "fiub")
    both, places = levels.factorize(np.concatenate([old, new], dtype=None if alike else object))
    joined = np.zeros((len(counts), len(both)))
    joined[:, places[: len(old)]] = old_counts
    joined[:, places[len(old) :]] += counts
    return both, joined


def _laid_out(found: Levels, counts: Floats) -> tuple[Levels, Floats, bool]:
    """The levels, their counts, and whether they are codes; those get a place for each gap."""
    if found.dtype.kind not in "fiu" or not len(found) or found[0] < 0:
        return found, counts, False
    sparse = found[-1] >= max(FEW_CODES, CODES_PER_LEVEL * len(found))
    if sparse or (found.dtype.kind == "f" and (found % 1).any()):
        return found, counts, False
    filled = np.zeros((len(counts), int(found[-1]) + 1))
    filled[:, found.astype(np.intp)] = counts
    return np.arange(filled.shape[1]), filled, True


@kernel
def _count(indices: Codes, codes: Codes, weights: Floats | None, counts: Floats) -> None:
    for i in range(len(indices)):
        if indices[i] >= 0:
            counts[np.uintp(codes[i]), indices[i]] += 1.0 if weights is None else weights[i]


@kernel
def _write_joint(
    places: NDArray[Any], starts: Codes, evidence: Floats, priors: Floats, joint: Floats
) -> None:
    """Add up each cell's row of `evidence`, if the cell is the place of a level in its column."""
    for i in range(len(places)):
        for k in range(len(priors)):
            joint[i, k] = priors[k]
        for j in range(places.shape[1]):
            place = places[i, j]
            if 0 <= place < starts[j + 1] - starts[j] and place == int(place):
                row = np.uintp(starts[j] + int(place))
                for k in range(len(priors)):
                    joint[i, k] += evidence[row, k]
