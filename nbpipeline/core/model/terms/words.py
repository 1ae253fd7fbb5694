"""A text column's term."""

from typing import Literal, Self

from nbpipeline.core.model.terms.axes import Axis, EncodedRows
from nbpipeline.core.model.terms.base import Term
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.text.term import TextTerm


class WordsTerm(Term):
    """The evidence of the column's tokens, times `scale`."""

    kind: Literal["words"] = "words"
    column: str
    text: TextTerm
    scale: float = 1.0

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def grid(self) -> tuple[Axis, ...]:
        return ()

    @property
    def active(self) -> bool:
        return self.weight > 0

    def log_likelihoods(self, rows: EncodedRows) -> Floats:
        return self.scale * self.text.evidence(rows.column(self.column))

    def shifted(self, gap: Floats) -> Self:
        """Add `gap` to the evidence of every row that has any."""
        return self.changed(text=self.text.shifted(gap / self.scale))

    def weighted(self, weight: float) -> Self:
        return self.changed(scale=self.scale * weight, weight=self.weight * weight)

    def by_word(self, text: str, direction: Floats) -> list[tuple[str, float]]:
        """One text's contribution, split exactly among its words."""
        contributions = self.text.words(text, direction)
        return [(word, self.scale * contribution) for word, contribution in contributions]
