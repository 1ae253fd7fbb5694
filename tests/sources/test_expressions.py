"""`derive`, `filter` and a computed target see one row and nothing else."""

from datetime import date

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.errors import ConfigError, DataError
from nbpipeline.sources import sql
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.reading import read_table
from tests.sources.tables import columns_of, pipeline_of, read, rows_of, saved

FLIGHTS = """Day Mins;eve;dep;zip;at;delay;y
9,5;10;530;01234;31.01.2024 23:30;20;a
100;9;1545;90210;01.02.2024 06:00;3;b
;1;5;01234;02.02.2024 12:00;;b
"""


@pytest.fixture
def flights(tmp_path):
    return saved(tmp_path, FLIGHTS)


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ('"Day Mins" + eve', [19.5, 109, None]),
        ("day_mins > eve", ["false", "true", None]),
        ("Day Mins", [9.5, 100, None]),
        ("dep // 100 -- the hour", [5, 15, 0]),
        ("left(zip, 2) || '-' || dep", ["01-530", "90-1545", "01-5"]),
        ('hour("at")', [23, 6, 12]),
        ("CASE WHEN day_mins IS NULL THEN 'none' ELSE 'some' END", ["some", "some", "none"]),
        ("nullif(eve, 1) * 1.5", [15, 13.5, None]),
        ("list_sum(list_transform([eve, dep], lambda n: n * 2))", [1080, 3108, 12]),
    ],
)
def test_expressions_see_typed_values(flights, expression, values):
    kind = "category" if isinstance(values[0], str) else "number"
    assert rows_of(flights, derive={"new": expression}, features={"new": kind})["new"] == values


def test_a_derived_column_sees_earlier_ones_and_may_replace_a_stored_one(flights):
    rows = rows_of(flights, derive={"eve": "eve * 2", "more": "eve + 1"})
    assert (rows["eve"], rows["more"]) == ([20, 18, 2], [21, 19, 3])


def test_the_id_and_the_time_may_be_derived(flights):
    derive = {"flight": "zip || '/' || dep", "on": "make_date(2024, 1, eve)"}
    rows = rows_of(flights, derive=derive, id="flight", time="on", days=[date(2024, 1, 9)])
    assert (rows["__id"], rows["__day"]) == (["90210/1545"], [date(2024, 1, 9)])


@pytest.mark.parametrize(
    "keys", [{"target": "delay >= 15"}, {"target": "late", "derive": {"late": "delay >= 15"}}]
)
def test_a_computed_target_hides_its_inputs_from_the_model(flights, tmp_path, keys):
    derive = {**keys.get("derive", {}), "hours": "delay / 60"}
    pipeline = complete(pipeline_of(flights, keys["target"], derive=derive))
    assert list(pipeline.features) == ["Day Mins", "eve", "dep", "zip", "y"]
    assert pipeline.positive == "true"
    labels = columns_of(read(pipeline, None, features=False, labels=True))["__label"]
    assert labels == ["true", "false", None]
    tomorrow = saved(tmp_path, "Day Mins,eve,dep,zip,y\n1.5,2,3,01234,a\n", "tomorrow.csv")
    assert columns_of(read_table(pipeline, tomorrow))["Day Mins"] == [1.5]


def test_a_filter_marks_rows_but_hides_no_problem(tmp_path):
    source = {"path": saved(tmp_path, "x,y\n1,a\n2,b\n-1,a\n,a\nten,b\n"), "types": {"x": "number"}}
    rows = rows_of(source, filter="x > 0", features={"x": "number"})
    assert rows["__filtered"] == [False, False, True, True, False]
    assert rows["__problem"][4].startswith("x: 'ten' is not a number")


def test_a_row_on_which_an_expression_fails_is_a_problem(tmp_path):
    rows = rows_of(saved(tmp_path, "x,y\n1,a\n-1,b\n1,b\n"), derive={"half": "2 // (x + 1)"})
    assert rows["half"] == [1, None, 1]
    assert rows["__problem"] == [None, "derive.half: 2 // (x + 1) fails on this row", None]


def test_an_inputs_type_holds_when_the_values_change(tmp_path):
    file = saved(tmp_path, "code,n,y\nA1,1,a\n12,2,b\nA1,2,b\n")
    pipeline = complete(pipeline_of(file, derive={"first": "code LIKE '1%'", "more": "n + 1"}))
    saved(tmp_path, "code,n,y\n12,1.5,a\n34,,b\n")
    rows = columns_of(read(pipeline, None, features=True, labels=True))
    assert (rows["first"], rows["more"]) == (["true", "false"], [2.5, None])


