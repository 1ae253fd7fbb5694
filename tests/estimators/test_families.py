"""The five families give scikit-learn's results, and the published ten-fold figures."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

from nbpipeline import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)
from nbpipeline.errors import ConfigError, DataError

COUNTS = [MultinomialNB, ComplementNB, BernoulliNB]
FAMILIES = [GaussianNB, *COUNTS, CategoricalNB]
VARIANTS = [
    GaussianNB(var_smoothing=1e-9),
    GaussianNB(var_smoothing=0.1, priors=[0.2, 0.3, 0.5]),
    GaussianNB(var_smoothing=0),
    MultinomialNB(),
    MultinomialNB(alpha=np.linspace(0.1, 2, 6), fit_prior=False),
    ComplementNB(),
    ComplementNB(alpha=0.3, norm=True),
    BernoulliNB(),
    BernoulliNB(alpha=0.1, binarize=1.5, class_prior=[0.2, 0.3, 0.5]),
    CategoricalNB(),
    CategoricalNB(alpha=0.5, min_categories=20),
    CategoricalNB(min_categories=[1, 2, 30, 40, 5, 6], fit_prior=False),
]


def counts(rows=300, classes=3, columns=6):
    random = np.random.default_rng(rows)
    y = random.integers(0, classes, rows)
    X = random.poisson(random.uniform(0.5, 3, (classes, columns))[y])
    return X, y, random.uniform(0.1, 3, rows)


def peer(estimator):
    parameters = {k: v for k, v in estimator.get_params().items() if v is not None}
    return getattr(naive_bayes, type(estimator).__name__)(**parameters)


def assert_alike(ours, theirs, X):
    for method in "predict_proba", "predict_log_proba", "predict_joint_log_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=0, atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("estimator", VARIANTS, ids=repr)
@pytest.mark.parametrize("weighted", [False, True])
def test_results_and_attributes_are_scikit_learns(estimator, weighted):
    X, y, weights = counts()
    ours, theirs = (
        each.fit(X, y, weights if weighted else None)
        for each in (clone(estimator), peer(estimator))
    )
    assert_alike(ours, theirs, X)
    for name in [name for name in vars(theirs) if name.endswith("_")]:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, list):
            pairs = zip(found, expected, strict=True)
            found, expected = np.hstack(found), np.hstack([b[:, : a.shape[1]] for a, b in pairs])
        assert_allclose(found, expected, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_many_blocks_on_many_threads(family, convert):
    X, y, weights = counts(150_000, classes=2)
    ours = GaussianNB(var_smoothing=1e-9) if family is GaussianNB else family()
    assert_alike(ours.fit(convert(X), y, weights), peer(ours).fit(X, y, weights), convert(X))


@pytest.mark.parametrize("family", COUNTS)
@pytest.mark.parametrize(("rows", "classes"), [(100, 50), (60_000, 2)])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_sparse_documents(family, rows, classes):
    X, y, weights = counts(rows, classes, columns=12)
    X[::7] = 0
    for given in sparse.csr_array(X), sparse.coo_matrix(X / 2):
        ours = family().fit(given, y, weights)
        assert_alike(ours, peer(ours).fit(given, y, weights), given)


def test_a_frame_of_sparse_columns():
    X, y, _ = counts()
    frame = pd.DataFrame(X).astype(pd.SparseDtype(int, 0))
    assert_alike(MultinomialNB().fit(frame, y), naive_bayes.MultinomialNB().fit(X, y), frame)


@pytest.mark.parametrize("estimator", [GaussianNB(), *VARIANTS], ids=repr)
def test_any_batches_in_any_order_give_the_model_that_fit_gives(estimator):
    X, y, weights = counts()
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    X[y == 1, 0] = 2
    whole, batched = clone(estimator).fit(X, y, weights), clone(estimator)
    for rows in np.split(np.lexsort((X[:, 1], y)), [1, 2, 90, 250]):
        batched.partial_fit(X[rows], y[rows], classes=[2, 1, 0], sample_weight=weights[rows])
    assert_allclose(batched.predict_proba(X), whole.predict_proba(X), atol=1e-11)
    assert_allclose(whole.predict_proba(X[17:18]), whole.predict_proba(X)[17:18], atol=1e-14)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_refused_batch_changes_nothing(family):
    X, y, _ = counts()
    fitted = family().fit(X, y)
    before = fitted.predict_proba(X)
    with pytest.raises(DataError, match=r"labels \[3\] are not among"):
        fitted.partial_fit(X, y + 1)
    prior = "priors" if family is GaussianNB else "class_prior"
    with pytest.raises(ConfigError, match="Number of priors"):
        fitted.set_params(**{prior: [0.5, 0.5]}).partial_fit(X, y)
    assert fitted.class_count_.sum() == len(X)
    assert_array_equal(fitted.predict_proba(X), before)


@pytest.mark.parametrize(
    ("convert", "classes"),
    [
        (lambda y: y * 7 + 3, [3, 10]),
        (lambda y: y - 1, [-1, 0]),
        (lambda y: y == 1, [False, True]),
        (lambda y: y * 1.0, [0.0, 1.0]),
        (lambda y: pd.Series(y, dtype="Int64"), [0, 1]),
        (lambda y: pd.Series(pd.Categorical.from_codes(2 - 2 * y, ["z", "y", "a"])), ["a", "z"]),
        (lambda y: pa.chunked_array([pa.array(y.astype(str)).dictionary_encode()]), ["0", "1"]),
    ],
)
def test_labels_of_any_type(convert, classes):
    X, y, _ = counts(classes=2)
    fitted = GaussianNB().fit(X, convert(y))
    assert fitted.classes_.tolist() == classes
    assert_array_equal(fitted.predict(X), np.array(classes)[GaussianNB().fit(X, y).predict(X)])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["a", None], None, "first in row 1"),
        (pd.Series(["a", 1]), None, "several types"),
        ([0.5, 1.5], None, "continuous"),
        ([0, 1], [1, -1], "Negative values"),
    ],
)
def test_bad_labels_and_weights_are_refused(y, weights, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB().fit([[1.0], [2.0]], y, weights)


def ten_fold_data(name):
    X, y = (load_breast_cancer if name == "breast cancer" else load_iris)(return_X_y=True)
    if name == "one-hot iris":
        return OneHotEncoder(sparse_output=False).fit_transform(X), y
    return (X.astype(int) if name == "whole iris" else X), y


@pytest.mark.parametrize(
    ("data", "estimator", "accuracy"),
    [
        ("breast cancer", GaussianNB(var_smoothing=1e-9), 0.93677945),
        ("breast cancer", MultinomialNB(), 0.89279449),
        ("breast cancer", BernoulliNB(), 0.62741228),
        ("breast cancer", ComplementNB(), 0.89279449),
        ("iris", GaussianNB(), 0.95333333),
        ("iris", MultinomialNB(), 0.95333333),
        ("iris", BernoulliNB(), 0.33333333),
        ("iris", ComplementNB(), 0.66666667),
        ("whole iris", CategoricalNB(), 0.92666667),
        ("one-hot iris", GaussianNB(), 0.89333333),
        ("one-hot iris", MultinomialNB(), 0.93333333),
        ("one-hot iris", BernoulliNB(), 0.93333333),
        ("one-hot iris", ComplementNB(), 0.94),
    ],
    ids=str,
)
def test_ten_fold_accuracy(data, estimator, accuracy):
    scores = cross_val_score(estimator, *ten_fold_data(data), cv=10, error_score="raise")
    assert scores.mean() == pytest.approx(accuracy, abs=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_pipelines_model_agrees_with_each_family(family, classes):
    X, y, weights = counts(classes=classes)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X.clip(max=3))
    X[y == 1, 0] = 2
    model = NaiveBayes(family.__name__.removesuffix("NB").lower(), transform="none")
    expected = family().fit(X, y, weights).predict_proba(X)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("layout", ["one array", "several", "reversed", "every other row"])
def test_gaussian_learns_the_same_from_columns_as_from_rows(classes, layout):
    random = np.random.default_rng(0)
    cells = 1e6 + random.normal(size=(140_000, 5))
    cells[random.random(cells.shape) < 0.1] = np.nan
    cells[:100_000, 2] = np.nan
    frame = pd.DataFrame(np.asfortranarray(cells), columns=list("abcef"))
    frame = {
        "one array": frame,
        "several": frame.assign(d=np.arange(len(frame))),
        "reversed": frame.iloc[:, ::-1],
        "every other row": frame[::2],
    }[layout]
    y, weights = random.integers(classes, size=len(frame)), random.integers(3, size=len(frame))
    rows = np.ascontiguousarray(frame)
    found, expected = (GaussianNB().fit(X, y, weights) for X in (frame, rows))
    for name in ("theta_", "var_", "class_count_", "_extremes"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)
    assert_allclose(found.predict_proba(frame), expected.predict_proba(rows), atol=1e-7)
