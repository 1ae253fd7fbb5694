"""Nightly naive Bayes scoring for churn, fraud and spam, run by Apache Airflow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbpipeline.estimators.boxcox import BoxCox
    from nbpipeline.estimators.families import (
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        MultinomialNB,
    )
    from nbpipeline.estimators.naive_bayes import NaiveBayes
    from nbpipeline.serving.loaded import load

__version__ = "0.1.0"
__all__ = [
    "BernoulliNB",
    "BoxCox",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
    "load",
]
_MODULES = {
    "BoxCox": "estimators.boxcox",
    "NaiveBayes": "estimators.naive_bayes",
    "load": "serving.loaded",
}


def __getattr__(name: str) -> Any:
    # The estimators load scikit-learn, which DAG parsing and the command line must not pay for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "estimators.families")
    return getattr(import_module(f"nbpipeline.{module}"), name)
