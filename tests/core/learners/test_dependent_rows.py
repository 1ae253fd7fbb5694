"""Rows that are not independent must not vouch for one another."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from nbpipeline import NaiveBayes
from nbpipeline.core.learners.fitting import train
from nbpipeline.core.numeric.hashing import mix
from nbpipeline.core.summary import Summary, reservoir
from nbpipeline.estimators.compare import compare
from nbpipeline.store import ledger, models
from tests.core.tables import recipe_of, summary_of, table_of
from tests.pipelines import Project, day

NOISE = {"score", "balance", "age", "postcode"}


def customers(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "usage": random.normal(size=count),
            "plan": random.choice(list("abc"), count),
            "score": random.normal(size=count),
            "balance": random.lognormal(8, 1, count).round(2),
            "age": random.integers(18, 80, count).astype(float),
            "postcode": [f"P{code}" for code in random.integers(0, 500, count)],
        }
    )
    chance = expit(1.2 * frame["usage"] + (frame["plan"] == "a") - 1).to_numpy()
    return frame, (random.random(count) < chance).astype(int)


NEW, NEW_LABELS = customers(10_000, seed=99)


def ids(count):
    return mix(np.arange(1, count + 1, dtype=np.uint64))


def daily(frame, y, days, recipe, drift=0.05, flips=0.0):
    """A summary for each day on which the same customers return."""
    random, summaries = np.random.default_rng(0), []
    for _ in range(days):
        moves = drift * random.normal(size=(2, len(y)))
        frame = frame.assign(usage=frame["usage"] + moves[0], score=frame["score"] + moves[1])
        labels = y ^ (random.random(len(y)) < flips)
        summaries.append(summary_of(frame, labels, recipe, keys=ids(len(y))))
    return summaries


def loss(model, frame=NEW, y=NEW_LABELS):
    return log_loss(y, model.probabilities(table_of(frame)))


def assert_as_good(model, reference):
    assert loss(model) < 1.03 * loss(reference)
    effects = [(term.effect, bool(NOISE.intersection(term.columns))) for term in model.describe()]
    assert sum(effect for effect, is_noise in effects if is_noise) < 0.2 * max(effects)[0]


@pytest.mark.parametrize("sample_rows", [reservoir.MOST_ROWS, 4000, 2000])
@pytest.mark.parametrize(("drift", "flips"), [(0, 0), (0.05, 0), (0.05, 0.02)])
def test_returning_ids_teach_what_one_row_each_does(monkeypatch, sample_rows, drift, flips):
    frame, y = customers(1000, seed=0)
    recipe = recipe_of(frame)
    once = train(summary_of(frame, y), recipe)
    monkeypatch.setattr(reservoir, "MOST_ROWS", sample_rows)
    assert_as_good(train(Summary.merge(daily(frame, y, 12, recipe, drift, flips)), recipe), once)


@pytest.mark.parametrize(
    "settings",
    [
        {"balance": {"method": "oversample"}},
        {"balance": {"method": "undersample"}},
        {"features": {"usage": {"monotone": "increasing"}, "score": {"monotone": "increasing"}}},
        {"features": {"usage": {"likelihood": "gaussian"}, "score": {"likelihood": "gaussian"}}},
        {"features": {"age": {"window": 2}}},
        {"model": {"joint": [["age", "postcode"]]}},
    ],
    ids=str,
)
@pytest.mark.parametrize("sample_rows", [reservoir.MOST_ROWS, 6000])
def test_returning_ids_are_not_memorised_under_other_settings(monkeypatch, settings, sample_rows):
    frame, y = customers(1000, seed=1)
    recipe = recipe_of(frame, **settings)
    once = train(summary_of(frame, y, recipe), recipe)
    monkeypatch.setattr(reservoir, "MOST_ROWS", sample_rows)
    assert_as_good(train(Summary.merge(daily(frame, y, 10, recipe)), recipe), once)


def test_a_returning_ids_text_is_not_memorised():
    frame, y = customers(600, seed=2)
    words = np.random.default_rng(0).integers(0, 400, (600 + len(NEW), 6))
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    frame = frame.assign(note=notes[:600])
    recipe = recipe_of(frame, features={"note": "text"})
    model = train(Summary.merge(daily(frame, y, 15, recipe)), recipe)
    once, new = train(summary_of(frame, y, recipe), recipe), NEW.assign(note=notes[600:])
    assert loss(model, new) < 1.03 * loss(once, new)


@pytest.mark.parametrize("count", [20, 600])
def test_returning_ids_with_fresh_labels_lose_little(monkeypatch, count):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 4000)
    random = np.random.default_rng(0)
    shops, x = random.integers(0, 300, 30_000), random.normal(size=30_000)
    y = (random.random(len(x)) < expit(x + random.normal(size=300)[shops])).astype(int)
    frame = pd.DataFrame({"x": x, "shop": shops.astype(str)})
    grouped, plain = (
        train(summary_of(frame[:20_000], y[:20_000], keys=keys), recipe_of(frame))
        for keys in (np.resize(ids(count), 20_000), None)
    )
    assert loss(grouped, frame[20_000:], y[20_000:]) < 1.02 * loss(
        plain, frame[20_000:], y[20_000:]
    )


@pytest.mark.parametrize("count", [50, 300, 3000])
@pytest.mark.parametrize("drift", [0, 0.05])
def test_returning_ids_merge_in_any_order(monkeypatch, count, drift):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 1000)
    frame, y = customers(count, seed=3)
    recipe, random = recipe_of(frame), np.random.default_rng(0)
    waiting = daily(frame, y, 30, recipe, drift, flips=0.05)
    whole = Summary.merge(waiting)
    while len(waiting) > 1:
        random.shuffle(waiting)
        waiting[:3] = [Summary.from_parquet(Summary.merge(waiting[:3]).to_parquet())]
    assert waiting[0].sample.table.equals(whole.sample.table)
    np.testing.assert_allclose(waiting[0].sample.weights, whole.sample.weights)
    assert whole.sample.weights.sum() == pytest.approx(30 * count)
    assert loss(train(waiting[0], recipe)) == pytest.approx(loss(train(whole, recipe)), abs=1e-6)


def test_the_pipeline_holds_an_id_out_on_all_its_days(tmp_path):
    frame, y = customers(600, seed=4)
    rows = frame.assign(payment=range(600), fraud=np.where(y, "yes", "no"))
    days = [rows.assign(paid_on=day(n), score=rows["score"] + n / 100) for n in range(1, 9)]
    features = {name: feature.type for name, feature in recipe_of(frame).features.items()}
    project = Project(tmp_path, pd.concat(days), features=features)
    project.run(8)
    model = models.load(project.store, ledger.live(project.store))
    assert_as_good(model, NaiveBayes().fit(frame, y).model_)


@pytest.mark.parametrize("columns", [list(NEW), ["usage", "score"], ["plan", "age", "postcode"]])
@pytest.mark.parametrize("kind", ["amounts", "months", "copies", "some copies", "one class"])
def test_whole_weights_and_copies_are_not_more_evidence(kind, columns):
    frame, y = customers(1500, seed=5)
    frame, random = frame[columns], np.random.default_rng(0)
    counts = {
        "amounts": random.integers(50, 500, len(y)),
        "months": random.integers(1, 13, len(y)),
        "copies": np.full(len(y), 5),
        "some copies": 1 + (random.random(len(y)) < 0.2),
        "one class": 1 + 11 * y,
    }[kind]
    model, once = NaiveBayes(priors=np.bincount(y) / len(y)), NaiveBayes().fit(frame, y).model_
    rows = np.repeat(np.arange(len(y)), counts)
    assert_as_good(model.fit(frame, y, counts).model_, once)
    assert_as_good(model.fit(frame.iloc[rows], y[rows]).model_, once)


def test_amounts_on_rows_that_recur_are_not_frequencies():
    random = np.random.default_rng(0)
    matrix, y = random.integers(0, 5, (6000, 4)), random.integers(0, 2, 6000)
    model = NaiveBayes().fit(matrix[:1000], y[:1000], random.integers(50, 500, 1000))
    assert log_loss(y[1000:], model.predict_proba(matrix[1000:])) < 1.01 * np.log(2)


def test_copies_under_ids_of_their_own_give_the_estimators_model():
    frame, y = customers(400, seed=6)
    frame, y = pd.concat([frame] * 3), np.tile(y, 3)
    model = train(summary_of(frame, y, keys=ids(len(y))), recipe_of(frame))
    expected = NaiveBayes().fit(frame, y).predict_proba(NEW)
    np.testing.assert_allclose(model.probabilities(table_of(NEW)), expected, atol=1e-4)


@pytest.mark.parametrize(("columns", "levels"), [(2, 2), (4, 4), (1, 100)])
@pytest.mark.parametrize("certain", [False, True])
def test_a_table_of_frequencies_is_learnt_as_its_rows_are(columns, levels, certain):
    random = np.random.default_rng(0)
    cells = random.integers(0, levels, (20_000, columns))
    scores = random.normal(size=(columns, levels))[np.arange(columns), cells].sum(axis=1)
    truth = (scores > scores.mean()).astype(float) if certain else expit(scores)
    frame = pd.DataFrame(cells).add_prefix("c").astype("category")
    y = random.random(len(frame)) < truth
    table = frame.assign(y=y).value_counts().reset_index()
    found = NaiveBayes().fit(table[list(frame)], table["y"], table["count"]).predict_proba(frame)
    assert np.abs(found[:, 1] - truth).mean() < 0.03
    np.testing.assert_allclose(found, NaiveBayes().fit(frame, y).predict_proba(frame), atol=1e-6)


def held_out_auc(folder, frame, y):
    features = {name: feature.type for name, feature in recipe_of(frame).features.items()}
    rows = frame.assign(fraud=np.where(y, "yes", "no"))
    project = Project.snapshot(folder, rows, id=None, features=features)
    return models.version(project.store, project.run(1).fitted.candidate).quality.auc


def test_copies_do_not_flatter_a_snapshots_held_out_figures(tmp_path):
    frame, y = customers(1000, seed=8)
    once = held_out_auc(tmp_path / "once", frame, y)
    copied = held_out_auc(tmp_path / "copied", pd.concat([frame] * 5), np.tile(y, 5))
    assert copied == pytest.approx(once, abs=0.005)


def test_equal_rows_that_are_no_copies_are_tested_on_one_another(tmp_path):
    shops = np.random.default_rng(0).integers(0, 300, 6000)
    frame = pd.DataFrame({"shop": [f"S{shop}" for shop in shops]})
    assert held_out_auc(tmp_path, frame, shops % 4 == 0) > 0.99


def test_copies_do_not_flatter_a_comparison():
    frame, _ = customers(2000, seed=9)
    luck = np.random.default_rng(0).choice(["no", "yes"], len(frame))
    table, labels = table_of(pd.concat([frame] * 5)), pa.array(np.tile(luck, 5))
    assert max(each.auc for each in compare(table, labels, recipe_of(frame)) if each.auc) < 0.56
