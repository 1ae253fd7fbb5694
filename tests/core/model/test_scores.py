"""Scores, explanations, reasons and decisions."""

import re

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logit

from nbpipeline.core.model import Model
from nbpipeline.core.model.decision import decide, top_k
from nbpipeline.core.model.terms.axes import Bins
from nbpipeline.core.numeric.parallel import BLOCK_ROWS
from nbpipeline.core.settings import Decision
from nbpipeline.core.summary import Summary, reservoir
from nbpipeline.core.summary.balancing import balance
from nbpipeline.errors import ConfigError, DataError
from tests.core.tables import mixed, model_of, recipe_of, summary_of, table_of


@pytest.fixture(
    scope="module",
    params=[
        (method, *rest)
        for method in ("default", "textbook")
        for rest in [(2, None), (2, "0"), (4, None), (4, "2")]
    ],
    ids=str,
)
def fitted(request):
    method, classes, positive = request.param
    frame, y = mixed(2000, classes=classes)
    return model_of(frame, y, positive=positive, model={"method": method}), table_of(frame)


def test_terms_sum_to_the_log_odds(fitted):
    model, table = fitted
    scores, explained = model.score(table), model.explain(table)
    np.testing.assert_array_equal(scores.probabilities, model.probabilities(table))
    assert explained.prior + explained.contributions.sum(axis=1) == pytest.approx(
        scores.log_odds, abs=1e-12
    )
    assert scores.log_odds == pytest.approx(logit(scores.probability), abs=1e-7)
    likeliest = [model.classes[at] for at in scores.probabilities.argmax(axis=1)]
    assert list(explained.labels) == (
        [model.positive] * len(table) if model.positive else likeliest
    )
    assert model.explain(table, "10").contributions == pytest.approx(
        explained.contributions / np.log(10)
    )


def test_columns_share_their_terms_and_sum_to_the_log_odds(fitted):
    model, table = fitted
    by_term, by_column = model.explain(table), model.explain(table, by="column")
    assert list(by_column.names) == table.column_names
    shares = [
        [(name in t.columns) / len(t.columns) for name in by_column.names] for t in model.terms
    ]
    np.testing.assert_allclose(by_column.contributions, by_term.contributions @ shares, atol=1e-12)
    np.testing.assert_allclose(
        by_column.prior + by_column.contributions.sum(axis=1), by_term.log_odds, atol=1e-12
    )


def test_reasons_are_the_columns_that_did_most_for_the_decision(fitted):
    model, table = fitted[0], fitted[1][:300]
    explained, scores = model.explain(table, by="column"), model.score(table, 2)
    for at, parts in enumerate(explained.contributions):
        flagged = model.classes[scores.predicted[at]] == explained.labels[at]
        sign, verdict = (1, "raises") if flagged else (-1, "lowers")
        best = [each for each in np.argsort(-sign * parts)[:2] if sign * parts[each] > 0]
        assert scores.reason_codes[at].as_py() == [explained.names[each] for each in best]
        assert scores.reason_contributions[at].as_py() == pytest.approx(parts[best])
        for reason, name in zip(
            scores.reasons[at].as_py(), scores.reason_codes[at].as_py(), strict=True
        ):
            said, own = (
                re.fullmatch(rf"{name} is (.*) \({verdict} the odds\)", reason)[1],
                table[name][at].as_py(),
            )
            assert (
                float(said) == pytest.approx(own, rel=1e-6)
                if isinstance(own, float)
                else said == (own or "missing")
            )


def test_a_model_survives_json(fitted):
    model, table = fitted
    loaded = Model.from_json(model.to_json())
    assert loaded.to_json() == model.to_json()
    np.testing.assert_array_equal(loaded.probabilities(table), model.probabilities(table))


def test_no_rows_and_several_blocks_of_rows(fitted):
    model, table = fitted
    assert model.score(table[:0]).probabilities.shape == (0, len(model.classes))
    repeats = BLOCK_ROWS // len(table) + 1
    one, many = model.score(table), model.score(pa.concat_tables([table] * repeats))
    assert many.reasons[-len(table) :].to_pylist() == one.reasons.to_pylist()
    assert many.oddities["age"]["missing"] == repeats * one.oddities["age"]["missing"]


