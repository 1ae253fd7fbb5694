import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nbpipeline.core.numeric import likelihoods
from nbpipeline.core.settings import MEstimate

COUNTS = np.array([[483.0, 0.0], [2000.0, 850.0]])


def test_the_m_estimate_of_an_empty_cell():
    for smoothing in MEstimate(m=1, p=0.5), MEstimate(m=1):
        shares = np.exp(likelihoods.log_probabilities(COUNTS, smoothing))
        assert shares[0, 1] == pytest.approx(0.0010330579, abs=1e-10)


def test_laplace_is_the_m_estimate_with_m_the_number_of_levels():
    assert_allclose(
        likelihoods.log_probabilities(COUNTS, 1.0, levels=7),
        likelihoods.log_probabilities(COUNTS, MEstimate(m=7), levels=7),
    )


def test_without_smoothing_an_empty_cell_is_impossible_and_an_empty_class_uniform():
    logs = likelihoods.log_probabilities(np.array([[3.0, 0.0], [0.0, 0.0]]), 0.0)
    assert np.isfinite(logs).all()
    assert np.exp(logs).tolist() == [[1.0, 0.0], [0.5, 0.5]]


@pytest.mark.parametrize("smoothing", [0.0, 0.5, MEstimate(m=3), MEstimate(m=3, p=0.1)])
def test_presence_and_absence_sum_to_one(smoothing):
    logs = likelihoods.bernoulli_log_probabilities(COUNTS, np.array([483.0, 2850.0]), smoothing)
    assert_allclose(np.exp(logs).sum(axis=0), 1)


@pytest.mark.parametrize("seed", range(5))
def test_pooled_moments_are_those_of_all_the_values(seed):
    random = np.random.default_rng(seed)
    groups = [random.normal(1e6 + i, 1 + i, random.integers(1, 50)) for i in range(6)]
    moments = np.array([(len(group), group.mean(), group.var()) for group in groups]).T
    whole = np.concatenate(groups)
    assert_allclose(likelihoods.pooled_moments(*moments), (whole.mean(), whole.var()))


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_curves_for_a_spread_a_single_value_and_no_value(unit):
    counts, means, variances = np.array([[10.0, 10, 0], [3, 5, np.nan], [4, 0, np.nan]])
    means, variances = likelihoods.normal_curves(
        counts, means * unit, variances * unit**2, 6 * unit
    )
    assert_allclose(means / unit, [3, 5, 4])
    assert_allclose(variances / unit**2, [4, 0.03**2, 3])


def test_a_column_that_varies_only_by_rounding_is_no_evidence():
    means = np.array([0.3, 0.1 + 0.2])
    curves = likelihoods.normal_curves(np.array([5.0, 9.0]), means, np.array([0, 1e-33]), 1e-16)
    assert not np.any(likelihoods.gaussian_coefficients(curves[1]))


def test_the_coefficients_give_the_normal_density():
    peak, curvature = likelihoods.gaussian_coefficients(np.array([9.0]))
    assert_allclose(peak - curvature * (7 - 2) ** 2, stats.norm(2, 3).logpdf(7))
