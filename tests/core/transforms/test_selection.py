import subprocess
import sys
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nbpipeline.core import transforms
from nbpipeline.core.settings import Recipe, TransformName
from nbpipeline.core.summary import Summary
from nbpipeline.core.transforms import TransformChoice

NAMES = get_args(TransformName)[1:]
# The normal distribution's own quantiles, so that no verdict depends on luck.
BELL = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)


def choose(wanted, *classes):
    samples = {str(i): np.asarray(values, dtype=float) for i, values in enumerate(classes)}
    buckets = {k: (v, np.ones(len(v)), np.zeros(len(v))) for k, v in samples.items()}
    return transforms.choose("x", wanted, buckets, samples)


@pytest.mark.parametrize("seed", range(8))
def test_the_power_is_the_likeliest(seed):
    random = np.random.default_rng(seed)
    values = random.gamma(random.uniform(1, 20), size=400) ** random.uniform(-2, 2)
    power = choose("box-cox", values).transform.power
    assert power == pytest.approx(stats.boxcox_normmax(values, method="mle"), abs=1e-4)

    values -= np.quantile(values, 0.3)
    transform = choose("yeo-johnson", values).transform
    expected, power = stats.yeojohnson(values / transform.scale)
    assert transform.power == pytest.approx(power, abs=1e-4)
    assert_allclose(transform.apply(values), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("log", np.log),
        ("sqrt", np.sqrt),
        ("reciprocal", lambda x: -1 / x),
        ("reciprocal-sqrt", lambda x: -(x**-0.5)),
        ("arcsine-sqrt", lambda x: np.arcsin(np.sqrt(x))),
    ],
)
def test_a_named_transform_is_its_formula_but_for_offset_and_factor(name, plain):
    values = np.random.default_rng(0).uniform(0.01, 1, 100)
    transformed = choose(name, values).transform.apply(values)
    assert_allclose(stats.zscore(transformed), stats.zscore(plain(values)), atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("lowest", [-3.0, 0.0, 2.0])
def test_every_transform_rises_inverts_and_ignores_units(name, lowest):
    values = lowest + np.sort(np.append(0, np.random.default_rng(0).gamma(2, size=200)))
    transform = choose(name, values).transform
    assert (np.diff(transform.apply(values)) > 0).all()
    assert_allclose(transform.invert(transform.apply(values)), values, atol=1e-9)
    in_cents = choose(name, values * 1e5).transform.apply(values * 1e5)
    assert_allclose(stats.zscore(in_cents), stats.zscore(transform.apply(values)), atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES[:-1])
@pytest.mark.parametrize("values", [np.exp(BELL), 2018 + np.exp(BELL), 2018 - np.exp(BELL)])
def test_every_float_has_a_finite_image_in_both_directions(name, values):
    transform = choose(name, values).transform
    extremes = np.array([-np.inf, -1e308, -1.0, 0.0, 5e-324, 1.0, 1e308, np.inf])
    for image in transform.apply(extremes), transform.invert(extremes):
        assert np.isfinite(image).all()
        assert (np.diff(image) >= 0).all()
    assert np.isnan(transform.apply(np.array([np.nan])))


@pytest.mark.parametrize("name", ["box-cox", "yeo-johnson"])
def test_a_year_like_column_keeps_its_values_distinct(name):
    years = np.array([2018, 2018, 2018, 2019, 2020, 2026.0])
    transform = choose(name, years).transform
    assert abs(transform.power) <= 5
    assert (np.diff(transform.apply(np.unique(years))) > 1e-6).all()


def test_classes_that_are_each_normal_are_left_alone():
    classes = 20 + BELL, 40 + 3 * BELL[5::10]
    assert stats.boxcox_normmax(np.concatenate(classes), method="mle") < -1
    assert choose("auto", *classes).transform.name == "none"
    assert choose("box-cox", *classes).transform.power == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("values", "name", "reason"),
    [
        (np.exp(BELL), "log", "The log transform makes every class normal."),
        ((4 + BELL) ** 2, "sqrt", "The sqrt transform"),
        (1 / (4 + BELL), "reciprocal", "The reciprocal transform"),
        ((4 + BELL) ** -2, "reciprocal-sqrt", "The reciprocal-sqrt transform"),
        ((4 + BELL) ** 4, "box-cox", "Box-Cox with power 0.25"),
        (np.exp(0.3 * BELL) - 0.9, "yeo-johnson", "Yeo-Johnson with power"),
    ],
)
def test_auto_finds_the_transform_and_says_why(values, name, reason):
    choice = choose("auto", values)
    assert (choice.transform.name, choice.normal) == (name, True)
    assert reason in choice.reason
    assert choice.before[0].verdict == "not normal" != choice.after[0].verdict
    assert TransformChoice.model_validate_json(choice.model_dump_json()) == choice


def test_auto_tries_the_arcsine_on_proportions():
    rare = np.sin(0.4 + 0.11 * BELL) ** 2
    assert choose("auto", rare, 1 - rare).transform.name == "arcsine-sqrt"


def test_only_auto_falls_back_when_nothing_makes_a_column_normal():
    two_humps = np.concatenate([10 + BELL, 30 + BELL])
    assert not choose("auto", two_humps).normal
    assert not choose("auto", 10 + BELL, np.full(100, 10.0)).normal
    assert choose("log", two_humps).normal


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wanted", get_args(TransformName))
@pytest.mark.parametrize("values", [[], [np.nan] * 20, [0.0] * 20, [7.0] * 20])
def test_a_column_without_spread_stays_as_it_is(wanted, values):
    choice = choose(wanted, values, values)
    assert choice.transform.name == "none"
    assert choice.after[0].verdict == "not testable"


@pytest.mark.parametrize("name", ["none", "box-cox"])
@pytest.mark.parametrize("offset", [0, 1013])
def test_buckets_give_the_transform_and_moments_of_all_rows(name, offset):
    values = offset + np.random.default_rng(0).gamma(3, size=50_000)
    labels, recipe = pa.array(["a"] * len(values)), Recipe(features={"x": "number"})
    buckets = Summary.of(pa.table({"x": values}), labels, recipe).distribution("x", "a")
    transform = transforms.choose("x", name, {"a": buckets}, {"a": values}).transform
    assert transform.power == pytest.approx(choose(name, values).transform.power, abs=1e-4)
    mean, variance = transform.moments(buckets)
    assert mean == pytest.approx(transform.apply(values).mean(), abs=1e-7)
    assert variance == pytest.approx(transform.apply(values).var(), rel=1e-6)


def test_applying_a_transform_needs_no_heavy_import():
    code = "import sys, nbpipeline.core.transforms; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
