from unittest import mock

import numpy as np
import pandas as pd
import pytest

from nbpipeline.days import feeds, parts
from nbpipeline.errors import ConfigError, DataError, DataNotReadyError, NoModelError
from nbpipeline.lifecycle import promotion
from nbpipeline.lifecycle.running import STAGES
from nbpipeline.store import history, ledger, models
from tests.pipelines import NOW, Project, day, payments


def shuffled(frame, rows):
    frame = frame.copy()
    frame.loc[rows, "fraud"] = np.random.default_rng(0).permutation(frame.loc[rows, "fraud"])
    return frame


def test_a_night_reads_only_the_new_day_and_the_labels_that_just_matured(tmp_path):
    project = Project(tmp_path, label_delay="1d")
    project.run(5)
    with mock.patch.object(feeds, "read_cells", wraps=feeds.read_cells) as read:
        project.run(6)
    reads = [(list(call.args[1]), call.args[2].labels) for call in read.call_args_list]
    assert reads == [([day(6)], False), ([day(4)], True)]


def test_a_run_after_missed_nights_equals_one_after_every_night(tmp_path):
    every, missed = Project(tmp_path / "every"), Project(tmp_path / "missed")
    for number in range(3, 8):
        every.run(number)
    missed.run(3)
    missed.run(7)
    assert every.scores(7).equals(missed.scores(7))


def test_stages_in_separate_runs_equal_a_whole_run(tmp_path):
    whole, staged = Project(tmp_path / "whole"), Project(tmp_path / "staged")
    record = whole.run(5)
    assert [staged.start(5).stage(stage) for stage in STAGES][-1] == record
    assert staged.scores(5).equals(whole.scores(5))


@pytest.mark.parametrize("make", [Project, Project.snapshot])
def test_a_rerun_changes_nothing(tmp_path, make):
    project = make(tmp_path)
    project.run(5)
    before = project.files()
    project.run(5)
    for stage in STAGES:
        project.start(5).stage(stage)
    assert project.files() == before


def test_an_older_day_is_a_replay(tmp_path):
    project = Project(tmp_path)
    live = project.run(6).scored.model
    assert project.run(4).mode == "backfill"
    assert ledger.live(project.store) == live


def test_data_that_has_not_arrived_is_awaited_and_then_read(tmp_path):
    frame = payments()
    project = Project(tmp_path, frame[frame["paid_on"] < day(5)])
    with pytest.raises(DataNotReadyError, match=f"payments.parquet has no rows for {day(5)}"):
        project.run(5)
    assert history.run_record(project.store, day(5), "live").failure.stage == "ingest"
    project.save(frame)
    assert project.run(5).failure is None


def test_a_day_that_has_not_ended_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="has not ended in UTC"):
        Project(tmp_path).start(276)


def test_refused_rows_publish_nothing_and_are_read_again_once_mended(tmp_path):
    frame = payments()
    broken = frame.copy()
    broken.loc[frame["paid_on"] == day(5), "payment"] = "same"
    project = Project(tmp_path, broken)
    with pytest.raises(DataError, match=f"{day(5)} was not scored.*quarantine/{day(5)}.parquet"):
        project.run(5)
    with pytest.raises(DataError):
        project.start(5).stage("score")
    assert history.published_days(project.store) == []
    project.save(frame)
    project.run(5)
    assert len(project.scores(5)) == 500
    assert not (project.root / f"quarantine/{day(5)}.parquet").exists()


def test_a_first_model_on_shuffled_labels_does_not_go_live(tmp_path):
    frame = payments()
    project = Project(tmp_path, shuffled(frame, frame.index))
    with pytest.raises(NoModelError, match="cannot be told from chance"):
        project.run(8)
    assert ledger.live(project.store) is None


def test_a_candidate_that_learnt_shuffled_labels_loses_to_the_live_model(tmp_path):
    frame = payments()
    project = Project(
        tmp_path, shuffled(frame, frame["paid_on"].between(day(4), day(6))), window="4d"
    )
    live = project.run(4).scored.model
    record = project.run(8)
    assert (record.fitted.outcome, record.scored.model) == ("rejected", live)
    assert ledger.entries(project.store)[-1].action == "reject"


@pytest.mark.parametrize("make", [Project, Project.snapshot])
def test_a_candidate_worse_beyond_noise_is_rejected(tmp_path, make):
    project = make(tmp_path)
    live = project.run(5).scored.model
    project.configure(model={"method": "textbook", "priors": {"yes": 0.9, "no": 0.1}})
    record = project.run(6)
    assert (record.fitted.outcome, record.scored.model) == ("rejected", live)
    assert "worse beyond noise" in record.fitted.reason


@pytest.mark.parametrize("positives", [0, 3])
def test_a_window_short_of_one_class_leaves_the_live_model_scoring(tmp_path, positives):
    frame = payments()
    later = frame.index[frame["paid_on"] > day(3)]
    frame.loc[later, "fraud"] = "no"
    frame.loc[later[600 : 600 + positives], "fraud"] = "yes"
    project = Project(tmp_path, frame, window="3d")
    live = project.run(4).scored.model
    record = project.run(8)
    assert (record.fitted.outcome, record.scored.model) == ("not trained", live)
    assert f"{positives} of 'yes'" in record.fitted.reason


