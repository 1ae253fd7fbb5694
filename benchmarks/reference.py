"""Seeded tables. The reference table has 16 number columns, 4 categories and 5% positives."""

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


def weather_table(rows: int, seed: int = 0) -> pd.DataFrame:
    """A table in the shape of daily weather readings, with about 22% positives.

    It has 16 related readings of one decimal, with gaps, and 5 columns of plain strings.
    """
    population, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    factors, station = random.standard_normal((rows, 4)), random.integers(49, size=rows)
    factors += 0.5 * population.standard_normal((49, 4))[station]
    columns: dict[str, object] = {"station": pd.array([f"station {n}" for n in range(49)])[station]}
    for i, loadings in enumerate(population.standard_normal((16, 4))):
        reading = factors @ loadings + 0.7 * random.standard_normal(rows)
        reading = np.exp(0.5 * reading) if i % 4 == 0 else 10.0 * i + 4 * reading
        gaps = random.random(rows) < (0.4 if i % 4 == 1 else 0.03)
        columns[f"reading_{i}"] = np.where(gaps, np.nan, np.round(reading, 1))
    for i, levels in enumerate((16, 16, 16, 2)):
        angle = np.arctan2(factors[:, i], factors[:, i - 1]) + 0.5 * random.standard_normal(rows)
        codes = (angle % (2 * np.pi) / (2 * np.pi) * levels).astype(int) % levels
        names = pd.array([f"sector {n}" for n in range(levels)])
        columns[f"wind_{i}"] = names.take(
            np.where(random.random(rows) < 0.05, -1, codes), allow_fill=True
        )
    risk = 1.6 * factors[:, 0] - factors[:, 1] + 0.5 * factors[:, 2] * factors[:, 3] - 2.0
    return pd.DataFrame(columns).assign(target=(random.logistic(size=rows) < risk).astype(np.int64))
