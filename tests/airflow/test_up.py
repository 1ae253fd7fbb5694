"""`nbpipeline up` and `nbpipeline demo`, as processes."""

import os
import re
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from datetime import date

import httpx
import pandas as pd
import psutil
import pytest

from nbpipeline.airflow import backfills, launcher
from nbpipeline.airflow.client import Client
from nbpipeline.airflow.processes import Processes
from nbpipeline.config import load_pipeline
from nbpipeline.errors import ConfigError, PipelineError
from tests.airflow.harness import payments, until, write_pipeline
from tests.services import free_port

NBPIPELINE = [sys.executable, "-m", "nbpipeline.cli"]
DAY = date(2024, 3, 10)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_pipeline(tmp_path / "my pipelines", "mine", payments(DAY, DAY)).file


def processes_in(folder):
    """Whatever works in this folder, whoever its parent has become."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process.pid != os.getpid():
                found.append(process)
    return found


@pytest.mark.airflow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_up_listens_on_one_loopback_port_and_leaves_nothing_behind(file, tmp_path, stop):
    port, output = free_port(), tmp_path / "output"
    theirs = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/theirs.db"}
    with output.open("w") as sink:
        command = [*NBPIPELINE, "up", file, "--port", str(port)]
        up = subprocess.Popen(command, stdout=sink, stderr=sink, env=os.environ | theirs)
    try:
        if stop != signal.SIGTERM:
            # While the services are still starting, and impatiently.
            until(lambda: len(processes_in(tmp_path)) >= 6)
            up.send_signal(stop)
        else:
            until(lambda: "Ctrl-C" in output.read_text() or up.poll() is not None)
            check_running(f"http://127.0.0.1:{port}", output.read_text(), tmp_path, file)
    finally:
        up.send_signal(stop)
        status = up.wait(60)
    if stop == signal.SIGKILL:
        until(lambda: not processes_in(tmp_path), 30)
    else:
        assert processes_in(tmp_path) == []
        assert status == 0, output.read_text()
    assert not (tmp_path / "theirs.db").exists()


def check_running(url, output, folder, file):
    assert f"ready at {url}" in output
    listening = {
        f"http://{each.laddr.ip}:{each.laddr.port}"
        for process in processes_in(folder)
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    }
    assert listening == {url}
    password = re.search(r"password +(\w+)", output)[1]
    secret = folder / ".nbpipeline" / "airflow" / "password.json"
    assert password in secret.read_text()
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert httpx.get(f"{url}/api/v2/dags", trust_env=False).status_code == 401
    dags = Client.log_in(url, "admin", password).get("dags")["dags"]
    assert [(dag["dag_id"], dag["is_paused"]) for dag in dags] == [("mine", False)]
    with pytest.raises(ConfigError, match=f"already running, at {url}"):
        launcher.up([file], free_port())


@pytest.mark.airflow
def test_demo_runs_the_churn_dag_and_prints_its_results(tmp_path):
    demo = subprocess.run([*NBPIPELINE, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    tasks = re.findall(r"^  (\w+) +[\d.]+ s$", demo.stdout, re.MULTILINE)
    assert tasks == ["ingest", "validate", "transform", "balance", "fit", "score"]
    assert "AUC" in demo.stdout
    assert len(pd.read_parquet(tmp_path / ".nbpipeline/store/churn/scores")) == 5000
    assert processes_in(tmp_path) == []


def test_a_busy_port_is_named(file):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with pytest.raises(ConfigError, match=f"port {port}: Address already in use. Choose"):
            launcher.up([file], port)


def test_a_broken_file_is_refused_before_anything_starts(file, tmp_path):
    file.write_text("name: [")
    with pytest.raises(ConfigError, match="not valid YAML"):
        launcher.up([file], free_port())
    assert not (tmp_path / ".nbpipeline").exists()


def test_a_backfill_needs_an_airflow_and_a_login(file, monkeypatch):
    def submit():
        backfills.submit(load_pipeline(file), DAY, DAY, overwrite=False, dry_run=False)

    with pytest.raises(ConfigError, match="Start `nbpipeline up`"):
        submit()
    monkeypatch.setenv("NBPIPELINE_AIRFLOW_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ConfigError, match="needs a login"):
        submit()
    monkeypatch.setenv("NBPIPELINE_AIRFLOW_TOKEN", "token")
    with pytest.raises(PipelineError, match="does not answer"):
        submit()


def test_a_service_that_dies_is_reported_and_its_orphans_are_ended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    processes = Processes(tmp_path)
    processes.start("scheduler", ["sh", "-c", "sleep 600 & echo last words; exit 3"], os.environ)
    with pytest.raises(PipelineError, match=r"scheduler stopped\..*\nlast words"):
        processes.finish("scheduler")
    assert processes_in(tmp_path)
    processes.stop()
    assert processes_in(tmp_path) == []
