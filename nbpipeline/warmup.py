"""`python -m nbpipeline.warmup` compiles the math, so that the first real run need not wait.

A kernel is compiled for the exact types that it is given, down to whether an array is read-only.
So small pipelines are really run, on made-up rows and in a temporary store.
"""

import tempfile
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle.running import start

FIRST_DAY, LAST_DAY = date(2024, 1, 1), date(2024, 1, 12)

_NUMBERS = dict.fromkeys("abc", "number")
_COLUMNS = _NUMBERS | {"level": "category", "count": "number", "message": "text"}
_WORDS = {"message": {"text": {"tokens": "words"}}}
_AGGREGATES = ("count(*)", "avg(a)", "median(a)", "max(a)", "max(at)", "avg(label)")
_HISTORY = {
    f"past_{number}": {"value": value, "by": "level", "last": "2d"}
    for number, value in enumerate(_AGGREGATES)
}
PIPELINES: dict[str, dict[str, Any]] = {
    "interactions": {"target": "parity", "features": _NUMBERS},
    "mixed": {"target": "label", "features": _COLUMNS},
    "classes": {"target": "kind", "features": _COLUMNS | _WORDS},
    "textbook": {"target": "label", "features": _COLUMNS, "model": {"method": "textbook"}},
    "scorecard": {"target": "label", "features": _NUMBERS, "model": {"method": "scorecard"}},
    "dated": {
        "target": "label",
        "time": "at",
        "id": "id",
        "window": "7d",
        "history": _HISTORY,
        "features": _NUMBERS | dict.fromkeys(_HISTORY, "number"),
    },
}


def made_up_rows(rows: int = 3000) -> pa.Table:
    """Every type of column, and targets that depend on one, two and three of them together."""
    random = np.random.default_rng(0)
    a, b, c, noise = random.normal(size=(4, rows))
    words = random.choice(["pay now", "see you", "免费", "call me"], (rows, 3))
    risk = a * b + a + noise / 3 + (words == "pay now").sum(axis=1)
    seconds = random.integers(((LAST_DAY - FIRST_DAY).days + 1) * 86_400, size=rows)
    return pa.table(
        {
            "id": np.arange(rows),
            "at": np.datetime64(FIRST_DAY, "s") + seconds.astype("timedelta64[s]"),
            "a": a,
            "b": b,
            "c": pa.array(c, mask=random.random(rows) < 0.05),
            "count": random.poisson(2, rows),
            "level": random.integers(100, size=rows).astype(str),
            "message": [" ".join(row) for row in words],
            "label": risk > 1,
            "kind": np.digitize(risk, [0, 1]),
            "parity": 4 * np.sign(a * b * c) + 2 * np.sign(a * b) + np.sin(3 * a) + noise > 0,
        }
    )


def warm_up() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(made_up_rows(), folder / "rows.parquet")
        for pipeline, keys in PIPELINES.items():
            file = folder / f"{pipeline}.yaml"
            places = {"name": pipeline, "source": {"path": "rows.parquet"}, "store": "store"}
            file.write_text(yaml.safe_dump(places | keys))
            start(load_pipeline(file), LAST_DAY, now=datetime(2025, 1, 1, tzinfo=UTC)).all_stages()


if __name__ == "__main__":
    warm_up()
