"""Inputs on which naive Bayes commonly goes wrong, and the right result for each."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from nbpipeline import NaiveBayes
from nbpipeline.errors import DataError
from tests.core.tables import mixed

both_methods = pytest.mark.parametrize("method", ["default", "textbook"])


def chance(model, **columns):
    return model.predict_proba(pd.DataFrame(columns))[:, 1]


def shifted(rows, rate=0.3, gap=1.0, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(rows) < rate
    return random.normal(gap * y), y, random


def test_a_year_like_column_keeps_its_values_apart():
    years = pd.DataFrame({"year": [2018, 2018, 2018, 2019, 2020, 2026]})
    model = NaiveBayes("gaussian", transform="box-cox").fit(years, [0, 0, 1, 0, 1, 1])
    assert (np.diff(chance(model, year=[2018, 2019, 2020])) != 0).all()
    assert chance(model, year=[2026]) > 0.9


def test_classes_that_are_each_normal_are_left_alone():
    x, y, _ = shifted(4000, gap=8)
    choice = NaiveBayes().fit(pd.DataFrame({"x": x + 20}), y).transforms_["x"]
    assert (choice.transform.name, choice.normal) == ("none", True)


def test_a_slight_skew_in_many_rows_is_close_enough():
    x, y, _ = shifted(200_000, gap=0)
    choice = NaiveBayes("textbook").fit(pd.DataFrame({"x": x + x * x / 60}), y).transforms_["x"]
    assert choice.normal
    assert {each.verdict for each in choice.before} <= {"normal", "close"}


@pytest.mark.parametrize("method", ["default", "textbook", "gaussian"])
def test_constant_and_empty_columns_give_no_evidence(method):
    x, y, random = shifted(1000)
    dull = {
        "constant": 7.0,
        "empty": np.nan,
        "one level": "a",
        "no level": pd.Series([None] * 1000, dtype="str"),
    }
    frame = pd.DataFrame({"x": x, "three": random.integers(0, 3, 1000), **dull})
    model = NaiveBayes(method).fit(frame, y)
    for rows in (frame, frame.assign(constant=9.0, empty=1.0)):
        assert model.explain(rows)[list(dull)].abs().max(axis=None) < 1e-9
    for name in ("constant", "empty", "three"):
        assert {each.verdict for each in model.transforms_[name].before} == {"not testable"}


@both_methods
def test_values_below_all_of_training_are_scored_and_counted(method):
    x, y, _ = shifted(1000)
    model = NaiveBayes(method, transform="box-cox").fit(pd.DataFrame({"x": np.exp(x)}), y).model_
    scores = model.score(pa.table({"x": [0.0, -5.0, 1.0, None, np.inf, 1e308]}))
    assert np.isfinite(scores.log_odds).all()
    assert scores.oddities == {"x": {"out of range": 3, "missing": 2}}


@both_methods
@pytest.mark.parametrize("unit", [1e-9, 1e5, 1e12])
def test_units_never_matter(method, unit):
    x, y, random = shifted(1500, gap=2)
    frame = pd.DataFrame({"x": x, "balance": np.exp(random.normal(size=1500))})
    other = frame * unit ** np.arange(2)
    expected = NaiveBayes(method).fit(frame, y).predict_proba(frame)
    assert NaiveBayes(method).fit(other, y).predict_proba(other) == pytest.approx(
        expected, abs=1e-5
    )


@both_methods
def test_a_class_with_a_single_value_gives_bounded_evidence(method):
    x, y, _ = shifted(400)
    model = NaiveBayes(method, transform="none").fit(pd.DataFrame({"x": np.where(y, 0.5, x)}), y)
    there, a_hair_away = chance(model, x=[0.5, 0.5 + 1e-6])
    assert 0.5 < there < 0.9999
    assert a_hair_away == pytest.approx(there, abs=0.01)


@pytest.mark.parametrize("repeats", [1, 50])
def test_the_default_does_not_extrapolate(repeats):
    frame = pd.DataFrame({"x": [0, 2, 4, 6, 7, 7.5, 8, 8.5] * repeats})
    y = [0, 0, 0, 0, 1, 1, 1, 1] * repeats
    lowest, highest, beyond = chance(NaiveBayes().fit(frame, y), x=[0, 8.5, 12])
    assert beyond == highest > 0.5 > lowest
    assert chance(NaiveBayes("gaussian", transform="none").fit(frame, y), x=[12]) < 0.01


@both_methods
def test_an_unseen_category_is_no_evidence_and_is_counted(method):
    x, y, _ = shifted(20_000, rate=0.01, gap=2)
    model = NaiveBayes(method).fit(pd.DataFrame({"shop": [f"s{each:.0f}" for each in x]}), y)
    assert chance(model, shop=["new", None]) == pytest.approx([y.mean()] * 2)
    oddities = model.model_.score(pa.table({"shop": ["new", "new", None, "s1"]})).oddities
    assert oddities == {"shop": {"unseen": 2, "missing": 1}}


def test_a_rare_missing_cell_is_skipped_and_a_common_one_is_learnt():
    x, y, random = shifted(3000)
    blank = random.random(3000) < np.where(y, 0.5, 0.1)
    frame = pd.DataFrame({"rare": np.r_[np.nan, x[1:]], "common": np.where(blank, np.nan, 1.0)})
    parts = NaiveBayes().fit(frame, y).explain(frame[:1] * np.nan).iloc[0]
    assert parts["rare"] == 0
    assert parts["common"] == pytest.approx(np.log(5), abs=0.3)


@both_methods
def test_cost_follows_the_number_of_levels_not_their_codes(method):
    frame = pd.DataFrame({"code": [1, 5101040, 1, 10**15]})
    model = NaiveBayes(method, features={"code": "category"}).fit(frame, [0, 1, 0, 1])
    assert len(model.model_.to_json()) < 1000


def test_near_copies_count_once():
    x, y, random = shifted(24_000)
    copies = pd.DataFrame(x[:, None] + 0.05 * random.normal(size=(len(x), 10)))
    alone, together = (
        NaiveBayes().fit(frame[:4000], y[:4000]).predict_proba(frame[4000:])[:, 1]
        for frame in (copies[[0]], copies)
    )
    assert log_loss(y[4000:], together) == pytest.approx(log_loss(y[4000:], alone), rel=0.01)
    assert together.max() < 0.99


@both_methods
@pytest.mark.parametrize("balance", ["weights", "oversample", "undersample"])
def test_balancing_moves_the_decision_and_not_the_probabilities(method, balance):
    x, y, _ = shifted(20_000, rate=0.02)
    model = NaiveBayes(method, balance=balance).fit(x[:, None], y)
    assert model.predict_proba(x[:, None])[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    assert model.predict(x[:, None])[y].mean() == pytest.approx(0.69, abs=0.08)


@pytest.mark.parametrize("balance", ["oversample", "undersample"])
def test_resampled_noise_stays_noise(balance):
    _, y, random = shifted(3000, rate=0.05)
    noise = pd.DataFrame(random.normal(size=(3000, 8))).assign(id=np.arange(3000).astype(str))
    noise.columns = noise.columns.astype(str)
    found = (
        NaiveBayes(balance=balance, features={"id": "category"}).fit(noise, y).predict_proba(noise)
    )
    assert roc_auc_score(y, found[:, 1]) < 0.6


def test_one_class_gives_no_model_and_three_positives_no_certainty():
    frame, _ = mixed(300)
    with pytest.raises(DataError, match="only one class"):
        NaiveBayes().fit(frame, np.ones(300, int))
    assert NaiveBayes().fit(frame, np.arange(300) < 3).predict_proba(frame)[:, 1].max() < 0.2


@both_methods
@pytest.mark.parametrize("classes", [2, 3])
def test_a_score_never_depends_on_its_batch(method, classes):
    frame, y = mixed(1000, classes=classes)
    model = NaiveBayes(method).fit(frame, y)
    whole, reasons = model.predict_proba(frame), model.reasons(frame)
    for row in (0, 17, 999):
        assert model.predict_proba(frame[row : row + 1]) == pytest.approx(whole[[row]], abs=1e-15)
        assert model.reasons(frame[row : row + 1]) == [reasons[row]]


@both_methods
@pytest.mark.filterwarnings("error")
def test_the_largest_float_as_a_sentinel_overflows_nothing(method):
    x, y, _ = shifted(500)
    x[:20] = np.finfo(float).max * np.tile([1, -1], 10)
    assert roc_auc_score(y, chance(NaiveBayes(method).fit(pd.DataFrame({"x": x}), y), x=x)) > 0.7


def test_codes_stay_as_typed():
    frame = pd.DataFrame({"code": [f"{n:03}" for n in range(30)] + ["7", "NA"]})
    model = NaiveBayes("textbook").fit(frame, np.arange(32) % 2).model_
    assert {"007", "7", "NA"} <= set(model.terms[0].axes[0].levels)
