"""`NaiveBayes` as scikit-learn's users meet it."""

import doctest

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nbpipeline import NaiveBayes
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.estimators import naive_bayes
from tests.core.tables import mixed, table_of

X, y = mixed(1200)


@parametrize_with_checks(
    [NaiveBayes(), NaiveBayes("textbook"), NaiveBayes("multinomial"), NaiveBayes("scorecard")]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_docstrings_example():
    assert doctest.testmod(naive_bayes) == (0, 2)


def test_in_a_pipeline_and_a_grid_search():
    steps = make_pipeline(SimpleImputer(), NaiveBayes("gaussian"))
    grid = {"naivebayes__transform": ["none", "log"]}
    search = GridSearchCV(steps, grid, scoring="neg_log_loss", cv=3).fit(X[["amount", "age"]], y)
    assert search.best_params_ == {"naivebayes__transform": "log"}
    assert clone(search.best_estimator_[-1]).get_params()["transform"] == "log"


@pytest.mark.parametrize(
    "convert",
    [
        table_of,
        lambda frame: table_of(frame).combine_chunks().to_batches()[0],
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"plan": "category", "calls": "int8"}),
        lambda frame: frame.assign(age=frame["age"].map(repr).replace("nan", " ")),
    ],
)
def test_any_container_gives_the_same_model(convert):
    plain = NaiveBayes().fit(X, y)
    expected = plain.predict_proba(X)
    assert NaiveBayes().fit(convert(X), y).predict_proba(convert(X)) == pytest.approx(expected)
    assert plain.predict_proba(convert(X)) == pytest.approx(expected)


def test_kinds_are_inferred_unless_named():
    frame = pd.DataFrame(
        {
            "zip": np.arange(60) % 3,
            "flag": np.arange(60) % 2 == 0,
            "when": pd.date_range("2024-01-01", periods=60),
            "payment": ["Bank transfer by mail", "Credit card on file"] * 30,
            "note": [f"please call me on line {chr(97 + n % 26) * n}" for n in range(60)],
            "留言": [f"代開增值稅發票{n}" for n in range(60)],
            "mixed": [1, "a", None] * 20,
        }
    )
    model = NaiveBayes(features={"zip": "category"}).fit(frame, np.arange(60) % 2)
    kinds = [feature.type for feature in model.features_.values()]
    assert kinds == ["category", "category", "number", "category", "text", "text", "category"]


def test_a_code_is_the_same_level_as_an_integer_and_as_a_float():
    frame = pd.DataFrame({"code": [415, 5101040000000] * 50})
    model = NaiveBayes(features={0: "category"}).fit(frame, [0, 1] * 50)
    found = model.predict_proba(pd.DataFrame({"code": [415.0, 5101040000000.0, np.nan]}))
    assert found[:, 1] == pytest.approx([0, 1, 0.5], abs=0.05)


def test_dates_are_the_same_in_any_unit():
    days = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=100, unit="ns")})
    model = NaiveBayes().fit(days, np.arange(100) > 49)
    for same in (days.astype("datetime64[s]"), pa.table({"when": days["when"].dt.date})):
        assert model.predict_proba(same) == pytest.approx(model.predict_proba(days))


def test_columns_are_matched_by_name():
    model = NaiveBayes().fit(X, y)
    assert model.predict_proba(X.iloc[:, ::-1].assign(extra=1)) == pytest.approx(
        model.predict_proba(X)
    )
    with pytest.raises(DataError, match="- age"):
        model.predict(X.drop(columns="age"))
    with pytest.raises(DataError, match=r"'age' cannot be read as a number.*'old'"):
        model.predict(X.assign(age="old"))


