import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from nbpipeline.core.diagnostics.segments import group_outcomes, group_volumes, segment_figures
from nbpipeline.core.diagnostics.segments.counts import pooled
from nbpipeline.core.diagnostics.segments.failures import group_failures, id_repeats, sampled_ids
from nbpipeline.core.diagnostics.segments.figures import wilson
from nbpipeline.core.diagnostics.segments.groups import MOST_GROUPS, groups_of
from nbpipeline.core.results import GroupOutcome

NAMES = np.array(list("abcdefgh"))


def sound_day(random, rows=3000, level=-2.0):
    """Right probabilities, in groups that differ in size, in risk and in how well they rank."""
    group = random.choice(8, rows, p=np.array([40, 25, 15, 10, 5, 3, 1.5, 0.5]) / 100)
    centres, spreads = np.linspace(-1.5, 1.5, 8), np.array([1.5, 0.1, 2, 0.5, 3, 1, 1.5, 2])
    probability = expit(random.normal(level + centres[group], spreads[group]))
    return group, probability, random.random(rows) < probability


def outcomes(group, probability, hit, weights=None):
    weights = np.ones(len(hit)) if weights is None else weights
    column = pa.chunked_array([NAMES[group]])
    return group_outcomes(column, probability, hit, probability > 0.3, weights)


def failing(*day, **options):
    found = group_failures(outcomes(*day), 0.001, **{"calibrated": True} | options)
    return {(failure.name, failure.measure) for failure in found}


def test_figures_equal_those_of_the_groups_own_rows():
    group, probability, hit = sound_day(np.random.default_rng(0))
    probability = probability.round(2)
    flagged = probability > 0.3
    volumes = group_volumes(pa.chunked_array([NAMES[group]]), flagged)
    figures = segment_figures([volumes], [outcomes(group, probability, hit)])
    assert [one.name for one in figures] == list(NAMES)
    for code in (0, 2, 4):
        own, one = group == code, figures[code]
        assert (one.rows, one.labelled, one.share) == (own.sum(), own.sum(), own.mean())
        test = binomtest(int(flagged[own].sum()), int(own.sum()))
        assert one.flag_rate == pytest.approx((test.statistic, *test.proportion_ci(0.95, "wilson")))
        ratio = flagged[own].mean() / flagged[group == 0].mean()
        assert one.flag_ratio.value == pytest.approx(ratio)
        assert one.auc.value == pytest.approx(roc_auc_score(hit[own], probability[own]))
        assert one.predicted_rate == pytest.approx(probability[own].mean())
        assert one.actual_rate.value == pytest.approx(hit[own].mean())
        assert one.precision.value == pytest.approx(hit[own & flagged].mean())
        assert one.recall.value == pytest.approx(flagged[own & hit].mean())


def test_weights_count_in_the_figures():
    random = np.random.default_rng(1)
    group, probability, hit = sound_day(random)
    weights, own = random.uniform(0.1, 50, len(hit)), group == 0
    first = outcomes(group, probability, hit, weights)[0]
    assert first.hits / first.size == pytest.approx(np.average(hit[own], weights=weights[own]))
    auc = roc_auc_score(hit[own], probability[own], sample_weight=weights[own])
    assert first.auc == pytest.approx(auc)
    assert first.size < first.rows


def test_intervals_cover_the_truth():
    random = np.random.default_rng(2)

    def figures(rows):
        group, probability, hit = sound_day(random, rows)
        volumes = group_volumes(pa.chunked_array([NAMES[group]]), probability > 0.3)
        found = segment_figures([volumes], [outcomes(group, probability, hit)])
        return next(one for one in found if one.name == "c")

    truth, draws = figures(400_000), [figures(1500) for _ in range(200)]
    for name in ("flag_rate", "flag_ratio", "actual_rate", "precision", "recall", "auc"):
        value = getattr(truth, name).value
        covered = np.mean([getattr(d, name).low <= value <= getattr(d, name).high for d in draws])
        assert 0.9 <= covered < 1, name
    assert wilson(0, 0) is None


@pytest.mark.parametrize(("rows", "level"), [(100, -1), (3000, -2), (5000, -7)])
def test_sound_segments_hardly_ever_fail(rows, level):
    random = np.random.default_rng(3)
    assert sum(bool(failing(*sound_day(random, rows, level))) for _ in range(400)) <= 1


