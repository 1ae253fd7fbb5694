import math

import numpy as np
import pytest

from nbpipeline.checks.engine import built_in_expectations
from nbpipeline.checks.rules import judges_each_row, needs_library
from nbpipeline.checks.suite import check_rows
from nbpipeline.config.checks import Expectation
from nbpipeline.sources.columns import ID, LABEL, PROBLEM, WEIGHT
from tests.checks.cases import pipeline_with, rows

NUMBERS = [None, math.nan, math.inf, -math.inf, -0.0, 0, 1, 2.5, 18, 40, 1e300]
TEXTS = [None, "408", "415", "true", "é1", "C12", "c12 x", "٣"]
DIRECT = [
    ("values_to_be_between", "age", {"min_value": 1, "max_value": 40}),
    ("values_to_be_between", "age", {"min_value": 1, "strict_min": True, "mostly": 1}),
    ("values_to_be_between", "age", {"max_value": 18, "strict_max": True, "strict_min": True}),
    ("values_to_be_in_set", "age", {"value_set": [0, 2.5, 18]}),
    ("values_to_be_in_set", "area", {"value_set": [415, True]}),
    ("values_to_be_in_set", "area", {"value_set": []}),
    ("values_to_not_be_in_set", "area", {"value_set": ["408"]}),
    ("values_to_not_be_null", "age", {}),
    ("values_to_be_null", "note", {}),
    ("values_to_match_regex", "customer", {"regex": r"^C\d+$"}),
    ("values_to_match_regex", "note", {"regex": r"(?<!c)\d"}),
    ("values_to_not_match_regex", "area", {"regex": r"\d"}),
    ("value_lengths_to_be_between", "note", {"min_value": 2, "max_value": 3}),
]
NEED_THE_LIBRARY = [
    ("values_to_be_between", "age", {"min_value": 1, "row_condition": "area == '415'"}),
    ("values_to_match_regex", "age", {"regex": "8"}),
    ("value_lengths_to_equal", "note", {"value": 3}),
]


def awkward_rows():
    random = np.random.default_rng(0)

    def drawn(values):
        return [values[index] for index in random.integers(len(values), size=400)]

    texts = {name: drawn(TEXTS) for name in (ID, "area", "note")}
    labels = drawn(["True", "False", "True", "False", "maybe", None])
    others = {LABEL: labels, WEIGHT: drawn([*NUMBERS, -1, *[1] * 20]), PROBLEM: {7: "ragged"}}
    return rows(400, age=drawn(NUMBERS), spend={3: math.inf}, **texts, **others)


@pytest.mark.parametrize("case", [*DIRECT, *NEED_THE_LIBRARY], ids=str)
def test_rows_on_request_fail_as_they_do_at_night(case):
    name, column, arguments = case
    given = {"type": f"expect_column_{name}", "column": column, **arguments}
    pipeline, table = pipeline_with(given, weight="exposure"), awkward_rows()
    at_night = check_rows(pipeline, table, None)
    assert any(finding.check.startswith("expect_") for finding in at_night.findings)
    assert check_rows(pipeline, table, None, on_request=True) == at_night
    assert needs_library(pipeline, pipeline.checks.expectations[0]) == (case in NEED_THE_LIBRARY)


def test_the_name_tells_whether_an_expectation_judges_each_row():
    across = ("to_be_unique", "creasing", "z_scores", "outliers", "_type")
    for name, kind in built_in_expectations().items():
        alone = name.endswith("within_record") or not any(word in name for word in across)
        assert judges_each_row(Expectation(type=name)) == (hasattr(kind, "map_metric") and alone), (
            name
        )
