"""The seeded reference table: 16 number columns, 4 categories and 5% positives."""

import numpy as np
import pandas as pd

POSITIVE_RATE = 0.05
LEVELS = {"plan": 3, "channel": 12, "region": 50, "merchant": 1_000}
CATEGORIES = list(LEVELS)
NUMBERS = [f"{kind}_{i}" for kind in ("skewed", "normal", "money", "count") for i in range(4)]


def reference_table(rows: int, seed: int = 0) -> pd.DataFrame:
    """Features and a 0/1 `target`. Every seed draws from the same population.

    Numbers are above zero, so that any Box-Cox accepts them. Columns with the same index share a
    hidden factor, and those with index 3 say nothing about the target.
    """
    random = np.random.default_rng(seed)
    target = random.random(rows) < POSITIVE_RATE
    columns: dict[str, object] = {}
    for i, gap in enumerate((0.8, 0.5, 0.25, 0.0)):
        shared = 0.5 * random.standard_normal(rows)
        skewed, normal, money, count = (
            shared + 0.85 * random.standard_normal(rows) + sign * gap * target
            for sign in (1, -1, 1, 1)
        )
        columns[f"skewed_{i}"] = np.exp((0.5 + 0.2 * i) * skewed)
        columns[f"normal_{i}"] = 100.0 * (i + 1) + 10.0 * normal
        columns[f"money_{i}"] = np.round(np.exp(3.0 + i + money), 2) + 0.01
        columns[f"count_{i}"] = 1.0 + random.poisson((1 + 3 * i) * np.exp(0.4 * count))
    for name, levels in LEVELS.items():
        common = 1 / np.arange(1, levels + 1)
        risky = common * np.exp(0.6 * np.sin(2.0 * np.arange(levels)))
        codes = random.choice(levels, rows, p=common / common.sum())
        codes[target] = random.choice(levels, target.sum(), p=risky / risky.sum())
        columns[name] = pd.Categorical.from_codes(codes, [f"{name}_{i}" for i in range(levels)])
    return pd.DataFrame(columns)[NUMBERS + CATEGORIES].assign(target=target.astype(np.int64))