def test_the_live_model_scores_when_training_breaks(tmp_path):
    project = Project(tmp_path)
    live = project.run(4).scored.model
    with (
        mock.patch("nbpipeline.core.learners.fitting.fit", side_effect=MemoryError),
        pytest.raises(MemoryError),
    ):
        project.run(5)
    record = history.run_record(project.store, day(5), "live")
    assert (record.failure.stage, record.scored.model) == ("fit", live)
    assert len(project.scores(5)) == 500


def test_a_candidate_awaits_approval(tmp_path):
    project = Project(tmp_path)
    live = project.run(4).scored.model
    project.configure(gate={"approval": True})
    record = project.run(5)
    assert (record.fitted.outcome, record.scored.model) == ("awaiting approval", live)
    assert project.command("promote", record.fitted.candidate).code == 0
    assert project.run(6).scored.model == record.fitted.candidate


def test_a_rollback_holds_until_it_is_lifted(tmp_path):
    project = Project(tmp_path)
    first, second = (project.run(number).scored.model for number in (4, 5))
    assert first in project.command("rollback").text
    assert project.command("rollback").code == 1
    held = project.run(6)
    assert (held.fitted.outcome, held.scored.model) == ("held", first)
    assert project.command("rollback", "--lift").code == 0
    last = project.run(7).scored.model
    was_live = [ledger.live_on(project.store, day(number)) for number in range(3, 9)]
    assert was_live == [None, first, second, first, last, last]


def test_quality_is_recorded_when_labels_mature(tmp_path):
    from sklearn.metrics import log_loss, roc_auc_score

    project = Project(tmp_path)
    project.run(4)
    assert history.qualities(project.store) == []
    project.run(5)
    (graded,) = history.qualities(project.store)
    rows = project.scores(4).merge(project.frame, on="payment")
    actual = rows["fraud"] == "yes"
    assert graded.quality.auc == pytest.approx(roc_auc_score(actual, rows["probability"]))
    assert graded.quality.log_loss == pytest.approx(log_loss(actual, rows["probability"]))


@pytest.mark.parametrize("dated_labels", [False, True])
@pytest.mark.parametrize("only_frauds", [False, True])
def test_labels_from_a_separate_source_give_the_same_model(tmp_path, dated_labels, only_frauds):
    frame = payments()
    together = Project(tmp_path / "together", frame)
    labels = {"path": "labels.csv", **({"default": "no"} if only_frauds else {})}
    apart = Project(tmp_path / "apart", frame.drop(columns="fraud"), labels=labels)
    listed = frame[frame["fraud"] == "yes"] if only_frauds else frame
    # Out of order, and with some labels given twice.
    listed = pd.concat([listed, listed[:50]]).sample(frac=1, random_state=0)
    columns = ["payment", "fraud"] + ["paid_on"] * dated_labels
    listed[columns].to_csv(apart.folder / "labels.csv", index=False)
    together.run(5)
    apart.run(5)
    assert apart.scores(5)["probability"].equals(together.scores(5)["probability"])


def test_labels_that_are_late_are_taken_when_they_come(tmp_path):
    frame = payments()
    project = Project(tmp_path, frame.assign(fraud=frame["fraud"].where(frame["paid_on"] < day(4))))
    assert "have not arrived" in project.run(5).ingested.notes[0]
    project.save(frame)
    assert day(4) in models.version(project.store, project.run(6).fitted.candidate).learnt


def test_slow_labels_do_not_bias_the_rate(tmp_path):
    frame = payments(days=12, rows=1000)
    # On day 12, frauds of the last five days are not yet known, and look like good payments.
    young = frame["paid_on"] > day(6)
    project = Project(
        tmp_path, frame.assign(fraud=frame["fraud"].mask(young, "no")), label_delay="5d"
    )
    project.run(12)
    assert project.scores(12)["probability"].mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("make", [Project, Project.snapshot])
def test_a_bad_label_within_the_tolerance_is_reported_once(tmp_path, make):
    frame = payments()
    frame.loc[1600, "fraud"] = "maybe"
    findings = make(tmp_path, frame, classes=["no", "yes"]).run(5).validated.findings
    assert [finding.rows for finding in findings if "maybe" in finding.message] == [1]


@pytest.mark.parametrize("id", ["payment", None])
def test_a_day_with_too_few_rows_is_not_learnt_from(tmp_path, id):
    project = Project(tmp_path, payments().drop(range(500, 950)), id=id, checks={"min_rows": 100})
    assert project.run(5).transformed.learnt_days == (day(1), day(3), day(4))


def test_a_declined_approval_is_recorded_and_moves_nothing(tmp_path):
    project = Project(tmp_path)
    live = project.run(4).scored.model
    project.configure(gate={"approval": True})
    candidate = project.run(5).fitted.candidate
    promotion.decline(project.store, candidate, now=NOW, reason="Declined.")
    entry = ledger.newest(project.store)
    assert (entry.action, entry.version, entry.live) == ("reject", candidate, live)
    assert history.run_record(project.store, day(5), "live").fitted.outcome == "rejected"


@pytest.mark.parametrize("reordered", [False, True])
def test_labels_find_their_rows_across_a_days_parts(tmp_path, monkeypatch, reordered):
    whole = Project(tmp_path / "whole")
    whole.run(5)
    monkeypatch.setattr(parts, "PART_ROWS", 120)
    cut = Project(tmp_path / "cut")
    cut.run(3)
    if reordered:
        cut.save(cut.frame.sample(frac=1, random_state=0))
    cut.run(5)
    scores = whole.scores(5).merge(cut.scores(5), on="payment")
    np.testing.assert_allclose(scores["probability_x"], scores["probability_y"], atol=1e-8)
