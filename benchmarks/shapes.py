"""One night on tables of other shapes, and in Airflow: `python -m benchmarks.shapes`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.in_airflow import nights_in_airflow
from benchmarks.pipelines import cold, pipeline_file
from benchmarks.reference import reference_table


def tables() -> Iterator[tuple[str, pd.DataFrame, str]]:
    """Each with its description, and further lines for its pipeline file."""
    random = np.random.default_rng(0)

    def outcomes(log_odds: np.ndarray) -> np.ndarray:
        return log_odds + random.logistic(size=len(log_odds)) > 2

    yield "5,000 rows of the reference table", reference_table(5_000), ""
    yield "2 million rows of it", reference_table(2_000_000), ""

    wide = pd.DataFrame(random.normal(size=(100_000, 1_000))).add_prefix("x")
    target = outcomes(wide.iloc[:, :10].sum(axis=1).to_numpy() / 2)
    yield "100,000 rows of 1,000 numbers", wide.assign(target=target), ""

    target = random.integers(0, 50, 1_000_000)
    values = random.normal(size=(len(target), 20)) + 0.6 * random.normal(size=(50, 20))[target]
    frame = pd.DataFrame(values).add_prefix("x").assign(target=target)
    yield "1 million rows of 20 numbers, 50 classes", frame, ""

    cards, amount = random.integers(0, 1_000_000, 3_000_000), random.normal(size=3_000_000)
    target = outcomes(amount + random.normal(size=1_000_000)[cards])
    frame = pd.DataFrame({"amount": amount, "card": cards.astype(str), "target": target})
    yield "3 million rows, 1 million levels", frame, "features: {amount: number, card: category}"


def main() -> None:
    print("| table | `run` | its peak memory | in Airflow |\n|---|--:|--:|--:|")
    for description, frame, extra in tables():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            frame.to_parquet(folder / "rows.parquet")
            file = pipeline_file(folder, "shape", "rows.parquet", f"schedule: null\n{extra}")
            seconds, peak = cold("run", file, folder=folder)
            with nights_in_airflow(file, folder) as night:
                figures = f"{seconds:.1f} s | {peak / 1e9:.1f} GB | {night().seconds:.0f} s"
            print(f"| {description} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
