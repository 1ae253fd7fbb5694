import math
from decimal import Decimal
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.core.model.terms.axes import Bins
from nbpipeline.core.model.terms.curve import CurveTerm
from nbpipeline.core.settings import Method, TransformName
from nbpipeline.delivery.sql import export_sql
from nbpipeline.errors import ConfigError
from tests.delivery.warehouses import DIALECTS, Warehouse, with_columns

AWKWARD = 'it\'s "5%" \\ :x; --'
LEVELS = [
    "O'Neil",
    'say "hi"',
    "back\\slash\\",
    "'); DROP TABLE x; --",
    "發票",
    "é",
    "a{b},c",
    "415",
]
FEATURES = {"spend": "number", "gap": "number", AWKWARD: "category", "plan": "category"}
ODD_NUMBERS = [None, math.nan, math.inf, -math.inf, 0.0, -1.0, 5e-324, 1e-200, 1e9, -1e300, 1.7e308]
ODD_LEVELS = [None, "new", "", " O'Neil\t", "?", "415.0", "e\u0301", "o'neil", "\\N", "TRUE", "x"]


@pytest.fixture(params=DIALECTS)
def warehouse(request, tmp_path):
    return Warehouse(request, tmp_path)


def customers(classes=("no", "yes"), rows=1500):
    rng = np.random.default_rng(0)
    spend, gap = rng.lognormal(3, 0.8, rows).round(2), rng.normal(0, 2, rows)
    level, plan = rng.integers(0, len(LEVELS), rows), rng.integers(0, 2, rows)
    signal = np.log(spend) + level / 3 + gap * (plan - 0.3) + rng.normal(0, 0.5, rows)
    cuts = np.quantile(signal, np.sqrt(np.arange(1, len(classes)) / len(classes)))
    return pa.table(
        {
            "id": np.arange(rows),
            "spend": pa.array(spend, mask=rng.random(rows) < 0.05),
            "gap": gap,
            AWKWARD: pa.array(np.array(LEVELS)[level], mask=rng.random(rows) < 0.05),
            "plan": np.array(["No", "Yes"])[plan],
            "y": np.array(classes)[np.searchsorted(cuts, signal)],
        }
    )


def with_oddities(table):
    """Its first rows, then each odd value in one column at a time."""
    rows = table[:300].to_pylist()
    for column, values in (("spend", ODD_NUMBERS), ("gap", ODD_NUMBERS), (AWKWARD, ODD_LEVELS)):
        rows += [rows[at] | {column: value} for at, value in enumerate(values)]
    return with_columns(pa.Table.from_pylist(rows), id=np.arange(len(rows)))


def test_the_default_model_with_its_pairs(warehouse):
    pipeline, model = warehouse.trained(customers(), features=FEATURES)
    assert any(len(term.columns) > 1 for term in model.active_terms)
    warehouse.assert_agrees(pipeline, model, with_oddities(customers()))


def test_sparse_tables_triples_and_special_codes(warehouse):
    table, rng = customers(rows=8000), np.random.default_rng(1)
    shop, spend = rng.integers(0, 150, 8000), np.where(rng.random(8000) < 0.05, -7, table["spend"])
    flipped = (shop % 2 == 0) & (np.array(table["gap"]) > 0) ^ (spend > 20)
    y = np.where(flipped ^ (rng.random(8000) < 0.1), "yes", "no")
    table = with_columns(table, shop=[f"s{each}" for each in shop], spend=spend, y=y)
    features = FEATURES | {"shop": "category", "gap": {"special": [0]}}
    pipeline, model = warehouse.trained(table, features=features)
    assert any(len(term.columns) == 3 and term.cells is not None for term in model.active_terms)
    assert model.terms[0].axes[0].special == (-7,)
    warehouse.assert_agrees(pipeline, model, with_oddities(table))


def test_values_at_and_beside_every_edge(warehouse):
    pipeline, model = warehouse.trained(customers(), features=FEATURES)
    axes = [axis for term in model.active_terms for axis in term.grid if isinstance(axis, Bins)]
    edges = np.unique([edge for axis in axes for edge in axis.edges])
    values = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    table = customers(rows=len(values))
    warehouse.assert_agrees(pipeline, model, with_columns(table, spend=values, gap=values))


@pytest.mark.parametrize("transform", get_args(TransformName)[1:])
def test_gaussians_under_every_transform(warehouse, transform):
    features = FEATURES | {"spend": "gaussian", "gap": "gaussian"}
    settings = {"method": "textbook", "transform": transform}
    pipeline, model = warehouse.trained(customers(), features=features, model=settings)
    curves = [term for term in model.active_terms if isinstance(term, CurveTerm)]
    assert [term.transform.name for term in curves] == [transform] * 2
    warehouse.assert_agrees(pipeline, model, with_oddities(customers()))


@pytest.mark.parametrize("method", [one for one in get_args(Method) if one != "scorecard"])
@pytest.mark.parametrize("positive", [None, "it's"])
def test_every_method_with_several_classes(warehouse, method, positive):
    table = customers(("a\\b", "it's", 'the "rest"'))
    table = with_columns(table, gap=np.abs(table["gap"]).round())
    keys = {"features": FEATURES, "model": {"method": method}, "positive": positive}
    warehouse.assert_agrees(*warehouse.trained(table, **keys), with_oddities(table))


