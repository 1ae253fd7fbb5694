"""`nbpipeline up` and `nbpipeline demo`."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from types import FrameType

from nbpipeline.airflow.client import Client
from nbpipeline.airflow.local import HOME, USER, LocalAirflow
from nbpipeline.config import Pipeline, load_pipeline
from nbpipeline.config.pipeline import STORE_VARIABLE
from nbpipeline.errors import PipelineError


def up(files: list[Path], port: int) -> None:
    """Serve these pipeline files, or else the examples, until told to stop."""
    for file in files:
        load_pipeline(file)
    airflow = LocalAirflow(HOME)
    with suppress(KeyboardInterrupt), _interruptible():
        _say("Starting Airflow...")
        with airflow.running(files or [_examples()], port, {}) as client:
            _say(
                *airflow.import_errors(client),
                f"Airflow is ready at {airflow.url}",
                f"  user      {USER}",
                f"  password  {airflow.password}  (kept in {HOME / airflow.password_file.name})",
                "Press Ctrl-C to stop it.",
            )
            while True:
                airflow.processes.check()
                time.sleep(1)
    _say("Airflow has stopped.")


def demo() -> tuple[Pipeline, date]:
    """Run the churn example's DAG for yesterday, in an Airflow that is gone again afterwards."""
    pipeline = load_pipeline(_examples() / "churn.yaml")
    day = pipeline.calendar.last_ended(datetime.now(UTC))
    # It has a folder of its own, because `up` may be running.
    airflow = LocalAirflow(HOME.with_name("demo"))
    only_when_triggered = {"AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False"}
    _say("Starting Airflow...")
    running = airflow.running([pipeline.file], 0, only_when_triggered, deadlines=False)
    with _interruptible(), running as client:
        if problems := airflow.import_errors(client):
            raise PipelineError("\n".join(problems))
        _say(f"Running the DAG {pipeline.name} for {day}:")
        _follow(airflow, client, client.trigger(pipeline.name, day))
    return pipeline, day


def _examples() -> Path:
    """The examples' folder. Their store goes under the working folder, not beside them."""
    os.environ.setdefault(STORE_VARIABLE, str(HOME.with_name("store").absolute()))
    package = Path(__file__).parents[1]
    installed = package / "examples"
    return (installed if installed.exists() else package.parent) / "dags" / "pipelines"


def _follow(airflow: LocalAirflow, client: Client, run: str) -> None:
    """Print each task as it ends, until the run has succeeded. The first failure ends the demo."""
    shown = set()

    def succeeded() -> bool:
        state = client.get(run)["state"]
        for task in client.get(f"{run}/taskInstances", order_by="start_date")["task_instances"]:
            if task["state"] in ("failed", "up_for_retry"):
                raise PipelineError(
                    f"The task {task['task_id']} failed: {task.get('state_reason')}\n"
                    f"Its log is under {airflow.home / 'logs'}."
                )
            if task["state"] == "success" and task["task_id"] not in shown:
                shown.add(task["task_id"])
                _say(f"  {task['task_id']:<10}{task['duration']:5.1f} s")
        return bool(state == "success")

    airflow.wait_for(succeeded, "finish the run", seconds=900)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt at the first stop signal. Ignore later ones, so cleanup finishes."""
    stops = [signal.SIGINT, signal.SIGTERM]
    # nohup ignores the hang-up so that we outlive the terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)

    def interrupt(number: int, frame: FrameType | None) -> None:
        for each in stops:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {each: signal.signal(each, interrupt) for each in stops}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _say(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)
