import duckdb
import numpy as np
import pandas as pd
import pytest

from nbpipeline import NaiveBayes
from nbpipeline.days import parts
from nbpipeline.lifecycle import shards
from nbpipeline.lifecycle.running import STAGES
from nbpipeline.store import ledger
from tests.pipelines import Project, day, payments

FEATURES = ["amount", "age", "channel"]


@pytest.mark.parametrize("id", ["payment", None])
def test_the_pipeline_gives_the_estimators_model(tmp_path, id):
    project = Project.snapshot(tmp_path, id=id)
    project.run(1)
    frame = project.frame
    expected = NaiveBayes().fit(frame[FEATURES], frame["fraud"]).predict_proba(frame[FEATURES])
    np.testing.assert_allclose(project.scores(1)["probability"], expected[:, 1], atol=1e-6)


def test_pandas_and_duckdb_read_the_scores_folder(tmp_path):
    project = Project.snapshot(tmp_path)
    project.run(1)
    project.run(2)
    by_pandas = pd.read_parquet(project.root / "scores")
    by_duckdb = duckdb.sql(f"FROM '{project.root}/scores/*/*.parquet'").df()
    columns = {
        "payment",
        "day",
        "prediction",
        "probability",
        "log_odds",
        "reasons",
        "reason_codes",
        "reason_contributions",
        "model",
        "in_sample",
    }
    assert set(by_pandas) == set(by_duckdb) == columns
    assert len(by_pandas) == len(by_duckdb) == 4000
    np.testing.assert_allclose(by_pandas["probability"], 1 / (1 + np.exp(-by_pandas["log_odds"])))


def test_unlabelled_rows_are_scored_and_not_in_sample(tmp_path):
    frame = payments(days=1, rows=2000)
    frame.loc[::4, "fraud"] = None
    project = Project.snapshot(tmp_path, frame)
    project.run(1)
    assert project.scores(1)["in_sample"].equals(frame["fraud"].notna())


def test_an_older_live_model_marks_only_the_rows_that_it_saw(tmp_path):
    frame = payments(days=1, rows=2000)
    project = Project.snapshot(tmp_path, frame[:1500])
    project.run(1)
    project.save(frame)
    project.configure(gate={"approval": True})
    project.run(2)
    assert project.scores(2)["in_sample"].tolist() == [True] * 1500 + [False] * 500


def test_an_unchanged_snapshot_makes_no_new_model_and_a_changed_one_does(tmp_path):
    project = Project.snapshot(tmp_path)
    first = project.run(1).scored.model
    assert project.run(2).fitted.outcome == "unchanged"
    project.save(payments(days=1, rows=2500))
    assert project.run(2).scored.model == ledger.live(project.store) != first
    assert len(project.scores(2)) == 2500


def test_every_row_is_accounted_for(tmp_path):
    frame = payments(days=1, rows=2000)
    frame.loc[[5, 900], "amount"] = np.inf
    frame.loc[[5, 900], "age"] = 40
    project = Project.snapshot(tmp_path, frame, id=None, filter="age >= 30")
    account = project.run(1).validated.account
    young = (frame["age"] < 30).sum()
    assert (account.read, account.filtered, account.quarantined) == (2000, young, 2)
    quarantined = pd.read_parquet(project.root / f"quarantine/{day(1)}.parquet")
    assert quarantined["row"].tolist() == [6, 901]
    assert all("amount" in reason for reason in quarantined["reason"])
    kept = frame[(frame["age"] >= 30) & np.isfinite(frame["amount"])]
    assert project.scores(1)["row"].tolist() == list(kept.index + 1)
    assert account.accepted == len(kept)


def test_balancing_moves_the_decision_and_not_the_probabilities(tmp_path):
    balanced = Project.snapshot(tmp_path / "balanced")
    plain = Project.snapshot(tmp_path / "plain", balance={"method": "none"})
    for project, threshold in ((balanced, balanced.frame["fraud"].eq("yes").mean()), (plain, 0.5)):
        project.run(1)
        scores = project.scores(1)
        assert scores["probability"].mean() == pytest.approx(0.25, abs=0.02)
        assert (scores["prediction"] == "yes").equals(scores["probability"] > threshold)


