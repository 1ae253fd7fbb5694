"""Made-up event logs, and the brute-force history that the pipeline's must equal."""

from datetime import timedelta

import numpy as np
import pandas as pd

from nbpipeline.days.checked import CheckedDay
from tests.pipelines import Project, day

LAPSE = {
    "events": {"orders": {"path": "orders.parquet", "time": "at", "id": "order"}},
    "source": {"active": "orders", "by": "customer", "last": "6d"},
    "target": {"value": "count(*) = 0", "from": "orders", "by": "customer", "next": "3d"},
    "history": {
        "orders": {"value": "count(*)", "from": "orders", "by": "customer", "last": "4d"},
        "spent": {"value": "sum(amount)", "from": "orders", "by": "customer", "last": "4d"},
        "recency": {"value": "max(at)", "from": "orders", "by": "customer"},
    },
    **dict.fromkeys(["id", "time", "features", "positive"]),
}


def orders(days=20, rows=150, customers=300, seed=0, zone=None, first=1):
    """Some customers order far more than others. Times fall on half hours, so many are tied."""
    random, count = np.random.default_rng(seed), days * rows
    appetite = random.lognormal(0, 1.2, customers)
    start = pd.Timestamp(day(first), tz=zone)
    at = start + pd.to_timedelta(np.sort(random.integers(0, days * 48, count)) * 30, "min")
    frame = pd.DataFrame(
        {
            "order": np.arange(count),
            "at": at,
            "customer": random.choice(customers, count, p=appetite / appetite.sum()),
            "shop": random.choice(["north", "south", "west"], count),
            "amount": random.lognormal(3, 1, count).round(2),
        }
    )
    risk = 0.05 + 0.6 * (frame["customer"] % 7 == 0) + 0.2 * (frame["amount"] > 60)
    return frame.assign(fraud=np.where(random.random(count) < risk, "yes", "no"))


def lapse_project(folder, frame=None, **settings):
    project = Project(folder, **LAPSE | settings)
    save_orders(project, orders() if frame is None else frame)
    return project


def save_orders(project, frame):
    project.orders = frame
    frame.to_parquet(project.folder / "orders.parquet", index=False)


def fraud_project(folder, frame, **settings):
    return Project(folder, frame, **{"id": "order", "time": "at", "features": None} | settings)


def features_of(project, number):
    """The day's rows as the model is given them."""
    run = project.start(number, backfill=True)
    run.stage("ingest")
    rows = CheckedDay(run.space, run.space.rows.revision(day(number)), True, False)
    return pd.concat([rows.accepted(index).to_pandas() for index in rows.parts], ignore_index=True)


def before(frame, row, by, last):
    """The events of the row's keys strictly before it, or None if that reaches before the first."""
    same = (frame[by] == row[by]).all(axis=1) & (frame["at"] < row["at"])
    if last is None:
        return frame[same]
    start = row["at"] - timedelta(hours=last)
    return frame[same & (frame["at"] >= start)] if start >= frame["at"].min().normalize() else None
