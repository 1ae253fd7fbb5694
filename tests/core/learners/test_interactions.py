"""Tables over two and three columns, and the codes that keep bins of their own."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from nbpipeline import NaiveBayes
from nbpipeline.core.model import Model
from nbpipeline.core.summary import Summary
from nbpipeline.errors import ConfigError, DataError
from tests.core.tables import mixed, recipe_of, summary_of, table_of


def held_out_loss(model, frame, y, **options):
    half = len(y) // 2
    return log_loss(
        y[half:], model.fit(frame[:half], y[:half], **options).predict_proba(frame[half:])
    )


def three_way(rows=16_000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 8))).add_prefix("x")
    risk = (
        frame["x0"]
        + 2 * np.sign(frame["x1"] * frame["x2"]) * (1 + np.sign(frame["x3"]))
        - frame["x4"] * frame["x5"]
    )
    return frame, random.random(rows) < expit(risk.to_numpy())


def test_each_wider_kind_of_term_is_allowed_in_turn_and_helps():
    frame, y = three_way()
    losses = []
    for most in 1, 2, 3:
        losses.append(held_out_loss(model := NaiveBayes(max_term_columns=most), frame, y))
        assert max(len(term.columns) for term in model.model_.terms) == most
    assert losses[2] < 0.93 * losses[1] < 0.85 * losses[0]
    assert set(model.model_.describe()[0].columns) <= {"x0", "x1", "x2", "x3"}
    parts = model.explain(frame, by="column").abs().mean()
    assert parts[["x6", "x7"]].max() < 0.2 * parts[["x1", "x2", "x3", "x4", "x5"]].min()


def test_a_joint_may_not_be_wider_than_the_limit():
    with pytest.raises(ConfigError, match="max_term_columns"):
        NaiveBayes(max_term_columns=1, joint=[["side", "plan"]]).fit(*mixed(100))


def test_a_pair_is_found_among_the_weakest_of_many_columns():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(12_000, 30))
    y = random.random(12_000) < expit(
        matrix[:, :20].sum(axis=1) / 3 + 2 * matrix[:, 28] * matrix[:, 29]
    )
    assert set(NaiveBayes().fit(matrix, y).model_.describe()[0].columns) >= {"x28", "x29"}


def test_a_pair_of_columns_with_many_levels_is_a_sparse_table():
    random = np.random.default_rng(0)
    pairs = random.integers(0, 300, (2000, 2))
    picked, risks = random.integers(0, 2000, 24_000), random.normal(0, 2, 2000)
    frame = pd.DataFrame(pairs[picked], columns=["shop", "item"]).astype("category")
    frame["noise"], y = random.normal(size=24_000), random.random(24_000) < expit(risks[picked])
    model = NaiveBayes()
    assert held_out_loss(model, frame, y) < 0.9 * held_out_loss(
        NaiveBayes(max_term_columns=1), frame, y
    )
    term = next(term for term in model.model_.terms if set(term.columns) == {"shop", "item"})
    assert len(term.cells) == len(term.values) <= 2000
    seen = set(map(tuple, pairs[picked[:12_000]]))
    others = pd.DataFrame(
        [(a, 0, 0.0) for a in range(300) if (a, 0) not in seen], columns=frame.columns
    )
    assert not model.explain(others)[term.name].any()
    table = model._table(frame)
    stored = Model.from_json(model.model_.to_json())
    np.testing.assert_array_equal(stored.probabilities(table), model.predict_proba(frame))


def test_a_table_of_four_rows_and_their_counts_teaches_an_exclusive_or():
    frame = pd.DataFrame({"a": list("xxyy") * 2, "b": list("xyxy") * 2})
    counts = [900, 100, 100, 900, 100, 900, 900, 100]
    found = NaiveBayes().fit(frame, [0] * 4 + [1] * 4, counts).predict_proba(frame[:4])[:, 1]
    assert found == pytest.approx([0.1, 0.9, 0.9, 0.1], abs=0.02)


def test_groups_keep_a_recurring_customer_from_being_memorised():
    random = np.random.default_rng(0)
    customers = random.normal(size=(4000, 5))
    labels = random.random(4000) < expit(customers[:, 0])
    ids = np.repeat(np.arange(500), 12)
    matrix = customers[ids] + 0.01 * random.normal(size=(len(ids), 5))

    def loss(model):
        return log_loss(labels[500:], model.predict_proba(customers[500:]))

    grouped = NaiveBayes().fit(matrix, labels[ids], groups=[f"c{each}" for each in ids])
    assert loss(grouped) < 1.03 * loss(NaiveBayes().fit(customers[:500], labels[:500]))
    assert loss(grouped) < 0.9 * loss(NaiveBayes().fit(matrix, labels[ids]))
    whole, parts = NaiveBayes().fit(matrix, labels[ids], groups=ids), NaiveBayes()
    parts.partial_fit(matrix[::2], labels[ids][::2], groups=ids[::2])
    parts.partial_fit(matrix[1::2], labels[ids][1::2], groups=ids[1::2].astype(float))
    assert loss(parts) == pytest.approx(loss(whole), abs=1e-6)
    with pytest.raises(DataError, match="groups"):
        NaiveBayes().fit(matrix, labels[ids], groups=ids[1:])


def test_rows_without_a_group_are_independent():
    frame, y = mixed(1500)
    found = NaiveBayes().fit(frame, y, groups=[None] * 1500).predict_proba(frame)
    assert log_loss(y, found) == pytest.approx(
        log_loss(y, NaiveBayes().fit(frame, y).predict_proba(frame)), rel=0.03
    )


def coded(codes, rows=30_000):
    """An amount whose rare codes have the rates 90%, 10% and 90%."""
    random = np.random.default_rng(0)
    which = random.choice(4, rows, p=[0.004, 0.004, 0.004, 0.988])
    amounts = random.uniform(0, 20_000, rows)
    chances = np.append([0.9, 0.1, 0.9], 0)[which] + (which == 3) * amounts / 40_000
    frame = pd.DataFrame({"bal": np.where(which < 3, np.append(codes, 0)[which], amounts)})
    return frame.assign(other=random.normal(size=rows)), random.random(rows) < chances


@pytest.mark.parametrize(
    ("codes", "settings"),
    [
        ([-7, -8, -9], {}),
        ([9997, 9998, 9999], {"features": {"bal": {"special": [9997, 9998, 9999]}}}),
        ([-7, -8, -9], {"features": {"bal": {"special": [-7, -8, -9], "monotone": "increasing"}}}),
        ([-7, -8, -9], {"features": {"bal": {"special": [-7, -8, -9]}}, "method": "textbook"}),
    ],
)
def test_special_codes_keep_their_own_bins(codes, settings):
    model = NaiveBayes(**settings).fit(*coded(codes))
    found = model.predict_proba(pd.DataFrame({"bal": [*codes, 100, 10_001], "other": 0.0}))[:, 1]
    assert found == pytest.approx([0.9, 0.1, 0.9, 0.01, 0.25], abs=0.08)


def test_special_codes_are_merged_and_stored():
    frame, y = coded([9997, 9998, 9999])
    recipe = recipe_of(frame, features={"bal": {"special": [9999, 9998]}})
    parts = [summary_of(frame[at::2], y[at::2], recipe).to_parquet() for at in (0, 1)]
    histogram = Summary.merge(map(Summary.from_parquet, parts)).histogram("bal")
    assert histogram.special == (9999, 9998)
    assert histogram.special_weights.tolist() == [
        np.bincount(y[frame["bal"] == code]).tolist() for code in (9999, 9998)
    ]
    assert histogram.weights.sum() + histogram.special_weights.sum() == len(y)
    with pytest.raises(DataError, match="special value 9999"):
        Summary.merge([summary_of(frame, y, recipe), summary_of(frame, y)])


def test_a_large_sample_merges_with_an_ordinary_one_into_an_ordinary_one():
    frame, y = mixed(80_000)
    plain = recipe_of(frame, model={"method": "textbook"})
    large, ordinary = (
        summary_of(frame[:60_000], y[:60_000]),
        summary_of(frame[60_000:], y[60_000:], plain),
    )
    assert len(Summary.from_parquet(large.to_parquet()).drawn[1]) == len(table_of(frame[:60_000]))
    merged, whole = Summary.merge([large, ordinary]), summary_of(frame, y, plain)
    np.testing.assert_array_equal(merged.reservoir.keys, whole.reservoir.keys)
