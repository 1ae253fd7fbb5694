"""Out-of-time accuracy: every day is scored by a model of the days before it.

    python -m benchmarks.dated [--payments FILE] [--models default LightGBM] [--cache FILE]

Our figures come from `nbpipeline backfill`. The peers are fitted anew for each day, on the same
window and columns. The flights are the example's. The payments are the fraud detection handbook's,
as one Parquet file with the columns payment, at, customer, terminal, amount and fraud; their
pipeline is the one that `nbpipeline init` drafts, with a window of 60 days.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from benchmarks.accuracy import CatBoost, cached, with_categories

WINDOW = 60
FLIGHTS = """
    SELECT carrier || flight || '-' || origin AS id, date AS day, (arr_delay >= 15)::INT AS target,
        carrier, origin, dest, dayname(date) AS weekday, sched_dep_time, sched_arr_time, distance
    FROM read_parquet(?) WHERE arr_delay IS NOT NULL
"""


class Task(NamedTuple):
    # Writes the pipeline file into a folder if need be, and returns its path.
    pipeline: Callable[[str], Path]
    rows: pd.DataFrame
    first: date
    last: date
    delay: int

    @property
    def features(self):
        return [name for name in self.rows if name not in ("id", "day", "target")]

    @property
    def days(self):
        return [self.first + timedelta(n) for n in range((self.last - self.first).days + 1)]


def flights():
    root = Path(__file__).parents[1]
    rows = duckdb.execute(FLIGHTS, [str(root / "data" / "flights.parquet")]).df()
    file = root / "dags" / "pipelines" / "flights.yaml"
    return Task(lambda _: file, rows, date(2013, 3, 1), date(2013, 12, 31), 0)


def payments(file):
    """The peers get the draft's history columns, written out in SQL."""

    def drafted(folder):
        out, keys = Path(folder, "payments.yaml"), ["--by", "customer", "--by", "terminal"]
        roles = ["--target", "fraud", "--id", "payment", "--time", "at", "--label-delay", "7d"]
        command(folder, "init", file.resolve(), *roles, *keys, "-o", out)
        out.write_text(f"{out.read_text()}\nwindow: {WINDOW}d\n")
        return out

    def recent(key, days):
        return f"""OVER (PARTITION BY {key} ORDER BY "at"
            RANGE BETWEEN INTERVAL {days} DAY PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING)"""

    def known(key, days):
        return f"""OVER (PARTITION BY {key} ORDER BY "at"::DATE
            RANGE BETWEEN INTERVAL {7 + days} DAY PRECEDING AND INTERVAL 8 DAY PRECEDING)"""

    columns = ["payment AS id", '"at"::DATE AS day', "fraud AS target", "amount"]
    for key in "customer", "terminal":
        columns += [
            *(f"count(*) {recent(key, n)} AS {key}_rows_{n}" for n in (1, 7, 30)),
            *(f"avg(amount) {recent(key, n)} AS {key}_amount_{n}" for n in (7, 30)),
            *(f"avg(fraud) {known(key, n)} AS {key}_fraud_{n}" for n in (1, 7, 30)),
            f"median(amount) {recent(key, 30)} AS {key}_median",
            f'arg_max(fraud, "at") {known(key, 30)}::DOUBLE AS {key}_last_fraud',
            f"amount / nullif({key}_median, 0) AS amount_to_{key}_usual",
            f"{key}_amount_7 / nullif({key}_amount_30, 0) AS {key}_trend",
        ]
    query = f"SELECT {', '.join(columns)} FROM read_parquet(?) ORDER BY id"
    rows = duckdb.execute(query, [str(file)]).df()
    return Task(drafted, rows, date(2018, 8, 8), date(2018, 8, 14), 7)


def command(folder, *arguments):
    settings = os.environ | {"NBPIPELINE_STORE": str(Path(folder, "store"))}
    line = [sys.executable, "-m", "nbpipeline.cli", *map(str, arguments)]
    subprocess.run(line, env=settings, check=True, stdout=subprocess.DEVNULL)


def backfilled(task):
    with TemporaryDirectory() as folder:
        file, out = task.pipeline(folder), Path(folder, "scores.parquet")
        days = "--from", task.first, "--to", task.last
        command(folder, "backfill", file, *days)
        command(folder, "scores", file, *days, "-o", out)
        scores = pd.read_parquet(out)
    scores = scores.assign(id=scores.iloc[:, 0], day=pd.to_datetime(scores["day"]))
    tested = task.rows[task.rows["day"].dt.date.isin(task.days)]
    joined = tested.merge(scores, on=["id", "day"], validate="1:1")
    if len(joined) < len(tested):
        raise SystemExit(f"{len(tested) - len(joined):,} rows were not scored.")
    return joined["target"], joined["probability"]


def refitted(task, predict):
    found = []
    for day in task.days:
        ages = (pd.Timestamp(day) - task.rows["day"]).dt.days - task.delay - 1
        learnt, tested = ages.between(0, WINDOW - 1), task.rows[ages == -task.delay - 1]
        X, y = task.rows.loc[learnt, task.features], task.rows.loc[learnt, "target"]
        found.append((tested["target"], predict(X, y, ages[learnt], tested[task.features])))
    return map(np.concatenate, zip(*found, strict=True))


def lightgbm(half_life):
    def predict(X, y, ages, X_new):
        from lightgbm import LGBMClassifier

        # Its defaults overfit both the shocks of single days and a rare class.
        trees = LGBMClassifier(
            num_leaves=8, learning_rate=0.05, n_estimators=200, reg_lambda=1, verbose=-1
        )
        trees.fit(with_categories(X, X), y, sample_weight=0.5 ** (ages / half_life))
        return trees.predict_proba(with_categories(X_new, X))[:, 1]

    return lambda task: refitted(task, predict)


def catboost(task):
    """It takes long to fit, so it is given 200 trees at a higher learning rate."""

    def predict(X, y, _, X_new):
        return CatBoost(iterations=200, learning_rate=0.15).fit(X, y).predict_proba(X_new)[:, 1]

    return refitted(task, predict)


MODELS = {
    "default": backfilled,
    "LightGBM": lightgbm(np.inf),
    "LightGBM, half-life 14 days": lightgbm(14),
    "CatBoost": catboost,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--payments", type=Path, help="test on this file instead of the flights")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' figures")
    given = parser.parse_args()
    name, task = (
        ("payments", payments(given.payments)) if given.payments else ("flights", flights())
    )

    def measure(model):
        y, p = MODELS[model](task)
        return roc_auc_score(y, p), log_loss(y, p), average_precision_score(y, p)

    print(f"| {name} | ROC AUC | log loss | average precision |\n|---|---|---|---|")
    for model in given.models:
        cache = None if model == "default" else given.cache
        figures = cached(cache, f"{name}, {model}", lambda model=model: measure(model))
        print(f"| {model} | {' | '.join(f'{each:.4f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    main()
