import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import chi2_contingency

from nbpipeline.core.diagnostics.independence import dependence
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary, WeightedSample
from tests.core.churn import churn


def pairs(columns, labels=None, weights=None, **options):
    table = pa.table(columns)
    kinds = {f.name: "number" if f.type == pa.float64() else "category" for f in table.schema}
    labels = pa.array(["a"] * len(table) if labels is None else labels)
    weights = np.ones(len(table)) if weights is None else weights
    return dependence(
        WeightedSample(table, labels, weights, np.ones(len(table))),
        Recipe(features=kinds),
        **options,
    )


def test_the_published_figures_for_the_two_plans():
    frame = churn()
    recipe = Recipe(features={"international_plan": "category", "voice_mail_plan": "category"})
    sample = Summary.of(pa.table(frame), pa.array(frame["churn"].tolist()), recipe).sample
    churners, rest = dependence(sample, recipe)
    assert (churners.label, churners.p_value) == ("yes", pytest.approx(0.00030184, abs=5e-9))
    assert (rest.label, rest.p_value) == ("no", pytest.approx(0.8616, abs=5e-5))


def test_the_test_is_pearsons_with_missing_as_a_level():
    first, second = np.random.default_rng(0).choice(["x", "y", "z", ""], (2, 300))
    (found,) = pairs({"a": [value or None for value in first.tolist()], "b": second})
    expected = chi2_contingency(pd.crosstab(first, second), correction=False)
    assert found.p_value == pytest.approx(expected.pvalue)


def test_pairs_are_ranked_by_effect_whatever_its_shape():
    x, noise, other = np.random.default_rng(0).normal(size=(3, 4000))
    columns = {"x": x, "copy": 3 * x, "other": other, "square": other**2 + 0.3 * noise}
    first, second, third = pairs(columns, most=3)
    assert (first.columns, second.columns) == (("x", "copy"), ("other", "square"))
    assert first.cramers_v == pytest.approx(1)
    assert second.cramers_v > 0.3 > 0.05 > third.cramers_v


def test_columns_related_only_through_the_class_are_independent():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 4000)
    a, b = random.normal(size=(2, 4000)) + 3 * labels
    assert max(each.cramers_v for each in pairs({"a": a, "b": b}, labels.astype(str))) < 0.06


def test_a_column_that_mostly_holds_its_largest_value_is_still_checked():
    flag = (np.arange(1000) % 20 > 0).astype(float)
    assert pairs({"flag": flag, "copy": flag})[0].cramers_v == pytest.approx(1)


def test_weights_say_which_rows_matter():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 2000)).astype(float)
    (found,) = pairs({"a": a, "b": b}, weights=np.where(a == b, 9.0, 1.0))
    assert found.cramers_v == pytest.approx(0.8, abs=0.03)


def test_nothing_is_said_of_constant_columns_or_tiny_classes():
    x = np.arange(100.0)
    assert pairs({"x": x, "constant": 0 * x, "empty": np.nan * x}) == ()
    assert pairs({"x": x[:10], "copy": x[:10]}) == ()


def test_the_one_dependent_pair_is_found_among_a_thousand_columns():
    values = np.random.default_rng(0).normal(size=(1000, 600))
    values[987] += 2 * values[123]
    assert pairs({f"c{i}": column for i, column in enumerate(values)})[0].columns == (
        "c123",
        "c987",
    )