def test_a_lacking_column_is_named(fitted):
    model, table = fitted
    with pytest.raises(DataError, match="'amount'"):
        model.probabilities(table.drop_columns("amount"))


@pytest.mark.parametrize("edges", [0, 1, 2, 7, 8, 100])
def test_bins_agree_with_a_plain_search(edges):
    axis, values = Bins(column="x", edges=range(edges)), np.arange(-2, 600, 0.5)
    assert (
        axis.locate(np.array(values, float)).tolist()
        == np.searchsorted(axis.edges, values, "right").tolist()
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [0, 0, 1, 1, 1]),
        ({"threshold": 0.7}, [0, 0, 0, 0, 1]),
        ({"costs": {"false_positive": 1, "false_negative": 4}}, [0, 1, 1, 1, 1]),
        ({"top_k": 2}, [0, 0, 1, 0, 1]),
        ({"top_k": 9}, [1, 1, 1, 1, 1]),
    ],
)
def test_decisions(rule, expected):
    chances = np.array([0.1, 0.25, 0.4, 0.4, 0.7])
    model = model_of(*mixed(1000))
    assert decide(model, np.c_[1 - chances, chances], Decision(**rule)).tolist() == expected


def test_a_rule_among_several_classes_needs_the_positive_one():
    chances, rule = np.array([[0.5, 0.3, 0.2], [0.1, 0.8, 0.1]]), Decision(threshold=0.2)
    assert decide(model_of(*mixed(300, classes=3), positive="2"), chances, rule).tolist() == [2, 1]
    with pytest.raises(ConfigError, match="name that class in positive"):
        decide(model_of(*mixed(300, classes=3)), chances, rule)


def test_top_k_takes_exactly_k():
    assert top_k(np.zeros(5), 2).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("method", "expected"),
    [("weights", [750, 250]), ("oversample", [900, 300]), ("undersample", [300, 100])],
)
def test_balancing_to_a_share(method, expected):
    frame, y = mixed(1000)[0], np.arange(1000) < 100
    recipe = recipe_of(frame, balance={"method": method, "share": "25%"})
    balanced = Summary.from_parquet(balance(summary_of(frame, y), recipe).to_parquet())
    assert list(balanced.class_rows.values()) == pytest.approx(expected)
    assert balanced.balancing.before == (900, 100)
    if method != "weights":
        assert balanced.histogram("amount").weights.sum(axis=0) == pytest.approx(expected)
        assert np.bincount(balanced.reservoir.codes, balanced.reservoir.weights) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("method", ["oversample", "undersample"])
def test_resampling_follows_its_seed(method):
    frame, y = mixed(600)
    first, again, other = (
        model_of(frame, y, balance={"method": method, "seed": seed}).to_json() for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("method", ["oversample", "undersample"])
@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_resampling_classes_larger_than_their_sample(monkeypatch, method, rate):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 2000)
    frame, y = mixed(20_000)
    kept = (y == 0) | (np.random.default_rng(1).random(len(y)) < 2 * rate)
    model = model_of(frame[kept], y[kept], balance={"method": method})
    found = model.probabilities(table_of(frame[kept]))[:, 1]
    assert found.mean() == pytest.approx(y[kept].mean(), rel=0.12)


@pytest.mark.parametrize("written", [None, {"method": "weights"}, {"seed": 1}])
def test_among_three_classes_every_output_is_of_the_predicted_class(written):
    frame, y = mixed(3000, classes=3)
    model = model_of(frame, y, **({"balance": written} if written else {}))
    scores, explained = model.score(table_of(frame)), model.explain(table_of(frame))
    predicted = decide(model, scores.probabilities, Decision())
    assert (predicted == scores.probabilities.argmax(axis=1)).all() == (written is None)
    np.testing.assert_array_equal(scores.probability, scores.probabilities[range(3000), predicted])
    np.testing.assert_allclose(scores.log_odds, logit(scores.probability), atol=1e-9)
    np.testing.assert_allclose(explained.log_odds, scores.log_odds)
    assert explained.labels == tuple(np.array(model.classes)[predicted])


def test_a_written_balance_differs_from_none_also_as_plain_data():
    frame, _ = mixed(10)
    unwritten, written = recipe_of(frame), recipe_of(frame, balance={"method": "weights"})
    assert unwritten.model_dump() != written.model_dump()
    assert type(unwritten)(**unwritten.model_dump()) == unwritten
