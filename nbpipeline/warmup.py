"""`python -m nbpipeline.warmup` compiles the math, so that the first real run need not wait."""

import numpy as np
import pyarrow as pa

from nbpipeline.estimators.naive_bayes import NaiveBayes


def warm_up(rows: int = 3000) -> None:
    """Fits and scores made-up rows that have every type of column, and an interaction."""
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, rows))
    words = random.choice(["pay now", "see you", "免费", "call me"], (rows, 3))
    table = pa.table(
        {
            "a": a,
            "b": b,
            "level": random.choice(list("xyz"), rows),
            "message": [" ".join(row) for row in words],
        }
    )
    labels = a * b + a + noise / 3 + (words == "pay now").sum(axis=1) > 1
    model = NaiveBayes(features={"message": "text"}).fit(table, labels)
    model.predict_proba(table)
    model.reasons(table)


if __name__ == "__main__":
    warm_up()
