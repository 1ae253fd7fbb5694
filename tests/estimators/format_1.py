"""Estimators that version 0.1.0 saved, in format-1.zip, and the rows that they learnt from.

The archive was written by running this file with that version on the path. Never write it again.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

import nbpipeline as nb

ARCHIVE = Path(__file__).with_name("format-1.zip")


def cases():
    """Each case's estimator, rows and labels."""
    random, rows = np.random.default_rng(0), 400
    calls, plan = random.poisson(2, rows), random.choice(["basic", "gold", "none"], rows)
    spend = random.lognormal(3, 1, rows).round(2)
    risk = 3 * ((calls > 2) ^ (plan == "gold")) + np.log(spend) - 5 + random.logistic(size=rows) / 2
    two = np.where(risk > 0, "left", "stayed")
    three = np.digitize(risk, [-1, 2])
    happy = (risk < 0) ^ (random.random(rows) < 0.2)
    note = [f"{'thanks a lot' if h else 'cancel it now'} {i % 7}" for i, h in enumerate(happy)]
    mixed = pd.DataFrame({"calls": calls, "plan": plan, "spend": np.where(calls, spend, np.nan)})
    numbers = pd.DataFrame({"calls": calls, "spend": spend})
    settings = {
        "features": {"spend": {"monotone": "increasing"}},
        "joint": [["calls", "plan"]],
        "balance": "undersample",
        "positive": "left",
    }
    return {
        "default": (nb.NaiveBayes(), mixed, two),
        "three-classes": (nb.NaiveBayes(), mixed, three),
        "settings": (nb.NaiveBayes(**settings), mixed, two),
        "text": (nb.NaiveBayes(features={"note": "text"}), mixed.assign(note=note), two),
        "textbook": (nb.NaiveBayes("textbook"), mixed, two),
        "array": (nb.NaiveBayes("gaussian"), numbers.to_numpy(), two),
        "gaussian": (nb.GaussianNB(), numbers, three),
        "multinomial": (nb.MultinomialNB(), numbers, two),
        "complement": (nb.ComplementNB(), numbers, two),
        "bernoulli": (nb.BernoulliNB(binarize=2), numbers, two),
        "categorical": (nb.CategoricalNB(), mixed[["calls", "plan"]], two),
        "box-cox": (nb.BoxCox(), numbers, two),
    }


def outputs(estimator, X):
    if isinstance(estimator, nb.BoxCox):
        return np.asarray(estimator.transform(X))
    predicted = np.searchsorted(estimator.classes_, estimator.predict(X))
    return np.column_stack([estimator.predict_proba(X), predicted])


if __name__ == "__main__":
    with TemporaryDirectory() as folder, ZipFile(ARCHIVE, "w", ZIP_DEFLATED) as archive:
        for name, (estimator, X, y) in cases().items():
            estimator.fit(X, y).save(Path(folder, f"{name}.npz"))
            np.save(Path(folder, f"{name}.npy"), outputs(estimator, X[:100]))
        for path in sorted(Path(folder).iterdir()):
            archive.write(path, path.name)
