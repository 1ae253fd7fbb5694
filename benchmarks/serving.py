"""One row on request: `load` against LightGBM, and the `score` command against `explain`."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import pandas as pd
from lightgbm import LGBMClassifier

import nbpipeline
from benchmarks.pipelines import ROOT, ours, pipeline_file
from benchmarks.reference import reference_table
from benchmarks.timing import Row, median_seconds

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
        score, rows = nbpipeline.load(file).score, cycle(unseen.to_dict("records"))
        yield Row(
            f"one row of the {name} table as a dict, with reasons",
            median_seconds(lambda score=score, rows=rows: score(next(rows)), CALLS),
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
    frames = cycle([X[row : row + 1] for row in range(CALLS + 1)])
    return median_seconds(
        lambda: model.predict(next(frames), pred_contrib=True, num_threads=1), CALLS
    )
