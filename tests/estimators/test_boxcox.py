import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.preprocessing import PowerTransformer

from nbpipeline import BoxCox

pytestmark = pytest.mark.filterwarnings("error")


def skewed(rows):
    random = np.random.default_rng(0)
    return np.column_stack([random.lognormal(3, 1, rows), random.gamma(2, 1e4, rows)])


@pytest.mark.parametrize("rows", [300, 70_000])
def test_positive_columns_come_out_as_from_power_transformer(rows):
    X = skewed(rows)
    ours, theirs = BoxCox().fit(X), PowerTransformer(method="box-cox").fit(X)
    assert_allclose(ours.lambdas_, theirs.lambdas_, atol=1e-5)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-4)


def test_without_standardizing_it_is_the_formula_on_the_rescaled_column():
    x = skewed(300)[:, 1]
    fitted = BoxCox(standardize=False).fit(x[:, None])
    expected = stats.boxcox(x / stats.gmean(x), fitted.lambdas_[0])
    assert_allclose(fitted.transform(x[:, None])[:, 0], expected)


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson", "log", "arcsine-sqrt"])
@pytest.mark.parametrize("rows", [300, 20_000])
def test_the_inverse_with_zeros_negatives_constants_and_gaps(method, rows):
    x = skewed(rows)[:, 0]
    columns = {"zeros": x.round(-1), "negative": x - 50, "constant": 7.0, "empty": np.nan}
    frame = pd.DataFrame(columns | {"gaps": np.where(x > 30, np.nan, x)})
    fitted = BoxCox(method).set_output(transform="pandas").fit(frame)
    transformed = fitted.transform(frame)
    assert list(transformed) == list(frame)
    assert_allclose(transformed[["zeros", "negative", "gaps"]].std(ddof=0), 1, atol=1e-4)
    assert_allclose(fitted.inverse_transform(transformed.to_numpy()), frame, atol=1e-8)


def test_a_year_like_column():
    years = np.array([[2018], [2018], [2018], [2019], [2020], [2026]])
    fitted = BoxCox().fit(years)
    assert abs(fitted.lambdas_[0]) <= 5
    assert np.diff(fitted.transform(years)[2:, 0]).min() > 0.1
    assert_allclose(fitted.inverse_transform(fitted.transform(years)), years)


def test_classes_are_made_normal_each_on_its_own():
    bell = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    X, y = np.append(10 + bell, 20 + bell[2::5])[:, None], ["a"] * 1000 + ["b"] * 200
    assert BoxCox().fit(X).lambdas_[0] < -1.5
    assert BoxCox().fit(X, y).lambdas_[0] == pytest.approx(1, abs=0.05)
    assert_allclose(stats.zscore(X), BoxCox().fit_transform(X, y), atol=0.02)


def test_a_target_that_is_not_classes_is_ignored():
    X = skewed(300)
    for y in X[:, 0], np.arange(300), X:
        assert_array_equal(BoxCox().fit(X, y).lambdas_, BoxCox().fit(X).lambdas_)


def test_zero_and_negative_values_after_positive_training_rows():
    X = skewed(300)
    low, zero, lowest = BoxCox().fit(X).transform([[-5, -5], [0, 0], X.min(axis=0)])
    assert np.isfinite(low).all()
    assert ((low == zero) & (zero < lowest)).all()
