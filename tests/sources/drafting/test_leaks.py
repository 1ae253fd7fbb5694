"""Columns that give the target away are left out, and honest strong ones are kept."""

import numpy as np
import pytest

from nbpipeline.sources.drafting.completion import Survey
from tests.sources.tables import drafted, pipeline_of, saved, table

LEAKS = {
    "an amount or a blank": lambda known, rng: np.where(
        known, rng.integers(1, 999, len(known)), ""
    ),
    "an amount or zero": lambda known, rng: known * rng.gamma(2, 30, len(known)).round(2),
    "a flag": lambda known, rng: known * 1,
    "a status": lambda known, rng: np.where(known, "closed", rng.choice(["a", "z"], len(known))),
    "a blank": lambda known, rng: np.where(known, "", rng.normal(size=len(known)).round(3)),
    "a threshold": lambda known, rng: (30 * known + rng.uniform(0, 30, len(known))).round(1),
    "a note": lambda known, rng: [
        f"left us on day {n} of the trial" * int(gone) for n, gone in enumerate(known)
    ],
}


def columns(leak, share, rate=0.29, rows=2000):
    rng = np.random.default_rng(0)
    left = rng.random(rows) < rate
    after = LEAKS[leak](left & (rng.random(rows) < share), rng)
    return {"age": rng.normal(left, 1).round(2), "after": after, "y": np.where(left, "yes", "no")}


@pytest.mark.parametrize("rate", [0.03, 0.29, 0.7])
@pytest.mark.parametrize("share", [0.9, 1])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_left_out_with_or_without_init(tmp_path, leak, share, rate):
    file = table(tmp_path, **columns(leak, share, rate))
    survey = Survey(pipeline_of(file))
    assert (
        list(survey.completed().features) == list(drafted(file, "y", tmp_path).features) == ["age"]
    )
    assert survey.leaks["after"].startswith("gives")


@pytest.mark.parametrize("default", [None, "no"])
def test_a_leak_is_found_when_the_labels_have_their_own_source(tmp_path, default):
    made = columns("a status", 0.9)
    listed = [f"{n}.0,{y}\n" for n, y in enumerate(made.pop("y")) if y != default]
    labels = {"path": saved(tmp_path, "key,y\n" + "".join(listed), "y.csv"), "default": default}
    file = table(tmp_path, key=[f"{n:05}" for n in range(2000)], **made)
    assert list(Survey(pipeline_of(file, id="key", labels=labels)).leaks) == ["after"]


def test_a_listed_feature_is_the_users_choice(tmp_path):
    file = table(tmp_path, **columns("a flag", 1))
    survey = Survey(pipeline_of(file, features={"after": "number", "age": "number"}))
    assert (survey.leaks, len(survey.completed().features)) == ({}, 2)


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("shift", [2, 3, 4])
def test_a_strong_measurement_is_kept(tmp_path, rate, shift):
    rng = np.random.default_rng(shift)
    y = np.sort(rng.random(3000) < rate)
    strong = rng.normal(shift * y, 1)
    file = table(tmp_path, y=y, strong=strong, rounded=strong.round(), constant=[1] * len(y))
    assert Survey(pipeline_of(file)).leaks == {}
