"""The textbook learner: the prior times each column's likelihood, all at full weight."""

from nbpipeline.core.learners import empirical, parametric
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model import AnyTerm, Model


def learn(training: Training) -> Model:
    counted = parametric.CountLikelihoods(training.summary, training.recipe)
    return training.model([_term(columns, training, counted) for columns in training.term_columns])


def _term(
    columns: tuple[str, ...], training: Training, counted: parametric.CountLikelihoods
) -> AnyTerm:
    if columns in training.recipe.joints():
        return counted.joint(columns)
    (name,) = columns
    kind = training.recipe.features[name].type
    likelihood = parametric.likelihood_of(name, training.recipe)
    if kind == "text":
        return parametric.text(training, name)
    if kind == "category" and likelihood in ("auto", "empirical"):
        likelihood = "categorical"
    if likelihood == "auto":
        likelihood = "gaussian" if training.transforms[name].normal else "empirical"
    if likelihood == "gaussian":
        return parametric.gaussian(training.summary, name, training.transforms[name].transform)
    if likelihood == "empirical":
        return empirical.estimate_column(training, name).term()
    return counted.term(name, likelihood)