@pytest.mark.parametrize("names", [[2, 10], [False, True], ["no", "yes"], [-1.0, 1.0]])
def test_labels_keep_their_type_and_order(names):
    model = NaiveBayes().fit(X, np.array(names)[y])
    assert model.classes_.tolist() == names
    probabilities = model.predict_proba(X)
    assert probabilities == pytest.approx(NaiveBayes().fit(X, y).predict_proba(X), abs=1e-5)
    assert model.predict(X).tolist() == np.array(names)[probabilities.argmax(axis=1)].tolist()
    log_odds = np.log(probabilities[:, 1] / probabilities[:, 0])
    assert model.explain(X).sum(axis=1).to_numpy() == pytest.approx(log_odds)


@pytest.mark.parametrize("settings", [{}, {"method": "textbook"}, {"balance": "oversample"}])
def test_partial_fit_gives_what_fit_gives_even_after_saving(tmp_path, settings):
    frame, labels = mixed(3000, classes=3)
    frame["note"] = [
        f"a note of kind {'abc'[label] * (1 + row % 40)} {row}" for row, label in enumerate(labels)
    ]
    first, *others = np.split(np.argsort(labels), [1000, 2000, 2800])
    model = NaiveBayes(**settings).partial_fit(frame.iloc[first], labels[first], classes=[0, 1, 2])
    with pytest.raises(NotFittedError):
        model.predict(frame)
    for rows in others:
        model.partial_fit(frame.iloc[rows], labels[rows]).save(tmp_path / "model")
        model = NaiveBayes.load(tmp_path / "model")
        assert model.predict_proba(frame[:5]).shape == (5, 3)
    expected = NaiveBayes(**settings).fit(frame, labels).predict_proba(frame)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-8)


def test_a_decision_rule_moves_the_prediction():
    assert NaiveBayes(decision={"top_k": 7}).fit(X, y).predict(X).sum() == 7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "textbok"}, "method cannot be 'textbok'"),
        ({"features": {"agee": "number"}}, "Did you mean 'age'"),
        ({"features": {"age": "gausian"}}, "Did you mean 'gaussian'"),
        ({"features": {"age": "window"}}, "width"),
        ({"features": {"plan": {"type": "category", "monotone": "increasing"}}}, "numbers"),
        ({"joint": [["plan", "side"], ["plan", "age"]]}, "twice"),
        ({"smoothing": -1}, "smoothing"),
        ({"priors": [0.5, 0.6]}, "add up to 1"),
        ({"priors": {0: 1}}, "lacks the class '1'"),
        ({"balance": "smote"}, "oversample"),
        ({"decision": {"threshold": 0.5, "top_k": 3}}, "threshold alone"),
    ],
)
def test_a_wrong_parameter_is_explained(settings, message):
    with pytest.raises(ConfigError, match=message):
        NaiveBayes(**settings).fit(X, y)


def test_missing_labels_are_refused():
    with pytest.raises(DataError, match="row 1"):
        NaiveBayes().fit(X[:3], ["a", None, "b"])


TRUTHS = {
    "bool": lambda flags: flags,
    "int": lambda flags: flags.astype(int),
    "float": lambda flags: flags.astype(float),
    "category": lambda flags: pd.Categorical(flags.astype(int)),
    "words": lambda flags: flags.astype(str),
    "mixed": lambda flags: np.array([True if flag else 0 for flag in flags], object),
}


@pytest.mark.parametrize("later", TRUTHS)
@pytest.mark.parametrize("first", TRUTHS)
def test_true_and_one_are_the_same_value(first, later):
    flags, y = np.arange(200) % 2 == 0, np.arange(200) % 10 % 4 == 0
    before, after = (pd.DataFrame({"flag": TRUTHS[name](flags)}) for name in (first, later))
    model = NaiveBayes().fit(before, y)
    expected = model.predict_proba(before)
    assert expected[0, 1] > 0.5 > expected[1, 1]
    np.testing.assert_array_equal(model.predict_proba(after), expected)
    twice = NaiveBayes().fit(before, y).partial_fit(before, y).predict_proba(before)
    np.testing.assert_array_equal(model.partial_fit(after, y).predict_proba(before), twice)
