"""The DAGs under a real scheduler."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from nbpipeline.airflow import backfills
from nbpipeline.errors import PipelineError
from nbpipeline.store import Store, history, ledger
from tests.airflow.harness import payments, run_directly, scores, until, write_pipeline
from tests.days.events import LAPSE, orders
from tests.pipelines import command
from tests.services import free_port

pytestmark = pytest.mark.airflow

DAY = date(2024, 3, 10)
MAIL = {"notify": "risk@example.com"}


def events(airflow, asset):
    found = airflow.client.get("assets/events", limit=100)["asset_events"]
    return {event["partition_key"]: event["extra"] for event in found if event["name"] == asset}


def mail(airflow, name, kind):
    def pages():
        return [page for subject, page in airflow.mailbox.about(name) if kind in subject]

    [page] = until(pages, 90)
    return page


def test_a_backfill_beside_a_nightly_run_gives_the_command_lines_scores(
    airflow, tmp_path, monkeypatch
):
    night = datetime.now(UTC).date() - timedelta(days=1)
    first, last = night - timedelta(days=2), night - timedelta(days=1)
    rows = payments(night - timedelta(days=8), night)
    twin = write_pipeline(tmp_path, "nightly", rows)
    assert command("run", twin.file, "--day", night).code == 0
    assert command("backfill", twin.file, "--from", first, "--to", last).code == 0

    pipeline = airflow.add("nightly", rows, schedule="@daily", alerts=MAIL)
    monkeypatch.chdir(airflow.local.home.parents[1])
    assert "would backfill 2 days" in backfills.submit(
        pipeline, first, last, overwrite=False, dry_run=True
    )
    assert "Submitted 2 days" in backfills.submit(
        pipeline, first, last, overwrite=False, dry_run=False
    )
    [nightly] = until(lambda: airflow.runs.of("nightly", run_type="scheduled"))
    for run in airflow.runs.of("nightly"):
        airflow.runs.finish(run)

    store = Store.open(pipeline)
    pd.testing.assert_frame_equal(scores(pipeline), scores(twin), check_exact=True)
    assert history.runs(store) == [(first, "backfill"), (last, "backfill"), (night, "live")]
    assert [entry.day for entry in ledger.entries(store)] == [night]
    assert events(airflow, "nightly.model") == {
        str(night): {"day": str(night), "mode": "live", "model": ledger.live(store)}
    }
    assert set(events(airflow, "nightly.scores")) == {str(first), str(last), str(night)}
    assert not airflow.mailbox.about("nightly")
    assert "AUC" in airflow.runs.log(nightly, "fit")
    assert "Skipping registering" not in airflow.runs.log(nightly, "validate")
    links = airflow.client.get(f"{nightly}/taskInstances/fit/links")["extra_links"]
    assert links["Run report"].endswith(f"{nightly.rpartition('/')[2]}/plugin/nbpipeline-run")


def test_rows_and_outcomes_from_events_give_the_command_lines_scores(airflow, tmp_path):
    log, night = orders(days=14), date(2026, 3, 14)
    keys = LAPSE | {"events": {"orders": {"path": "lapse.parquet", "time": "at", "id": "order"}}}
    twin = write_pipeline(tmp_path, "lapse", log, **keys)
    run_directly(twin, night)
    pipeline = airflow.add("lapse", log, **keys)
    airflow.runs.finish(airflow.client.trigger("lapse", night))
    pd.testing.assert_frame_equal(scores(pipeline), scores(twin), check_exact=True)


def test_bad_data_is_not_retried_or_scored_and_the_alert_quotes_it_as_text(airflow):
    rows = payments("2024-03-05", DAY).astype({"amount": str})
    rows.loc[rows.index[-100:], "amount"] = "<b>{{ 6 * 7 }}</b>"
    airflow.add("bad", rows, alerts=MAIL)
    run = airflow.client.trigger("bad", DAY)
    airflow.runs.finish(run, "failed")
    assert airflow.runs.task(run, "validate")["try_number"] == 1
    assert airflow.runs.task(run, "score")["state"] == "upstream_failed"
    page = mail(airflow, "bad", "run failed")
    assert "&lt;b&gt;{{ 6 * 7 }}&lt;/b&gt;" in page
    assert f'href="{airflow.url}/dags/bad/runs/' in page


def test_late_data_is_waited_for_past_the_deadline_and_then_fails_clearly(airflow):
    alerts = MAIL | {"deadline": "1s"}
    airflow.add("late", payments("2024-03-09", DAY), wait="15s", alerts=alerts)
    run = airflow.client.trigger("late", None)
    airflow.runs.finish(run, "failed")
    ingest = airflow.runs.task(run, "ingest")
    waited = datetime.fromisoformat(ingest["end_date"]) - datetime.fromisoformat(
        airflow.client.get(run)["start_date"]
    )
    assert waited >= timedelta(seconds=15)
    assert ingest["try_number"] == 1
    assert airflow.runs.task(run, "score")["state"] == "upstream_failed"
    assert "did not arrive within wait" in ingest["state_reason"]
    assert "did not arrive" in mail(airflow, "late", "run failed")
    assert "0:00:01 after it was queued" in mail(airflow, "late", "missed deadline")


def test_a_missed_deadline_is_sent_while_every_worker_is_busy(airflow, tmp_path):
    release, dag_file = tmp_path / "release", airflow.local.home / "dags" / "busy.py"
    wait = f"until [ -e {release} ]; do sleep 0.2; done"
    dag_file.write_text(
        "from airflow.providers.standard.operators.bash import BashOperator\n"
        "from airflow.sdk import DAG\n"
        "with DAG('busy'):\n"
        f"    [BashOperator(task_id=name, bash_command={wait!r}) for name in 'abcd']\n"
    )
    airflow.add("queued", payments(DAY, DAY), alerts=MAIL | {"deadline": "1s"}, target="none")
    airflow.reload("busy")
    busy = airflow.client.trigger("busy", None)
    try:
        until(lambda: set(airflow.runs.states(busy).values()) == {"running"})
        run = airflow.client.trigger("queued", DAY)
        assert "workers busy" in mail(airflow, "queued", "missed deadline")
        assert airflow.runs.task(run, "ingest")["start_date"] is None
    finally:
        release.touch()
    airflow.runs.finish(busy)
    airflow.runs.finish(run, "failed")
    dag_file.unlink()


def test_a_backfill_skips_an_empty_day_and_fails_without_an_alert(airflow):
    rows, alerts = payments("2024-03-09", DAY), MAIL | {"deadline": "1s"}
    airflow.add("empty", rows, alerts=alerts)
    airflow.add("silent", rows, alerts=alerts, target="no such column")
    for name, state in {"empty": "success", "silent": "failed"}.items():
        days = {"from_date": "2024-04-01T00:00:00Z", "to_date": "2024-04-01T00:00:00Z"}
        airflow.client.request("POST", "backfills", json={"dag_id": name, **days})
        [run] = airflow.runs.of(name)
        airflow.runs.finish(run, state)
    assert set(airflow.runs.states(airflow.runs.of("empty")[0]).values()) == {"skipped"}
    # Callbacks are served in order, so once this run's alert is here, the backfill's would be.
    airflow.client.trigger("silent", DAY)
    mail(airflow, "silent", f"{DAY}: run failed")
    assert not [message for message in airflow.mailbox.messages if "04-01" in message["subject"]]


def test_when_training_breaks_the_live_model_scores_and_drift_is_reported(airflow):
    rows = payments("2024-03-01", DAY, rows_a_day=1000)
    rows.loc[rows["date"] == str(DAY), "amount"] *= 100
    run_directly(write_pipeline(airflow.pipelines, "broken", rows), DAY - timedelta(days=1))
    pipeline = airflow.add(
        "broken", rows, alerts=MAIL, model={"priors": {"maybe": 1}}, gate={"approval": True}
    )

    def has_the_second_file():
        # A parse of the first file may have been under way when the second was written.
        airflow.reload("broken")
        return "approve" in {
            one["task_id"] for one in airflow.client.get("dags/broken/tasks")["tasks"]
        }

    until(has_the_second_file)
    store, run = Store.open(pipeline), airflow.client.trigger("broken", DAY)
    airflow.runs.finish(run)
    assert airflow.runs.task(run, "fit")["state"] in ("failed", "upstream_failed")
    assert airflow.runs.task(run, "approve")["state"] == "skipped"
    assert history.publication(store, DAY).model == ledger.live(store)
    assert "maybe" in history.run_record(store, DAY, "live").failure.message
    assert "maybe" in mail(airflow, "broken", "training failed")
    assert "amount" in mail(airflow, "broken", "drift")
    assert not events(airflow, "broken.model")


def test_a_candidate_goes_live_only_when_it_is_approved(airflow):
    database = airflow.pipelines / "payments.db"
    rows = payments("2024-03-01", DAY)
    with closing(sqlite3.connect(database)) as connection:
        rows.to_sql("payments", connection, index=False)
    warehouse = {"connection_id": "warehouse", "conn_type": "sqlite", "host": str(database)}
    airflow.client.request("POST", "connections", json=warehouse)
    source = {"connection": "warehouse", "sql": "select * from payments"}
    pipeline = airflow.add("gated", rows, source=source, gate={"approval": True}, alerts=MAIL)
    store = Store.open(pipeline)

    def answer(run, choice):
        until(lambda: airflow.runs.task(run, "approve")["state"] == "awaiting_input")
        before = ledger.live(store)
        reply = {"chosen_options": [choice], "params_input": {}}
        airflow.client.request("PATCH", f"{run}/taskInstances/approve/-1/hitlDetails", json=reply)
        airflow.runs.finish(run)
        return before

    # With no live model, scoring waits for the answer.
    run = airflow.client.trigger("gated", DAY - timedelta(days=1))
    until(lambda: airflow.runs.task(run, "score")["state"] == "up_for_reschedule")
    assert answer(run, "Approve") is None
    [entry] = ledger.entries(store)
    assert (entry.action, entry.by, entry.day) == ("promote", "admin", DAY - timedelta(days=1))
    assert entry.version in mail(airflow, "gated", "approval needed")

    # With one, it does not.
    run = airflow.client.trigger("gated", DAY)
    until(lambda: airflow.runs.task(run, "score")["state"] == "success")
    assert answer(run, "Reject") == ledger.live(store) == entry.version
    assert set(scores(pipeline)["model"]) == {entry.version}
    assert list(events(airflow, "gated.model")) == [str(entry.day)]


def test_a_database_that_is_down_is_retried_and_its_password_stays_secret(airflow):
    url = f"postgresql://reader:correct-horse@127.0.0.1:{free_port()}/correct-horse"
    source = {"url": url, "sql": "select * from payments"}
    airflow.add("down", payments(DAY, DAY), source=source, alerts=MAIL)
    run = airflow.client.trigger("down", DAY)
    airflow.runs.finish(run, "failed")
    ingest = airflow.runs.task(run, "ingest")
    assert ingest["try_number"] == 4
    shown = [
        json.dumps([ingest, airflow.client.get("dags/down/details")]),
        airflow.runs.log(run, "ingest"),
        mail(airflow, "down", "run failed"),
    ]
    assert "correct-horse" not in "".join(shown)


def test_a_broken_file_shows_as_an_import_error_until_it_is_mended(airflow):
    def errors():
        return [each["stack_trace"] for each in airflow.client.get("importErrors")["import_errors"]]

    (airflow.pipelines / "typo.yaml").write_text(
        "{name: typo, source: x.csv, target: y, windw: 3d, alerts: {notify: a@example.com}}"
    )
    airflow.reload("idle")
    [error] = until(errors)
    assert "typo.yaml: windw is not a key" in error
    [mail] = until(lambda: [one for one in airflow.mailbox.messages if "typo" in one["subject"]])
    assert mail["subject"] == "typo.yaml: broken pipeline file"
    assert "windw is not a key" in mail.get_body().get_content()
    assert not airflow.client.get("dags/idle")["is_stale"]
    with pytest.raises(PipelineError, match="not found"):
        airflow.client.trigger("typo", DAY)
    airflow.add("typo", payments(DAY, DAY))
    until(lambda: not errors())
