"""From a summary to a model. Every fit, in memory or of a night's window, goes through here."""

import numpy as np

from nbpipeline.core import transforms
from nbpipeline.core.learners import textbook
from nbpipeline.core.learners.default.columns import Estimator
from nbpipeline.core.learners.default.default import default_terms
from nbpipeline.core.learners.default.trial import Trial
from nbpipeline.core.model import AnyTerm, Model
from nbpipeline.core.model.terms.axes import Rows
from nbpipeline.core.model.terms.table import TableTerm
from nbpipeline.core.model.terms.words import WordsTerm
from nbpipeline.core.numeric.arrays import Floats, ratio
from nbpipeline.core.numeric.likelihoods import IMPOSSIBLE
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.balancing import balance, positive_class
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.core.transforms.normality import MOST_VALUES
from nbpipeline.errors import ConfigError, DataError

# The rows on which each term's effect is measured.
TYPICAL_ROWS = 2048


def train(summary: Summary, recipe: Recipe) -> Model:
    """Choose the transforms, balance, and fit."""
    return fit(balance(summary, recipe), choose_transforms(summary, recipe), recipe)


def choose_transforms(summary: Summary, recipe: Recipe) -> dict[str, TransformChoice]:
    """Each number column's transform, with the reason for it."""
    if not summary.classes:
        return {}
    fair, _ = summary.drawn
    members = {
        label: summary.typical_rows(MOST_VALUES, code) for code, label in enumerate(summary.classes)
    }

    def choose(name: str) -> TransformChoice:
        values = fair.table[name].to_numpy()
        return transforms.choose(
            name,
            recipe.features[name].transform or recipe.model.transform,
            {label: summary.distribution(name, label) for label in members},
            {label: values[rows] for label, rows in members.items()},
        )

    return {name: choose(name) for name, each in recipe.features.items() if each.type == "number"}


def fit(balanced: Summary, choices: dict[str, TransformChoice], recipe: Recipe) -> Model:
    """The model, with probabilities at the class rates before balancing, or at the given priors."""
    classes, balancing = balanced.classes, balanced.balancing
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class at all"
        raise DataError(f"A model needs rows of at least two classes, and these have {found}.")
    positive = positive_class(classes, recipe)
    true_rates = _shares(balancing.before if balancing else balanced.totals)
    rates = _prior_rates(classes, true_rates, recipe)
    prior = np.log(rates, where=rates > 0, out=np.full(len(rates), IMPOSSIBLE))

    estimator = Estimator(balanced, choices, recipe, Trial.of(balanced))
    typical = Rows(balanced.drawn[0].table.take(balanced.typical_rows(TYPICAL_ROWS)))
    if recipe.model.method == "default":
        with one_blas_thread():
            terms, intercept = default_terms(estimator, _groups(recipe))
        terms, left = _absorb(terms, intercept - np.log(_shares(balanced.totals)), typical)
        prior += left
    else:
        counted = textbook.Counted(balanced, recipe)
        terms = [_textbook_term(group, estimator, counted) for group in _groups(recipe)]
    raised = ratio(_shares(balancing.after), rates) if balancing else np.ones(len(classes))
    return Model(
        classes=classes,
        positive=positive,
        prior=prior,
        decision_weights=raised,
        terms=tuple(term.changed(effect=term.effect_on(typical)) for term in terms),
    )


def _groups(recipe: Recipe) -> list[tuple[str, ...]]:
    """The columns of each term: every column alone, unless it is in a joint."""
    joints = recipe.joints()
    joined = {name for group in joints for name in group}
    return [*((name,) for name in recipe.features if name not in joined), *joints]


def _textbook_term(
    group: tuple[str, ...], estimator: Estimator, counted: textbook.Counted
) -> AnyTerm:
    summary, choices, recipe, _ = estimator
    if group in recipe.joints():
        return counted.joint(group)
    (name,) = group
    kind, likelihood = recipe.features[name].type, textbook.likelihood_of(name, recipe)
    if kind == "text":
        return estimator.textbook_text(name)
    if kind == "category" and likelihood in ("auto", "empirical"):
        likelihood = "categorical"
    if likelihood == "auto":
        likelihood = "gaussian" if choices[name].normal else "empirical"
    if likelihood == "gaussian":
        return textbook.gaussian(summary, name, choices[name].transform)
    if likelihood == "empirical":
        return estimator.column(name).term()
    return counted.term(name, likelihood)


def _absorb(terms: list[AnyTerm], gap: Floats, typical: Rows) -> tuple[list[AnyTerm], Floats]:
    """Share the intercept's gap from the log prior among the columns, by their effects.

    A row of which nothing is known then gets the base rate. Returns what no term could take.
    """
    gap = gap - gap.mean()
    effects = np.array([term.effect_on(typical) * (len(term.columns) == 1) for term in terms])
    shares = ratio(effects, effects.sum())
    absorbed, left = [], 1.0
    for term, share in zip(terms, shares, strict=True):
        if isinstance(term, TableTerm) and share:
            speaks = term.values.any(axis=1, keepdims=True)
            term, left = term.changed(values=term.values + share * gap * speaks), left - share
        elif isinstance(term, WordsTerm) and share:
            term, left = (
                term.changed(text=term.text.shifted(share * gap / term.scale)),
                left - share,
            )
        absorbed.append(term)
    return absorbed, gap * round(left, 12)


def _shares(totals: Floats | tuple[float, ...]) -> Floats:
    return np.divide(totals, np.sum(totals))


def _prior_rates(classes: tuple[str, ...], true_rates: Floats, recipe: Recipe) -> Floats:
    given = recipe.model.priors
    if given is None:
        # The complement family scores without a prior.
        return _shares(np.ones(len(classes))) if recipe.model.method == "complement" else true_rates
    for label in classes:
        if label not in given:
            raise ConfigError(f"priors lacks the class {label!r}. It has: {', '.join(given)}.")
    if abs(sum(given.values()) - 1) > 1e-6:
        raise ConfigError(f"The priors must add up to 1, not {sum(given.values()):g}.")
    return _shares(tuple(given[label] for label in classes))
