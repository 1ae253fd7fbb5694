"""What every kind of term offers."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from nbpipeline.core.model.terms.axes import Axis, EncodedRows
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.results import Result, TermInfo


class Term(Result):
    """One summand of every class's score. `weight` is already multiplied into its evidence."""

    likelihood: str
    weight: float = 1.0
    effect: float = 0.0
    note: str = ""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def grid(self) -> tuple[Axis, ...]:
        """The axes of the term's columns, which also tell missing, unseen and extreme values."""

    @property
    @abstractmethod
    def active(self) -> bool:
        """Whether the term gives any evidence at all."""

    @abstractmethod
    def log_likelihoods(self, rows: EncodedRows) -> Floats:
        """(rows, classes), up to a constant for each row."""

    @abstractmethod
    def weighted(self, weight: float) -> Self:
        """Return the term with its evidence multiplied by `weight`."""

    @property
    def name(self) -> str:
        return " & ".join(self.columns)

    @property
    def info(self) -> TermInfo:
        return TermInfo(
            name=self.name,
            columns=self.columns,
            likelihood=self.likelihood,
            weight=self.weight,
            effect=self.effect,
            note=self.note,
        )

    def contrasts(self, rows: EncodedRows) -> Floats:
        return contrast(self.log_likelihoods(rows))

    def add_to(self, scores: Floats, rows: EncodedRows) -> None:
        """Add the term's evidence to the (rows, contrasts) scores."""
        scores += self.contrasts(rows)

    def effect_on(self, rows: EncodedRows) -> float:
        """The mean distance that the term puts between its most and least favoured classes."""
        scores = self.contrasts(rows)
        return float((np.abs(scores) if scores.shape[1] == 1 else np.ptp(scores, axis=1)).mean())

    def changed(self, **fields: Any) -> Self:
        # model_copy would also copy the cached properties, which belong to the old fields.
        kept = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**{**kept, **fields})


def contrast(scores: Floats) -> Floats:
    """Scores along the last axis, with two classes reduced to the second less the first."""
    return scores[..., 1:] - scores[..., :1] if scores.shape[-1] == 2 else scores


def per_class(contrasts: Floats) -> Floats:
    """The inverse of `contrast`: for two classes, the first scores zero."""
    if contrasts.shape[-1] > 1:
        return contrasts
    return np.concatenate([np.zeros_like(contrasts), contrasts], axis=-1)
