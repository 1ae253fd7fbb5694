import math
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.checks.suite import check_rows
from nbpipeline.config.pipeline import Pipeline
from nbpipeline.errors import DataError
from nbpipeline.sources.columns import ID, LABEL, PROBLEM, WEIGHT
from tests.checks.cases import pipeline_with, quarantined, rows, verdict

PIPELINE = pipeline_with()


def test_clean_rows_pass_in_silence(capfd):
    assert verdict(PIPELINE, rows()) == ((), None)
    assert capfd.readouterr() == ("", "")


def test_missing_cells_new_categories_far_values_and_blank_labels_are_not_errors():
    table = rows(
        age={0: None, 1: math.nan, 2: 1e300}, area={3: None, 4: "new"}, **{LABEL: {5: None}}
    )
    assert verdict(PIPELINE, table) == ((), None)


def test_each_bad_row_gets_its_reason():
    table = rows(
        age={1: math.inf},
        spend={2: -math.inf},
        **{ID: {3: None, 6: "c7"}, LABEL: {4: "maybe"}, PROBLEM: {5: "age is 'old', not a number"}},
    )
    assert quarantined(PIPELINE, table, np.isin(np.arange(200), [6, 7])) == {
        1: "age is inf, not a finite number",
        2: "spend is -inf, not a finite number",
        3: "customer is missing",
        4: "Churned is 'maybe', not one of the classes (False, True)",
        5: "age is 'old', not a number",
        6: "customer is 'c7', as in another row of the day",
        7: "customer is 'c7', as in another row of the day",
    }


def test_the_readers_problem_comes_before_its_consequences():
    table = rows(**{ID: {0: None}, PROBLEM: {0: "line 2 has 3 fields"}})
    assert quarantined(PIPELINE, table) == {0: "line 2 has 3 fields"}


def test_features_and_labels_are_checked_apart():
    table = rows(age={1: math.inf}, **{LABEL: {4: "maybe"}})
    assert list(quarantined(PIPELINE, table.drop_columns([LABEL]))) == [1]
    assert list(quarantined(PIPELINE, table.select([ID, LABEL]))) == [4]


def test_only_labelled_rows_need_a_weight():
    weights = [0, 2.5, -1, None, math.inf, None]
    table = rows(6, **{WEIGHT: weights, LABEL: {5: None}})
    assert quarantined(pipeline_with(weight="exposure"), table) == {
        2: "exposure is -1, not a weight of 0 or more",
        3: "exposure is missing, not a weight of 0 or more",
        4: "exposure is inf, not a weight of 0 or more",
    }


def test_a_wide_table_names_the_right_cell():
    values = np.random.default_rng(0).normal(size=(1000, 600))
    values[0, 599] = values[417, 0] = values[999, 3] = math.inf
    table = pa.table({f"x{column}": cells for column, cells in enumerate(values)})
    features = dict.fromkeys(table.column_names, "number")
    wide = Pipeline(name="wide", source="wide.csv", target="y", features=features)
    found = {row: reason.split()[0] for row, reason in quarantined(wide, table).items()}
    assert found == {599: "x0", 0: "x417", 3: "x999"}


def test_a_missing_or_mistyped_column_is_refused():
    with pytest.raises(DataError, match="number column 'age' is missing"):
        check_rows(PIPELINE, rows().drop_columns(["age"]), None)
    with pytest.raises(DataError, match="number column 'age' holds string values"):
        check_rows(PIPELINE, rows().set_column(1, "age", rows()["note"]), None)


@pytest.mark.parametrize("blank", [None, math.nan])
def test_a_column_is_a_warning_only_when_empty_all_day(blank):
    (finding,), refusal = verdict(PIPELINE, rows(age=[blank] * 200), batch=64)
    assert (finding.column, finding.severity, finding.rows, refusal) == (
        "age",
        "warning",
        200,
        None,
    )
    assert verdict(PIPELINE, rows(age=[blank] * 199 + [1]), batch=64) == ((), None)


@pytest.mark.parametrize(
    ("count", "tolerance", "allowed"),
    [(50, "1%", 1), (199, "1%", 1), (1000, "1%", 10), (100, "29%", 29), (50, 0, 0)],
)
def test_tolerance(count, tolerance, allowed):
    def refusal(bad):
        table = rows(count, age=dict.fromkeys(range(bad), math.inf))
        return verdict(pipeline_with(tolerance=tolerance), table, filtered=5000).refusal

    assert refusal(allowed) is None
    assert f"allows {allowed}: age is inf, not a finite number" in refusal(allowed + 1)


def test_a_day_without_accepted_rows_is_refused():
    lenient = pipeline_with(tolerance=1)
    assert "no rows" in verdict(lenient, rows(0)).refusal
    assert "9 were dropped by filter" in verdict(lenient, rows(0), filtered=9).refusal
    assert "age is inf" in verdict(lenient, rows(1, age=[math.inf])).refusal
    assert verdict(lenient, rows(0), labels=True) == ((), None)


def test_too_few_rows_are_refused():
    assert "min_rows is 201" in verdict(pipeline_with(min_rows=201), rows()).refusal
    assert verdict(pipeline_with(min_rows=200), rows()).refusal is None


@pytest.mark.parametrize(
    ("count", "usual", "warned"), [(200, 500, 1), (200, 80, 1), (200, 300, 0), (2, 6, 0), (9, 4, 0)]
)
def test_an_unusual_volume_is_a_warning(count, usual, warned):
    findings, refusal = verdict(PIPELINE, rows(count), usual=usual)
    assert [finding.severity for finding in findings] == ["warning"] * warned
    assert refusal is None


def test_the_verdict_does_not_depend_on_batches():
    pipeline = pipeline_with(
        {"type": "expect_column_mean_to_be_between", "column": "spend", "max_value": 90},
        {"type": "expect_column_values_to_be_between", "column": "age", "min_value": 21},
        {"type": "expect_column_values_to_be_unique", "column": "age", "severity": "warning"},
        tolerance="10%",
    )
    table = rows(spend={150: math.inf, 7: -math.inf}, **{LABEL: {3: "?", 190: "!"}})
    whole = verdict(pipeline, table)
    assert len(whole.findings) == 5
    assert whole == verdict(pipeline, table, batch=7) == verdict(pipeline, table, batch=64)


def test_great_expectations_is_loaded_only_when_rows_are_checked():
    code = "import sys, nbpipeline.checks.suite; sys.exit('great_expectations' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
