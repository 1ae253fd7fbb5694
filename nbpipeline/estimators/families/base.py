"""What the families share. Each supplies its statistics and its joint log likelihood."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from nbpipeline.core.numeric.arrays import Floats, ratio
from nbpipeline.core.numeric.parallel import kernel, map_rows
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.estimators.levels import MISSING, Codes, Levels, class_codes, positions
from nbpipeline.estimators.persistence import Saveable

# Writes the joint log likelihoods of rows start to stop into a (rows, classes) array.
Scorer = Callable[[int, int, Floats], None]

NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
SMALLEST_ALPHA = 1e-10


class Family(ClassifierMixin, Saveable, metaclass=ABCMeta):  # type: ignore[misc]
    """A naive Bayes classifier whose columns all have the same kind of likelihood."""

    classes_: Levels
    class_count_: Floats

    @abstractmethod
    def _read(self, X: Any, *, reset: bool) -> Any:
        """X in the form that the family works on, with `rows` and `block_rows`."""

    @abstractmethod
    def _learn(self, table: Any, codes: Codes, weights: Floats | None, *, first: bool) -> None:
        """Add these rows to the statistics and to `class_count_`, and derive the model again."""

    @abstractmethod
    def _scorer(self, table: Any) -> Scorer: ...

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from (rows, columns) X and each row's class, forgetting any earlier rows."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return self._add(X, y, None, sample_weight)

    def partial_fit(
        self, X: Any, y: Any, classes: ArrayLike | None = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows. Any split into batches gives the model that `fit` gives.

        The first call must list all `classes`. A batch that is refused changes nothing.
        """
        if classes is None and not self.__sklearn_is_fitted__():
            raise ConfigError("classes must be passed on the first call to partial_fit.")
        return self._add(X, y, None if classes is None else np.unique(classes), sample_weight)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        likeliest = self.predict_joint_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(likeliest))

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes) probabilities, in the order of `classes_`."""
        return self._scores(X, _to_probabilities)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`, exact even where it rounds to zero."""
        return self._scores(X, _to_log_probabilities)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """log P(class) + log P(row | class), for each row and class."""
        return self._scores(X, lambda _: None)

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _add(self, X: Any, y: Any, classes: Levels | None, sample_weight: Any) -> Self:
        self._validate_params()
        before = dict(vars(self))
        first = not self.__sklearn_is_fitted__()
        try:
            table = self._read(X, reset=first)
            found, codes = class_codes(y, table.rows)
            if first:
                self.classes_ = found if classes is None else classes
                self.class_count_ = np.zeros(len(self.classes_))
            elif classes is not None and not np.array_equal(classes, self.classes_):
                raise ConfigError(f"classes={classes} is not the same as before: {self.classes_}.")
            weights = _weights(sample_weight, codes)
            self._learn(table, self._recoded(found, codes), weights, first=first)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _recoded(self, found: Levels, codes: Codes) -> Codes:
        if found is self.classes_:
            return codes
        known = positions(found, self.classes_)
        if MISSING in known:
            raise DataError(
                f"The labels {found[known == MISSING]} are not among the classes {self.classes_}. "
                "List every class in the first call to partial_fit."
            )
        return known.take(codes)

    def _scores(self, X: Any, finish: Callable[[Floats], None]) -> Floats:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = self._read(X, reset=False)
        write = self._scorer(table)
        scores = np.empty((table.rows, len(self.classes_)))

        def score(start: int, stop: int) -> None:
            write(start, stop, scores[start:stop])
            finish(scores[start:stop])

        map_rows(score, table.rows, table.block_rows)
        return scores

    def _priors(self, given: ArrayLike | None) -> Floats:
        """The given priors, checked, or else each class's share of the rows."""
        if given is None:
            return ratio(self.class_count_, self.class_count_.sum())
        priors = np.array(given, dtype=np.float64)
        if priors.shape != self.classes_.shape:
            raise ConfigError(f"Number of priors must match number of classes, {self.classes_}.")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise ConfigError(f"Priors must be non-negative, and not all zero: {priors}.")
        return priors


class DiscreteFamily(Family):
    """A family that smooths counts."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [NOT_NEGATIVE],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": ["array-like", None],
    }

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _smoothing(self) -> Floats:
        alpha = np.asarray(self.alpha, dtype=np.float64)
        if alpha.shape not in ((), (self.n_features_in_,)) or not (alpha >= 0).all():
            raise ConfigError(
                f"alpha must be one number, or one for each of the {self.n_features_in_} columns, "
                "and not negative."
            )
        return alpha if self.force_alpha else np.maximum(alpha, SMALLEST_ALPHA)

    def _count_classes(self, codes: Codes, weights: Floats | None) -> None:
        size = len(self.classes_)
        self.class_count_ = self.class_count_ + np.bincount(codes, weights, size)
        uniform = self.class_prior is None and not self.fit_prior
        priors = np.full(size, 1 / size) if uniform else self._priors(self.class_prior)
        self.class_log_prior_ = log_priors(priors)


def log_priors(priors: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(priors)


def _weights(given: Any, codes: Codes) -> Floats | None:
    if given is None:
        return None
    checked = _check_sample_weight(given, codes, dtype=np.float64, ensure_non_negative=True)
    return np.ascontiguousarray(checked)


def _to_probabilities(joint: Floats) -> None:
    if joint.shape[1] == 2:
        # Two classes need only one exponential for each row, and no inner loops.
        odds = _lesser_log_odds(joint)
        _from_lesser_odds(np.exp(odds, out=odds), joint)
        return
    _subtract_largest(joint)
    np.exp(joint, out=joint)
    _divide_by_sum(joint)


def _to_log_probabilities(joint: Floats) -> None:
    _subtract_largest(joint)
    joint -= np.log(np.einsum("ik->i", np.exp(joint)))[:, None]


@kernel
def _lesser_log_odds(joint: Floats) -> Floats:
    cells, log_odds = joint.reshape(-1), np.empty(len(joint))
    for i in range(len(log_odds)):
        log_odds[i] = -abs(cells[2 * i] - cells[2 * i + 1])
    return log_odds


@kernel
def _from_lesser_odds(odds: Floats, joint: Floats) -> None:
    cells = joint.reshape(-1)
    for i in range(len(odds)):
        greater = 1 / (1 + odds[i])
        lesser, first_leads = odds[i] * greater, cells[2 * i] > cells[2 * i + 1]
        cells[2 * i] = greater if first_leads else lesser
        cells[2 * i + 1] = lesser if first_leads else greater


# NumPy is slow along an axis as short as the classes, and fast at the exponential between these.
@kernel
def _subtract_largest(joint: Floats) -> None:
    for i in range(joint.shape[0]):
        largest = joint[i, 0]
        for k in range(1, joint.shape[1]):
            largest = max(largest, joint[i, k])
        for k in range(joint.shape[1]):
            joint[i, k] -= largest


@kernel
def _divide_by_sum(joint: Floats) -> None:
    for i in range(joint.shape[0]):
        total = 0.0
        for k in range(joint.shape[1]):
            total += joint[i, k]
        for k in range(joint.shape[1]):
            joint[i, k] /= total
