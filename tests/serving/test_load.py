import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nbpipeline
from nbpipeline.errors import ConfigError, DataError, NoModelError
from tests.pipelines import Project, command, day, payments
from tests.store.format_1 import FIXTURE

ROW = {"amount": 80.0, "age": 30, "channel": "web"}


def last_day(project):
    return project.frame[project.frame["paid_on"] == day(8)].drop(columns="fraud")


def published(project):
    table = pq.ParquetFile(project.root / f"scores/day={day(8)}/scores.parquet").read()
    return table.drop_columns("in_sample").to_pylist()


def exported(project, folder):
    assert project.command("export", "--model", "-o", folder / "model.json").code == 0
    return folder / "model.json"


def scored(records):
    return [row for row in map(dict, records) if row.pop("not_scored") is None]


@pytest.mark.parametrize("from_export", [False, True])
def test_every_form_of_rows_gets_the_published_scores(full, tmp_path, from_export):
    before = full.files()
    model = nbpipeline.load(exported(full, tmp_path) if from_export else full.file)
    frame, expected = last_day(full), published(full)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    assert 400 < len(expected) < len(frame) - 2
    assert scored(model.score(table).to_pylist()) == expected
    assert scored(model.score(pl.from_arrow(table)).to_dicts()) == expected
    assert scored(pa.table(model.score(frame).reset_index(drop=True)).to_pylist()) == expected
    assert scored(model.score(table.to_pylist())) == expected
    assert scored([model.score(row) for row in table.to_pylist()[:40]])[:30] == expected[:30]
    assert full.files() == before


def test_no_row_is_dropped_unseen(full):
    frame = last_day(full)
    scores = nbpipeline.load(full.file).score(frame)
    assert scores.index.equals(frame.index)
    assert scores["payment"].tolist() == frame["payment"].tolist()
    assert scores["probability"].isna().equals(scores["not_scored"].notna())
    assert scores.loc[3600, "not_scored"].startswith("age is 150, which fails")
    assert scores.loc[3700, "not_scored"] == "age is inf, not a finite number"
    assert set(scores["not_scored"][frame["amount"] <= 5]) == {"left out by the filter: amount > 5"}


def test_bad_rows_raise_past_the_tolerance(full):
    model, bad = nbpipeline.load(full.file), ROW | {"age": "old"}
    with pytest.raises(DataError, match="age: 'old' is not a number"):
        model.score(bad)
    with pytest.raises(DataError, match="age is 150"):
        model.score(last_day(full), tolerance=0)
    with pytest.raises(DataError, match="2 of 3 rows"):
        model.score([bad, ROW, bad])
    assert "not a number" in model.score(bad, tolerance=1)["not_scored"]
    assert model.score(ROW | {"amount": 1})["probability"] is None
    assert len(model.score(last_day(full)[:0])) == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"amount": 1, "agee": 30, "channel": "web"}, "no column 'age' .* Did you mean 'agee'"),
        ({}, "no column 'amount'"),
        (ROW | {"age": [30, 31]}, "nested"),
        (ROW | {"age": day(1)}, "holds dates"),
        (ROW | {"channel": "\ud800"}, "not valid Unicode"),
        ([ROW, ROW | {"age": {"years": 30}}], "nested"),
        (np.zeros((2, 3)), "cannot be a ndarray"),
    ],
)
def test_unusable_input_gets_a_clear_error(plain, rows, message):
    with pytest.raises(DataError, match=message):
        nbpipeline.load(plain.file).score(rows)


def test_a_named_index_is_a_column_and_other_columns_may_hold_anything(plain):
    frame = last_day(plain).set_index("payment").assign(extra=object())
    scores = nbpipeline.load(plain.file).score(frame)
    assert scores["probability"].tolist() == [row["probability"] for row in published(plain)]
    assert scores.index.equals(frame.index)
    assert (
        nbpipeline.load(plain.file).score(frame.iloc[0])["log_odds"] == scores["log_odds"].iloc[0]
    )


def test_a_store_of_format_1_serves_and_compares_without_being_changed(tmp_path):
    shutil.unpack_archive(FIXTURE, tmp_path)
    file, rows = tmp_path / "fraud.yaml", pd.read_parquet(tmp_path / "payments.parquet")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    scores = nbpipeline.load(file, on=day(5)).score(rows[rows["paid_on"] == day(5)])
    expected = pd.read_parquet(tmp_path / f"store/fraud/scores/day={day(5)}")
    assert scores["probability"].tolist() == pytest.approx(expected["probability"].tolist())
    result = command("compare", file, "--against", file, "--from", day(4), "--to", day(5))
    assert "0 of 299 decisions change" in result.text
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json")} == before


@pytest.mark.services
def test_a_store_on_s3_serves_and_compares(tmp_path, s3_url):
    project = Project(tmp_path, store=f"{s3_url}/serving")
    version = project.run(8).scored.model
    assert nbpipeline.load(project.file).score(ROW)["model"] == version
    result = project.command("compare", "--against", project.file, "--from", day(7), "--to", day(8))
    assert "0 of 1,000 decisions change" in result.text
    assert project.store.files.names("models") == [f"{version}.json"]


