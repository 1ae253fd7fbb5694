import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from nbpipeline.sources.files import would_find
from tests.pipelines import EXAMPLES, Project, command, day, payments


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fraud"))
    assert project.command("backfill", "--from", day(1), "--to", day(7)).code == 0
    assert project.command("run").code == 0
    return project


def test_init_then_run_scores_a_csv_file_without_an_edit(tmp_path):
    payments(days=1, rows=1500).to_csv(tmp_path / "payments.csv", index=False)
    draft = ("init", tmp_path / "payments.csv", "--target", "fraud", "-o", tmp_path / "p.yaml")
    assert command(*draft).code == 0
    assert "exists already" in command(*draft).text
    output = command("run", tmp_path / "p.yaml")
    assert output.code == 0
    assert "1,500 rows read = 1,500 accepted + 0 filtered + 0 quarantined" in output.text
    assert re.search(r"ROC AUC +0\.8\d\d +0\.500", output.text)
    assert re.search(r"Columns that matter.*amount", output.text, re.DOTALL)
    assert len(pd.read_parquet(output.text.split()[-1])) == 1500


@pytest.mark.parametrize(
    ("example", "on"),
    [
        ("churn", "2013-06-15"),
        ("spam", "2013-06-15"),
        ("flights", "2013-06-15"),
        ("baskets", "2017-02-20"),
    ],
)
def test_the_examples_run(tmp_path, monkeypatch, example, on):
    monkeypatch.setenv("NBPIPELINE_STORE", str(tmp_path))
    output = command("run", EXAMPLES / f"{example}.yaml", "--day", on)
    assert output.code == 0, output.text
    assert "promoted" in output.text


def test_score_gives_what_the_nightly_run_published(project, tmp_path):
    rows = project.frame[project.frame["paid_on"] == day(8)].drop(columns=["fraud", "paid_on"])
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert project.command("score", tmp_path / "new.csv", "-o", tmp_path / "s.parquet").code == 0
    columns = ["payment", "prediction", "probability", "model"]
    scored = pd.read_parquet(tmp_path / "s.parquet")[columns]
    assert scored.to_numpy().tolist() == project.scores(8)[columns].to_numpy().tolist()


def test_score_sets_a_few_bad_rows_aside_and_refuses_many(project, tmp_path):
    rows = project.frame[:300].astype({"amount": object})
    for bad, code in ((2, 0), (30, 1)):
        rows.loc[: bad - 1, "amount"] = "lots"
        rows.to_csv(tmp_path / "new.csv", index=False)
        out = tmp_path / f"{bad}.csv"
        assert project.command("score", tmp_path / "new.csv", "-o", out).code == code
        assert out.exists() == (code == 0)
        assert len(pd.read_csv(tmp_path / f"{bad}.quarantine.csv")) == bad


def test_scores_exports_a_range_of_days(project, tmp_path):
    project.command("scores", "--from", day(4), "--to", day(5), "-o", tmp_path / "s.csv")
    exported = pd.read_csv(tmp_path / "s.csv")
    assert exported["day"].value_counts().to_dict() == {str(day(4)): 500, str(day(5)): 500}
    np.testing.assert_allclose(exported["probability"][:500], project.scores(4)["probability"])


@pytest.mark.parametrize(("base", "scale"), [("e", 1), ("10", np.log(10))])
def test_explain_adds_up_to_the_published_score(project, base, scale):
    text = project.command("explain", "--id", "p001700", "--base", base).text
    *terms, total = map(float, re.findall(r" ([-+]\d+\.\d{6}) ", text))
    assert sum(terms) == pytest.approx(total, abs=1e-5)
    assert total * scale == pytest.approx(project.scores(4)["log_odds"][200], abs=1e-5)


def test_models_lists_lineage_and_the_live_one(project):
    listed = json.loads(project.command("models", "--json").text)
    assert [model["live"] for model in listed] == [False] * 5 + [True]
    assert list(listed[-1]["learnt"]) == [str(day(number)) for number in range(1, 8)]
    assert listed[-1]["version"] in project.command("models", "--on", day(8)).text


def test_a_dry_run_writes_nothing_and_a_backfill_ends_with_quality(project):
    before, days = project.files(), ("--from", day(7), "--to", day(9))
    assert project.command("backfill", *days, "--dry-run").text.splitlines() == [
        f"{day(7)}: would score again if anything changed.",
        f"{day(8)}: would keep the live run's scores.",
        f"{day(9)}: would score.",
    ]
    assert project.files() == before
    assert re.search(r"All +1,000 +0\.8\d\d", project.command("backfill", *days).text)


def test_compare_ranks_every_method_in_time_order(project):
    text = project.command("compare").text
    assert "time-ordered" in text
    for method in (
        "default",
        "textbook",
        "gaussian",
        "multinomial",
        "complement",
        "bernoulli",
        "categorical",
    ):
        assert method in text