def test_several_classes_get_a_column_each(tmp_path):
    project = Project.snapshot(
        tmp_path,
        target="channel",
        positive=None,
        features={"amount": "number", "fraud": "category"},
    )
    project.run(1)
    by_class = project.scores(1)[[f"probability_{name}" for name in ("phone", "shop", "web")]]
    np.testing.assert_allclose(by_class.sum(axis=1), 1)


def test_a_table_of_few_distinct_rows_and_no_id_is_tested_fairly(tmp_path):
    project = Project.snapshot(tmp_path, id=None, features={"channel": "category"})
    assert project.run(1).fitted.outcome == "promoted"


def run_sharded(project, number):
    planned = {}
    for stage in STAGES:
        if stage in ("ingest", "validate", "score"):
            planned[stage] = shards.plan(project.start(number, attempt="a"), stage)
            for shard in planned[stage]:
                shards.work(project.start(number, attempt="a"), stage, shard, len(planned[stage]))
        record = project.start(number, attempt="a").stage(stage)
    return planned, record


@pytest.mark.parametrize("time", [None, "paid_on"])
def test_any_number_of_shards_gives_the_same_scores(tmp_path, monkeypatch, time):
    monkeypatch.setattr(parts, "PART_ROWS", 300)
    frame = payments(days=3, rows=2000)
    # The two rows lie in different shards.
    frame.loc[5999, "payment"] = frame.loc[4000, "payment"]
    results = []
    for count in (1, 2, 3):
        settings = {"shards": count, "shard_rows": 500, "decision": {"top_k": 25}}
        project = Project(tmp_path / str(count), frame, time=time, **settings)
        project.save(frame, row_group_size=500)
        planned, record = run_sharded(project, 3)
        assert {len(numbers) for numbers in planned.values()} == {count if count > 1 else 0}
        assert record.validated.account.quarantined == 2
        results.append(project.scores(3))
    assert results[0].equals(results[1])
    assert results[0].equals(results[2])
    chosen = results[0]["prediction"] == "yes"
    assert chosen.sum() == 25
    for reasons, amounts, flagged in zip(
        results[0]["reasons"], results[0]["reason_contributions"], chosen, strict=True
    ):
        assert ("lowers" if flagged else "raises") not in reasons
        assert ((amounts > 0) == flagged).all()
    assert results[0]["reason_codes"][chosen].map(len).all()
    assert results[0]["probability"][chosen].min() >= results[0]["probability"][~chosen].max()


def test_a_small_day_is_not_sharded(tmp_path):
    planned, _ = run_sharded(Project.snapshot(tmp_path, shards=8), 1)
    assert not any(planned.values())


def test_how_the_rows_were_cut_does_not_change_the_model(tmp_path, monkeypatch):
    whole, cut = Project(tmp_path / "whole"), Project(tmp_path / "cut")
    whole.run(6)
    monkeypatch.setattr(parts, "PART_ROWS", 170)
    monkeypatch.setattr(parts, "WAITING_BYTES", 3000)
    cut.run(6)
    pd.testing.assert_frame_equal(whole.scores(6), cut.scores(6), rtol=1e-7)


def test_na_beside_a_yes_and_a_no_is_a_missing_label(tmp_path):
    frame = payments(days=1, rows=1000)
    frame.loc[::5, "fraud"] = "NA"
    project = Project.snapshot(tmp_path, frame, positive=None)
    assert project.run(1).validated.account.accepted == 1000
    assert set(project.scores(1)["prediction"]) == {"no", "yes"}
    assert project.scores(1)["in_sample"].sum() == 800


def test_three_rows_of_a_third_class_do_not_block_the_model(tmp_path):
    frame = payments(days=1, rows=200)
    frame.loc[:2, "fraud"] = "unsure"
    project = Project.snapshot(tmp_path, frame, positive=None, classes=["no", "unsure", "yes"])
    assert project.run(1).fitted.outcome == "promoted"
