"""The services of docker-compose.yml, run as processes with the commands and settings it gives."""

import json
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from dotenv import dotenv_values
from sqlalchemy import create_engine, make_url, text

from nbpipeline.airflow.client import Client
from nbpipeline.airflow.processes import Processes
from nbpipeline.errors import PassingError
from tests.airflow.harness import Runs, payments, run_directly, scores, until, write_pipeline
from tests.services import free_port, program

ROOT = Path(__file__).parents[2]
DAY = date(2024, 3, 10)


def make_secrets(folder):
    script = [sys.executable, ROOT / "deploy" / "make_secrets.py"]
    return subprocess.run(script, cwd=folder, capture_output=True, text=True)


def compose(folder, **variables):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_secrets_are_private_new_each_time_and_never_replaced(tmp_path):
    file = tmp_path / ".env"
    make_secrets(tmp_path)
    first = dotenv_values(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "left as it is" in make_secrets(tmp_path).stderr
    assert dotenv_values(file) == first
    file.unlink()
    make_secrets(tmp_path)
    assert not set(first.values()) & set(dotenv_values(file).values())


@pytest.mark.services
def test_no_secret_has_a_default_and_only_the_ui_is_published(tmp_path):
    make_secrets(tmp_path)
    secrets = dotenv_values(tmp_path / ".env")
    for name in secrets:
        assert "make_secrets.py" in compose(tmp_path, **{name: ""}).stderr
    services = json.loads(compose(tmp_path).stdout)["services"]
    ports = [
        (name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])
    ]
    assert ports == [("api-server", "127.0.0.1")]
    assert all("healthcheck" in each for each in services.values() if "restart" in each)


class Deployment:
    """Each service's command and environment, with the containers' addresses made local."""

    def __init__(self, folder, database, store):
        make_secrets(folder)
        self.folder, self.password = folder, dotenv_values(folder / ".env")["ADMIN_PASSWORD"]
        self.port, self.redis_port = free_port(), free_port()
        s3 = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        config = compose(folder, COMPOSE_STORE=store, AIRFLOW_PORT=str(self.port), **s3).stdout
        for inside, here in {
            "$$": "$",
            "postgres:5432/airflow": f"127.0.0.1:{database.port}/{database.database}",
            "psycopg://airflow:": f"psycopg://{database.username}:",
            "redis:6379": f"127.0.0.1:{self.redis_port}",
            "api-server:8080": f"127.0.0.1:{self.port}",
            "127.0.0.1:8080": f"127.0.0.1:{self.port}",
        }.items():
            config = config.replace(inside, here)
        self.services = json.loads(config)["services"]
        self.processes = Processes(folder / "services")

    def environment(self, service):
        given = self.services[service]["environment"]
        # These choose the code under test, and BLAS's kernels and so the last bits of a model.
        inherited = ("PYTHONPATH", "OPENBLAS_")
        ours = {name: value for name, value in os.environ.items() if name.startswith(inherited)}
        return {name: value for name, value in given.items() if value is not None} | {
            **ours,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "AIRFLOW_HOME": str(self.folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.port),
            # Shorter than in the file, so that the test does not wait for minutes.
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
        }

    def start(self, service, *arguments, name=None):
        command = [*self.services[service]["command"], *arguments]
        if service == "redis":
            command[0] = program("redis-server")
        self.processes.start(name or service, command, self.environment(service))

    def up(self):
        self.start(
            "redis", "--bind", "127.0.0.1", "--port", str(self.redis_port), "--dir", self.folder
        )
        for service in ("migrate", "create-admin"):
            self.start(service)
            self.processes.finish(service)
        for service in ("api-server", "scheduler", "dag-processor", "triggerer"):
            self.start(service)
        for name in ("worker-1", "worker-2"):
            pid = self.folder / f"{name}.pid"
            self.start("worker", "--celery-hostname", f"celery@{name}", "--pid", pid, name=name)
        return until(self._client)

    def healthy(self, service, **environment):
        kind, *command = self.services[service]["healthcheck"]["test"]
        command = ["sh", "-c", *command] if kind == "CMD-SHELL" else command
        return subprocess.run(command, env=self.environment(service) | environment).returncode == 0

    def _client(self):
        self.processes.check()
        with suppress(PassingError):
            return Client.log_in(f"http://127.0.0.1:{self.port}", "admin", self.password)


@pytest.fixture
def deployment(tmp_path, postgres_url, s3_url):
    server = create_engine(postgres_url, isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.execute(text("create database airflow"))
    server.dispose()
    database = make_url(postgres_url).set(database="airflow")
    shutil.copytree(ROOT / "dags", tmp_path / "dags", ignore=shutil.ignore_patterns("*.yaml"))
    deployment = Deployment(tmp_path, database, f"{s3_url}/workers")
    try:
        yield deployment
    finally:
        deployment.processes.stop(grace=0)


def busy_worker(deployment, task):
    """The worker on which this task instance is running."""
    for name in ("worker-1", "worker-2"):
        if task["pid"] in {process.pid for process in deployment.processes.family(name)}:
            return name
    return None


@pytest.mark.airflow
@pytest.mark.services
def test_a_sharded_day_survives_a_killed_worker_with_the_scores_of_one_process(
    deployment, tmp_path, monkeypatch, postgres_url, s3_url
):
    rows = payments("2024-03-07", DAY, rows_a_day=2000)
    alone = write_pipeline(tmp_path / "alone", "large", rows, store="store")
    run_directly(alone, DAY)
    keys = {"shards": 2, "shard_rows": 500, "output": {"connection": "warehouse", "table": "large"}}
    sharded = write_pipeline(tmp_path / "dags" / "pipelines", "large", rows, **keys)

    client = deployment.up()
    runs = Runs(client)
    until(lambda: client.get("dags")["dags"])
    for service in ("api-server", "scheduler", "dag-processor", "triggerer"):
        until(partial(deployment.healthy, service))
    until(lambda: deployment.healthy("worker", HOSTNAME="worker-2"))
    server = make_url(postgres_url)
    address = {"host": server.host, "port": server.port, "schema": server.database}
    warehouse = {"connection_id": "warehouse", "conn_type": "postgres", "login": server.username}
    # `cursor` is for Airflow's hook alone: the driver would refuse it.
    extra = {"password": "not-checked", "extra": '{"cursor": "dictcursor"}'}
    client.request("POST", "connections", json=warehouse | address | extra)
    client.request("PATCH", "dags/large", json={"is_paused": False})
    run = client.trigger("large", DAY)

    def validating():
        shards = [task for task in runs.tasks(run) if task["task_id"] == "validate_shard"]
        running = [task for task in shards if task["state"] == "running"]
        return running and busy_worker(deployment, running[0])

    deployment.processes.stop(until(validating), grace=0)
    runs.finish(run)

    tasks = pd.DataFrame(runs.tasks(run)).groupby("task_id")
    assert set(tasks.size().filter(like="_shard")) == {2}
    assert tasks["try_number"].max()["validate_shard"] == 2
    monkeypatch.setenv("NBPIPELINE_STORE", f"{s3_url}/workers")
    pd.testing.assert_frame_equal(scores(sharded), scores(alone), check_exact=True)
    assert len(pd.read_sql("select * from large", postgres_url)) == 2000
