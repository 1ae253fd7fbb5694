"""Tables and short cuts that the model's tests share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nbpipeline.core.learners.fitting import train
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary

CHURN_FILE = Path(__file__).parents[2] / "data" / "churn.csv"


def churn():
    """The first 3,333 customers: I and V are the two plans, and T is all minutes."""
    rows = pd.read_csv(CHURN_FILE, nrows=3333)
    minutes = sum(rows[f"total_{when}_minutes"] for when in ("day", "eve", "night", "intl"))
    columns = {"I": rows["international_plan"], "V": rows["voice_mail_plan"], "T": minutes}
    return pd.DataFrame(columns), rows["churn"]


def mixed(rows, seed=0, classes=2):
    """Numbers and categories with some signal, an interaction and missing values."""
    random = np.random.default_rng(seed)
    y = random.choice(classes, rows, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    side = random.choice([-1, 1], rows)
    frame = pd.DataFrame(
        {
            "amount": np.exp(random.normal(0.5 * y, 1)),
            "age": random.normal(40 + 3 * y, 10),
            "calls": random.poisson(2 + y).astype(float),
            "swing": random.normal(side * (y == 1), 1),
            "side": np.where(side > 0, "east", "west"),
            "plan": np.array(list("abcdef"))[(random.integers(0, 4, rows) + y) % 6],
        }
    )
    frame.loc[random.random(rows) < 0.1, "age"] = np.nan
    frame.loc[random.random(rows) < 0.1, "plan"] = None
    return frame, y


def recipe_of(frame, **settings):
    kinds = {name: "number" if frame[name].dtype.kind in "fi" else "category" for name in frame}
    return Recipe(features={**kinds, **settings.pop("features", {})}, **settings)


def table_of(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def summary_of(frame, y, recipe=None, **options):
    labels = pa.array(np.asarray(y).astype(str), pa.string())
    return Summary.of(table_of(frame), labels, recipe or recipe_of(frame), **options)


def model_of(frame, y, **settings):
    recipe = recipe_of(frame, **settings)
    return train(summary_of(frame, y, recipe), recipe)
