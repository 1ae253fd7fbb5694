"""One night on tables of other shapes, and in Airflow.

`python -m benchmarks.shapes [SHAPE...] [--no-airflow]` measures some or all of them.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.in_airflow import nights_in_airflow
from benchmarks.pipelines import REPEATS, cold, pipeline_file
from benchmarks.reference import reference_table


class Shape(NamedTuple):
    description: str
    rows: Callable[[np.random.Generator], pd.DataFrame]
    # Further lines for its pipeline file.
    extra: str = ""


def _outcomes(log_odds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return log_odds + random.logistic(size=len(log_odds)) > 2


def _wide(random: np.random.Generator) -> pd.DataFrame:
    wide = pd.DataFrame(random.normal(size=(100_000, 1_000))).add_prefix("x")
    return wide.assign(target=_outcomes(wide.iloc[:, :10].sum(axis=1).to_numpy() / 2, random))


def _classes(rows: int, classes: int, random: np.random.Generator) -> pd.DataFrame:
    target = random.integers(0, classes, rows)
    values = random.normal(size=(rows, 20)) + 0.6 * random.normal(size=(classes, 20))[target]
    return pd.DataFrame(values).add_prefix("x").assign(target=target)


def _levels(random: np.random.Generator) -> pd.DataFrame:
    cards, amount = random.integers(0, 1_000_000, 3_000_000), random.normal(size=3_000_000)
    target = _outcomes(amount + random.normal(size=1_000_000)[cards], random)
    return pd.DataFrame({"amount": amount, "card": cards.astype(str), "target": target})


def _texts(random: np.random.Generator, vocabulary: int = 50_000) -> pd.DataFrame:
    """About 150 made-up words each, by Zipf's law. 3% of them depend on the class."""
    target, lengths = random.integers(0, 10, 20_000), 1 + random.poisson(150, 20_000)
    letters, sizes = list(ascii_lowercase), random.integers(2, 10, vocabulary)
    spellings = np.array(["".join(random.choice(letters, size)) for size in sizes], object)
    ranks = (vocabulary ** random.random(lengths.sum())).astype(int) - 1
    shifts = 100 * (np.repeat(target, lengths) + 1) * (random.random(len(ranks)) < 0.03)
    texts = np.split(spellings[(ranks + shifts) % vocabulary], lengths.cumsum()[:-1])
    return pd.DataFrame({"message": list(map(" ".join, texts)), "target": target})


SHAPES = {
    "small": Shape("5,000 rows of the reference table", lambda _: reference_table(5_000)),
    "long": Shape("2 million rows of it", lambda _: reference_table(2_000_000)),
    "wide": Shape("100,000 rows of 1,000 numbers", _wide),
    "50-classes": Shape(
        "1 million rows of 20 numbers, 50 classes", partial(_classes, 1_000_000, 50)
    ),
    "200-classes": Shape(
        "200,000 rows of 20 numbers, 200 classes", partial(_classes, 200_000, 200)
    ),
    "levels": Shape(
        "3 million rows, 1 million levels", _levels, "features: {amount: number, card: category}"
    ),
    "texts": Shape("20,000 texts of 150 words, ten classes", _texts, "features: {message: text}"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--no-airflow", action="store_true")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    asked = parser.parse_args()
    if unknown := set(asked.shapes) - set(SHAPES):
        parser.error(f"There is no shape {min(unknown)!r}. Choose from: {', '.join(SHAPES)}.")
    print("| table | `run` | its peak memory | in Airflow |\n|---|--:|--:|--:|")
    for description, rows, extra in (SHAPES[key] for key in asked.shapes or SHAPES):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rows(np.random.default_rng(0)).to_parquet(folder / "rows.parquet")
            file = pipeline_file(folder, "shape", "rows.parquet", f"schedule: null\n{extra}")
            seconds, peak = cold("run", file, folder=folder, repeats=asked.repeats)
            scheduled = "-"
            if not asked.no_airflow:
                with nights_in_airflow(file, folder) as night:
                    scheduled = f"{night().seconds:.0f} s"
            figures = f"{seconds:.1f} s | {peak / 1e9:.2f} GB | {scheduled}"
            print(f"| {description} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
