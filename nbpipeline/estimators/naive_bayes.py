"""The pipeline's model as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nbpipeline.core.diagnostics.independence import dependence
from nbpipeline.core.diagnostics.profiles import profile
from nbpipeline.core.learners import window
from nbpipeline.core.learners.fitting import choose_transforms, fit
from nbpipeline.core.model import Model, Scores
from nbpipeline.core.model.decision import decide
from nbpipeline.core.model.scorecard import Scorecard
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.results import Dependence, Stability
from nbpipeline.core.settings import Feature, Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.balancing import balance
from nbpipeline.core.summary.levels import LevelCounts
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.estimators import frames, labels, parameters
from nbpipeline.estimators.persistence import Saveable


class NaiveBayes(ClassifierMixin, Saveable):  # type: ignore[misc]
    """Naive Bayes for numbers, categories and text, with missing values, as they come.

    The parameters are the keys of a pipeline file.

    Parameters
    ----------
    method : "default", "textbook", "scorecard", or a family's name to apply it to every column
        The default weights the columns, adds pairs and calibrates. "textbook" is the plain product.
    features : dict, optional
        The type, likelihood or settings of any columns, by name or position, such as
        ``{"zip": "category", "age": {"monotone": "increasing"}}``. The others are inferred.
    transform : "auto", "box-cox", "yeo-johnson", "log", "sqrt", "none", ...
    smoothing : float or dict, optional
        Laplace's pseudo-count, or the m-estimate's ``{"m": ..., "p": ...}``.
    priors : dict, or a sequence in the order of `classes_`, optional
    joint : list of lists of columns, or "all"
        Columns that share one table of cells.
    max_term_columns : 1, 2 or 3
        The most columns in one term of the default model.
    scorecard : dict, optional
        The scale and size of the "scorecard" method's card. The defaults are ``{"points": 600,
        "odds": 50, "points_to_double": 20, "bins": 8}``.
    wording : dict, optional
        How reasons speak of a column, as in ``{"bal": {"label": "Balance", "code": "R1", "values":
        {-7: "not reported"}}}``, or of a group, as in ``{"Late payments": {"columns": [...]}}``.
    balance : "weights", "oversample", "undersample", or ``{"method", "share", "seed"}``, optional
        Moves `predict`. Probabilities stay at the true class rates.
    decision : ``{"threshold": ...}``, ``{"costs": ...}`` or ``{"top_k": ...}``, optional
    positive : label, optional
        The class that explanations and decisions are about; of two, the second unless given.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    features_ : dict of each column's `Feature`
    decimal_ : the decimal mark of numbers that are given as text
    transforms_ : dict of each number column's `TransformChoice`, with its reason and normality
    summary_ : the `Summary` of all rows seen
    model_ : the fitted `Model`

    Examples
    --------
    >>> frame = pd.DataFrame({"plan": ["basic", "gold"] * 20})
    >>> NaiveBayes().fit(frame, ["left", "stayed"] * 20).predict(frame[:2]).tolist()
    ['left', 'stayed']
    """

    def __init__(
        self,
        method: str = "default",
        *,
        features: Mapping[Any, Any] | None = None,
        transform: str = "auto",
        smoothing: float | Mapping[str, float] | None = None,
        priors: Mapping[Any, float] | Sequence[float] | None = None,
        joint: Sequence[Sequence[Any]] | Literal["all"] = (),
        max_term_columns: int = 3,
        scorecard: Mapping[str, float] | None = None,
        wording: Mapping[str, Any] | None = None,
        balance: str | Mapping[str, Any] | None = None,
        decision: Mapping[str, Any] | None = None,
        positive: Any = None,
    ) -> None:
        self.method = method
        self.features = features
        self._transform = transform
        self.smoothing = smoothing
        self.priors = priors
        self.joint = joint
        self.max_term_columns = max_term_columns
        self.scorecard = scorecard
        self.wording = wording
        self.balance = balance
        self.decision = decision
        self.positive = positive

    # scikit-learn takes whatever has a `transform` attribute for a transformer, so this parameter
    # is set as usual but read through `get_params`.
    transform = property(fset=lambda self, name: setattr(self, "_transform", name))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        attributes = {**vars(self), "transform": self._transform}
        return {name: attributes[name] for name in self._get_param_names()}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from X and y, forgetting any earlier rows.

        `groups` names each row's customer, or whatever else recurs, as a pipeline's `id` does. A
        group's rows are held out together, so that the model suits groups that it has not seen.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._count(X, y, None, sample_weight, groups)
        return self._refit()

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from more rows. The model is the one that `fit` gives on all rows so far.

        The first batch decides the type of each column that `features` does not name.
        """
        self._count(X, y, classes, sample_weight, groups)
        return self._refit() if len(self.summary_.classes) > 1 else self

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        known = self._probabilities(X)
        places = self._places()
        if np.array_equal(places, np.arange(len(self.classes_))):
            return known
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, places] = known
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class, unless `balance` or `decision` says otherwise."""
        probabilities = self._probabilities(X)
        chosen = decide(self.model_, probabilities, parameters.decision(self.decision))
        return np.asarray(self.classes_[self._places()][chosen])

    def explain(
        self, X: Any, base: Literal["e", "10", 10] = "e", by: Literal["term", "column"] = "term"
    ) -> pd.DataFrame:
        """A `prior` column and one for each term or column. Each row sums to its log odds.

        They are the odds of the positive class, or with over two classes and no `positive`, of the
        row's predicted class.
        """
        table = self._table(X)
        found = self.model_.explain(table, str(base), by)  # type: ignore[arg-type]
        values = np.column_stack([found.prior, found.contributions])
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(values, index, ["prior", *found.names], copy=False)

    def reasons(self, X: Any, most: int = 3) -> list[list[str]]:
        """The columns that did most to bring about each row's prediction, in plain words."""
        return list(self._scored(X, most).reasons.to_pylist())

    def reason_table(self, X: Any, most: int = 3) -> pd.DataFrame:
        """The reasons as data: one line for each, with its `reason`, `code` and `contribution`.

        The index is X's, repeated for each reason of a row.
        """
        scores = self._scored(X, most)
        lists = {
            "reason": scores.reasons,
            "code": scores.reason_codes,
            "contribution": scores.reason_contributions,
        }
        rows = pc.list_parent_indices(scores.reasons).to_numpy()
        index = X.index[rows] if isinstance(X, pd.DataFrame | pd.Series) else rows
        return pd.DataFrame(
            {name: pc.list_flatten(each).to_pylist() for name, each in lists.items()}, index
        )

    def describe(self) -> pd.DataFrame:
        """Each term's likelihood, weight and effect, largest effect first."""
        check_is_fitted(self)
        return pd.DataFrame([info.model_dump() for info in self.model_.describe()]).set_index(
            "name"
        )

    def effects(self) -> pd.DataFrame:
        """What each term does: a row for each of its bins, levels, cells or words, and each class.

        `rows` and `actual_rate` are of the training rows there. `effect` is the change in the
        class's log odds, and `probability` is the class's if nothing else is known of a row.
        """
        check_is_fitted(self)
        return pd.DataFrame(profile(self.model_, self.summary_).records())

    def card(self) -> pd.DataFrame:
        """A scorecard's bins, with their counts, weight of evidence, information and points."""
        return pd.DataFrame(self._card().table().to_pandas())

    def points(self, X: Any) -> Integers:
        """Each row's score on a scorecard: the base points plus those of its bins."""
        return self._card().points(self.model_.score(self._table(X), 0).log_odds)

    def dependence(self, most: int = 20) -> tuple[Dependence, ...]:
        """The pairs of columns that are furthest from independent within a class."""
        check_is_fitted(self)
        return dependence(self.summary_.sample, self._recipe(), most)

    def window_stability(self, column: str, value: float, widths: Sequence[float]) -> Stability:
        """Each class's rows within closed windows around `value`, and whether their ratio holds."""
        check_is_fitted(self)
        return window.stability(self.summary_, column, value, widths)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.positive_only = self.method in ("multinomial", "complement")
        tags.classifier_tags.multi_class = self.method != "scorecard"
        tags.classifier_tags.poor_score = self.method in ("multinomial", "complement", "bernoulli")
        return tags

    def _card(self) -> Scorecard:
        check_is_fitted(self)
        if self.model_.scorecard is None:
            raise ConfigError('Only NaiveBayes(method="scorecard") has a card and points.')
        return self.model_.scorecard

    def _count(self, X: Any, y: Any, classes: Any, weights: Any, groups: Any) -> None:
        """Merge the rows into the summary. Nothing changes if they are refused."""
        first = not hasattr(self, "summary_")
        raw, named = frames.raw_table(X)
        found, names = labels.read(y, raw)
        known = labels.union(found, classes, getattr(self, "classes_", None))
        features = parameters.features(self.features, raw, self.method) if first else self.features_
        decimal = frames.decimal_mark(raw, features) if first else self.decimal_
        table = (
            frames.typed_table(raw, features, decimal, {}) if first else self._as_learnt(raw, named)
        )
        recipe = parameters.recipe(self.get_params(deep=False), features, known)
        summary = Summary.of(
            table, names, recipe, keys=labels.group_keys(groups, table), weights=weights
        )
        if not summary.classes:
            raise DataError("Every sample weight is zero, so there is nothing to learn from.")
        self.summary_: Summary = summary if first else Summary.merge([self.summary_, summary])
        self.classes_: NDArray[Any] = known
        self.features_: dict[str, Feature] = features
        self.decimal_: str = decimal
        self.n_features_in_ = len(features)
        if first and named:
            self.feature_names_in_ = np.array(raw.column_names, dtype=object)

    def _recipe(self) -> Recipe:
        return parameters.recipe(self.get_params(deep=False), self.features_, self.classes_)

    def _refit(self) -> Self:
        recipe = self._recipe()
        parameters.decision(self.decision)
        self.transforms_ = choose_transforms(self.summary_, recipe)
        self.model_ = fit(balance(self.summary_, recipe), self.transforms_, recipe)
        return self

    def _table(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        return self._as_learnt(*frames.raw_table(X))

    def _as_learnt(self, raw: pa.Table, named: bool) -> pa.Table:
        """The rows in the types that the first rows were given."""
        counts = self.summary_.columns.items()
        known = {name: each.levels for name, each in counts if isinstance(each, LevelCounts)}
        return frames.typed_table(self._aligned(raw, named), self.features_, self.decimal_, known)

    def _aligned(self, raw: pa.Table, named: bool) -> pa.Table:
        """Columns are matched by name where both sides have names, and otherwise by position."""
        if named and hasattr(self, "feature_names_in_"):
            if absent := set(self.features_).difference(raw.column_names):
                listed = "".join(f"- {name}\n" for name in sorted(absent)[:10])
                raise DataError(f"Feature names seen at fit time, yet now missing:\n{listed}")
            return raw
        if raw.num_columns != self.n_features_in_:
            raise DataError(
                f"X has {raw.num_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return raw.rename_columns(list(self.features_))

    def _scored(self, X: Any, most: int) -> Scores:
        table = self._table(X)
        rule = parameters.decision(self.decision)
        return self.model_.score(
            table, most, decide(self.model_, self.model_.probabilities(table), rule)
        )

    def _probabilities(self, X: Any) -> Floats:
        table = self._table(X)
        return self.model_.probabilities(table)

    def _places(self) -> NDArray[np.intp]:
        """Where each of the model's classes stands in `classes_`."""
        names = [labels.name_of(label) for label in self.classes_]
        return np.array([names.index(name) for name in self.model_.classes])

    def _fitted_state(self) -> dict[str, Any]:
        packed = {"summary_": self.summary_.to_parquet(), "model_": self.model_.to_json()}
        return {**super()._fitted_state(), **packed}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore({"decimal_": ".", **state})
        self.summary_ = Summary.from_parquet(state["summary_"])
        self.model_ = Model.from_json(state["model_"])
        self.features_ = {name: Feature(**each) for name, each in state["features_"].items()}
        self.transforms_ = {
            name: TransformChoice(**each) for name, each in state["transforms_"].items()
        }
