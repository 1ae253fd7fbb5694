"""One row as a dict takes a shorter way than a table does, and must get the same answer."""

import math
from decimal import Decimal

import numpy as np
import pytest

import nbpipeline
from nbpipeline.core.model import phrases
from nbpipeline.errors import DataError
from nbpipeline.scoring.scorer import Scorer
from tests.pipelines import Project, payments

NUMBERS = [None, math.nan, math.inf, -7, -999, -999.0, -0.0, 0, True, 1e300, 10**30, 1e-9, "41"]
NUMBERS += [" 2.5 ", "n/a", "many", Decimal("30.1"), np.float32(0.1), np.int64(44), [1]]
LEVELS = [None, math.nan, "", "?", " web ", "WEB", "new", "none", 7, 7.0, "7.0", True, "é"]
IDS = [None, "", " p1", "NULL", "é", 7, 7.0, True, 2**63, np.int64(3)]
FEATURES = {"amount": "number", "age": "number", "channel": "category", "shop": "category"}
WORDING = {
    "age": {"label": "Age", "code": "A1", "values": {"-7": "withheld", "missing": "not given"}},
    "channel": {"values": {"web": "online"}},
    "where": {"label": "Place", "columns": ["channel", "shop"]},
}
SETTINGS = {
    "default": {
        "features": FEATURES | {"age": {"special": [-7]}},
        "model": {"wording": WORDING},
        "source": {"path": "payments.parquet", "missing": [-999, "none"]},
        "decision": {"threshold": 0.4},
    },
    "textbook": {"model": {"method": "textbook", "joint": [["channel", "shop"]]}, "id": None},
    "scorecard": {"model": {"method": "scorecard"}},
    "three classes": {"target": "outcome", "positive": None, "reasons": 5},
    "derived": {
        "derive": {"per_year": "amount / age", "key": "payment || '!'"},
        "id": "key",
        "features": FEATURES | {"per_year": "number"},
        "filter": "amount > 5",
        "carry": ["shop"],
        "decision": {"costs": {"false_positive": 8, "false_negative": "amount"}},
        "checks": {
            "expectations": [
                {"type": "expect_column_values_to_be_between", "column": "age", "max_value": 100},
                {
                    "type": "expect_column_values_to_not_be_in_set",
                    "column": "shop",
                    "value_set": ["new"],
                },
            ]
        },
    },
}


def interacting_rows(count=6000):
    random = np.random.default_rng(0)

    frame = payments(1, count).assign(shop=random.integers(300, size=count).astype(str))
    frame.loc[::9, "age"] = -7
    odd = (frame["shop"].astype(int) % 2 == 1) ^ (frame["channel"] == "web") ^ (frame["age"] > 45)
    frame["fraud"] = np.where(odd & (random.random(count) < 0.7), "yes", frame["fraud"])
    return frame.assign(outcome=np.where(frame["amount"] > 50, "maybe", frame["fraud"]))


def outcome(score):
    try:
        return score()
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("name", SETTINGS)
def test_one_row_is_scored_as_a_table_of_one_row_is(tmp_path, monkeypatch, name):
    project = Project.snapshot(
        tmp_path, interacting_rows(), **{"features": FEATURES} | SETTINGS[name]
    )
    project.run(1)
    model, random = nbpipeline.load(project.file), np.random.default_rng(1)
    ordinary = project.frame[project.frame["amount"] > 5][:60].to_dict("records")
    odd = {"amount": NUMBERS, "age": NUMBERS, "channel": LEVELS, "shop": LEVELS, "payment": IDS}
    rows = [ordinary[random.integers(60)] | {key: cell} for key in odd for cell in odd[key]]
    for row in ordinary + rows:
        alone = outcome(lambda row=row: model.score(row, tolerance=1))
        in_table = outcome(lambda row=row: model.score([row], tolerance=1)[0])
        assert alone == in_table, row
        assert list(alone) == list(in_table)

    monkeypatch.delattr(Scorer, "score")
    assert all(model.score(row)["probability"] for row in ordinary)


def test_a_number_is_spelt_alone_as_it_is_among_others():
    random = np.random.default_rng(0)
    values = random.normal(size=5000) * 10.0 ** random.integers(-9, 16, 5000)
    powers = 10.0 ** np.arange(-8, 16)
    values = np.concatenate([values, values.round(2), powers, np.nextafter(powers, 0)]) + 0.0
    assert list(map(phrases._figure, values.tolist())) == phrases._figures(values).to_pylist()
