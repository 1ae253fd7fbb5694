"""Small made-up pipelines, and ways to run them as a user would."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import yaml

from nbpipeline import cli
from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle.backfill import Backfill
from nbpipeline.lifecycle.running import start
from nbpipeline.store import Store, history
from nbpipeline.store.tables import published_scores

NOW = datetime(2026, 12, 1, 2, tzinfo=UTC)
EXAMPLES = Path(__file__).parent.parent / "dags" / "pipelines"


def day(number):
    """Day 1 is 1 March 2026."""
    return date(2026, 2, 28) + timedelta(days=number)


def payments(days=8, rows=500, seed=0):
    random, count = np.random.default_rng(seed), days * rows
    fraud = random.random(count) < 0.25
    return pd.DataFrame(
        {
            "payment": [f"p{number:06}" for number in range(count)],
            "paid_on": np.repeat([day(number + 1) for number in range(days)], rows),
            "amount": random.lognormal(3 + 0.8 * fraud, 0.7).round(2),
            "age": random.normal(45 - 6 * fraud, 10).round(),
            "channel": np.where(
                random.random(count) < 0.3 + 0.3 * fraud,
                "web",
                random.choice(["shop", "phone"], count),
            ),
            "fraud": np.where(fraud, "yes", "no"),
        }
    )


@dataclass
class Output:
    code: int
    text: str


def command(*arguments):
    """Runs `nbpipeline` in this process. A traceback fails the test."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["nbpipeline", *map(str, arguments)]),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        try:
            cli.main()
        except SystemExit as ending:
            return Output(ending.code, printed.getvalue())
    raise AssertionError("The command line always exits.")


class Project:
    """A folder with a table and a pipeline file. A setting of None is left out."""

    def __init__(self, folder, frame=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file = self.folder / "fraud.yaml"
        self.settings = {
            "name": "fraud",
            "source": {"path": "payments.parquet"},
            "target": "fraud",
            "positive": "yes",
            "id": "payment",
            "time": "paid_on",
            "features": {"amount": "number", "age": "number", "channel": "category"},
        }
        self.save(payments() if frame is None else frame)
        self.configure(**settings)

    @classmethod
    def snapshot(cls, folder, frame=None, **settings):
        frame = payments(days=1, rows=2000) if frame is None else frame
        return cls(folder, frame, time=None, **settings)

    def save(self, frame, **options):
        self.frame = frame
        frame.to_parquet(self.folder / "payments.parquet", index=False, **options)

    def configure(self, **settings):
        merged = self.settings | settings
        self.settings = {key: value for key, value in merged.items() if value is not None}
        self.file.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    @property
    def pipeline(self):
        return load_pipeline(self.file)

    @property
    def store(self):
        return Store.open(self.pipeline)

    @property
    def root(self):
        return Path(self.pipeline.store_url)

    def start(self, number, **options):
        return start(self.pipeline, day(number), now=NOW, **options)

    def run(self, number, **options):
        return self.start(number, **options).all_stages()

    def backfill(self, numbers, **options):
        job = Backfill(self.pipeline, [day(number) for number in numbers], now=NOW, **options)
        job.read_ahead()
        return {one.day: one.outcome for one in job.replay()}

    def command(self, name, *arguments):
        return command(name, self.file, *arguments)

    def scores(self, number):
        store = self.store
        batches = published_scores(store, history.publication(store, day(number)))
        frame = pd.concat([batch.to_pandas() for batch in batches], ignore_index=True)
        return frame.assign(reasons=frame["reasons"].map("; ".join))

    def files(self):
        return {
            path.relative_to(self.root): (path.stat().st_mtime_ns, path.read_bytes())
            for path in self.root.rglob("*")
            if path.is_file()
        }
