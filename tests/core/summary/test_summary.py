"""The laws of summaries: parts merged in any grouping and order equal the whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import special, stats

from nbpipeline.core.learners.fitting import choose_transforms, train
from nbpipeline.core.summary import Summary, levels, packing, reservoir, summary_settings
from nbpipeline.core.summary.balancing import balance
from nbpipeline.core.summary.summary import BUCKETS
from nbpipeline.core.transforms import Transform
from nbpipeline.errors import DataError
from tests.core.tables import mixed, recipe_of, summary_of, table_of

AWKWARD = {
    "pressure": lambda z, random: 1013 + 3 * z,
    "huge": lambda z, random: 1e9 + z,
    "tiny": lambda z, random: 1e-12 * z,
    "mostly zero": lambda z, random: np.exp(z) * (random.random(len(z)) < 0.2),
    "sentinel": lambda z, random: np.where(random.random(len(z)) < 0.05, -999, 50 + z),
}


def merged_at_random(frame, y, recipe, seed, parts=7):
    """Shuffled or sorted, cut unevenly, and merged in a random tree, partly through Parquet."""
    random = np.random.default_rng(seed)
    order = np.argsort(y, kind="stable") if seed % 2 else random.permutation(len(y))
    pieces = np.split(order, np.sort(random.integers(0, len(y), parts - 1)))
    waiting = [summary_of(frame.iloc[rows], y[rows], recipe) for rows in [*pieces, order[:0]]]
    while len(waiting) > 1:
        random.shuffle(waiting)
        count = random.integers(2, 4)
        waiting[:count] = [Summary.from_parquet(Summary.merge(waiting[:count]).to_parquet())]
    return waiting[0]


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 2000)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "model", [{}, {"method": "textbook"}, {"method": "textbook", "joint": [["plan", "calls"]]}]
)
def test_any_grouping_gives_the_model_of_a_single_pass(seed, model):
    frame, y = mixed(6000, seed, classes=2 + seed // 2)
    recipe = recipe_of(frame, model=model)
    whole, merged = summary_of(frame, y, recipe), merged_at_random(frame, y, recipe, seed)
    assert merged.class_rows == whole.class_rows
    assert merged.reservoir.keys.tolist() == whole.reservoir.keys.tolist()
    expected, found = (
        train(each, recipe).probabilities(table_of(frame)) for each in (whole, merged)
    )
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("shape", AWKWARD)
def test_merged_gaussians_agree_with_scipy_on_the_rows(shape):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 30_000)
    x = AWKWARD[shape](random.normal(0.5 * y, 1 + 0.3 * y), random)
    frame = pd.DataFrame({"x": x})
    recipe = recipe_of(frame, model={"method": "gaussian", "transform": "none"})
    summary = merged_at_random(frame, y, recipe, seed=0)
    assert len(summary.histogram("x").keys) <= BUCKETS
    logs = [
        stats.norm(*stats.norm.fit(x[y == c])).logpdf(x) + np.log(np.mean(y == c)) for c in (0, 1)
    ]
    found = train(summary, recipe).probabilities(table_of(frame))
    np.testing.assert_allclose(found, special.softmax(logs, axis=0).T, atol=1e-6)


def test_box_cox_from_buckets_agrees_with_scipy_on_the_rows():
    x = np.random.default_rng(0).gamma(2, 30, 50_000)
    frame, y = pd.DataFrame({"x": x}), np.zeros(len(x), int)
    recipe = recipe_of(frame, model={"transform": "box-cox"})
    choice = choose_transforms(merged_at_random(frame, y, recipe, seed=0), recipe)["x"]
    assert choice.transform.power == pytest.approx(stats.boxcox(x)[1], abs=1e-3)


def test_a_narrow_class_keeps_its_variance_inside_one_wide_bucket():
    random = np.random.default_rng(0)
    x = np.r_[1e9 + random.normal(size=500), np.exp(random.normal(15, 5, 20_000))]
    summary = summary_of(pd.DataFrame({"x": x}), np.arange(len(x)) >= 500)
    _, weights, deviations = summary.distribution("x", "False")
    assert deviations / weights == pytest.approx([x[:500].var()], rel=1e-9)


def test_few_values_are_kept_exactly_and_odd_ones_count_as_missing():
    x = [-2.5, -0.0, 0.0, 1e-300, 7.0, 7.0, np.nan, np.inf, -np.inf]
    summary = summary_of(pd.DataFrame({"x": x}), ["a"] * len(x))
    values, weights, _ = summary.distribution("x", "a")
    assert (values.tolist(), weights.tolist()) == ([-2.5, 0, 1e-300, 7], [1, 2, 1, 2])
    assert summary.histogram("x").missing.tolist() == [3]


def test_equal_summaries_give_equal_bytes():
    frame, y = mixed(500)
    recipe = recipe_of(frame, model={"joint": [["plan", "side"]]})
    data = summary_of(frame, y, recipe).to_parquet()
    reversed_categories = frame.astype({"plan": "category"})[::-1]
    assert summary_of(reversed_categories, y[::-1], recipe).to_parquet() == data
    assert Summary.from_parquet(data).to_parquet() == data


def test_small_data_is_sampled_whole_with_its_repeats():
    frame = pd.DataFrame({"plan": ["a"] * 70 + ["b"] * 30})
    sample = summary_of(frame, [0, 1] * 50).sample
    assert sorted(sample.table["plan"].to_pylist()) == frame["plan"].tolist()
    assert set(sample.weights) == {1}


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distinct", [5, 10**9])
def test_repeated_rows_keep_their_share_of_the_sample(seed, distinct):
    random = np.random.default_rng(seed)
    x = np.where(random.random(40_000) < 0.6, -seed, 1 + random.integers(0, distinct, 40_000))
    frame, y = pd.DataFrame({"x": x.astype(float)}), np.arange(len(x)) % 2
    sample = summary_of(frame, y).sample
    values = sample.table["x"].to_numpy()
    assert len(values) <= 4000
    assert sample.weights.sum() == pytest.approx(len(x))
    assert sample.weights @ (values == -seed) == pytest.approx(np.sum(x == -seed))
    assert sample.weights @ values == pytest.approx(x.sum(), rel=0.05)
    merged = merged_at_random(frame, y, recipe_of(frame), seed).sample
    assert merged.table.equals(sample.table)
    np.testing.assert_allclose(merged.weights, sample.weights)


def test_an_id_that_recurs_with_other_values_is_another_row():
    days = [pd.DataFrame({"x": [1.0 + day, 5.0]}) for day in range(2)]
    ids = np.array([10, 11], np.uint64)
    sample = Summary.merge(summary_of(day, ["a", "a"], keys=ids) for day in days).sample
    assert sorted(sample.table["x"].to_pylist()) == [1, 2, 5, 5]


@pytest.mark.parametrize("seed", range(2))
def test_past_the_limit_of_levels_the_sample_stands_in(seed):
    rows = levels.MOST_CELLS * 3 // 4
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    shops = np.where(random.random(rows) < 0.2, -1 - (y ^ (random.random(rows) < 0.1)), range(rows))
    frame = pd.DataFrame({"shop": pa.array(shops).cast(pa.string()).to_pandas()})
    recipe = recipe_of(frame)
    summary = merged_at_random(frame, y, recipe, seed, parts=2)
    assert summary.columns["shop"].overflowed
    assert len(summary.to_parquet()) < 2_000_000
    found = train(summary, recipe).probabilities(pa.table({"shop": ["-1", "-2", "new"]}))
    assert found[:, 1] == pytest.approx([0.1, 0.9, 0.5], abs=0.02)


def test_rows_without_a_label_or_a_weight_are_left_out():
    table, recipe = pa.table({"x": [1.0, 2.0, 3.0]}), recipe_of(pd.DataFrame({"x": [1.0]}))
    summary = Summary.of(table, pa.array(["a", None, "b"]), recipe, weights=np.array([2.5, 1, 0]))
    assert summary.class_rows == {"a": 1}


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(DataError, match="weight"):
        summary_of(pd.DataFrame({"x": [1.0, 2.0]}), [0, 1], weights=np.array(weights))


def test_a_target_of_ids_is_refused():
    with pytest.raises(DataError, match="2,000 distinct values"):
        summary_of(pd.DataFrame({"x": np.zeros(2000)}), np.arange(2000))


def test_summaries_of_other_features_do_not_merge():
    with pytest.raises(DataError, match="different features"):
        Summary.merge(summary_of(pd.DataFrame({"x": [value]}), [0]) for value in (1.0, "a"))


def test_settings_name_only_what_changes_the_counts():
    frame, _ = mixed(10)

    def settings(**given):
        return summary_settings(recipe_of(frame, **given))

    assert settings(model={"max_term_columns": 1}, balance={"share": 0.3}) == settings()
    assert settings(model={"method": "textbook"}) == settings(model={"method": "gaussian"})
    assert settings(features={"age": {"special": [-1]}}) != settings()
    assert settings(features={"age": {"monotone": "increasing"}}) == settings()
    assert settings(features={"age": {"window": 2}}) != settings()
    assert settings(features={"calls": "category"}) != settings()
    assert settings(model={"joint": [["plan", "side"]]}) != settings()


def test_a_wide_table_has_coarser_buckets_and_the_same_moments():
    random = np.random.default_rng(0)
    frame, y = pd.DataFrame(random.lognormal(size=(3000, 600))).add_prefix("x"), np.zeros(3000, int)
    summary = merged_at_random(frame, y, recipe_of(frame), seed=0, parts=2)
    assert sum(len(each.keys) for each in summary.columns.values()) <= 2**19
    moments = Transform().moments(summary.distribution("x7", "0"))
    assert moments == pytest.approx((frame["x7"].mean(), frame["x7"].var(ddof=0)), rel=1e-12)


@pytest.mark.parametrize(
    "other",
    [
        {"features": {"plan": {"text": {"tokens": "words"}}}},
        {"features": {"plan": {"text": {"counting": "counts"}}}},
        {"features": {"plan": {"text": {"min_length": 3}}}},
        {"features": {"plan": {"text": {"vocabulary": 5}}}},
        {"features": {"plan": "category"}},
        {"features": {"plan": "text", "age": {"window": 2}}},
        {"features": {"plan": "text"}, "model": {"method": "textbook"}},
        {"features": {"plan": "text"}, "model": {"joint": [["side", "calls"]]}},
    ],
    ids=str,
)
def test_summaries_with_different_settings_are_not_merged(other):
    frame, y = mixed(100)
    recipes = recipe_of(frame, features={"plan": "text"}), recipe_of(frame, **other)
    parts = [summary_of(frame, y, recipe) for recipe in recipes]
    for ordered in parts, parts[::-1]:
        with pytest.raises(DataError, match=r"cannot be merged: .* in one and .* in another"):
            Summary.merge(ordered)


def test_a_balanced_summary_is_not_merged():
    frame, y = mixed(100)
    summary = summary_of(frame, y)
    with pytest.raises(DataError, match="balanced"):
        Summary.merge([summary, balance(summary, recipe_of(frame))])


def test_many_classes_share_the_buckets_however_they_are_merged():
    random = np.random.default_rng(0)
    frame, y = pd.DataFrame({"x": random.normal(size=8000)}), random.integers(130, size=8000)
    recipe = recipe_of(frame)
    # The parts are sorted by class, so each has few classes and finer buckets.
    whole, merged = summary_of(frame, y, recipe), merged_at_random(frame, y, recipe, seed=1)
    assert 256 < len(whole.histogram("x").keys) <= 512
    np.testing.assert_array_equal(merged.histogram("x").keys, whole.histogram("x").keys)
    np.testing.assert_array_equal(merged.histogram("x").weights, whole.histogram("x").weights)


def test_packed_tables_may_span_rows(monkeypatch):
    monkeypatch.setattr(packing, "ROW_BYTES", 100)
    tables = [pa.table({"x": np.arange(99.0)}), pa.table({}), pa.table({"word": ["a", None] * 70})]
    header, unpacked = packing.unpack(packing.pack("header", tables))
    assert (header, list(unpacked)) == (b"header", tables)
