"""What all five families and BoxCox promise: scikit-learn's contract, any input, and saving."""

import doctest
import pickle
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from nbpipeline import BernoulliNB, BoxCox, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from nbpipeline.errors import DataError

ESTIMATORS = [GaussianNB, MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB, BoxCox]
NUMERIC = [each for each in ESTIMATORS if each is not CategoricalNB]


def output(estimator, X):
    return estimator.transform(X) if isinstance(estimator, BoxCox) else estimator.predict_proba(X)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    frame = pd.DataFrame(random.poisson(1 + y[:, None], (200, 3)), columns=["a", "b", "c"])
    return frame.astype(float).mask(random.random((200, 3)) < 0.1), np.array(["no", "yes"])[y]


@estimator_checks.parametrize_with_checks([each() for each in ESTIMATORS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, CategoricalNB, BoxCox])
def test_the_docstring_examples(kind):
    results = doctest.testmod(sys.modules[kind.__module__])
    assert results.attempted
    assert not results.failed


def test_a_pipeline_in_a_grid_search():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 600)
    X = np.exp(2 * random.normal(y[:, None], 1, (600, 4)))
    pipeline = make_pipeline(BoxCox(), GaussianNB())
    search = GridSearchCV(pipeline, {"boxcox": ["passthrough", BoxCox()]}, error_score="raise")
    assert isinstance(search.fit(X, y).best_params_["boxcox"], BoxCox)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype("Int64"),
        lambda frame: frame.astype("float32"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("Int64").astype(object),
        lambda frame: frame.astype("int64[pyarrow]"),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: pa.table(frame.astype("Int8")),
        lambda frame: pa.RecordBatch.from_pandas(frame),
        lambda frame: pa.concat_tables([pa.table(frame)[:70], pa.table(frame)[70:]]),
    ],
)
def test_every_container_gives_the_same_result(kind, convert, data):
    frame, y = data
    plain = np.ascontiguousarray(frame)
    given = convert(frame)
    assert_allclose(output(kind().fit(given, y), given), output(kind().fit(plain, y), plain))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_arrow_columns_in_another_order_are_refused(kind, data):
    table = pa.table(data[0])
    with pytest.raises(ValueError, match="same order"):
        output(kind().fit(table, data[1]), table.select(["b", "a", "c"]))


@pytest.mark.parametrize("kind", NUMERIC)
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
@pytest.mark.parametrize(("value", "fault"), [(np.inf, "contains infinity"), ("x", "holds")])
def test_a_bad_column_is_named(kind, convert, value, fault, data):
    frame, y = data
    bad = convert(frame.assign(b=value))
    with pytest.raises(DataError, match=f"Column 'b' {fault}"):
        kind().fit(bad, y)
    with pytest.raises(DataError, match=f"Column 'b' {fault}"):
        output(kind().fit(frame, y), bad)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_saving_and_loading_needs_no_pickle(kind, data, tmp_path, monkeypatch):
    frame, y = data
    for name in "dump", "dumps", "load", "loads":
        monkeypatch.delattr(pickle, name)
    fitted = kind().fit(frame, pd.Series(y))
    fitted.save(tmp_path / "model")
    loaded = kind.load(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert_array_equal(output(loaded, frame), output(fitted, frame))
    if kind is not BoxCox:
        more = [each.partial_fit(frame[:50], y[:50]) for each in (loaded, fitted)]
        assert_array_equal(*(each.predict_proba(frame) for each in more))


def test_parameters_are_saved(data, tmp_path):
    fitted = BernoulliNB(alpha=np.float32(0.5), class_prior=[0.2, 0.8], binarize=1).fit(*data)
    fitted.save(tmp_path / "model")
    assert BernoulliNB.load(tmp_path / "model").get_params() == fitted.get_params()


def test_a_wrong_file_is_refused(data, tmp_path):
    path = tmp_path / "model"
    GaussianNB().fit(*data).save(path)
    with pytest.raises(DataError, match="holds a GaussianNB"):
        BoxCox.load(path)
    for content in b"", path.read_bytes()[:-200], pickle.dumps(GaussianNB()):
        path.write_bytes(content)
        with pytest.raises(DataError, match="damaged, or was not written by save"):
            GaussianNB.load(path)
