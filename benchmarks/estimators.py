"""The estimators against scikit-learn and ONNX Runtime, on data in memory.

`python -m benchmarks.estimators [GROUP...]` prints some or all of these rows.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import naive_bayes
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

import nbpipeline
from benchmarks.reference import CATEGORIES, NUMBERS, POSITIVE_RATE, reference_table
from benchmarks.timing import Row, Work, median_seconds

ROWS = 2_000_000
DOCUMENTS = 500_000
MESSAGES = 100_000
VOCABULARY = 50_000
WORDS_PER_DOCUMENT = 40
COUNT_FAMILIES = ("MultinomialNB", "ComplementNB", "BernoulliNB")


def rows() -> Iterator[Row]:
    """Every in-memory row of the speed table."""
    for group in GROUPS.values():
        yield from group()
    _table.cache_clear()


def gaussian() -> Iterator[Row]:
    X, y = _numbers(ROWS)
    ours, theirs = nbpipeline.GaussianNB(), naive_bayes.GaussianNB()
    fit, predict = _fit_and_predict("GaussianNB", ours, theirs, X, y, targets=(15, 15))
    yield from (fit, predict)
    yield Row(predict.work, predict.ours, "ONNX Runtime", median_seconds(_onnx(theirs, X)), 4)
    frame = _table(ROWS)[NUMBERS]
    yield from _fit_and_predict("GaussianNB on a frame,", ours, theirs, frame, y, targets=(15, 15))


def categorical() -> Iterator[Row]:
    ours, theirs = nbpipeline.CategoricalNB(), naive_bayes.CategoricalNB()
    yield from _fit_and_predict("CategoricalNB", ours, theirs, *_codes(ROWS), targets=(5, 5))


def documents() -> Iterator[Row]:
    X, y = _counts(DOCUMENTS)
    for name in COUNT_FAMILIES:
        ours, theirs = getattr(nbpipeline, name)(), getattr(naive_bayes, name)()
        yield from _fit_and_predict(f"{name} on documents,", ours, theirs, X, y, targets=(2, 2))


def text() -> Iterator[Row]:
    """Both sides count lowercase words of two or more letters, and fit a multinomial model."""
    messages, y = _messages(MESSAGES)
    frame = pd.DataFrame({"message": messages})
    feature = {"text": {"tokens": "words", "counting": "counts", "min_length": 2}}
    ours = nbpipeline.NaiveBayes(method="multinomial", features={"message": feature})
    theirs = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())
    yield Row(
        "raw text to scores",
        median_seconds(lambda: ours.fit(frame, y).predict_proba(frame)),
        "CountVectorizer + MultinomialNB",
        median_seconds(lambda: theirs.fit(messages, y).predict_proba(messages)),
        2,
    )


def boxcox() -> Iterator[Row]:
    X, _ = _numbers(ROWS)
    ours, theirs = nbpipeline.BoxCox(), PowerTransformer(method="box-cox")
    for step, target in ("fit", 100), ("transform", 4):
        times = (_seconds(getattr(each, step), X) for each in (ours, theirs))
        yield Row(f"BoxCox {step}", next(times), "PowerTransformer", next(times), target)


def default() -> Iterator[Row]:
    X, y = _table(ROWS).drop(columns="target"), _table(ROWS)["target"]
    # Boosting takes at most 255 levels as a category, so it gets the widest column's codes.
    X_theirs = X.assign(merchant=X["merchant"].cat.codes)
    ours, theirs = nbpipeline.NaiveBayes(), HistGradientBoostingClassifier(random_state=0)
    peer = "HistGradientBoosting"
    yield Row(
        "NaiveBayes fit", _seconds(ours.fit, X, y), peer, _seconds(theirs.fit, X_theirs, y), 10
    )
    times = _seconds(ours.predict_proba, X), _seconds(theirs.predict_proba, X_theirs)
    yield Row("NaiveBayes predict_proba", times[0], peer, times[1], 20)


def small() -> Iterator[Row]:
    inputs = {"GaussianNB": _numbers(1_000), "CategoricalNB": _codes(1_000)}
    for name, (X, y) in (inputs | dict.fromkeys(COUNT_FAMILIES, _counts(1_000))).items():
        ours, theirs = getattr(nbpipeline, name)(), getattr(naive_bayes, name)()
        for work, step, arguments in (
            ("fit, 1,000 rows", "fit", (X, y)),
            ("predict_proba, 1,000 rows", "predict_proba", (X,)),
            ("predict_proba, 1 row", "predict_proba", (X[:1],)),
        ):
            times = (
                _seconds(getattr(each, step), *arguments, repeats=101) for each in (ours, theirs)
            )
            yield Row(f"{name} {work}", next(times), "scikit-learn", next(times), 1)


GROUPS = {
    group.__name__: group
    for group in (gaussian, categorical, documents, text, boxcox, default, small)
}


def _seconds(method: Callable[..., object], *arguments: Any, repeats: int = 7) -> float:
    return median_seconds(lambda: method(*arguments), repeats)


def _fit_and_predict(
    name: str, ours: Any, theirs: Any, X: Any, y: Any, targets: tuple[float, float]
) -> Iterator[Row]:
    for (step, *arguments), target in zip(
        [("fit", X, y), ("predict_proba", X)], targets, strict=True
    ):
        times = (_seconds(getattr(each, step), *arguments) for each in (ours, theirs))
        yield Row(f"{name} {step}", next(times), "scikit-learn", next(times), target)


def _onnx(model: Any, X: Any) -> Work:
    """ONNX Runtime at its fastest: single precision, converted beforehand, and no dictionaries."""
    # Its telemetry is on by default, and only this switch acts before the first event.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from skl2onnx import to_onnx

    single = X.astype(np.float32)
    graph = to_onnx(model, single[:1], options={"zipmap": False}).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return lambda: session.run(["probabilities"], {"X": single})


@cache
def _table(rows: int) -> pd.DataFrame:
    return reference_table(rows, seed=0)


def _numbers(rows: int) -> tuple[Any, Any]:
    return np.ascontiguousarray(_table(rows)[NUMBERS]), _table(rows)["target"].to_numpy()


def _codes(rows: int) -> tuple[Any, Any]:
    codes = np.column_stack([_table(rows)[name].cat.codes for name in CATEGORIES])
    return codes.astype(np.int64), _table(rows)["target"].to_numpy()


def _words(documents: int) -> tuple[Any, Any, Any]:
    """Word numbers by Zipf's law, each document's bounds among them, and the documents' classes."""
    random = np.random.default_rng(0)
    y = (random.random(documents) < POSITIVE_RATE).astype(np.int64)
    lengths = 1 + random.poisson(WORDS_PER_DOCUMENT - 1, documents)
    ranks = (VOCABULARY ** random.random(lengths.sum())).astype(np.int32) - 1
    # Positives lean on other words, and a real vocabulary is not sorted by frequency.
    ranks[np.repeat(y == 1, lengths) & (random.random(len(ranks)) < 0.2)] ^= 7
    words = random.permutation(VOCABULARY).astype(np.int32)[ranks]
    return words, np.append(0, lengths.cumsum()).astype(np.int32), y


def _counts(documents: int) -> tuple[Any, Any]:
    words, bounds, y = _words(documents)
    X = sparse.csr_array((np.ones(len(words), np.int64), words, bounds), (documents, VOCABULARY))
    X.sum_duplicates()
    return X, y


def _messages(documents: int) -> tuple[list[str], Any]:
    words, bounds, y = _words(documents)
    random = np.random.default_rng(1)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    spellings = [
        "".join(random.choice(letters, size)) for size in random.integers(2, 10, VOCABULARY)
    ]
    spelt = np.split(np.array(spellings, dtype=object)[words], bounds[1:-1])
    return [" ".join(message).capitalize() + "." for message in spelt], y


if __name__ == "__main__":
    for name in sys.argv[1:] or GROUPS:
        for row in GROUPS[name]():
            ours, theirs = f"{row.ours * 1e3:9.2f} ms", f"{row.peer_time * 1e3:10.2f} ms"
            ratio = f"{row.ratio:7.1f}x of {row.target:g}x"
            print(f"{row.work:<46}{ours}  {row.peer:<32}{theirs}{ratio}", flush=True)
