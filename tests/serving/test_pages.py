"""The pages on serving and on trying a change work as printed."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import nbpipeline
from tests.pipelines import command

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run(block):
    printed = ""
    for program, *words in map(shlex.split, block.splitlines()):
        if program == "nbpipeline":
            result = command(*words)
            assert result.code == 0, result.text
            printed += result.text
        else:
            {"cp": shutil.copy, "mv": shutil.move}[program](*words)
    return printed


@pytest.fixture(autouse=True)
def _after_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "data/churn.csv", "customers.csv")
    run("nbpipeline init customers.csv --target churn -o churn.yaml\nnbpipeline run churn.yaml")


def test_the_examples_and_the_endpoint():
    run(*blocks("serving.md", "sh"))
    exec("\n".join(blocks("serving.md", "python")), names := {})
    published = pd.read_parquet("store/churn/scores")
    assert names["scores"]["probability"].equals(published["probability"])

    client, row = TestClient(names["app"]), names["one"]
    answer = client.post("/score", json=row).json()
    assert (answer["customer"], answer["probability"]) == (4, published["probability"][3])
    assert answer["reasons"] == list(published["reasons"][3])
    refusal = client.post("/score", json=row | {"total_day_minutes": "many"})
    assert refusal.status_code == 422
    assert "total_day_minutes: 'many' is not a number" in refusal.json()["detail"]


def test_one_change_from_the_copy_to_the_rollback():
    copy, compare, go_live, roll_back, lift = blocks("comparing.md", "sh")
    model, trial = nbpipeline.load("churn.yaml", refresh=0), Path("trial.yaml")
    first = model.version
    run(copy)
    edited = re.sub(r"(?m)^features:.*\n", r"\g<0>  total_charge: number\n", trial.read_text())
    trial.write_text(edited + blocks("comparing.md", "yaml")[0])
    assert "trial.yaml is better than churn.yaml in" in run(compare)
    assert model.version == first
    assert "promoted" in run(go_live)
    assert model.version != first
    run(roll_back)
    assert model.version == first
    run(lift)
