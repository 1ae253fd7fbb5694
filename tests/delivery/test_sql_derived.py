from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.delivery.sql import export_sql
from nbpipeline.errors import ConfigError
from tests.delivery.warehouses import DIALECTS, Warehouse

# Each goes through a Gaussian, so any difference in its value shows in the log odds.
NUMBERS = [
    'a + "B b" * 0.1 - -n',
    "n / 2 + n * 0.1 + 1e-1",
    "a / nullif(n, 0)",
    "least(a / n, 3)",
    "n // 3 + n % 3",
    "abs(a) + floor(a) + ceil(a) + round(a) + round(n / 2)",
    "sqrt(abs(a)) + ln(a + 3) + log10(n + 10) + log(n + 10)",
    "greatest(a, n, 0.5) + coalesce(a, 7) + ifnull(n, 1)",
    "CASE WHEN a > 1 AND NOT flag THEN a WHEN n BETWEEN 0 AND 3 OR word IS NULL THEN n END",
    "if(word IN ('Ab', 'a_c'), 1, 0) + CAST(n NOT IN (1, 2) AS int) + (a IS NOT NULL)::int",
    "CAST(n / 2 AS integer) + CAST(a AS bigint) + CAST(n AS double) -- a comment",
    "length(word)",
    "a >= 1",
    "year(at_) + quarter(at_) + month(at_) + week(at_) + day(at_) + hour(at_) + minute(at_)",
    "dayofweek(at_) + 7 * isodow(at_) + dayofyear(at_) + extract(hour FROM at_)",
    "date_diff('day', born, at_) + date_diff('day', DATE '2024-01-01', at_::date)",
]
CATEGORIES = [
    "word || '\\''' || n",
    "upper(left(word, 1)) || lower(right(word, -1)) || substr(word, 2, 1) || trim(word)",
    "word < 'a'",
    "word LIKE 'a\\%'",
    "word NOT ILIKE 'A_'",
    "contains(word, '_') OR starts_with(word, 'A')",
    "word IS DISTINCT FROM 'Ab'",
    "CASE n WHEN 1 THEN 'one' WHEN 2 THEN CAST(flag AS varchar) ELSE n::text END",
    "dayname(at_) || monthname(at_)",
    "at_ >= '2024-03-01'",
    "floor(a)",
]


@pytest.fixture(params=DIALECTS)
def warehouse(request, tmp_path):
    return Warehouse(request, tmp_path)


def events(rows=400):
    rng = np.random.default_rng(0)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    times = [start + timedelta(minutes=int(n)) for n in rng.integers(0, 200_000, rows)]

    def holed(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    return pa.table(
        {
            "id": np.arange(rows),
            "a": holed(rng.normal(0, 2, rows).round(1)),
            "B b": rng.normal(0, 2, rows),
            "n": holed(rng.integers(-5, 6, rows)),
            "word": holed(rng.choice(["Ab", "a_c", "a\\b", " Zed ", "a%", "?"], rows)),
            "flag": holed(rng.random(rows) < 0.7),
            "at_": pa.array(times, pa.timestamp("us", "UTC")),
            "born": [(time - timedelta(days=int(rng.integers(99)))).date() for time in times],
            "y": rng.choice(["no", "yes"], rows),
        }
    )


def derived(warehouse, expression, kind, **keys):
    settings = {"method": "textbook", "transform": "none"}
    keys |= {"derive": {"made": expression}, "features": {"made": kind}, "model": settings}
    pipeline, model = warehouse.trained(events(), timezone="America/New_York", **keys)
    assert model.active_terms
    return pipeline, model


@pytest.mark.parametrize("expression", NUMBERS)
def test_derived_numbers(warehouse, expression):
    warehouse.assert_agrees(*derived(warehouse, expression, "gaussian"), events())


@pytest.mark.parametrize("expression", CATEGORIES)
def test_derived_categories(warehouse, expression):
    warehouse.assert_agrees(*derived(warehouse, expression, "category"), events())


def test_chains_renames_shadows_ids_and_the_filter(warehouse):
    trained = warehouse.trained(
        events(),
        id="key",
        derive={"key": "'k' || id", "a": "a * 2", "b": "B b", "both": "A + b", "late": "y = 'yes'"},
        target="late",
        filter='n <> 0 AND "both" < 4',
        features={"a": "gaussian", "b": "gaussian", "both": "gaussian"},
        model={"method": "textbook"},
    )
    warehouse.assert_agrees(*trained, events(), stored=events().drop_columns("y"))


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    ("expression", "part"),
    [
        ("levenshtein(word, 'Ab')", "levenshtein of text and text"),
        ("a % 2", "% of number and integer"),
        ("length(substr(word, -3))", "substr"),
        ("if(n, 1, 0)", "a mix of boolean and integer"),
    ],
)
def test_what_only_duckdb_computes_is_refused_for_postgresql(warehouse, expression, part):
    pipeline, model = derived(warehouse, expression, "gaussian")
    warehouse.assert_agrees(pipeline, model, events())
    with pytest.raises(ConfigError, match=f"derive.made .* uses {part}"):
        export_sql(model, pipeline, "postgresql", "events")


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_what_would_follow_the_sessions_time_zone_is_refused(warehouse):
    pipeline, model = derived(warehouse, "hour(to_timestamp(n * 3600))", "gaussian")
    with pytest.raises(ConfigError, match="the session's time zone"):
        export_sql(model, pipeline, "duckdb", "events")
