"""Seconds to build each page from a year's history: python -m benchmarks.pages [COLUMNS [STORE]]

Two nights really run, and their records are copied to each of the 363 days before them.
STORE is an empty bucket's URL; by default they go to a temporary folder. The pages are built in
a new process, in the order in which a reader reaches them.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import median_seconds
from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle import running
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.status import history_of, status_of
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.revisions import PUBLISHED

LAST = date(2024, 12, 31)
NOW = datetime(2025, 1, 1, 9, tzinfo=UTC)
ROWS_A_DAY, DAYS = 1000, 6


def two_nights(folder, columns, store):
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS_A_DAY * DAYS, columns))
    rows = pd.DataFrame(np.exp(values)).add_prefix("x")
    labels = values[:, :5].sum(axis=1) + random.logistic(size=len(rows)) > 2
    dates = pd.date_range(end=LAST, periods=DAYS).repeat(ROWS_A_DAY)
    rows.assign(id=rows.index, date=dates, y=labels).to_parquet(folder / "rows.parquet")
    file = folder / "year.yaml"
    keys = f"name: year, source: rows.parquet, target: y, id: id, time: date, store: '{store}'"
    file.write_text(f"{{{keys}}}")
    pipeline = load_pipeline(file)
    for day in (LAST - timedelta(days=1), LAST):
        running.start(pipeline, day, now=NOW).all_stages()
    return pipeline


def copy_over_a_year(store):
    published, quality = history.publications(store)[0], history.qualities(store)[0]
    record, entry = history.run_record(store, published.day, "live"), ledger.newest(store)
    version = models.version(store, published.model)
    for age in range(2, 365):
        day = LAST - timedelta(days=age)
        name = f"{day}{version.version[10:]}"
        change = {"day": day, "model": name}
        PUBLISHED.append(store, day, published.model_copy(update=change), unless=lambda _: False)
        store.write(history.quality_path(day), quality.model_copy(update=change))
        store.write(models.path(name), version.model_copy(update={"day": day, "version": name}))
        night = record.model_copy(update={"day": day})
        store.write(history.run_path(day, "live"), night)
        store.write(history.attempt_path(day, "live"), night.attempt())
        ledger.append(store, lambda _: entry)
    # Every night ends with this.
    history.bundle(store)


def time_pages(file):
    pipeline, row = load_pipeline(file), Question(id=str(ROWS_A_DAY * DAYS - 1))
    page = partial(render_page, root="", name="year", day=LAST, tab=None)
    for name, build in {
        "overview": lambda: page("overview", statuses=[status_of(pipeline, NOW)]),
        "DAG tab": lambda: page("dag", history=history_of(pipeline, NOW)),
        "run tab": lambda: page("day", run=run_of(pipeline, LAST, "live", Question())),
        "row look-up": lambda: page("day", run=run_of(pipeline, LAST, "live", row)),
    }.items():
        first, then = median_seconds(build, 0), median_seconds(build, 3)
        times = f"first {first:5.2f} s, then {then:5.2f} s"
        print(f"{name:12} {times}: {first / then:.1f} times as long", flush=True)


def main(columns=40, store="."):
    with tempfile.TemporaryDirectory() as folder:
        pipeline = two_nights(Path(folder), int(columns), store)
        copy_over_a_year(Store.open(pipeline))
        with ProcessPoolExecutor(1, get_context("spawn")) as server:
            server.submit(time_pages, pipeline.file).result()


if __name__ == "__main__":
    main(*sys.argv[1:])
