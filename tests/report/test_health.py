from datetime import UTC, date, datetime

import numpy as np
import pytest

from nbpipeline.errors import DataError
from nbpipeline.lifecycle import running
from nbpipeline.report import health
from nbpipeline.store import Store, history
from tests.airflow.harness import payments, write_pipeline
from tests.pipelines import Project, day
from tests.report.nights import january, morning_after, night


@pytest.fixture
def rows():
    return payments("2024-01-01", "2024-01-14", rows_a_day=600)


def verdict(pipeline, now):
    return health.current_verdict(pipeline, Store.open(pipeline), now)


def test_a_quiet_night_is_trusted_until_the_next_deadline_passes(tmp_path, rows):
    pipeline = write_pipeline(tmp_path, "pay", rows, schedule="0 2 * * *")
    assert verdict(pipeline, morning_after(january(5))).level == "none"
    night(pipeline, january(5))
    trusted = health.Health("good", "The scores for 5 Jan 2024 can be trusted")
    assert health.alerts(pipeline, january(5)) == []
    assert verdict(pipeline, morning_after(january(5))) == trusted

    running.start(pipeline, january(6), now=morning_after(january(6), 2)).stage("ingest")
    assert verdict(pipeline, morning_after(january(6), hour=5)) == trusted
    late = verdict(pipeline, morning_after(january(6), hour=7))
    assert (late.level, late.headline) == ("bad", "The scores for 6 Jan 2024 are overdue")


@pytest.mark.parametrize(
    ("keys", "due"),
    [
        ({"schedule": None}, None),
        ({"schedule": "@daily"}, date(2024, 1, 6)),
        ({"schedule": "0 2 * * 1-5"}, date(2024, 1, 4)),
        ({"schedule": "0 2 * * *", "timezone": "America/Los_Angeles"}, date(2024, 1, 5)),
        ({"schedule": "0 2 * * *", "alerts": {"deadline": "8h"}}, date(2024, 1, 5)),
    ],
)
def test_the_due_day_follows_the_schedule_zone_and_deadline(tmp_path, rows, keys, due):
    sunday_morning = datetime(2024, 1, 7, 9, tzinfo=UTC)
    assert health.due_day(write_pipeline(tmp_path, "pay", rows, **keys), sunday_morning) == due


def test_a_failed_run_names_its_cause_until_a_backfill_fills_the_day(tmp_path, rows):
    pipeline = write_pipeline(tmp_path, "pay", rows, checks={"min_rows": 5000})
    with pytest.raises(DataError):
        night(pipeline, january(5))
    failed = verdict(pipeline, morning_after(january(5)))
    assert (failed.level, failed.headline) == ("bad", "There are no scores for 5 Jan 2024")
    assert failed.alerts[0].message.startswith("validate failed: 2024-01-05 was not scored.")

    night(write_pipeline(tmp_path, "pay", rows), january(5), backfill=True)
    assert verdict(pipeline, morning_after(january(5))).level == "good"


def test_drift_names_the_column_first(tmp_path, rows):
    rows.loc[rows.date == "2024-01-05", "amount"] *= 100
    pipeline = write_pipeline(tmp_path, "pay", rows)
    night(pipeline, january(5))
    (alert,) = health.alerts(pipeline, january(5))
    assert alert.kind == "drift"
    assert alert.message.startswith("amount ")
    assert verdict(pipeline, morning_after(january(5))).level == "warning"


def test_falling_quality_is_reported_once_the_labels_have_matured(tmp_path, rows):
    broken = rows.date == "2024-01-11"
    rows.loc[broken, "fraud"] = np.random.default_rng(0).permutation(rows.fraud[broken])
    pipeline = write_pipeline(tmp_path, "pay", rows, label_delay="1d")
    for number in range(5, 14):
        night(pipeline, january(number))
    assert health.alerts(pipeline, january(12)) == []
    (alert,) = health.alerts(pipeline, january(13))
    assert alert.kind == "falling quality"
    assert "on 11 Jan 2024, against a usual 0.8" in alert.message


def test_a_model_goes_stale_when_none_replaces_it(tmp_path, rows):
    night(write_pipeline(tmp_path, "pay", rows), january(5))
    keys = {"gate": {"min_rows": 10**6}, "alerts": {"stale_after": "2d"}}
    pipeline = write_pipeline(tmp_path, "pay", rows, **keys)
    night(pipeline, january(7))
    record = night(pipeline, january(8))
    assert health.alerts(pipeline, january(7)) == []
    (alert,) = health.alerts(pipeline, january(8))
    assert alert.kind == "stale model"
    assert "is 3 days old" in alert.message
    assert record.fitted.reason in alert.message


def test_a_snapshot_with_shuffled_features_gets_its_own_figure_and_an_alert(tmp_path):
    project = Project.snapshot(tmp_path)
    live = project.run(1).scored.model
    features = ["amount", "age", "channel"]
    shuffled = project.frame[features].sample(frac=1, random_state=0).reset_index(drop=True)
    project.save(project.frame.assign(**shuffled))
    printed = project.command("run", "--day", day(2)).text
    own = history.qualities(project.store)[-1]
    assert (own.model, own.quality.auc) == (live, pytest.approx(0.5, abs=0.07))
    assert f"{own.quality.auc:.3f}" in printed
    (alert,) = health.alerts(project.pipeline, day(2))
    assert alert.kind == "falling quality"


def test_a_past_days_verdict_knows_its_measured_figure(tmp_path, rows):
    broken = rows.date == "2024-01-06"
    rows.loc[broken, "fraud"] = np.random.default_rng(0).permutation(rows.fraud[broken])
    pipeline = write_pipeline(tmp_path, "pay", rows)
    night(pipeline, january(6))
    assert health.alerts(pipeline, january(6)) == []
    night(pipeline, january(7))
    for number in (6, 7):
        assert (
            "on the labelled rows of 6 Jan" in health.alerts(pipeline, january(number))[0].message
        )


def test_the_verdict_follows_a_rollback_and_its_lift_at_once(tmp_path):
    project = Project(tmp_path, schedule=None)

    def card():
        return verdict(project.pipeline, morning_after(day(5), hour=3))

    project.run(4)
    project.run(5)
    project.command("rollback")
    (alert,) = card().alerts
    assert (card().level, alert.kind) == ("warning", "withdrawn model")
    assert project.command("run", *alert.message.split()[-2:]).code == 0
    assert card().level == "good"
    project.run(6)
    assert "A rollback holds" in card().notes[0]
    project.command("rollback", "--lift")
    assert "A rollback holds" not in card().notes[0]
    assert "lifted" in card().notes[0]
