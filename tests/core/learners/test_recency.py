"""The rate of forgetting, and the share of a change in the class rates that lasts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from nbpipeline.core.learners import recency
from nbpipeline.core.learners.fitting import train
from tests.core.tables import recipe_of, summary_of, table_of


def rows(seed, slope=1.0, level=-1.0, count=600):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": random.normal(size=count), "shop": random.integers(0, 40, count).astype(str)}
    )
    return frame, random.random(count) < expit(level + slope * frame["x"])


def periods(days, weight=1.0):
    return [
        recency.Period(summary_of(frame, y, weights=np.full(len(y), weight)), [number])
        for number, (frame, y) in enumerate(days)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("swing", [0, 0.5])
def test_nothing_is_forgotten_while_the_columns_mean_the_same(seed, swing):
    days = [rows(100 * seed + n, level=-1 + swing * np.sin(n / 5)) for n in range(40)]
    assert recency.choose_half_life(periods(days), lag=1) is None


@pytest.mark.parametrize("weight", [1, 1e-6])
def test_a_column_that_has_turned_round_is_soon_learnt_anew(weight):
    parts = periods([rows(n, slope=1 if n < 30 else -1) for n in range(40)], weight)
    half_life = recency.choose_half_life(parts, lag=1)
    assert half_life < 6
    frame, _ = rows(99)
    summary = recency.recency_weighted(parts, half_life)
    assert sum(summary.class_rows.values()) == pytest.approx(24_000)
    found = train(summary, recipe_of(frame)).probabilities(table_of(frame))[:, 1]
    assert np.abs(found - expit(-1 - frame["x"])).mean() < 0.05


def test_a_days_weight_halves_with_each_half_life():
    parts = periods([rows(n) for n in range(3)])
    assert recency.recency_weighted(parts, 1.0).totals.sum() == pytest.approx(600 * 1.75)


def daily_rates(correlation, seed, days=400):
    random, level, found = np.random.default_rng(seed), 0.0, {}
    for number in range(days):
        level = correlation * level + random.normal(0, 0.4)
        positives = random.binomial(5000, expit(level - 1))
        found[number] = {"yes": positives, "no": 5000 - positives}
    return found


@pytest.mark.parametrize(("correlation", "lag"), [(0.6, 1), (0.9, 1), (0.9, 8)])
def test_the_share_that_lasts_is_the_rates_autocorrelation(correlation, lag):
    found = recency.persistence(daily_rates(correlation, 0), 399 + lag)
    assert found.share == pytest.approx(correlation**lag, abs=0.12)


def test_independent_days_and_short_histories_forecast_nothing():
    assert (
        sum(recency.persistence(daily_rates(0, seed, 60), 60) is None for seed in range(20)) >= 17
    )
    assert recency.persistence(daily_rates(0.9, 0, 8), 8) is None


@pytest.mark.parametrize("share", [0.5, 1.0])
def test_the_prior_moves_by_its_share_of_the_newest_days_error(share):
    frame, y = rows(0, count=20_000)
    model, (new, labels) = (
        train(summary_of(frame, y), recipe_of(frame)),
        rows(1, level=0, count=20_000),
    )
    moved = recency.with_recent_rates(model, summary_of(new, labels).sample, share)
    before, after = (each.probabilities(table_of(new))[:, 1] for each in (model, moved))
    assert logit(after) - logit(before) == pytest.approx(share, abs=0.06)
    assert share < 1 or after.mean() == pytest.approx(labels.mean(), abs=1e-3)