def test_text_is_read_as_the_source_writes_it(tmp_path):
    frame = payments().assign(amount=lambda rows: rows["amount"] * 100.01)
    frame.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    project = Project(tmp_path, source="rows.csv")
    project.run(8)
    for model in map(nbpipeline.load, (project.file, exported(project, tmp_path))):
        typed = {"Amount": "9.000", "age": "30", "channel": " web "}
        assert model.score(typed) == model.score(ROW | {"amount": 9000})


def test_an_explanation_sums_to_the_log_odds(plain):
    model, frame = nbpipeline.load(plain.file), last_day(plain)
    terms = model.explain(frame)
    assert {"prior", "amount"} < set(terms)
    assert terms.sum(axis=1).tolist() == pytest.approx(model.score(frame)["log_odds"].tolist())
    assert sum(model.explain(ROW).values()) == pytest.approx(model.score(ROW)["log_odds"])
    with pytest.raises(DataError, match="Row 2 cannot be explained: age is inf"):
        model.explain([ROW, ROW | {"age": np.inf}])


def test_a_capacity_is_for_a_table_and_not_for_one_row(tmp_path):
    project = Project(tmp_path, decision={"top_k": 20})
    project.run(8)
    model = nbpipeline.load(project.file)
    assert scored(model.score(last_day(project).to_dict("records"))) == published(project)
    assert model.score(ROW)["prediction"] is None


def test_versions_by_name_and_by_day_and_a_rollback_without_a_restart(tmp_path):
    project = Project(tmp_path)
    with pytest.raises(NoModelError, match="no live model"):
        nbpipeline.load(project.file)
    first = project.run(7).scored.model
    file = exported(project, tmp_path)
    by_hand, following = nbpipeline.load(project.file), nbpipeline.load(project.file, refresh=0)
    from_file = nbpipeline.load(file, refresh=0)
    features = {**project.settings["features"], "large": "category"}
    project.configure(derive={"large": "amount > 40"}, features=features)
    second = project.run(8).scored.model
    exported(project, tmp_path)
    assert by_hand.version == first != second
    assert following.score(ROW)["model"] == from_file.version == second
    assert (by_hand.refresh(), by_hand.refresh(), by_hand.version) == (True, False, second)
    assert nbpipeline.load(project.file, version=first).version == first
    assert nbpipeline.load(project.file, on=str(day(7))).version == first
    project.command("rollback")
    assert following.score(ROW)["model"] == first

    project.file.write_text("name: [")
    file.unlink()
    assert (following.score(ROW)["model"], from_file.score(ROW)["model"]) == (first, second)
    with pytest.raises(ConfigError, match="not valid YAML"):
        following.refresh()


@pytest.mark.parametrize("which", ["full", "plain"])
def test_threads_share_one_model(request, which):
    project = request.getfixturevalue(which)
    rows = last_day(project)[:80].to_dict("records")
    alone = list(map(nbpipeline.load(project.file).score, rows))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(nbpipeline.load(project.file, refresh=0.01).score, rows)) == alone


def test_an_exported_model_needs_no_store_and_neither_large_library(full, tmp_path):
    file = exported(full, tmp_path)
    for private in ("hunter2", "salt-4711", "p00", str(full.folder), "payments.parquet"):
        assert private not in file.read_text()
    code = (
        "import json, sys\n"
        "sys.modules.update(airflow=None, great_expectations=None, sklearn=None)\n"
        "import nbpipeline\n"
        f"print(json.dumps(nbpipeline.load('model.json').score({[ROW, ROW | {'age': 150}]})))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    good, bad = json.loads(printed)
    assert good == nbpipeline.load(full.file).score(ROW)
    assert bad["not_scored"].startswith("age is 150")


def test_an_export_names_the_checks_that_it_leaves_out(tmp_path):
    rule = {"type": "expect_column_value_lengths_to_equal", "column": "payment", "value": 7}
    project = Project(tmp_path, checks={"expectations": [rule]})
    project.run(8)
    with pytest.raises(DataError, match="lengths_to_equal"):
        nbpipeline.load(project.file).score(ROW | {"payment": "p1"})
    result = project.command("export", "--model", "-o", tmp_path / "m")
    assert "needs Great Expectations" in result.text
    assert nbpipeline.load(tmp_path / "m").skipped_checks == (f"{rule['type']} on payment",)


def test_the_wrong_kind_of_file_is_named(plain, tmp_path):
    file, stored = exported(plain, tmp_path), next(plain.root.glob("models/*.json"))
    for wrong in (file, stored, plain.file):
        with pytest.raises(DataError, match=r"call nbpipeline.load\(\) with the pipeline file"):
            nbpipeline.NaiveBayes.load(wrong)
    with pytest.raises(DataError, match="not an exported model"):
        nbpipeline.load(stored)
    estimator = nbpipeline.NaiveBayes().fit(pd.DataFrame({"x": range(40)}), [0, 1] * 20)
    estimator.save(tmp_path / "saved")
    with pytest.raises(ConfigError, match=r"NaiveBayes.load"):
        nbpipeline.load(tmp_path / "saved")
    text = file.read_text()
    for damaged in (text[:-100], text.replace('"web"', '"net"')):
        file.write_text(damaged)
        with pytest.raises(DataError, match="damaged, or was edited"):
            nbpipeline.load(file)