def test_export_scores_in_duckdb_as_the_pipeline_did(project):
    import duckdb

    database = duckdb.connect()
    database.register("fraud", project.frame[project.frame["paid_on"] == day(8)])
    scored = database.sql(project.command("export", "--sql", "duckdb").text).df()
    np.testing.assert_allclose(scored["probability"], project.scores(8)["probability"], atol=1e-9)


def test_report_writes_one_file(project, tmp_path):
    assert project.command("report", "-o", tmp_path / "r.html").code == 0
    assert "<svg" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("explain", "--id", "nobody"), "No row with the id 'nobody'"),
        (("scores", "--from", "2026-06-01", "-o", "x.csv"), "There are scores for 2026-03-03 to"),
        (("score", "absent.csv", "-o", "x.csv"), "absent.csv"),
        (("backfill", "--from", "2026-03-05", "--to", "2026-03-01"), "is after --to"),
        (("run", "--day", "01/03/2026"), "Write it like 2026-03-31"),
        (("run", "--day", "2026-03-20"), "has no rows for 2026-03-20"),
        (("promote", "latest"), "no model version 'latest'"),
        (("rollback",), "none to roll back to"),
        (("export", "--sql", "oracle"), "oracle"),
    ],
)
def test_a_mistake_gives_one_message(project, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    output = project.command(*arguments)
    assert output.code
    assert message in output.text
    assert output.text.count("Error") == 1


def test_values_are_never_read_as_markup_or_terminal_codes(tmp_path):
    frame = payments(days=1, rows=1000).replace({"channel": {"web": "[/bold]\x1b[2J"}})
    project = Project.snapshot(tmp_path, frame)
    project.run(1)
    row = frame["payment"][frame["channel"].str.startswith("[")].iloc[0]
    text = project.command("explain", "--id", row).text
    assert "[/bold]" in text
    assert "\x1b" not in text


def test_help_loads_no_heavy_library():
    code = "import sys, nbpipeline.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "pyarrow", "pydantic", "airflow"} & set(loaded)


def test_explain_splits_a_text_among_its_words(tmp_path, monkeypatch):
    monkeypatch.setenv("NBPIPELINE_STORE", str(tmp_path))
    command("run", EXAMPLES / "spam.yaml")
    text = command("explain", EXAMPLES / "spam.yaml", "--id", 1).text
    *terms, total = map(float, re.findall(r" ([-+]\d+\.\d{6}) ", text))
    assert re.search(r'message: "?offer"? +\+', text)
    assert sum(terms) == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize(
    ("as_text", "drafted"), [(False, "timezone: America/Lima"), (True, "times are at -05:00")]
)
def test_init_heeds_the_zone_that_the_times_carry(tmp_path, as_text, drafted):
    frame = payments(days=3, rows=100)
    times = pd.to_datetime(frame["paid_on"]).dt.tz_localize("America/Lima")
    frame.assign(paid_on=times.astype(str) if as_text else times).to_parquet(tmp_path / "p.parquet")
    options = ("--target", "fraud", "--time", "paid_on", "-o", tmp_path / "p.yaml")
    assert drafted in command("init", tmp_path / "p.parquet", *options).text


@pytest.mark.parametrize("name", ["payments.parquet", "fraud.yaml"])
@pytest.mark.parametrize(
    "words", [["scores"], ["report"], ["export", "--sql", "duckdb"], ["score", "other.csv"]]
)
def test_no_output_replaces_what_the_pipeline_reads(project, words, name):
    before = (project.folder / name).read_bytes()
    output = project.command(*words, "-o", project.folder / name)
    assert (output.code, (project.folder / name).read_bytes()) == (1, before)
    assert "is among what fraud reads" in output.text


def test_init_never_replaces_the_data(project):
    data = project.folder / "payments.parquet"
    assert "data itself" in command("init", data, "--target", "fraud", "-o", data, "--force").text


@pytest.mark.parametrize(
    ("source", "out", "found"),
    [
        ("in/*.csv", "in/scores.csv", True),
        ("in/*.csv", "in/scores.parquet", False),
        ("in", "in/deep/scores.csv", True),
        ("in", "in/fraud.yaml", False),
        ("in", "inner/scores.csv", False),
        ("a [1].csv", "a [1].csv", True),
        ("{day:%Y%m%d}.csv", "20260301.csv", True),
        ("{day:%Y%m%d}.csv", "scores.csv", False),
        ("day={day}", "day=2026-03-01/scores.csv", True),
    ],
)
def test_an_output_that_would_pass_for_data_is_known(tmp_path, source, out, found):
    assert would_find(str(tmp_path / source), tmp_path / out) == found


def test_a_column_that_gives_the_target_away_is_left_out_until_it_is_listed(tmp_path):
    frame = payments(days=1, rows=1500)
    frame["refund"] = frame["amount"].where(frame["fraud"] == "yes")
    project = Project.snapshot(tmp_path, frame, features=None)
    assert project.command("run", "--day", "2026-03-01").code == 0
    assert not project.scores(1)["reasons"].str.contains("refund").any()
    project.configure(features={"refund": "number"})
    assert "Alert" not in project.command("run").text
