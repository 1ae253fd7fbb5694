"""Reasons that a customer could be given."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from nbpipeline import NaiveBayes
from nbpipeline.core.model import Model
from nbpipeline.errors import ConfigError


def loans(rows=6000):
    random = np.random.default_rng(0)
    late, balance = random.poisson(1, rows), random.lognormal(5, 1, rows).round(2)
    frame = pd.DataFrame(
        {
            "late30": late + (random.random(rows) < 0.3),
            "late60": late + (random.random(rows) < 0.3),
            "bal": np.where(random.random(rows) < 0.05, -7, balance),
            "home": random.choice(["own", "rent"], rows),
        }
    )
    risk = late + np.where(frame["bal"] < 0, 2, np.log(balance) - 5) + (frame["home"] == "rent")
    return frame, np.where(random.random(rows) < expit(risk - 1.5), "bad", "good")


X, Y = loans()
RISKY = pd.DataFrame({"late30": [5], "late60": [4], "bal": [-7.0], "home": ["rent"]})


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("decision", [{"threshold": 0.15}, {"threshold": 0.85}, {"top_k": 5000}])
def test_reasons_support_the_decision_wherever_its_cut_off_lies(positive, decision):
    model = NaiveBayes(positive=positive, decision=decision).fit(X, Y)
    table = model.reason_table(X)
    flagged = (model.predict(X) == positive)[table.index]
    assert 0 < flagged.mean() < 1
    assert ((table["contribution"] > 0) == flagged).all()
    assert (table["reason"].str.endswith("(raises the odds)") == flagged).all()
    assert not table.reset_index().duplicated(["index", "code"]).any()


def test_labels_codes_and_groups_word_the_reasons():
    wording = {
        "bal": {"label": "Balance", "code": 14, "values": {-7: "not reported"}},
        "home": {"values": {"rent": "rented"}},
        "late": {"columns": ["late30", "late60"], "label": "Late payments", "code": "R2"},
    }
    model = NaiveBayes(positive="bad", wording=wording).fit(X, Y)
    parts, table = model.explain(RISKY, by="column").iloc[0], model.reason_table(RISKY)
    worst = parts[["late30", "late60"]].idxmax()
    assert dict(zip(table["code"], table["reason"], strict=True)) == {
        "R2": f"Late payments: {worst} is {RISKY[worst][0]} (raises the odds)",
        "14": "Balance is not reported (raises the odds)",
        "home": "home is rented (raises the odds)",
    }
    assert table["contribution"].is_monotonic_decreasing
    assert table["contribution"].sum() == pytest.approx(parts.drop("prior").sum())
    stored = Model.from_json(model.model_.to_json())
    assert stored.score(pa.table(RISKY)).reasons.to_pylist() == model.reasons(RISKY)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (1250.5, "1250.5"),
        (0.1 + 0.2, "0.3"),
        (np.float32(0.1), "0.1"),
        (12345678.91, "12345678.91"),
        (15e9, "15000000000"),
        (1 / 3, "0.3333333"),
        (-0.0, "0"),
        (1e300, "1e+300"),
    ],
)
def test_a_number_is_quoted_as_the_row_has_it(value, words):
    model = NaiveBayes().fit(X[["bal"]], Y).model_
    assert model.steps(pa.table({"bal": [float(value)]}))[0][0] == f"bal is {words}"


@pytest.mark.parametrize(
    ("wording", "problem"),
    [
        ({"ball": {"label": "Balance"}}, "not a feature.*bal"),
        ({"a": {"columns": ["bal"]}, "b": {"columns": ["bal", "home"]}}, "two groups"),
        ({"bal": {"columns": ["home"]}}, "named like the feature"),
        ({"a": {"columns": ["bal"], "values": {1: "one"}}}, "belong to one column"),
    ],
)
def test_mistaken_wording_is_refused(wording, problem):
    with pytest.raises(ConfigError, match=problem):
        NaiveBayes(wording=wording).fit(X[:200], Y[:200])


@pytest.mark.parametrize("by", ["term", "column"])
def test_a_feature_named_prior_gets_a_name_of_its_own(by):
    frame = X.rename(columns={"bal": "prior", "home": "prior (2)"})
    explained = NaiveBayes().fit(frame, Y).explain(frame, by=by)
    assert explained.columns.is_unique
    assert list(explained.columns[:5]) == ["prior", "late30", "late60", "prior (3)", "prior (2)"]
    assert explained["prior"].nunique() == 1