def test_expressions_read_the_pipelines_wall_clock(tmp_path):
    times = pa.array([0, 3600], pa.timestamp("s", "UTC"))
    pq.write_table(pa.table({"t": times, "s": [0, 3600], "y": ["a", "b"]}), tmp_path / "a.parquet")
    derive = {"a": "hour(t)", "b": "hour(to_timestamp(s))"}
    rows = rows_of(tmp_path / "a.parquet", derive=derive, timezone="Asia/Tokyo")
    assert rows["a"] == rows["b"] == [9, 10]


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("lead(eve) OVER ()", "window function reads other rows"),
        ("eve - avg(eve)", r"avg\(\) reads other rows"),
        ("count(*)", "reads other rows"),
        ("geomean(eve)", "reads other rows"),
        ("unnest([1, 2])", "reads other rows"),
        ("(SELECT max(eve))", "subquery"),
        ("eve IN (SELECT 1 FROM 'other.csv')", "subquery"),
        ("eve + random()", "another value on another run"),
        ("uuid()", "another value on another run"),
        ('now() - "at"', "another value on another run"),
        ("today()", "another value on another run"),
        ("current_date", "reads the clock"),
        ('age("at")', "reads the clock"),
        ("ago(INTERVAL 1 DAY)", "reads the clock"),
        ("COLUMNS(*)", "does not name its columns"),
        ("eve FROM other", "not a SQL expression"),
        ("eve, dep", "not a SQL expression"),
        ("1); SELECT (2", "not a SQL expression"),
        ("lowr(zip)", "Did you mean 'lower'"),
    ],
)
def test_what_could_see_beyond_the_row_is_refused(flights, expression, reason):
    with pytest.raises(ConfigError, match=reason):
        rows_of(flights, derive={"new": expression})


def test_mistakes_name_the_key(flights):
    with pytest.raises(DataError, match=r"no column 'evee' \(used in filter\). Did you mean 'eve'"):
        rows_of(flights, filter="evee > 1")
    with pytest.raises(ConfigError, match="filter must be true or false"):
        rows_of(flights, filter="eve + 1")
    with pytest.raises(DataError, match=r"derive\.new: zip \+ 1 cannot be computed"):
        rows_of(flights, derive={"new": "zip + 1"})


def test_the_engine_can_open_no_file(flights):
    with pytest.raises(duckdb.PermissionException):
        sql._connection().execute("SELECT * FROM read_text(?)", [flights])


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {"delay": "number"}},
        {"features": {"hours": "number"}, "derive": {"hours": "delay / 60 + eve"}},
        {"filter": "delay IS NOT NULL", "time": "at"},
    ],
)
def test_nothing_needed_for_a_score_may_read_the_label(flights, keys):
    with pytest.raises(ConfigError, match="reads what the target is made of"):
        rows_of(flights, "delay >= 15", **keys)


def test_one_of_several_inputs_of_the_target_may_be_a_feature(flights):
    assert rows_of(flights, "delay > eve", features={"eve": "number"})["eve"] == [10, 9, 1]


def test_a_filter_of_400_terms_works_or_names_the_limit(tmp_path):
    file = saved(tmp_path, "x,y\n1,a\n900,b\n")
    either = " OR ".join(f"x = {n}" for n in range(400))
    assert rows_of(file, filter=either, classes=("a", "b"))["__filtered"] == [False, True]
    long_sum = " + ".join(["x"] * 240) + " < 1000"
    assert rows_of(file, filter=long_sum, classes=("a", "b"))["__filtered"] == [False, True]
    with pytest.raises(ConfigError, match="filter nests over 250 operations"):
        rows_of(file, filter=" + ".join(["x"] * 400) + " > 0")


def test_a_minus_sign_is_not_taken_for_the_hyphen_of_a_name(tmp_path):
    file = saved(tmp_path, "a,b,a_b,sign_up,y\n5,2,99,7,yes\n6,2,99,8,no\n")
    derive = {"negated": "-a", "gap": "a - b", "named": "Sign-up"}
    rows = rows_of(file, derive=derive, features=dict.fromkeys(derive, "number"))
    assert [rows[name] for name in derive] == [[-5, -6], [3, 4], [7, 8]]
