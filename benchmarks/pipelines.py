"""Whole commands, each in a fresh process, against peers and against ourselves."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import dated
from benchmarks.peers.with_lightgbm import boost_and_score
from benchmarks.peers.with_sklearn import fit_and_score
from benchmarks.reference import reference_table, weather_table
from benchmarks.timing import Row, median_seconds

ROOT = Path(__file__).parent.parent
PEERS = Path(__file__).parent / "peers"
FIRST_DAY = date(2024, 1, 1)
REPEATS = 3


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(command: Sequence[object], **variables: str) -> Usage:
    # A child's peak memory starts from its parent's, so a small process stands between us.
    waiter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    began = perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", waiter, *map(str, command)],
        capture_output=True,
        text=True,
        env=os.environ | variables,
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    return Usage(perf_counter() - began, int(done.stdout) * 1024)


def ours(command: str, file: Path, *options: object, store: Path) -> Usage:
    program = Path(sys.executable).with_name("nbpipeline")
    return measure([program, command, file, *options], NBPIPELINE_STORE=str(store))


def cold(command: str, file: Path, *options: object, folder: Path, repeats: int = REPEATS) -> Usage:
    """The median of runs that each begin with an empty store."""
    runs = []
    for _ in range(repeats):
        runs.append(ours(command, file, *options, store=folder / "cold"))
        shutil.rmtree(folder / "cold")
    return sorted(runs)[len(runs) // 2]


def pipeline_file(folder: Path, name: str, path: str, extra: str = "") -> Path:
    file = folder / f"{name}.yaml"
    file.write_text(f'name: {name}\nsource: {{path: "{path}"}}\ntarget: target\n{extra}')
    return file


def snapshot(
    folder: Path, millions: int, table: Callable[[int, int], pd.DataFrame] = reference_table
) -> Path:
    chunks = (pa.Table.from_pandas(table(1_000_000, seed)) for seed in range(millions))
    first, name = next(chunks), f"{table.__name__}{millions}"
    with pq.ParquetWriter(folder / f"{name}.parquet", first.schema) as writer:
        writer.write_table(first, row_group_size=250_000)
        for chunk in chunks:
            writer.write_table(chunk, row_group_size=250_000)
    return pipeline_file(folder, name, f"{name}.parquet")


def nth_day(number: int) -> date:
    return FIRST_DAY + timedelta(days=number)


def daily_files(folder: Path, name: str, days: int, rows: int) -> str:
    (folder / name).mkdir()
    for number in range(days):
        frame = reference_table(rows, number).assign(id=range(number * rows, (number + 1) * rows))
        frame.to_parquet(folder / name / f"{nth_day(number)}.parquet")
    return f"{name}/{{day}}.parquet"


def jvm_peer(script: str, data: Path, folder: Path) -> float:
    """H2O and Spark run from their own environment, in a network that has only loopback."""
    python = Path(os.environ.get("PEERS_PYTHON", ROOT / ".venv-peers/bin/python"))
    isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    variables = {"DO_NOT_TRACK": "1", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python)}
    command = [*isolated, python, PEERS / script, data]
    return measure([*command, folder / f"{script}.out"], **variables).seconds


def script_seconds(data: Path) -> float:
    command = [sys.executable, PEERS / "with_lightgbm.py", data, data.with_name("out.parquet")]
    return median(measure(command).seconds for _ in range(REPEATS))


def weather(folder: Path) -> Iterator[Row]:
    file = snapshot(folder, 2, weather_table)
    run, script = cold("run", file, folder=folder), script_seconds(file.with_suffix(".parquet"))
    work = "cold `run`, 2 million rows of weather"
    yield Row(work, run.seconds, "polars and LightGBM", script, 5)


def whole_runs(folder: Path) -> Iterator[Row]:
    file = snapshot(folder, 2)
    small = cold("run", file, folder=folder)
    data, work = file.with_suffix(".parquet"), "cold `run`, 2 million rows"
    yield Row(work, small.seconds, "polars and LightGBM", script_seconds(data), 2)
    yield Row(work, small.seconds, "H2O", jvm_peer("with_h2o.py", data, folder), 2)
    yield Row(work, small.seconds, "Spark ML", jvm_peer("with_spark.py", data, folder), 2)
    recipe = measure([sys.executable, PEERS / "with_sklearn.py", data, folder / "out.parquet"])
    yield Row(work, small.seconds, "scikit-learn with Box-Cox", recipe.seconds, 10)
    large = cold("run", snapshot(folder, 20), folder=folder, repeats=1)
    work = f"cold `run`, 20 million rows (peak {large.peak_bytes / 1e9:.2f} GB; target 1.5)"
    yield Row(work, large.seconds, "11 × ours on 2 million", 11 * small.seconds, 1)


def nights(folder: Path) -> Iterator[Row]:
    path, seconds = daily_files(folder, "nights", 366 + 2 * REPEATS, 100_000), {}
    for window in (7, 365):
        file = pipeline_file(folder, f"window{window}", path, f"id: id\nwindow: {window}d\n")
        days = map(nth_day, range(365, 366 + 2 * REPEATS))
        runs = [ours("run", file, "--day", day, store=folder / "store") for day in days]
        # The first run catches up on the window; the rest are ordinary nights.
        seconds[window] = median(run.seconds for run in runs[1:])
    work = "a night of 100,000 rows, 365-day window"
    yield Row(work, seconds[365], "1.5 × ours with 7 days", 1.5 * seconds[7], 1)


REFITS = {
    "default LightGBM refit": boost_and_score,
    "scikit-learn refit without Box-Cox": partial(fit_and_score, box_cox=False),
    "scikit-learn refit with Box-Cox": partial(fit_and_score, box_cox=True),
}


def refit(frame: pd.DataFrame, day: date, peer: str, delay: int = 0) -> Callable[[], object]:
    """What a peer does for a day of a backfill, with all rows already in memory."""
    scored = pd.Timestamp(day)
    known = scored - timedelta(days=delay)
    first = known - timedelta(days=60)

    def work() -> object:
        train = frame[(frame["day"] >= first) & (frame["day"] < known) & frame["target"].notna()]
        return REFITS[peer](train, frame[frame["day"] == scored])

    return work


def backfills(folder: Path) -> Iterator[Row]:
    path = daily_files(folder, "backfill", 120, 20_000)
    file = pipeline_file(folder, "backfill", path, "id: id\nwindow: 60d\n")
    short, long = (
        cold(
            "backfill",
            file,
            "--from",
            nth_day(60),
            "--to",
            nth_day(59 + days),
            folder=folder,
            repeats=1,
        )
        for days in (30, 60)
    )
    days = (reference_table(20_000, n).assign(day=pd.Timestamp(nth_day(n))) for n in range(61))
    frame, work = pd.concat(days), "backfill, 20,000 rows a day, 60-day window, per day"
    for peer, target in zip(REFITS, (3, 2, 50), strict=True):
        seconds = median_seconds(refit(frame, nth_day(60), peer))
        yield Row(work, long.seconds / 60, peer, seconds, target)
    yield Row("that backfill, 60 days", long.seconds, "2 × ours on 30 days", 2 * short.seconds, 1)


def flights(folder: Path) -> Iterator[Row]:
    file = ROOT / "dags/pipelines/flights.yaml"
    year = cold(
        "backfill", file, "--from", "2013-01-01", "--to", "2013-12-31", folder=folder, repeats=1
    )
    raw = pd.read_parquet(ROOT / "data/flights.parquet")
    frame = raw[["sched_dep_time", "sched_arr_time", "distance"]].astype(float)
    frame["day"] = pd.to_datetime(raw["date"])
    frame["target"] = (raw["arr_delay"] >= 15).astype("Int8").where(raw["arr_delay"].notna())
    for name, values in (
        raw[["carrier", "origin", "dest"]].assign(weekday=frame["day"].dt.weekday).items()
    ):
        frame[name] = values.astype("category")
    days = pd.date_range("2013-01-03", "2013-12-31", freq="7D").date
    for peer, target in zip(REFITS, (3, 1, 1), strict=True):
        seconds = median(median_seconds(refit(frame, day, peer), 1) for day in days)
        yield Row(
            "backfill of the flights year, per day", year.seconds / 365, peer, seconds, target
        )


def payments(folder: Path) -> Iterator[Row]:
    """From raw events, against a refit on prepared columns. PAYMENTS names the file of `dated`."""
    if "PAYMENTS" not in os.environ:
        print("Set PAYMENTS to the payments' Parquet file to time their backfill.", file=sys.stderr)
        return
    data = Path(os.environ["PAYMENTS"])
    task, store = dated.payments(data), folder / "cold"
    days = pd.date_range(task.rows["day"].min(), task.rows["day"].max()).date
    run = ours("backfill", task.pipeline(folder), "--from", days[0], "--to", days[-1], store=store)
    frame = task.rows.astype(dict.fromkeys(task.features, float))
    peer = "default LightGBM refit"
    # The first days have no labels yet, and cost the peer nothing.
    refits = [refit(frame, day, peer, task.delay) for day in days[task.delay + 2 :]]
    seconds = mean(median_seconds(work, 1) for work in refits[::7]) * len(refits)
    stored = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    work = (
        f"backfill of payments from raw events, per day (store {stored / 1e6:.0f} MB, "
        f"{stored / data.stat().st_size:.0f} times the file; target 2)"
    )
    yield Row(work, run.seconds / len(days), peer, seconds / len(days), 10)
