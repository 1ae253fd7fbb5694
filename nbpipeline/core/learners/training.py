"""What every learner is given, and the last step that all learners share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbpipeline.core.learners.holdout import HoldoutSample
from nbpipeline.core.model import AnyTerm, Model
from nbpipeline.core.model.terms import EncodedRows
from nbpipeline.core.numeric.arrays import Floats, ratio
from nbpipeline.core.numeric.likelihoods import IMPOSSIBLE
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.balancing import positive_class
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.errors import ConfigError

# The number of rows on which each term's effect is measured.
TYPICAL_ROWS = 2048


@dataclass(frozen=True)
class Training:
    """A balanced summary, each number column's transform, and the user's settings."""

    summary: Summary
    transforms: Mapping[str, TransformChoice]
    recipe: Recipe

    @cached_property
    def holdout(self) -> HoldoutSample:
        return HoldoutSample(self.summary)

    @cached_property
    def typical_rows(self) -> EncodedRows:
        table = self.summary.drawn[0].table
        return EncodedRows(table.take(self.summary.typical_rows(TYPICAL_ROWS)))

    @property
    def term_columns(self) -> list[tuple[str, ...]]:
        """The columns of each naive Bayes term: every column alone, unless it is in a joint."""
        joints = self.recipe.joints()
        joined = {name for group in joints for name in group}
        return [*((name,) for name in self.recipe.features if name not in joined), *joints]

    def model(self, terms: Iterable[AnyTerm], offset: Floats | float = 0.0) -> Model:
        """Assemble the model, whose prior is the log of the class rates plus `offset`."""
        rates, balancing = self._class_rates(), self.summary.balancing
        prior = np.log(rates, where=rates > 0, out=np.full(len(rates), IMPOSSIBLE))
        shifts = ratio(shares(balancing.after), rates) if balancing else np.ones(len(rates))
        return Model(
            classes=self.summary.classes,
            positive=positive_class(self.summary.classes, self.recipe),
            prior=prior + offset,
            decision_weights=shifts,
            wording=self.recipe.wording(),
            terms=tuple(
                term.model_copy(update={"effect": term.effect_on(self.typical_rows)})
                for term in terms
            ),
        )

    def _class_rates(self) -> Floats:
        """Return the user's priors, or else the class rates before balancing."""
        summary, given = self.summary, self.recipe.model.priors
        if given is None:
            if self.recipe.model.method == "complement":  # This family scores without a prior.
                return shares(np.ones(len(summary.classes)))
            return shares(summary.balancing.before if summary.balancing else summary.totals)
        for label in summary.classes:
            if label not in given:
                raise ConfigError(f"priors lacks the class {label!r}. It has: {', '.join(given)}.")
        if abs(sum(given.values()) - 1) > 1e-6:
            raise ConfigError(f"The priors must add up to 1, not {sum(given.values()):g}.")
        return shares(tuple(given[label] for label in summary.classes))


def shares(totals: Floats | tuple[float, ...]) -> Floats:
    return np.divide(totals, np.sum(totals))