def test_a_group_whose_scores_know_nothing_fails():
    random = np.random.default_rng(4)
    group, probability, hit = sound_day(random)
    probability[group == 4] = random.permutation(probability[group == 4])
    assert failing(group, probability, hit) == {("e", "AUC")}
    assert roc_auc_score(hit, probability) > 0.75


@pytest.mark.parametrize("shift", [-1.5, 1.5])
@pytest.mark.parametrize("code", [0, 3])
def test_a_group_whose_rate_is_off_fails_and_no_other(code, shift):
    random = np.random.default_rng(5)
    group, probability, _ = sound_day(random, 6000)
    odds = probability / (1 - probability) * np.exp(shift * (group == code))
    hit = random.random(len(group)) < odds / (1 + odds)
    assert failing(group, probability, hit) == {(NAMES[code], "rate")}
    assert not failing(group, probability, hit, calibrated=False)


def test_scores_that_fail_everywhere_blame_no_group():
    random = np.random.default_rng(6)
    group, probability, hit = sound_day(random, 20_000)
    assert not failing(group, probability / 4, hit)
    assert not failing(group, probability, random.permutation(hit), calibrated=False)


def test_a_groups_usual_swing_is_allowed_for_and_a_lasting_failure_is_not():
    random = np.random.default_rng(8)

    def day(shift):
        group, probability, _ = sound_day(random, 6000)
        chance = expit(logit(probability) + shift * (group == 2))
        return outcomes(group, probability, random.random(len(group)) < chance)

    stormy = day(1.8)
    histories = {
        "none": [],
        "calm": np.zeros(20),
        "failing since": [0] * 12 + [1.8] * 18,
        "swinging": random.normal(0, 0.9, 20),
    }
    alarms = [
        name
        for name, shifts in histories.items()
        if group_failures(stormy, 0.001, calibrated=True, earlier=list(map(day, shifts)))
    ]
    assert alarms == ["none", "calm", "failing since"]


def test_the_same_customers_every_day_are_not_new_evidence():
    random = np.random.default_rng(7)
    ids = random.integers(0, 2**64, (7, 500), np.uint64)
    assert id_repeats([sampled_ids(day) for day in ids]) == 1
    assert id_repeats([sampled_ids(ids[0])] * 7) == 7
    assert id_repeats([(), ()]) == 1
    alarms = {1: 0, 7: 0}
    for _ in range(100):
        week = pooled([outcomes(*sound_day(random, 500))] * 7, GroupOutcome.total)
        for repeats in alarms:
            alarms[repeats] += bool(group_failures(week, 0.001, calibrated=True, repeats=repeats))
    assert alarms[1] > 10
    assert alarms[7] == 0


def test_a_column_of_many_values_keeps_its_commonest():
    values = [*map(str, range(100_000)), *["x" * 1000] * 3, None, None]
    volumes = group_volumes(pa.chunked_array([values]), None)
    assert [(one.name, one.rows) for one in volumes[:2]] == [("x" * 80, 3), ("(missing)", 2)]
    assert (len(volumes), volumes[-1].name) == (MOST_GROUPS + 1, "(other)")
    others = group_volumes(pa.chunked_array([[f"y{n}" for n in range(70)]]), None)
    both = segment_figures([volumes, others])
    assert (len(both), sum(one.rows for one in both)) == (MOST_GROUPS + 1, len(values) + 70)
    assert both[0].flag_rate is None


def test_numbers_are_listed_if_few_and_cut_into_bands_otherwise():
    def names(values):
        groups = groups_of(pa.chunked_array([values], pa.float64()))
        return [groups.names[code] for code in groups.codes]

    assert names([1, 0, None, 2.5]) == ["1", "0", "(missing)", "2.5"]
    assert names([0, 0.3, 29.99, 30, 1000, -25, -30, -100, -95, *range(40, 50)])[:10] == [
        *("0", "0.3 to under 0.4", "20 to under 30", "30 to under 40", "1000 to under 2000"),
        *("-30 to under -20", "-30 to under -20", "-100 to under -90", "-100 to under -90"),
        "40 to under 50",
    ]
