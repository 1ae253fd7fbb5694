"""Where the five families part from scikit-learn, because its result would mislead."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from nbpipeline import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from nbpipeline.errors import DataError

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
Y = (np.arange(400) % 4 == 0).astype(int)
X = RANDOM.poisson(1 + 2 * Y[:, None], (400, 3)).astype(float)


def test_units_never_matter():
    table = np.column_stack([X, RANDOM.lognormal(size=400), np.where(Y, 1.0, X[:, 0])])
    in_cents = table * [1, 1e-9, 1, 1e12, 1e5]
    assert_allclose(
        GaussianNB().fit(in_cents, Y).predict_proba(in_cents),
        GaussianNB().fit(table, Y).predict_proba(table),
        atol=1e-9,
    )


def test_a_column_far_from_zero_keeps_its_variance():
    assert_allclose(GaussianNB().fit(X + 1e11, Y).var_, GaussianNB().fit(X, Y).var_, rtol=1e-9)


@pytest.mark.parametrize("wobble", [0, 1e-9])
def test_a_class_with_a_single_value_gives_bounded_evidence(wobble):
    column = np.where(Y, 5.0 + wobble * X[:, 0], RANDOM.normal(5, 1, 400))
    at, beside = GaussianNB().fit(column[:, None], Y).predict_proba([[5.0], [5.001]])[:, 1]
    assert 0.5 < at < 0.99
    assert beside == pytest.approx(at, abs=0.01)


@pytest.mark.parametrize("filler", [0.1, np.nan])
def test_a_constant_or_empty_column_is_no_evidence(filler):
    fitted = GaussianNB().fit(np.column_stack([X, np.full(400, filler)]), Y)
    expected = GaussianNB().fit(X, Y).predict_proba(X)
    assert_allclose(fitted.predict_proba(np.column_stack([X, np.full(400, 1e9)])), expected)
    assert_allclose(
        GaussianNB().fit(np.full((400, 1), filler), Y).predict_proba([[3]]), [[0.75, 0.25]]
    )


def test_an_absurd_value_is_still_scored():
    probabilities = GaussianNB().fit(X, Y).predict_proba([[1e308, -1e308, 0], [1, 1, 1]])
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("family", [GaussianNB, BernoulliNB, CategoricalNB])
def test_a_missing_cell_is_skipped_in_scoring(family):
    holed = np.column_stack([X[:, :2], np.full(400, np.nan)])
    expected = family().fit(X[:, :2], Y).predict_proba(X[:, :2])
    assert_allclose(family().fit(X, Y).predict_proba(holed), expected)


@pytest.mark.parametrize("family", [GaussianNB, MultinomialNB, BernoulliNB, CategoricalNB])
def test_a_missing_cell_is_skipped_in_training_but_its_row_counts(family):
    fitted = family().fit(np.vstack([np.full((200, 3), np.nan), X]), np.append([1] * 200, Y))
    prior = {"priors" if family is GaussianNB else "class_prior": [0.5, 0.5]}
    assert_allclose(fitted.predict_proba(X), family(**prior).fit(X, Y).predict_proba(X))


@pytest.mark.parametrize("family", [MultinomialNB, ComplementNB, BernoulliNB])
def test_missing_cells_in_a_sparse_matrix(family):
    holed = np.where(RANDOM.random(X.shape) < 0.2, np.nan, X)
    given = sparse.csr_array(holed)
    expected = family().fit(holed, Y).predict_proba(holed)
    assert_allclose(family().fit(given, Y).predict_proba(given), expected)
    assert np.isnan(given.data).any()


@pytest.mark.parametrize("family", [MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB])
def test_without_smoothing_every_row_still_has_probabilities(family):
    fitted = family(alpha=0).fit([[1, 0], [0, 1]], [0, 1])
    assert fitted.predict_proba([[1, 0], [1, 1]]).tolist() == [[1, 0], [0.5, 0.5]]


def test_values_that_a_count_family_cannot_learn_from_are_refused_by_name():
    frame = pd.DataFrame({"calls": [1, 0], "balance": [2, -1]})
    for estimator in MultinomialNB(), BernoulliNB(binarize=None):
        with pytest.raises(DataError, match="Column 'balance'"):
            estimator.fit(frame, [0, 1])


@pytest.mark.parametrize("unseen", [1, 3, 99, -1, 0.5, np.nan, np.inf])
@pytest.mark.parametrize("min_categories", [None, 100])
def test_an_unseen_category_is_no_evidence(unseen, min_categories):
    y = np.arange(1000) < 10
    fitted = CategoricalNB(min_categories=min_categories).fit(np.arange(1000)[:, None] % 2 * 2, y)
    assert fitted.predict_proba([[unseen]])[0, 1] == pytest.approx(0.01)
    assert fitted.predict_proba(np.array([[unseen]]))[0, 1] == pytest.approx(0.01)


@pytest.mark.parametrize(
    "recode",
    [
        lambda codes: np.array([3, 415, 5_101_040])[codes],
        lambda codes: np.array([-1, 2**62, 2**62 + 1])[codes],
        lambda codes: np.array([0.2, 0.4, 0.6])[codes],
        lambda codes: np.array(["NA", "007", "7"])[codes],
        lambda codes: pd.DataFrame(np.array(["x", "b", "m"])[codes]),
        lambda codes: pd.DataFrame(np.array(["x", "b", "m"])[codes]).astype("category"),
        lambda codes: pa.table({"plan": pa.array(codes[:, 0].astype(str)).dictionary_encode()}),
    ],
)
def test_only_which_level_a_row_has_matters(recode, tmp_path):
    codes = X[:, :1].clip(max=2).astype(int)
    expected = CategoricalNB().fit(codes, Y).predict_proba(codes)
    fitted = CategoricalNB()
    for level in 2, 0, 1:
        rows = codes[:, 0] == level
        fitted.partial_fit(recode(codes[rows]), Y[rows], classes=[0, 1])
    fitted.save(tmp_path / "model")
    loaded = CategoricalNB.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(recode(codes)), expected)
    assert_allclose(loaded.predict_proba(recode(codes[3:4])), expected[3:4])
    assert len(pickle.dumps(fitted)) < 5_000


def test_mixed_columns_with_gaps():
    frame = pd.DataFrame({"plan": ["a", None, "b", "b"], "paid": [True, False, None, True]})
    codes = np.array([[0, 1], [np.nan, 0], [1, np.nan], [1, 1]])
    expected = CategoricalNB().fit(codes, [0, 0, 1, 1]).predict_proba(codes)
    for given in frame, pa.table(frame):
        assert_allclose(CategoricalNB().fit(given, [0, 0, 1, 1]).predict_proba(given), expected)
