"""The three families for counts and presence. Each one's score is linear in the row."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nbpipeline.core.numeric import likelihoods
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.errors import DataError
from nbpipeline.estimators.families.base import NOT_NEGATIVE, DiscreteFamily, Scorer
from nbpipeline.estimators.families.blocks import Block, Cells, read_block
from nbpipeline.estimators.inputs import Numbers, column_name
from nbpipeline.estimators.levels import Codes


class CountFamily(DiscreteFamily):
    """A family whose joint log likelihood is `_intercepts` + row x `_factors`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DiscreteFamily._parameter_constraints,
        "alpha": [NOT_NEGATIVE, "array-like"],
    }
    feature_count_: Floats
    _missing_count: Floats
    _intercepts: Floats
    _factors: Floats
    # What each missing cell adds, for a family in which a zero is evidence.
    _missing_factors: Floats | None = None

    @abstractmethod
    def _derive(self) -> None:
        """Set the log probabilities, intercepts and factors from the counts."""

    def _events(self, cells: Cells) -> Cells:
        return cells

    def _check_events(self, block: Block, events: Cells) -> None:
        if events.size and events.min() < 0:
            raise DataError(
                f"Negative values in data passed to {type(self).__name__}, which takes counts. "
                f"{self._first_column(block, events < 0)} has some. "
                "Use GaussianNB for measurements."
            )

    def _first_column(self, block: Block, marked: Cells) -> str:
        return column_name(self, block.columns[marked.nonzero()[-1][0]])

    def _read(self, X: Any, *, reset: bool) -> Numbers:
        return Numbers(self, X, reset=reset, accept_sparse=True)

    def _learn(self, table: Numbers, codes: Codes, weights: Floats | None, *, first: bool) -> None:
        shape = (len(self.classes_), table.columns)

        def tally(blocks: Iterator[tuple[int, int]]) -> tuple[Floats, Floats]:
            counts, missing_counts = np.zeros(shape), np.zeros((shape[0], 1))
            for start, stop in blocks:
                block, missing = read_block(table, start, stop)
                events = self._events(block.cells)
                self._check_events(block, events)
                each = np.ones(stop - start) if weights is None else weights[start:stop]
                block.add_by_class(events, codes[start:stop], each, counts)
                if missing is not None:
                    missing_counts = missing_counts + np.zeros(shape)
                    block.add_by_class(missing, codes[start:stop], each, missing_counts)
            return counts, missing_counts

        parts = table.tallies(tally, shape[0])
        if not first:
            parts.append((self.feature_count_, self._missing_count))
        self.feature_count_, self._missing_count = (
            sum(each[1:], each[0]) for each in zip(*parts, strict=True)
        )
        self._count_classes(codes, weights)
        self._derive()

    def _scorer(self, table: Numbers) -> Scorer:
        def write(start: int, stop: int, joint: Floats) -> None:
            block, missing = read_block(table, start, stop)
            joint[:] = self._intercepts
            block.add_products(self._events(block.cells), self._factors, joint)
            if missing is not None and self._missing_factors is not None:
                block.add_products(missing, self._missing_factors, joint)

        return write

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(CountFamily):
    """Naive Bayes for counts, such as those of words: each class is a die with a face per column.

    Parameters
    ----------
    alpha : the pseudo-count added to every column, or one for each column.
    force_alpha : if False, an alpha below 1e-10 is raised to it.
    fit_prior : if False, the classes are equally likely beforehand.
    class_prior : (classes,) probabilities that replace the learned ones.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : (classes, columns), as in scikit-learn.
    classes_, class_count_, class_log_prior_ : (classes,).

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict_proba([[0, 1]])
    array([[0.2, 0.8]])
    """

    def _derive(self) -> None:
        counts, smoothing = self.feature_count_, self._smoothing()
        self.feature_log_prob_ = likelihoods.log_probabilities(counts, smoothing)
        self._intercepts = self.class_log_prior_
        self._factors = _by_column(self.feature_log_prob_)


class ComplementNB(CountFamily):
    """Naive Bayes for counts that asks how badly a row fits the other classes.

    It suits rare classes, whose own counts are thin. As in Rennie et al. (2003) and scikit-learn,
    the score has no prior, so its probabilities rank rows but do not follow the class rates.

    Parameters and attributes are those of `MultinomialNB`, with `feature_all_`, the (columns,)
    totals, and `norm`: whether each class's weights are scaled to sum to one.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountFamily._parameter_constraints,
        "norm": ["boolean"],
    }

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.norm = norm

    def _derive(self) -> None:
        counts, smoothing = self.feature_count_, self._smoothing()
        self.feature_all_ = counts.sum(axis=0)
        self.feature_log_prob_ = likelihoods.complement_weights(counts, smoothing, self.norm)
        self._intercepts = np.zeros(len(counts))
        self._factors = _by_column(self.feature_log_prob_)


class BernoulliNB(CountFamily):
    """Naive Bayes for yes-or-no columns. An absence is evidence too; a missing cell is not.

    Parameters and attributes are those of `MultinomialNB`, with `binarize`: values above it count
    as present. If it is None, the values must already lie between 0 and 1.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountFamily._parameter_constraints,
        "binarize": [NOT_NEGATIVE, None],
    }

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def _events(self, cells: Cells) -> Cells:
        if self.binarize is None:
            return cells
        # Whole numbers compare faster with a whole threshold, and to the same effect.
        return cells > (self.binarize if cells.dtype.kind == "f" else int(self.binarize))

    def _check_events(self, block: Block, events: Cells) -> None:
        if self.binarize is None and (outside := (events < 0) | (events > 1)).any():
            raise DataError(
                f"{self._first_column(block, outside)} has values outside 0 to 1. "
                "Set binarize to the value above which a cell counts as present."
            )

    def _derive(self) -> None:
        known = self.class_count_[:, None] - self._missing_count
        self.feature_log_prob_, absent = likelihoods.bernoulli_log_probabilities(
            self.feature_count_, np.maximum(known, 0), self._smoothing()
        )
        self._intercepts = self.class_log_prior_ + absent.sum(axis=1)
        self._factors = _by_column(self.feature_log_prob_ - absent)
        self._missing_factors = _by_column(-absent)


def _by_column(by_class: Floats) -> Floats:
    """(columns, classes), so that one fetch from memory serves all classes."""
    return np.ascontiguousarray(by_class.T)