def test_a_written_balance_moves_the_probability_with_the_prediction(warehouse):
    table = customers(("a", "b", "c"))
    trained = warehouse.trained(table, features=FEATURES, balance={"method": "weights"})
    warehouse.assert_agrees(*trained, with_oddities(table))


def test_joint_columns_and_windows(warehouse):
    features = FEATURES | {"spend": {"likelihood": "window", "window": 5}}
    settings = {"method": "textbook", "joint": [[AWKWARD, "plan"]]}
    trained = warehouse.trained(customers(), features=features, model=settings, positive="no")
    warehouse.assert_agrees(*trained, with_oddities(customers()))


@pytest.mark.parametrize("classes", [("no", "yes"), ("no", "maybe", "yes")])
@pytest.mark.parametrize(
    "decision", [{"threshold": 0.1}, {"costs": {"false_positive": 1, "false_negative": 7}}]
)
def test_decision_rules(warehouse, classes, decision):
    trained = warehouse.trained(
        customers(classes), features=FEATURES, positive="yes", decision=decision
    )
    warehouse.assert_agrees(*trained, customers(classes, 300))


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_scorecard_gives_its_points(warehouse, positive):
    keys = {"features": FEATURES, "model": {"method": "scorecard"}, "positive": positive}
    pipeline, model = warehouse.trained(customers(), **keys)
    warehouse.assert_agrees(pipeline, model, with_oddities(customers()))
    found = warehouse.scores(pipeline, model, customers(rows=300))
    assert found["points"].to_pylist() == list(model.scorecard.points(found["log_odds"].to_numpy()))


@pytest.mark.parametrize("classes", [("no", "yes"), ("no", "maybe", "yes")])
@pytest.mark.parametrize("false_negative", ["spend", "spend / 4 + gap"])
def test_costs_of_the_row(warehouse, classes, false_negative):
    decision = {"costs": {"false_positive": 3, "false_negative": false_negative}}
    keys = {"features": FEATURES, "positive": "yes", "decision": decision, "carry": "plan"}
    trained, table = warehouse.trained(customers(classes), **keys), customers(classes, 300)
    warehouse.assert_agrees(*trained, table)
    found = warehouse.scores(*trained, table).sort_by("id")
    assert found["plan"] == table["plan"]
    assert found["expected_saving"].is_null() == table["spend"].is_null()


def test_top_k_flags_the_likeliest_rows(warehouse):
    trained = warehouse.trained(customers(), features=FEATURES, decision={"top_k": 20})
    found = warehouse.scores(*trained, customers(rows=300))
    flagged, probability = np.array(found["prediction"]) == "yes", np.array(found["probability"])
    assert flagged.sum() == 20
    assert probability[flagged].min() >= probability[~flagged].max()


def test_the_warehouse_may_type_the_columns_its_own_way(warehouse):
    table = customers()
    spend = table["spend"].to_pylist()
    stored = with_columns(
        table,
        spend=pa.array([value and Decimal(str(value)) for value in spend], pa.decimal128(38, 18)),
        gap=table["gap"].cast(pa.string()),
        plan=np.array(table["plan"]) == "Yes",
    )
    warehouse.assert_agrees(*warehouse.trained(table, features=FEATURES), table, stored=stored)


def test_the_pipelines_own_words_for_missing(warehouse):
    source = {"path": "train.parquet", "missing": [-1, "new"]}
    trained = warehouse.trained(customers(), features=FEATURES, source=source)
    warehouse.assert_agrees(*trained, with_oddities(customers()))


def test_without_an_id_the_rows_come_along(warehouse):
    table = customers()
    pipeline, model = warehouse.trained(table, features=FEATURES, id=None)
    found = warehouse.scores(pipeline, model, table).sort_by("id")
    assert found.column_names == [*table.column_names, "prediction", "probability", "log_odds"]
    np.testing.assert_allclose(found["probability"], model.score(table).probability, atol=1e-9)


def test_a_model_without_evidence_gives_its_prior(warehouse):
    table = with_columns(customers(), flat=np.ones(1500))
    warehouse.assert_agrees(*warehouse.trained(table, features={"flat": "number"}), table[:5])


def test_a_wide_table(warehouse):
    # DuckDB takes many seconds to plan a thousand columns.
    width = 100 if warehouse.dialect == "duckdb" else 1100
    rng = np.random.default_rng(1)
    y = np.arange(60) % 2
    columns = {f"x{index}": rng.choice(["a", "b"], 60) for index in range(width)}
    table = pa.table({"id": np.arange(60), "y": y, **columns})
    keys = {"features": dict.fromkeys(columns, "category"), "model": {"method": "textbook"}}
    warehouse.assert_agrees(*warehouse.trained(table, **keys), table)


def test_refusals_say_why(warehouse):
    table = customers()
    notes = [f"please {label} call me back" for label in table["y"].to_pylist()]
    pipeline, model = warehouse.trained(with_columns(table, note=notes), features={"note": "text"})
    with pytest.raises(ConfigError, match="'note' is text"):
        export_sql(model, pipeline, warehouse.dialect, "rows")
    with pytest.raises(ConfigError, match="Did you mean 'duckdb'"):
        export_sql(model, pipeline, "duck", "rows")
