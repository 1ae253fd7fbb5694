"""The five naive Bayes families, with scikit-learn's parameters and fitted attributes."""

from nbpipeline.estimators.families.categorical import CategoricalNB
from nbpipeline.estimators.families.counts import BernoulliNB, ComplementNB, MultinomialNB
from nbpipeline.estimators.families.gaussian import GaussianNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
