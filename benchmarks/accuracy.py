"""ROC AUC and log loss of the default model beside its peers, on a folder of data sets.

    python -m benchmarks.accuracy FOLDER [--first-fold] [--sets churn] [--models default LightGBM]

Each Parquet file holds features, `target` and `fold`. Every model is trained on all folds but one
and tested on that one, and the folds' figures are averaged. Nothing is tuned to a set. LightGBM and
CatBoost come with the `bench` extra. They are slow, so `--cache FILE` keeps the peers' figures.
"""

import argparse
import json
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import softmax
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
)

from nbpipeline import NaiveBayes
from nbpipeline.estimators.frames import kind_of

NUMBERS = make_column_selector(dtype_include="number")
CATEGORIES = make_column_selector(dtype_exclude="number")


def level_codes(**options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **options)


class MixedNB:
    """Median imputation, Yeo-Johnson and GaussianNB, joined with CategoricalNB."""

    def fit(self, X, y):
        gaussian = make_pipeline(SimpleImputer(strategy="median"), PowerTransformer(), GaussianNB())
        from_zero = FunctionTransformer(lambda codes: codes + 1)
        categorical = make_pipeline(
            level_codes(encoded_missing_value=-1), from_zero, CategoricalNB()
        )
        parts = (NUMBERS(X), gaussian), (CATEGORIES(X), categorical)
        self.parts = [(columns, part.fit(X[columns], y)) for columns, part in parts if columns]
        self.log_prior = np.log(np.bincount(y) / len(y))
        return self

    def predict_proba(self, X):
        evidence = [part.predict_log_proba(X[own]) - self.log_prior for own, part in self.parts]
        return softmax(self.log_prior + sum(evidence), axis=1)


def logistic_regression():
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((scaled, NUMBERS), (one_hot, CATEGORIES))
    return make_pipeline(columns, LogisticRegression(max_iter=2000))


def boosting():
    # It takes at most 255 levels a column.
    as_categories = FunctionTransformer(lambda codes: codes.where(codes >= 0).astype("category"))
    levels = make_pipeline(level_codes(max_categories=250), as_categories)
    columns = make_column_transformer((levels, CATEGORIES), remainder="passthrough")
    trees = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    return make_pipeline(columns.set_output(transform="pandas"), trees)


def with_categories(X, like):
    """X with its other columns as pandas categories, whose levels are those in `like`."""
    levels = {name: pd.CategoricalDtype(like[name].dropna().unique()) for name in CATEGORIES(like)}
    known = {name: X[name].where(X[name].isin(each.categories)) for name, each in levels.items()}
    return X.assign(**known).astype(levels)


def stopping_split(X, y):
    return train_test_split(X, y, test_size=0.15, random_state=0, stratify=y)


class TunedLightGBM:
    """The better of 8 and 63 leaves. Each stops early on 15% of the training rows."""

    def fit(self, X, y):
        import lightgbm

        self.like = X
        X_fit, X_stop, y_fit, y_stop = stopping_split(with_categories(X, X), y)
        learnt, stop = lightgbm.Dataset(X_fit, y_fit), lightgbm.Dataset(X_stop, y_stop)
        classes = len(set(y))
        task = {"objective": "multiclass", "num_class": classes} if classes > 2 else {}
        settings = {"objective": "binary", "learning_rate": 0.05, "verbose": -1, **task}
        early = [lightgbm.early_stopping(50, verbose=False)]
        rivals = [
            lightgbm.train(settings | {"num_leaves": n}, learnt, 2000, [stop], callbacks=early)
            for n in (8, 63)
        ]
        self.trees = min(rivals, key=lambda trees: min(trees.best_score["valid_0"].values()))
        return self

    def predict_proba(self, X):
        found = self.trees.predict(with_categories(X, self.like))
        return found if found.ndim == 2 else np.column_stack([1 - found, found])


class CatBoost:
    """Up to 1,000 trees, which stop early on 15% of the training rows."""

    def __init__(self, **settings):
        self.settings = settings

    def fit(self, X, y):
        from catboost import CatBoostClassifier

        X_fit, X_stop, y_fit, y_stop = stopping_split(self.filled(X), y)
        self.trees = CatBoostClassifier(
            cat_features=CATEGORIES(X), allow_writing_files=False, **self.settings
        )
        self.trees.fit(X_fit, y_fit, eval_set=(X_stop, y_stop), early_stopping_rounds=50, verbose=0)
        return self

    def predict_proba(self, X):
        return self.trees.predict_proba(self.filled(X))

    @staticmethod
    def filled(X):
        return X.assign(**{name: X[name].astype("str").fillna("") for name in CATEGORIES(X)})


def on_text(vectorizer, classifier):
    return make_pipeline(make_column_transformer((vectorizer, 0)), classifier)


def characters(vectorizer):
    return vectorizer(analyzer="char", ngram_range=(1, 3))


