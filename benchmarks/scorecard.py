"""The scorecard method beside optbinning's scorecard: ROC AUC, bins and the time to fit.

    python -m benchmarks.scorecard german.parquet telco.parquet gmsc.parquet [--shuffles 10]

The files are those of `benchmarks.accuracy`, with two classes. Each card is trained on all folds
but one and tested on that one, and the folds' figures are averaged. `--shuffles` deals the rows to
new folds that many times, which steadies the figures of a small set. A bin counts if it has
training rows. Both libraries run with their defaults; optbinning weights its columns by logistic
regression, and gives missing values their own evidence.

optbinning needs an older protobuf than Airflow's, so install it in an environment of its own.
"""

import argparse
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from nbpipeline import NaiveBayes


class Ours:
    def fit(self, X, y):
        self.model = NaiveBayes("scorecard").fit(X, y)

    def bins(self):
        return (self.model.card()["count"] > 0).sum()


class Optbinning:
    def fit(self, X, y):
        categories = X.select_dtypes(exclude="number").columns
        binning = BinningProcess(list(X), categorical_variables=list(categories))
        self.model = Scorecard(binning, LogisticRegression(max_iter=1000))
        self.model.fit(X, y, metric_missing="empirical")

    def bins(self):
        return (self.model.table("detailed")["Count"] > 0).sum()


def measure(card, X, y, tested):
    """The AUC, the number of bins, and the processor's seconds for the fit."""
    rows, labels = X[~tested], y[~tested]
    start = process_time()
    card.fit(rows, labels)
    seconds = process_time() - start
    return roc_auc_score(y[tested], card.model.predict_proba(X[tested])[:, 1]), card.bins(), seconds


def compare(data, shuffles):
    X, y = data.drop(columns=["target", "fold"]), pd.factorize(data["target"], sort=True)[0]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object))
    given = data["fold"].to_numpy()
    deals = [np.random.default_rng(seed).permutation(given) for seed in range(shuffles)] or [given]
    tests = [folds == fold for folds in deals for fold in np.unique(folds)]
    for card in Ours(), Optbinning():
        # The first fit imports modules and loads compiled code.
        measure(card, X, y, tests[0])
        yield np.mean([measure(card, X, y, tested) for tested in tests], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--shuffles", type=int, default=0, help="new deals of the folds")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| set | AUC | optbinning's | bins | optbinning's | times as fast |")
    print("|---|--:|--:|--:|--:|--:|")
    for file in given.files:
        ours, theirs = compare(pd.read_parquet(file), given.shuffles)
        figures = f"{ours[0]:.4f} | {theirs[0]:.4f} | {ours[1]:.0f} | {theirs[1]:.0f}"
        print(f"| {file.stem} | {figures} | {theirs[2] / ours[2]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
