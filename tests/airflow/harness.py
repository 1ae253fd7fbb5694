"""A real Airflow, driven as a user would drive it: by files in a folder and the REST API."""

import email
import email.policy
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import yaml
from aiosmtpd.controller import Controller

from nbpipeline.airflow.local import LocalAirflow
from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle import running
from tests.services import free_port


def until(result, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := result()):
        assert time.monotonic() < deadline, f"Nothing came of {result} in {seconds} seconds."
        time.sleep(0.5)
    return found


def payments(first, last, rows_a_day=300, seed=0):
    """Dated rows whose label depends on a number and a category."""
    dates = pd.date_range(first, last).strftime("%Y-%m-%d").repeat(rows_a_day)
    random = np.random.default_rng(seed)
    amount = random.lognormal(3, 1, len(dates)).round(2)
    channel = random.choice(["web", "shop", "phone"], len(dates))
    log_odds = 2 * (np.log(amount) - 3) + 1.5 * (channel == "web") - 1.5
    fraud = np.where(random.logistic(size=len(dates)) < log_odds, "yes", "no")
    columns = {"date": dates, "amount": amount, "channel": channel, "fraud": fraud}
    return pd.DataFrame({"payment": range(len(dates)), **columns})


def write_pipeline(folder, name, rows, **keys):
    """A pipeline file over `payments`, without a schedule unless `keys` gives one."""
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(folder / f"{name}.parquet", row_group_size=500)
    defaults = {
        "source": f"{name}.parquet",
        "target": "fraud",
        "positive": "yes",
        "id": "payment",
        "time": "date",
        "features": {"amount": "number", "channel": "category"},
        "schedule": None,
    }
    file = folder / f"{name}.yaml"
    given = {"name": name, **defaults, **keys}
    written = {key: one for key, one in given.items() if one is not None or key == "schedule"}
    file.write_text(yaml.safe_dump(written))
    return load_pipeline(file)


def run_directly(pipeline, day):
    running.start(pipeline, day, now=datetime.now(UTC)).all_stages()


def scores(pipeline):
    return pd.read_parquet(f"{pipeline.store_url}/scores")


class Runs:
    """DAG runs, each named by its path in the REST API."""

    def __init__(self, client):
        self.client = client

    def of(self, dag_id, **query):
        runs = self.client.get(f"dags/{dag_id}/dagRuns", **query)["dag_runs"]
        return [f"dags/{dag_id}/dagRuns/{run['dag_run_id']}" for run in runs]

    def tasks(self, run):
        return self.client.get(f"{run}/taskInstances")["task_instances"]

    def task(self, run, task_id):
        return self.client.get(f"{run}/taskInstances/{task_id}")

    def states(self, run):
        return {task["task_id"]: task["state"] for task in self.tasks(run)}

    def log(self, run, task_id):
        return json.dumps(self.client.get(f"{run}/taskInstances/{task_id}/logs/1")["content"])

    def finish(self, run, expected="success"):
        until(lambda: self.client.get(run)["state"] in ("success", "failed"))
        reasons = {
            task["task_id"]: (task["state"], task["state_reason"]) for task in self.tasks(run)
        }
        assert self.client.get(run)["state"] == expected, reasons


class Mailbox:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"

    def about(self, name):
        """The subject and HTML of each message about this pipeline."""
        return [
            (message["subject"], message.get_body().get_content())
            for message in self.messages
            if message["subject"].startswith(f"{name},")
        ]


@contextmanager
def mail_server():
    """Yields the mailbox, and the Airflow connection that reaches it."""
    mailbox, port = Mailbox(), free_port()
    server = Controller(mailbox, hostname="127.0.0.1", port=port)
    server.start()
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"}
    connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": port, "extra": extra}
    try:
        yield mailbox, json.dumps(connection)
    finally:
        server.stop()


class Airflow:
    """The Airflow of `nbpipeline up`, serving the folder `pipelines`. The user is admin."""

    def __init__(self, local, client, pipelines, mailbox):
        self.local, self.client, self.pipelines, self.mailbox = local, client, pipelines, mailbox
        self.url, self.password, self.runs = local.url, local.password, Runs(client)

    def add(self, name, rows, **keys):
        pipeline = write_pipeline(self.pipelines, name, rows, **keys)
        self.reload(name)
        return pipeline

    def reload(self, *dag_ids):
        """Have the files in `pipelines` read now, and wait for these DAGs."""
        now = datetime.now(UTC)

        def parsed():
            # Again each time: Airflow misses a change that is made while it runs a callback.
            for file in (self.local.home / "dags").glob("*.py"):
                file.touch()
            dags = self.client.get("dags")["dags"]
            fresh = (dag for dag in dags if datetime.fromisoformat(dag["last_parsed_time"]) > now)
            return set(dag_ids) <= {dag["dag_id"] for dag in fresh}

        until(parsed, 90)


@contextmanager
def start(folder):
    pipelines = folder / "pipelines"
    write_pipeline(pipelines, "idle", payments("2024-01-01", "2024-01-01"))
    local = LocalAirflow(folder / ".nbpipeline" / "airflow")
    with mail_server() as (mailbox, smtp):
        settings = {
            "AIRFLOW_CONN_SMTP_DEFAULT": smtp,
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "1",
            "AIRFLOW__SCHEDULER__PARSING_CLEANUP_INTERVAL": "2",
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "120",
        }
        with local.running([pipelines], 0, settings) as client:
            yield Airflow(local, client, pipelines, mailbox)