OURS = {"default": NaiveBayes, "textbook": lambda: NaiveBayes(method="textbook")}
FOR_TABLES = {
    "scikit-learn NB": MixedNB,
    "logistic": logistic_regression,
    "boosting": boosting,
    "LightGBM": TunedLightGBM,
    "CatBoost": CatBoost,
}
FOR_TEXT = {
    "scikit-learn NB": lambda: on_text(CountVectorizer(), MultinomialNB()),
    "scikit-learn NB, characters": lambda: on_text(characters(CountVectorizer), MultinomialNB()),
    "logistic": lambda: on_text(
        characters(TfidfVectorizer), LogisticRegression(C=10, max_iter=500)
    ),
}


def measure(make_model, data, first_fold):
    """The mean AUC (one against the rest, for over two classes) and log loss of the folds."""
    X, y = data.drop(columns=["target", "fold"]), pd.factorize(data["target"], sort=True)[0]
    figures = []
    for fold in sorted(data["fold"].unique())[: 1 if first_fold else None]:
        tested = (data["fold"] == fold).to_numpy()
        found = make_model().fit(X[~tested], y[~tested]).predict_proba(X[tested])
        ranked = found[:, 1] if found.shape[1] == 2 else found
        auc = roc_auc_score(y[tested], ranked, multi_class="ovr")
        figures.append((auc, log_loss(y[tested], found)))
    return np.mean(figures, axis=0).tolist()


def cached(file, key, work):
    """The result of `work`, which is kept under `key` in the JSON `file`, if there is one."""
    known = json.loads(file.read_text()) if file and file.exists() else {}
    if key not in known:
        known[key] = work()
        if file:
            file.write_text(json.dumps(known, indent=1))
    return known[key]


def is_text(data):
    features = data.drop(columns=["target", "fold"])
    return features.shape[1] == 1 and kind_of("", pa.array(features.iloc[:, 0])) == "text"


def print_table(sets, models, first_fold, cache):
    def figures(name, model):
        return cached(
            None if model in OURS else cache,
            f"{name}, {model}, {'first fold' if first_fold else 'all folds'}",
            lambda: measure(models[model], sets[name], first_fold),
        )

    def print_row(name, figures):
        cells = " | ".join(f"{auc:.4f} / {loss:.3f}" for auc, loss in figures)
        print(f"| {name} | {cells} |", flush=True)

    print(f"| set | {' | '.join(models)} |\n|{'---|' * (len(models) + 1)}")
    rows = []
    for name in sets:
        rows.append([figures(name, model) for model in models])
        print_row(name, rows[-1])
    print_row("**mean**", np.mean(rows, axis=0))
    print()


def print_speed(sets):
    """Time a fit and a prediction of the first fold, beside LightGBM at its defaults."""
    from lightgbm import LGBMClassifier

    def seconds(work, *arguments):
        return min(timeit.repeat(lambda: work(*arguments), timer=clock, repeat=5, number=1))

    # With one thread, the processor's time is a fair measure even on a busy machine.
    clock = time.process_time if pa.cpu_count() == 1 else time.perf_counter
    print("| set | fit | LightGBM | ratio | score | LightGBM | ratio |\n|" + "---|" * 7)
    for name, data in sets.items():
        X, y, tested = data.drop(columns=["target", "fold"]), data["target"], data["fold"] == 0
        X, models = (
            with_categories(X, X[~tested]),
            (NaiveBayes(), LGBMClassifier(verbose=-1, n_jobs=pa.cpu_count())),
        )
        fits = [seconds(model.fit, X[~tested], y[~tested]) for model in models]
        scores = [seconds(model.predict_proba, X[tested]) for model in models]
        cells = (f"{a * 1e3:.0f} ms | {b * 1e3:.0f} ms | {b / a:.1f}" for a, b in (fits, scores))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="file names without .parquet; all by default")
    parser.add_argument("--models", nargs="+", choices=[*{**OURS, **FOR_TABLES, **FOR_TEXT}])
    parser.add_argument("--first-fold", action="store_true", help="test on the first fold alone")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' figures")
    parser.add_argument("--speed", action="store_true", help="time the default and LightGBM")
    given = parser.parse_args()
    files = sorted(given.folder.glob("*.parquet"))
    sets = {f.stem: pd.read_parquet(f) for f in files if not given.sets or f.stem in given.sets}
    if not sets:
        parser.error(f"{given.folder} holds no such .parquet file.")
    warnings.filterwarnings("ignore", module="sklearn")
    if given.speed:
        print_speed(sets)
        return
    for text, peers in (False, FOR_TABLES), (True, FOR_TEXT):
        models = {**OURS, **peers}
        models = {name: models[name] for name in given.models or models if name in models}
        own = {name: data for name, data in sets.items() if is_text(data) == text}
        if own and models:
            print_table(own, models, given.first_fold, given.cache)


if __name__ == "__main__":
    main()
