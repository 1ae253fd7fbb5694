"""`nbpipeline backfill --airflow`."""

import os
from datetime import date

from nbpipeline.airflow.client import Client
from nbpipeline.airflow.local import HOME, LocalAirflow
from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError

_URL, _TOKEN, _USER, _PASSWORD = (
    f"NBPIPELINE_AIRFLOW_{name}" for name in ("URL", "TOKEN", "USER", "PASSWORD")
)


def submit(pipeline: Pipeline, first: date, last: date, *, overwrite: bool, dry_run: bool) -> str:
    """Ask Airflow to backfill `first` to `last`, both included. Returns what to tell the user."""
    client, name = _client(), pipeline.name
    backfill = {
        "dag_id": name,
        "from_date": f"{first}T00:00:00Z",
        "to_date": f"{last}T00:00:00Z",
        "dag_run_conf": {"overwrite": overwrite},
        # Run every day again. The tasks ask the store what is left to do.
        "reprocess_behavior": "completed",
        "max_active_runs": 4,
    }
    paused = client.get(f"dags/{name}")["is_paused"]
    count = client.request("POST", "backfills/dry_run", json=backfill)["total_entries"]
    days = f"{count} {'day' if count == 1 else 'days'} of {name}, {first} to {last}"
    if dry_run:
        return f"Airflow at {client.url} would backfill {days}."
    client.request("POST", "backfills", json=backfill)
    start = " The DAG is paused: they start when you unpause it." if paused else ""
    return f"Submitted {days}.{start} Follow them at {client.url}/dags/{name}/runs"


def _client() -> Client:
    """The Airflow that the environment names, or else the one that `up` started in this folder."""
    if url := os.environ.get(_URL):
        if token := os.environ.get(_TOKEN):
            return Client(url, token)
        if (user := os.environ.get(_USER)) and (password := os.environ.get(_PASSWORD)):
            return Client.log_in(url, user, password)
        raise ConfigError(f"{_URL} needs a login. Set {_TOKEN}, or {_USER} and {_PASSWORD}.")
    local = LocalAirflow(HOME)
    if not local.is_running():
        raise ConfigError(
            f"No Airflow is running from this folder. Start `nbpipeline up` here, or set {_URL}."
        )
    return local.client()
