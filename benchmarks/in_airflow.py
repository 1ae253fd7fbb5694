"""What Airflow adds to a night: `python -m benchmarks.in_airflow [ROWS [NIGHTS]]`.

The same file runs in turn with `nbpipeline run` and in the Airflow that `nbpipeline up` starts,
each time on an empty store. Airflow's time is from the trigger to the run's success.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.pipelines import cold, pipeline_file
from benchmarks.reference import reference_table
from nbpipeline.airflow.local import LocalAirflow


class Night(NamedTuple):
    seconds: float
    tasks: dict[str, float]


@contextmanager
def nights_in_airflow(file: Path, folder: Path) -> Iterator[Callable[[], Night]]:
    """Starts Airflow, and gives a function that runs the file's DAG on an empty store."""
    airflow, store = LocalAirflow(folder / "airflow"), folder / "store"
    with airflow.running([file], 0, {"NBPIPELINE_STORE": str(store)}) as client:

        def end_of(run: str) -> str | None:
            found = client.get(run)
            if found["state"] == "failed":
                raise RuntimeError(f"The run failed: {client.get(f'{run}/taskInstances')}")
            return found["end_date"]

        def night() -> Night:
            shutil.rmtree(store, ignore_errors=True)
            began = datetime.now(UTC)
            run = client.trigger(file.stem, began.date() - timedelta(days=1))
            ended = datetime.fromisoformat(airflow.wait_for(lambda: end_of(run), "finish the run"))
            tasks = client.get(f"{run}/taskInstances", order_by="start_date")["task_instances"]
            durations = {task["task_id"]: task["duration"] for task in tasks}
            return Night((ended - began).total_seconds(), durations)

        yield night


def main(rows: int = 5_000, nights: int = 3) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, alone, scheduled = Path(name), [], []
        reference_table(rows).to_parquet(folder / "rows.parquet")
        file = pipeline_file(folder, "night", "rows.parquet", "schedule: null")
        # This compiles the kernels, if no run has done so yet.
        cold("run", file, folder=folder, repeats=1)
        with nights_in_airflow(file, folder) as in_airflow:
            for _ in range(nights):
                seconds, tasks = in_airflow()
                scheduled.append(seconds)
                alone.append(cold("run", file, folder=folder, repeats=1).seconds)
                each = ", ".join(f"{task} {duration:.1f}" for task, duration in tasks.items())
                rest = seconds - sum(tasks.values())
                print(f"run {alone[-1]:.1f} s; Airflow {seconds:.1f} s: {each}, between {rest:.1f}")
    run, airflow = median(alone), median(scheduled)
    print(
        f"Medians on {rows:,} rows: run {run:.1f} s, Airflow {airflow:.1f} s. "
        f"Airflow adds {airflow - run:.1f} s, and takes {airflow / run:.2f} times as long."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
