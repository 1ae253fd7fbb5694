import re

import pyarrow.compute as pc
import pytest

from nbpipeline.checks.engine import built_in_expectations
from nbpipeline.errors import ConfigError
from nbpipeline.sources.columns import ID, LABEL
from tests.checks.cases import pipeline_with, quarantined, rows, verdict

BETWEEN = {"type": "expect_column_values_to_be_between", "column": "age", "min_value": 18}
AGE, AREA, NOTE = {"column": "age"}, {"column": "area"}, {"column": "note"}
PAIR = {"column_A": "age", "column_B": "spend"}
BOTH = {"column_list": ["age", "spend"]}
AREA_IS = {"type": "comparison", "column": {"name": "area"}, "operator": "=="}
HIGH = {"min_value": 10**6}
# For each built-in expectation, arguments that the standard rows fail.
FAILING = {
    "column_distinct_values_to_be_in_set": AREA | {"value_set": [408]},
    "column_distinct_values_to_contain_set": AREA | {"value_set": [510]},
    "column_distinct_values_to_equal_set": AREA | {"value_set": [408]},
    "column_kl_divergence_to_be_less_than": AREA
    | {"partition_object": {"values": ["408", "415"], "weights": [0.9, 0.1]}, "threshold": 0.1},
    "column_max_to_be_between": AGE | HIGH,
    "column_mean_to_be_between": AGE | HIGH,
    "column_median_to_be_between": AGE | HIGH,
    "column_min_to_be_between": AGE | HIGH,
    "column_most_common_value_to_be_in_set": NOTE | {"value_set": ["x"]},
    "column_pair_values_a_to_be_greater_than_b": PAIR,
    "column_pair_values_to_be_equal": PAIR,
    "column_pair_values_to_be_in_set": PAIR | {"value_pairs_set": [[20, 0]]},
    "column_proportion_of_non_null_values_to_be_between": AGE | {"max_value": 0.5},
    "column_proportion_of_unique_values_to_be_between": AGE | {"min_value": 0.9},
    "column_quantile_values_to_be_between": AGE
    | {"quantile_ranges": {"quantiles": [0.5], "value_ranges": [[0, 1]]}},
    "column_stdev_to_be_between": AGE | HIGH,
    "column_sum_to_be_between": AGE | HIGH,
    "column_type_to_be": NOTE | {"type_": "float64"},
    "column_unique_value_count_to_be_between": AREA | HIGH,
    "column_value_lengths_to_be_between": NOTE | HIGH,
    "column_value_lengths_to_equal": AREA | {"value": 2},
    "column_value_z_scores_to_be_less_than": AGE | {"threshold": 1, "double_sided": True},
    "column_values_to_be_between": AGE | HIGH,
    "column_values_to_be_dateutil_parseable": NOTE,
    "column_values_to_be_decreasing": AGE,
    "column_values_to_be_in_set": AREA | {"value_set": [408]},
    "column_values_to_be_in_type_list": AGE | {"type_list": ["str"]},
    "column_values_to_be_increasing": AGE,
    "column_values_to_be_json_parseable": NOTE,
    "column_values_to_be_null": AGE,
    "column_values_to_be_of_type": AGE | {"type_": "str"},
    "column_values_to_be_unique": AGE,
    "column_values_to_match_json_schema": AREA | {"json_schema": {"type": "object"}},
    "column_values_to_match_regex": NOTE | {"regex": "^(?!called)"},
    "column_values_to_match_regex_list": NOTE | {"regex_list": ["^x"]},
    "column_values_to_match_strftime_format": NOTE | {"strftime_format": "%Y"},
    "column_values_to_not_be_in_set": AREA | {"value_set": [408]},
    "column_values_to_not_be_null": {"column": "spend"},
    "column_values_to_not_be_outliers": AGE | {"multiplier": 0.1},
    "column_values_to_not_match_regex": NOTE | {"regex": "twice"},
    "column_values_to_not_match_regex_list": NOTE | {"regex_list": ["twice"]},
    "compound_columns_to_be_unique": {"column_list": ["age", "area"]},
    "multicolumn_sum_to_equal": BOTH | {"sum_total": 20},
    "multicolumn_values_to_be_equal": BOTH,
    "select_column_values_to_be_unique_within_record": BOTH,
    "table_column_count_to_be_between": HIGH,
    "table_column_count_to_equal": {"value": 1},
    "table_columns_to_match_ordered_list": BOTH,
    "table_columns_to_match_set": {"column_set": ["age"]},
    "table_row_count_to_be_between": HIGH,
    "table_row_count_to_equal": {"value": 1},
}


@pytest.mark.parametrize("name", FAILING)
def test_every_built_in_expectation_can_fail(name):
    pipeline = pipeline_with({"type": f"expect_{name}", "severity": "warning", **FAILING[name]})
    (finding,), refusal = verdict(pipeline, rows(spend={0: None, 1: 21}), batch=150)
    assert f"expect_{name}" in finding.message
    assert refusal is None


