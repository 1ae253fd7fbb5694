"""One row on request: `load` against LightGBM, and the `score` command against `explain`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier

import nbpipeline
from benchmarks.pipelines import ROOT, ours, pipeline_file
from benchmarks.reference import reference_table
from benchmarks.timing import Row

TRAINING_ROWS = 100_000
# Each call gets another row, so that nothing is answered from a cache of earlier calls.
CALLS = 1_000
COMMANDS = 7


def one_row(folder: Path) -> Iterator[Row]:
    churn = pd.read_csv(ROOT / "data" / "churn.csv").drop(columns="customer")
    churn["target"] = (churn.pop("churn") == "yes").astype(int)
    tables = {"reference": reference_table(TRAINING_ROWS + CALLS + 1), "churn": churn}
    for name, table in tables.items():
        unseen, learnt = table[: CALLS + 1].drop(columns="target"), table[CALLS + 1 :]
        learnt.to_parquet(folder / f"{name}.parquet", index=False)
        file = pipeline_file(folder, name, f"{name}.parquet", "store: store\n")
        ours("run", file, store=folder / "store")
        model = nbpipeline.load(file)
        yield Row(
            f"one row of the {name} table as a dict, with reasons",
            _cpu_seconds(model.score, unseen.to_dict("records")),
            "LightGBM with contributions",
            _lightgbm(table),
            10,
        )
    unseen[:1].to_csv(folder / "one.csv", index=False)
    command = partial(ours, store=folder / "store")
    scoring = partial(command, "score", file, folder / "one.csv", "-o", folder / "scores.csv")
    explaining = partial(command, "explain", file, "--id", 1)
    times = [(scoring().seconds, explaining().seconds) for _ in range(COMMANDS)]
    scored, explained = map(median, zip(*times, strict=True))
    yield Row("`score` on one row", scored, "1.2 × `explain`", 1.2 * explained, 1)


def _lightgbm(table: pd.DataFrame) -> float:
    """One thread is its quickest for one row. Making the one-row frames is not timed."""
    X = table.drop(columns="target")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = LGBMClassifier(verbose=-1).fit(X[CALLS + 1 :], table["target"][CALLS + 1 :])
    frames = [X[row : row + 1] for row in range(CALLS + 1)]
    return _cpu_seconds(partial(model.predict, pred_contrib=True, num_threads=1), frames)


def _cpu_seconds(score: Callable[[Any], object], rows: list[Any]) -> float:
    """The mean for one row, after one call that warms up. Other load inflates only wall time."""
    score(rows[0])
    start = process_time()
    for row in rows[1:]:
        score(row)
    return (process_time() - start) / (len(rows) - 1)
