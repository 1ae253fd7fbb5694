"""A user edits the pipeline file. No stored day is lost, and the live model keeps its inputs."""

import shutil

import numpy as np
import pandas as pd
import pytest

from nbpipeline.report import health
from nbpipeline.store import ledger
from tests.pipelines import Project, command, day, payments

WEAK = {"age": "number", "channel": "category"}


def only_from(project, number):
    project.save(project.frame[project.frame["paid_on"] >= day(number)])


def window(record):
    return [one.day for one in record.validated.window if one.class_rows]


@pytest.mark.parametrize("make", [Project, Project.snapshot])
@pytest.mark.parametrize("id", ["payment", None])
def test_dropping_the_strongest_column_is_held_until_it_is_promoted(tmp_path, make, id):
    project = make(tmp_path, id=id)
    live = project.run(5).scored.model
    project.configure(features=WEAK)
    record = project.run(6)
    assert (record.fitted.outcome, record.scored.model) == ("held", live)
    assert record.fitted.reason.endswith(f"nbpipeline promote fraud.yaml {record.fitted.candidate}")
    assert project.scores(6)["reasons"].str.contains("amount").any()

    assert project.command("promote", record.fitted.candidate).code == 0
    assert not project.scores(project.run(7).day.day)["reasons"].str.contains("amount").any()
    while ledger.live(project.store) != live:
        assert project.command("rollback").code == 0
    project.run(7)
    assert project.scores(7)["reasons"].str.contains("amount").any()
    assert "missing column" not in [one.kind for one in health.alerts(project.pipeline, day(7))]


@pytest.mark.parametrize(
    "edit",
    [
        {"derive": {"sum": "amount * 100"}},
        {"features": {"sum": "category"}},
        {"features": WEAK, "derive": None},
        {"decision": {"threshold": 0.9}},
    ],
)
def test_the_live_model_scores_as_before_whatever_the_file_says(tmp_path, edit):
    settings = {"derive": {"sum": "amount"}, "features": {"sum": "number"}}
    kept, edited = (Project(tmp_path / name, **settings) for name in ("kept", "edited"))
    for project, change in ((kept, {}), (edited, edit)):
        project.run(5)
        project.configure(gate={"approval": True}, **change)
        project.run(6)
        project.command(
            "score", project.folder / "payments.parquet", "-o", project.folder / "out.csv"
        )
    assert edited.scores(6).equals(kept.scores(6))
    assert (edited.folder / "out.csv").read_text() == (kept.folder / "out.csv").read_text()
    for name, *arguments in (("explain", "--id", "p002600"), ("export", "--sql", "duckdb")):
        assert edited.command(name, *arguments) == kept.command(name, *arguments)


@pytest.mark.parametrize("id", ["payment", None])
@pytest.mark.parametrize(
    "edit",
    [
        {"source": "moved.csv"},
        {"source": {"path": "moved.csv", "separator": ","}},
        {"features": {"amount": "number", "channel": "category"}},
        {"features": {"amount": "number", "age": "category"}},
        {"derive": {"amount": "ln(amount)"}},
        {"filter": "age > 20"},
        {"label_delay": "0d", "timezone": "Europe/Paris"},
        {"target": "fraud = 'yes'", "positive": None},
    ],
)
def test_stored_days_stay_in_use_when_the_source_has_lost_them(tmp_path, id, edit):
    project = Project(tmp_path, id=id)
    project.run(7)
    only_from(project, 6)
    project.frame.to_csv(tmp_path / "moved.csv", index=False)
    project.configure(**edit)
    record = project.run(8)
    assert window(record) == [day(number) for number in range(1, 8)]
    assert record.validated.notes == ()


@pytest.mark.parametrize("id", ["payment", None])
def test_a_new_column_is_added_where_the_source_has_it_and_reported_where_not(tmp_path, id):
    project = Project(tmp_path, id=id, features=WEAK)
    project.run(7)
    only_from(project, 4)
    project.save(project.frame.sample(frac=1, random_state=0))
    project.configure(features=WEAK | {"amount": "number"})
    record = project.run(8)
    assert window(record) == [day(number) for number in range(1, 8)]
    assert "amount is missing from 3 of the window's 7 days" in record.validated.notes[0]
    assert record.fitted.outcome == "promoted"
    assert "better" in record.fitted.reason


