import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from nbpipeline.core.diagnostics.metrics import quality
from nbpipeline.report.decline import find_decline

CLASSES = ("no", "yes")


def day(random, rows, rate=0.2, signal=1.2, shift=0.0, weight=1.0):
    """A day scored by a model that expects a signal of 1.2 and no shift in the log odds."""
    positive = random.random(rows) < rate
    evidence = random.normal(size=rows) + signal * positive
    probability = expit(1.2 * evidence - 1.2**2 / 2 + np.log(rate / (1 - rate)) + shift)
    return quality(
        CLASSES,
        "yes",
        pa.array(np.where(positive, "yes", "no")),
        np.column_stack([1 - probability, probability]),
        (probability > rate).astype(int),
        np.array([1 - rate, rate]),
        np.full(rows, weight),
    )


@pytest.mark.parametrize(
    ("rows", "rate", "swing"), [(50, 0.2, 0), (1000, 0.01, 0), (2000, 0.2, 0), (2000, 0.2, 0.2)]
)
def test_a_steady_model_alerts_on_at_most_one_day_in_a_hundred(rows, rate, swing):
    random = np.random.default_rng(0)
    days = [day(random, rows, rate, 1.2 + swing * random.normal()) for _ in range(300)]
    alerts = sum(bool(find_decline(days[max(0, end - 63) : end])) for end in range(1, 301))
    assert alerts <= 3


@pytest.mark.parametrize("weight", [1, 1e-6, 1e6])
def test_a_collapse_is_found_on_its_first_day_whatever_the_unit_of_the_weights(weight):
    random = np.random.default_rng(1)
    days = [day(random, 2000, signal=signal, weight=weight) for signal in [1.2] * 14 + [0.6]]
    decline = find_decline(days)
    assert (decline.measure, decline.days) == ("AUC", 1)
    assert decline.usual == pytest.approx(0.80, abs=0.01)
    assert decline.recent == pytest.approx(0.66, abs=0.04)


def test_small_days_are_pooled_into_a_week():
    random = np.random.default_rng(2)
    days = [day(random, 60) for _ in range(56)] + [day(random, 60, signal=0.3) for _ in range(7)]
    assert find_decline(days).days == 7


def test_probabilities_that_go_wrong_are_found_although_the_ranking_holds():
    random = np.random.default_rng(3)
    days = [day(random, 2000) for _ in range(14)] + [day(random, 2000, shift=1.5)]
    assert "log loss" in find_decline(days).measure


def test_the_same_fall_is_no_news_where_days_always_swing():
    random = np.random.default_rng(4)
    fall = day(random, 5000, signal=0.85)
    steady = [day(random, 5000) for _ in range(20)]
    swinging = [day(random, 5000, signal=signal) for signal in (0.9, 1.5) * 10]
    assert find_decline([*steady, fall])
    assert not find_decline([*swinging, fall])


def test_a_rise_and_a_day_of_one_class_are_no_fall():
    random = np.random.default_rng(5)
    days = [day(random, 2000) for _ in range(14)]
    assert not find_decline([*days, day(random, 2000, signal=2.5)])
    assert not find_decline([*days, day(random, 20, rate=1e-9)])
    assert not find_decline([])
