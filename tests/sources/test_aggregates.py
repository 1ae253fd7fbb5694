import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.sources import aggregates
from nbpipeline.sources.plain_aggregates import plain_aggregate

ON_NUMBERS = ["count", "sum", "avg", "median", "min", "max", "first", "last"]
PLAIN = [
    "count(*)",
    *(f"{function}({name})" for function in ON_NUMBERS for name in ("amount", "items")),
    *(f"{function}(at)" for function in ("min", "max", "first", "last")),
    ' AVG( "Amount" ) ',
]


def events_and_ranges(seed, count=300, rows=80):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pa.array(values, mask=random.random(count) < 0.3)

    events = pa.table(
        {
            "amount": with_gaps(np.round(random.lognormal(3, 2, count), 2)),
            "items": with_gaps(random.integers(-5, 50, count)),
            "at": with_gaps(random.integers(0, 2 * 10**15, count).astype("datetime64[us]")),
        }
    )
    first = random.integers(0, count + 1, rows)
    return events, first, np.minimum(first + random.integers(0, 9, rows), count)


@pytest.mark.parametrize("value", PLAIN)
def test_a_plain_aggregate_equals_duckdbs(value):
    for seed in range(3):
        events, first, end = events_and_ranges(seed)
        assert plain_aggregate(events, value, first, end) is not None
        assert plain_aggregate(events, f"({value})", first, end) is None

        asked = {"direct": (value, (first, end)), "sql": (f"({value})", (first, end))}
        found = aggregates.aggregate(events, asked, "UTC")

        assert found["direct"].equals(found["sql"])


@pytest.mark.parametrize(
    "cells", [[1.0, np.nan], [1.0, np.inf], [2**60, 2**60 + 1], ["a", "b"], [True, False]], ids=str
)
def test_values_that_floats_would_change_are_left_to_duckdb(cells):
    events = pa.table({"x": pa.array(cells)})

    assert plain_aggregate(events, "max(x)", np.array([0]), np.array([2])) is None


def test_long_overlapping_ranges_are_left_to_duckdb_and_give_the_same_sums():
    events, first, end = pa.table({"x": np.ones(500)}), np.zeros(500, int), np.arange(500)

    assert plain_aggregate(events, "sum(x)", first, end) is None
    found = aggregates.aggregate(events, {"sum": ("sum(x)", (first, end))}, "UTC")
    assert found["sum"].to_pylist() == list(range(500))
