"""From a summary to a model. Every fit, in memory or of a night's window, goes through here."""

from collections.abc import Callable

from nbpipeline.core import transforms
from nbpipeline.core.learners import textbook
from nbpipeline.core.learners.default import learner as default
from nbpipeline.core.learners.scorecard import learner as scorecard
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model import Model
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.balancing import balance
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.core.transforms.normality import MOST_VALUES, amounts
from nbpipeline.errors import DataError

# Every other method is a family, which is the textbook learner with one likelihood throughout.
LEARNERS: dict[str, Callable[[Training], Model]] = {
    "default": default.learn,
    "scorecard": scorecard.learn,
}


def train(summary: Summary, recipe: Recipe) -> Model:
    """Choose the transforms, balance, and fit."""
    return fit(balance(summary, recipe), choose_transforms(summary, recipe), recipe)


def choose_transforms(summary: Summary, recipe: Recipe) -> dict[str, TransformChoice]:
    """Each number column's transform, with the reason for it."""
    if not summary.classes:
        return {}
    sample, _ = summary.drawn
    members = {
        label: summary.typical_rows(MOST_VALUES, code) for code, label in enumerate(summary.classes)
    }

    def choose(name: str) -> TransformChoice:
        values = amounts(sample.table[name], recipe.features[name].special)
        return transforms.choose(
            name,
            recipe.features[name].transform or recipe.model.transform,
            {label: summary.distribution(name, label) for label in members},
            {label: values[rows] for label, rows in members.items()},
        )

    return {name: choose(name) for name, each in recipe.features.items() if each.type == "number"}


def fit(balanced: Summary, choices: dict[str, TransformChoice], recipe: Recipe) -> Model:
    """Fit the recipe's model. Its probabilities follow the class rates before balancing."""
    if len(classes := balanced.classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class at all"
        raise DataError(f"A model needs rows of at least two classes, and these have {found}.")
    learn = LEARNERS.get(recipe.model.method, textbook.learn)
    return learn(Training(balanced, choices, recipe))
