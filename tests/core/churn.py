"""The first 3,333 rows of the churn example, which the published figures refer to."""

from pathlib import Path

import pandas as pd

MINUTES = [f"total_{part}_minutes" for part in ("day", "eve", "night", "intl")]


def churn():
    frame = pd.read_csv(Path(__file__).parents[2] / "data" / "churn.csv", nrows=3333)
    return frame.assign(minutes=frame[MINUTES].sum(axis=1))
