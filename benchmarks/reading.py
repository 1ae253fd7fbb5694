"""How long a source takes to read as typed batches, beside pyarrow reading the same file raw.

    python benchmarks/reading.py [--rows 1000000]

The table has 12 numbers, 8 categories, an id and a target. Times are CPU seconds on all cores.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.scoring.inputs import typed
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.source_cells import Selection, read_cells

FORMATS = {
    "parquet": (parquet.write_table, parquet.read_table),
    "csv": (csv.write_csv, csv.read_csv),
}


def made_up(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    levels = pa.array([f"level {number}" for number in range(30)])
    return pa.table(
        {f"amount_{n}": random.normal(100, 30, rows).round(2) for n in range(8)}
        | {f"count_{n}": random.integers(0, 500, rows) for n in range(4)}
        | {f"kind_{n}": levels.take(random.integers(0, 30, rows)) for n in range(8)}
        | {"id": np.arange(rows), "y": np.where(random.random(rows) < 0.1, "yes", "no")}
    )


def rows_read(pipeline: Pipeline) -> int:
    batches, resolved = (
        read_cells(pipeline, None, Selection(True, True)),
        ResolvedPipeline.of(pipeline),
    )
    return sum(len(typed(cells, resolved, features=True, labels=True)) for cells in batches)


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = process_time()
        work()
        times.append(process_time() - start)
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    table = made_up(parser.parse_args().rows)
    print("| format | nbpipeline | pyarrow | ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for name, (write, read_raw) in FORMATS.items():
            file = str(Path(folder, f"table.{name}"))
            write(table, file)
            given = {"name": "reading", "source": file, "target": "y", "id": "id"}
            ours = cpu_seconds(partial(rows_read, complete(Pipeline.model_validate(given))))
            raw = cpu_seconds(partial(read_raw, file))
            print(f"| {name} | {ours:.2f} s | {raw:.2f} s | {ours / raw:.2f} |")


if __name__ == "__main__":
    main()
