import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB

from nbpipeline.core.settings import Recipe
from nbpipeline.errors import DataError
from nbpipeline.estimators.compare import compare

RECIPE = Recipe(features={"x": "number"})


def by_method(columns, truth, recipe=RECIPE, **options):
    labels = pa.array(np.where(truth, "yes", "no"))
    return {each.method: each for each in compare(pa.table(columns), labels, recipe, **options)}


def test_every_method_is_tried_on_mixed_columns():
    random = np.random.default_rng(0)
    truth = random.random(600) < 0.3
    x = random.poisson(2 + 3 * truth).astype(float)
    columns = {
        **{f"copy{i}": x for i in range(5)},
        "plan": np.where(random.random(600) < 0.3 + 0.4 * truth, "basic", "gold"),
        "note": np.where(random.random(600) < 0.2 + 0.3 * truth, "wants to leave", "is happy"),
    }
    features = dict.fromkeys(columns, "number") | {"plan": "category", "note": "text"}
    found = by_method(columns, truth, Recipe(features=features), folds=3)
    assert list(found) == [
        *("default", "textbook"),
        *("gaussian", "multinomial", "complement", "bernoulli", "categorical"),
    ]
    assert all(each.auc > 0.6 and not each.note for each in found.values())
    assert found["default"].log_loss < 0.7 * found["textbook"].log_loss


def test_each_run_of_days_is_predicted_from_earlier_days_only():
    random = np.random.default_rng(0)
    days, truth = random.permutation(np.arange(600) % 6), random.random(600) < 0.4
    x = random.normal(truth * (3 - days))
    figures = []
    for start in 2, 4:
        test = (days >= start) & (days < start + 2)
        model = GaussianNB(var_smoothing=0).fit(x[days < start, None], truth[days < start])
        p, y = model.predict_proba(x[test, None])[:, 1], truth[test]
        figures.append([roc_auc_score(y, p), log_loss(y, p), accuracy_score(y, p > 0.5)])
    found = by_method({"x": x}, truth, order=days, folds=2)
    assert found["gaussian"][1:4] == pytest.approx(np.mean(figures, axis=0))
    assert found["multinomial"].auc is None
    assert "Negative values" in found["multinomial"].note


def test_oversampling_finds_nothing_in_noise():
    random = np.random.default_rng(0)
    truth, ids = np.arange(2000) < 200, random.integers(0, 1000, 2000).astype(str)
    recipe = Recipe(features={"x": "category"}, balance={"method": "oversample"})
    found = by_method({"x": ids}, truth, recipe, folds=3)
    assert max(each.auc for each in found.values()) < 0.58
    assert found["default"].log_loss == pytest.approx(0.325, abs=0.01)


def test_folds_ignore_the_order_of_the_rows():
    random = np.random.default_rng(0)
    truth = np.arange(300) < 100
    x, order = random.poisson(2 + truth).astype(float), random.permutation(300)
    first, second = by_method({"x": x}, truth), by_method({"x": x[order]}, truth[order])
    assert first["gaussian"][1:4] == pytest.approx(second["gaussian"][1:4])


def test_a_fold_that_cannot_be_fitted_is_named():
    days = np.arange(300) // 100
    truth = (np.arange(300) % 3 == 0) & (days > 0)
    found = by_method({"x": truth + np.arange(300) % 2 * 1.0}, truth, order=days, folds=2)
    assert found["gaussian"].note.startswith("Only 1 of 2 folds. A model needs")


def test_one_class_or_one_day_is_refused():
    x = np.arange(50.0)
    with pytest.raises(DataError, match="two classes"):
        by_method({"x": x}, x < 0)
    with pytest.raises(DataError, match="two days"):
        by_method({"x": x}, x < 9, order=np.zeros(50, int))
