"""Sources, files and live models that change between runs."""

import numpy as np
import pandas as pd
import pytest

from nbpipeline.errors import DataError, DataNotReadyError
from nbpipeline.lifecycle import shards
from nbpipeline.lifecycle.running import STAGES
from nbpipeline.store import history, ledger, models
from tests.pipelines import Project, day, payments


def without(frame, number):
    return frame[frame["paid_on"] != day(number)]


def test_a_sharded_day_that_came_late_is_read_on_the_next_try(tmp_path):
    project = Project(tmp_path, source="half*.csv", shards=2, shard_rows=100)

    def deliver_and_ingest(rows):
        for half in (0, 1):
            rows[half::2].to_csv(tmp_path / f"half{half}.csv", index=False)
        assert shards.plan(project.start(5, attempt="a"), "ingest") == [0, 1]
        return project.start(5, attempt="a").stage("ingest")

    with pytest.raises(DataNotReadyError):
        deliver_and_ingest(without(project.frame, 5))
    for shard in (0, 1):
        shards.work(project.start(5, attempt="a"), "ingest", shard, 2)
    with pytest.raises(DataNotReadyError):
        deliver_and_ingest(without(project.frame, 5))
    assert day(5) in deliver_and_ingest(project.frame).ingested.rows


def test_a_mended_day_gets_its_labels_anew(tmp_path):
    frame = payments()
    labels = {"path": "frauds.csv", "default": "no"}
    rows = frame.drop(columns="fraud")
    project = Project(
        tmp_path, rows.drop(range(2020, 2500)), labels=labels, checks={"min_rows": 99}
    )
    frame[frame["fraud"] == "yes"][["payment", "fraud"]].to_csv(
        tmp_path / "frauds.csv", index=False
    )
    with pytest.raises(DataError):
        project.run(5)
    project.run(6)
    project.save(rows)
    project.run(5)
    learnt = {one.day: one.class_rows for one in project.run(7).validated.window}
    assert learnt[day(5)] == frame[2000:2500]["fraud"].value_counts().to_dict()


def test_one_broken_file_costs_only_its_own_day(tmp_path):
    project = Project(tmp_path, source="{day}.csv", time=None, classes=["no", "yes"])
    for date, rows in project.frame.groupby("paid_on"):
        rows.drop(columns=["age"] * (date == day(5))).to_csv(tmp_path / f"{date}.csv", index=False)
    assert list(project.backfill([4, 5, 6]).values()) == ["published", "failed", "published"]
    record = project.run(7)
    assert record.scored.outcome == "published"
    assert f"{day(5)}.csv" in record.ingested.notes[0]


def test_a_run_that_is_overtaken_does_not_score_with_the_later_model(tmp_path):
    project = Project(tmp_path)
    slow = project.start(5)
    for stage in STAGES[:-1]:
        slow.stage(stage)
    project.run(8)
    assert slow.stage("score").scored.model.startswith(str(day(5)))


def test_running_the_day_again_follows_a_promotion_by_hand(tmp_path):
    project = Project(tmp_path)
    older = project.run(4).scored.model
    project.run(5)
    project.command("promote", older)
    assert project.run(5).scored.model == older == ledger.live_on(project.store, day(5))


@pytest.mark.parametrize("id", ["payment", None])
def test_a_new_feature_leaves_the_live_model_scoring(tmp_path, id):
    project = Project.snapshot(tmp_path, id=id, features={"amount": "number"})
    live = project.run(1).scored.model
    project.configure(features={"amount": "number", "age": "number"}, gate={"approval": True})
    assert project.run(2).scored.model == live
    assert project.scores(2)["in_sample"].all()


@pytest.mark.parametrize("arrives", [True, False])
def test_restating_a_day_that_came_or_went_lists_the_stale_days(tmp_path, arrives):
    frame = payments()
    project = Project(tmp_path, without(frame, 4) if arrives else frame)
    project.backfill([6, 7])
    project.save(frame if arrives else without(frame, 4))
    project.command("restate", "--from", day(4), "--drop-missing")
    assert history.stale_days(project.store) == [day(6), day(7)]
    project.backfill([6, 7])
    assert history.stale_days(project.store) == []
    assert (
        day(4) in models.version(project.store, project.scores(7)["model"][0]).learnt
    ) == arrives


def test_a_damaged_quarantine_file_is_written_again(tmp_path):
    frame = payments(days=1, rows=1000)
    frame.loc[3, "amount"] = np.inf
    project = Project.snapshot(tmp_path, frame)
    file = project.root / project.run(1).validated.quarantine
    file.write_bytes(bytes(file.stat().st_size))
    project.run(1)
    assert pd.read_parquet(file)["row"].tolist() == [4]


def test_compare_leaves_the_published_snapshot_as_it_is(tmp_path):
    project = Project.snapshot(tmp_path)
    project.command("run")
    project.save(payments(days=1, rows=700))
    assert "700 rows" in project.command("compare").text
    assert history.stale_days(project.store) == []


def test_a_run_overtaken_between_tasks_still_obeys_a_rollback(tmp_path):
    project = Project(tmp_path)
    held = project.run(4).scored.model
    project.run(5)
    project.command("rollback")
    for stage in STAGES[:-1]:
        project.start(6, attempt="a").stage(stage)
    project.run(7)
    assert project.start(6, attempt="a").stage("score").scored.model == held


def test_labels_dated_by_their_own_time_are_not_learnt_as_the_default(tmp_path):
    frame = payments()
    labels = {"path": "frauds.csv", "default": "no"}
    project = Project(tmp_path, frame.drop(columns="fraud"), labels=labels)
    frauds = frame[frame["fraud"] == "yes"][["payment", "paid_on", "fraud"]]
    frauds["paid_on"] = pd.to_datetime(frauds["paid_on"]) + pd.to_timedelta(frauds.index % 2, "D")
    frauds.to_csv(tmp_path / "frauds.csv", index=False)
    assert "must be the time of the row" in project.command("run", "--day", day(5)).text
    assert ledger.live(project.store) is None


def test_a_half_labelled_day_is_pointed_out(tmp_path):
    frame = payments()
    frame.loc[1500:1749, "fraud"] = None
    (finding,) = Project(tmp_path, frame).run(5).validated.findings
    assert f"Labels of {day(4)}: 250 of 500 rows have no label" in finding.message


def test_later_days_cannot_choose_the_positive_class(tmp_path):
    frame = payments().replace({"fraud": {"yes": "red", "no": "blue"}})
    assert "Name one in positive" in Project(tmp_path, frame, positive=None).command("run").text
