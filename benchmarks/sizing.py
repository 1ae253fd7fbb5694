"""What an event costs in a large night with history: `python -m benchmarks.sizing [MILLIONS]`.

Each step runs in a process of its own, as an Airflow task would.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks.pipelines import nth_day, pipeline_file
from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle import running, shards

SHARDED = ("ingest", "validate", "score")
SETTINGS = """
id: id
time: at
shards: 2
store: store
features: {amount: number, channel: category, rows_1d: number, amount_1d: number,
  median_1d: number, since: number, shop_rows_1d: number, shop_amount_1d: number}
history:
  rows_1d: {value: count(*), by: customer, last: 1d}
  amount_1d: {value: avg(amount), by: customer, last: 1d}
  median_1d: {value: median(amount), by: customer, last: 1d}
  since: {value: max(at), by: customer, last: 1d}
  shop_rows_1d: {value: count(*), by: shop, last: 1d}
  shop_amount_1d: {value: avg(amount), by: shop, last: 1d}
"""


def write_days(folder: Path, millions: int) -> None:
    """Three small days and two large ones. A customer has five events a day, and a shop twenty."""
    for day, sizes in enumerate([[100_000]] * 3 + [[1_000_000] * millions] * 2):
        (files := folder / str(nth_day(day))).mkdir()
        for number, rows in enumerate(sizes):
            random = np.random.default_rng([day, number])
            hours = 24 * (number + np.sort(random.random(rows))) / len(sizes)
            target = random.random(rows) < 0.02
            columns = {
                "id": np.arange(rows) + 10**6 * (1000 * day + number),
                "at": pd.Timestamp(nth_day(day)) + pd.to_timedelta((3600 * hours).astype(int), "s"),
                "customer": random.integers(sum(sizes) // 5, size=rows),
                "shop": random.integers(sum(sizes) // 20, size=rows),
                "channel": pd.Categorical.from_codes(random.integers(3, size=rows), list("abc")),
                "amount": np.round(random.lognormal(3 + target, 1), 2),
                "target": target.astype(int),
            }
            pd.DataFrame(columns).to_parquet(files / f"{number}.parquet")


def step(file: Path, day: int, stage: str, *, as_shard: bool) -> tuple[float, int]:
    run = running.start(load_pipeline(file), nth_day(day), now=datetime.now(UTC))
    began = perf_counter()
    shards.work(run, stage, 0, 1) if as_shard else run.stage(stage)
    return perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def apart(work, *arguments, **options):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **options).result()


def stored_bytes(store: Path) -> int:
    """Published scores are hard links, which count once."""
    files = (path.stat() for path in store.rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


def main(millions: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_days, folder, millions)
        file = pipeline_file(folder, "large", "{day}", SETTINGS)
        for stage in running.STAGES:
            apart(step, file, 3, stage, as_shard=False)
        before = stored_bytes(folder / "store")
        for stage in running.STAGES:
            for as_shard in (True, False) if stage in SHARDED else (False,):
                seconds, peak = apart(step, file, 4, stage, as_shard=as_shard)
                task = f"{stage}_shard" if as_shard else stage
                print(f"{task:15}{seconds:6.1f} s {peak / 1e9:5.2f} GB", flush=True)
        print(
            f"{(stored_bytes(folder / 'store') - before) / millions / 1e6:.0f} bytes a row stored"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