@pytest.mark.parametrize("mostly", [{}, {"mostly": 0.99}])
@pytest.mark.parametrize("name", FAILING)
def test_every_expectation_sees_only_the_rows_within_its_condition(name, mostly):
    def found(table, **arguments):
        given = {"type": f"expect_{name}", "severity": "warning", **FAILING[name], **arguments}
        findings = verdict(pipeline_with(given), table).findings
        return [(each.rows, each.message.replace(each.check, "")) for each in findings]

    fields = built_in_expectations()[f"expect_{name}"].__fields__
    if "row_condition" not in fields:
        with pytest.raises(ConfigError, match="has no argument 'row_condition'"):
            found(rows(), row_condition="age < 40")
        return
    table = rows(spend={0: None, 1: 21, 30: None, 31: 51})
    within = table.filter(pc.less(table["age"], 40))
    options = mostly if "mostly" in fields else {}
    expected = found(within, row_condition="age < 1000", **options)
    assert found(table, row_condition="age < 40", **options) == expected


def test_the_other_built_in_expectations_say_that_they_need_a_database():
    others = set(built_in_expectations()) - {f"expect_{name}" for name in FAILING}
    for name in others - {"expect_column_to_exist"}:
        with pytest.raises(ConfigError, match="only inside a database"):
            verdict(pipeline_with({"type": name}), rows())


def test_an_error_quarantines_and_a_warning_does_not():
    table = rows(age={3: 17, 4: None})
    assert quarantined(pipeline_with(BETWEEN), table) == {
        3: "age is 17, which fails expect_column_values_to_be_between(min_value=18)"
    }
    lenient = pipeline_with(BETWEEN | {"severity": "warning"})
    assert quarantined(lenient, table) == {}
    assert [finding.rows for finding in verdict(lenient, table).findings] == [1]


def test_the_librarys_own_spellings_are_understood():
    saved = {"type": "ExpectColumnValuesToBeBetween", "kwargs": {"column": "AGE", "min_value": 18}}
    assert list(quarantined(pipeline_with(saved), rows(age={3: 17}))) == [3]


def test_mostly_is_judged_on_the_whole_day():
    pipeline = pipeline_with(BETWEEN | {"mostly": 0.95})
    assert verdict(pipeline, rows(age=dict.fromkeys(range(10), 1)), batch=10) == ((), None)
    refusal = verdict(pipeline, rows(age=dict.fromkeys(range(11), 1)), batch=10).refusal
    assert "in 11 rows, such as 1" in refusal


def test_id_and_target_go_by_their_own_names():
    pipeline = pipeline_with(
        {"type": "expect_column_values_to_match_regex", "column": "customer", "regex": r"^c\d+$"},
        {"type": "expect_column_values_to_be_in_set", "column": "churned", "value_set": [False]},
    )
    table = rows(4, **{ID: {1: "x"}})
    assert list(quarantined(pipeline, table)) == [0, 1]
    assert list(quarantined(pipeline, table.drop_columns([LABEL]))) == [1]


def test_the_targets_mean_is_the_positive_rate():
    rate = {"type": "expect_column_mean_to_be_between", "column": "Churned", "max_value": 0.2}
    assert "found 0.25" in verdict(pipeline_with(rate), rows(), labels=True).refusal
    assert verdict(pipeline_with(rate), rows()).refusal is None


@pytest.mark.parametrize(
    "condition",
    [
        "area == '415'",
        "area == '415' and note != 'area == 1' and age != 0",
        AREA_IS | {"parameter": "415"},
    ],
)
def test_a_row_condition_narrows_the_rows(condition):
    pipeline = pipeline_with(BETWEEN | {"row_condition": condition})
    assert list(quarantined(pipeline, rows(age={2: 1, 3: 1}))) == [3]
    assert quarantined(pipeline, rows(1, age=[1])) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"type": "expect_column_value_to_be_betwen"},
            "mean 'expect_column_values_to_be_between'?",
        ),
        ({"max_valeu": 3}, "no argument 'max_valeu'. Did you mean 'max_value'?"),
        ({"column": "agee"}, "Did you mean 'age'?"),
        ({"column": "phone"}, "does not read a column 'phone'"),
        ({"column": "area"}, "categories, ids and labels are text"),
        ({"max_value": 3}, "min_value cannot be greater than max_value"),
        ({"mostly": 95}, "mostly"),
        ({"row_condition": "area != 415"}, "Put the value in quotes"),
        ({"row_condition": "age > 1 and `area` not in [408, 415]"}, "Put the value in quotes"),
        ({"row_condition": AREA_IS | {"parameter": 415}}, "Put the value in quotes"),
        ({"row_condition": "phone > 1"}, "'phone' is not defined"),
        ({"row_condition": "Churned == 'True'"}, "joins the target or the weight with a feature"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(ConfigError, match=rf"checks\.expectations\.1.*{re.escape(message)}"):
        verdict(pipeline_with(BETWEEN, BETWEEN | change), rows())


def test_a_missing_argument_is_named():
    with pytest.raises(ConfigError, match="needs the argument 'value_set'"):
        verdict(pipeline_with({"type": "expect_column_values_to_be_in_set"} | AREA), rows())


def test_rows_can_be_counted_under_a_condition():
    count = {"type": "expect_table_row_count_to_equal", "value": 1, "row_condition": "age == 20"}
    assert "found 4" in verdict(pipeline_with(count), rows()).refusal
