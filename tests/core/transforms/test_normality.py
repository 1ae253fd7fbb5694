import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.transforms import normality
from tests.core.churn import churn


def assess(column, label, values):
    return normality.assess(column, label, normality.ordered_sample(values))


def test_the_published_figures_for_total_minutes():
    frame, recipe = churn(), Recipe(features={"minutes": "number", "state": "category"})
    summary = Summary.of(pa.table(frame), pa.array(frame["churn"].tolist()), recipe)
    found = {each.label: each for each in normality.of_summary(summary, recipe)}
    assert {label: (each.rows, f"{each.p_value:.1e}") for label, each in found.items()} == {
        "yes": (483, "4.8e-07"),
        "no": (2850, "1.3e-04"),
    }
    assert (found["yes"].verdict, found["no"].verdict) == ("not normal", "close")


@pytest.mark.parametrize("rows", [12, 13, 100, 5000])
@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_the_figures_are_scipys_in_any_units(rows, unit):
    values = np.random.default_rng(rows).gamma(40, size=rows)
    found = assess("x", "a", np.append(values * unit, [np.nan, np.inf]))
    assert found.rows == rows
    assert found.p_value == pytest.approx(stats.shapiro(values).pvalue, rel=1e-5)
    assert found.skew == pytest.approx(stats.skew(values))
    assert found.excess_kurtosis == pytest.approx(stats.kurtosis(values))
    assert found.plot_correlation == pytest.approx(stats.probplot(values)[1][2], abs=2e-3)


def test_a_slight_skew_in_many_rows_is_no_failure():
    values = np.random.default_rng(0).gamma(400, size=200_000)
    assert stats.skew(values) == pytest.approx(0.1, abs=0.02)
    assert assess("x", "a", values).verdict in ("normal", "close")


@pytest.mark.parametrize(
    "values", [[], [np.nan] * 50, [7.0] * 50, [1.0, 2.0, 3.0] * 50, [1.0, 2.0, 4.0, 8.0, 9.0]]
)
def test_too_few_values_are_not_testable(values):
    found = assess("plan", "a", np.array(values))
    assert (found.column, found.verdict, found.p_value) == ("plan", "not testable", None)


def test_the_plot_of_normal_values_is_a_line_from_the_least_to_the_greatest():
    values = np.random.default_rng(0).normal(50, 4, 3000)
    found = assess("x", "a", values)
    assert (found.observed[0], found.observed[-1]) == (values.min(), values.max())
    assert np.polyfit(found.expected, found.observed, 1) == pytest.approx([4, 50], rel=0.05)


def test_a_long_periodic_column_is_sampled_fairly():
    values = np.random.default_rng(0).normal(size=10_000) + np.tile([0, 10], 5_000)
    assert assess("x", "a", values).verdict == "not normal"