def test_adding_a_column_brings_in_no_correction_of_the_others(tmp_path):
    whole = Project(tmp_path / "whole")
    project = Project(tmp_path / "edited", features=WEAK)
    project.run(7)
    project.save(project.frame.assign(age=project.frame["age"].mask(project.frame.index < 3500, 0)))
    project.configure(features=whole.settings["features"])
    project.run(8)
    whole.run(8)
    assert project.scores(8)["probability"].equals(whole.scores(8)["probability"])


def test_a_column_that_left_the_source_is_scored_as_missing_with_an_alert(tmp_path):
    project = Project(tmp_path)
    live = project.run(5).scored.model
    project.save(project.frame.drop(columns="amount"))
    project.configure(features=WEAK, gate={"approval": True})
    assert project.run(6).scored.model == live
    alerts = {one.kind: one.message for one in health.alerts(project.pipeline, day(6))}
    assert "reads amount, which the source did not have" in alerts["missing column"]
    assert project.command("explain", "--id", "p002600").code == 0


def test_an_edit_does_not_change_which_class_the_probability_is_about(tmp_path):
    frame = payments(days=1, rows=2000).replace({"fraud": {"yes": "red", "no": "blue"}})
    project = Project.snapshot(tmp_path, frame, positive=None)
    project.run(1)
    project.save(frame[(frame["fraud"] == "red") | (frame.index % 5 == 0)])
    project.configure(filter="age > 0")
    assert project.start(2).space.pipeline.positive == "red"


@pytest.mark.parametrize("edit", [{"source": "other.parquet"}, {"features": WEAK}])
def test_a_copied_file_cannot_write_over_its_original(tmp_path, edit):
    project = Project(tmp_path)
    project.run(5)
    payments(seed=1).to_parquet(tmp_path / "other.parquet")
    before, original = project.files(), project.file
    project.file = tmp_path / "copy.yaml"
    project.configure(**edit)
    for name, *arguments in (("run", "--day", day(6)), ("models",), ("rollback",)):
        output = project.command(name, *arguments)
        assert (output.code, f"belongs to {original}" in output.text) == (1, True)
    assert project.files() == before
    project.configure(name="copy")
    assert project.command("run", "--day", day(6)).code == 0


def test_a_file_can_be_renamed_moved_and_deployed_elsewhere(tmp_path):
    store, source = str(tmp_path / "store"), str(tmp_path / "a" / "payments.parquet")
    project = Project(tmp_path / "a", store=store, source=source)
    project.run(4)
    project.file = project.file.rename(tmp_path / "renamed.yaml")
    project.configure(source=str(shutil.copy(source, tmp_path / "moved.parquet")))
    project.run(5)
    (tmp_path / "checkout").mkdir()
    deployed = tmp_path / "checkout" / "renamed.yaml"
    deployed.write_text(project.file.read_text() + "reasons: 2\n")
    assert command("run", deployed, "--day", day(6)).code == 0
    assert len(ledger.entries(project.store)) == 3


def test_a_file_without_features_says_which_column_gave_the_target_away(tmp_path):
    frame = payments(days=1, rows=2000)
    refunded = (frame["fraud"] == "yes") & (frame.index % 10 > 0)
    frame["refund"] = np.where(refunded, "paid", "none")
    record = Project.snapshot(tmp_path, frame, features=None).run(1)
    assert record.validated.notes[0].startswith("refund is left out")


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("capacity", [10, 100])
def test_a_capacity_goes_to_open_cases(tmp_path, apart, capacity):
    frame = payments(days=1, rows=440)
    is_open = frame.index % 11 == 0
    frame.loc[is_open, "fraud"] = None
    frame[~is_open][["payment", "fraud"]].to_csv(tmp_path / "labels.csv", index=False)
    labels = {"path": "labels.csv"} if apart else None
    project = Project.snapshot(tmp_path, frame, decision={"top_k": capacity}, labels=labels)
    project.run(1)
    scores = project.scores(1)
    best = scores[is_open].nlargest(capacity, "probability")["payment"]
    assert set(scores[scores["prediction"] == "yes"]["payment"]) == set(best)
    if not apart:
        project.command("score", tmp_path / "payments.parquet", "-o", tmp_path / "out.csv")
        assert pd.read_csv(tmp_path / "out.csv")["prediction"].equals(scores["prediction"])
