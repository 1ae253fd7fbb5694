"""How normal a column is within a class: a test, effect sizes and a probability plot.

With many rows the test rejects departures too small to matter, so the verdict weighs both.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import Floats, numbers
from nbpipeline.core.results import Normality
from nbpipeline.core.settings import Recipe

if TYPE_CHECKING:
    from nbpipeline.core.summary import Summary

# Royston's approximation of the Shapiro-Wilk test holds from 12 to 5,000 values.
FEWEST_VALUES = 12
MOST_VALUES = 5_000
FEWEST_DISTINCT = 4
PLOT_POINTS = 25

NORMAL_P = 0.05
CLOSE_P = 0.003
CLOSE_SKEW = 0.3
CLOSE_KURTOSIS = 0.7
CLOSE_CORRELATION = 0.995


def assess(column: str, label: str, ordered: Floats) -> Normality:
    """Assess one class's `ordered_sample`, or a rising transform of one."""
    rows = len(ordered)
    if rows < FEWEST_VALUES or np.count_nonzero(ordered[1:] != ordered[:-1]) + 1 < FEWEST_DISTINCT:
        return Normality(column=column, label=label, rows=rows, verdict="not testable")
    quantiles, coefficients, plotted = _normal_order(rows)
    # Dividing by the largest magnitude first keeps the powers finite in any units.
    standard = ordered / max(-ordered[0], ordered[-1])
    standard -= standard.mean()
    standard /= math.sqrt(standard @ standard / rows)
    squares = standard * standard
    skew, kurtosis = float(squares @ standard / rows), float(squares @ squares / rows - 3)
    correlation = float(standard @ quantiles / math.sqrt(rows * (quantiles @ quantiles)))
    p_value = _shapiro_wilk_p(float(coefficients @ standard) ** 2 / rows, rows)
    return Normality(
        column=column,
        label=label,
        rows=rows,
        verdict=_verdict(p_value, skew, kurtosis, correlation),
        p_value=p_value,
        skew=skew,
        excess_kurtosis=kurtosis,
        plot_correlation=correlation,
        expected=quantiles[plotted].round(3).tolist(),
        observed=ordered[plotted].tolist(),
    )


def of_summary(summary: Summary, recipe: Recipe) -> tuple[Normality, ...]:
    """Assess every number column in every class, on the summary's sample."""
    table, labels, *_ = summary.sample
    members = {label: table.filter(pc.equal(labels, label)) for label in summary.classes}
    return tuple(
        assess(column, label, ordered_sample(amounts(rows[column], feature.special)))
        for column, feature in recipe.features.items()
        if feature.type == "number"
        for label, rows in members.items()
    )


def amounts(column: Any, special: tuple[float, ...]) -> Floats:
    """Return a column's numbers, with NaN for its special codes."""
    values = numbers(column)
    return np.where(np.isin(values, special), np.nan, values) if special else values


def ordered_sample(values: Floats) -> Floats:
    """The finite values that a test looks at, ascending."""
    finite = np.asarray(values[np.isfinite(values)], dtype=np.float64)
    return np.sort(finite[chosen_rows(len(finite), MOST_VALUES)])


@lru_cache(maxsize=64)
def chosen_rows(rows: int, most: int) -> NDArray[np.int64] | slice:
    """A fixed random choice of `most` rows. Every nth row would mislead on periodic data."""
    if rows <= most:
        return slice(None)
    return np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False)


def _verdict(
    p_value: float, skew: float, kurtosis: float, correlation: float
) -> Literal["normal", "close", "not normal"]:
    if p_value > NORMAL_P:
        return "normal"
    slight = (
        abs(skew) <= CLOSE_SKEW
        and abs(kurtosis) <= CLOSE_KURTOSIS
        and correlation >= CLOSE_CORRELATION
    )
    return "close" if slight or p_value > CLOSE_P else "not normal"


@lru_cache(maxsize=64)
def _normal_order(rows: int) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Blom's normal quantiles, Royston's Shapiro-Wilk coefficients, and the ranks to plot."""
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(1, rows + 1) - 0.375) / (rows + 0.25))
    corrections = [
        np.polyval((-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0), rows**-0.5),
        np.polyval((-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0), rows**-0.5),
    ]
    ends = quantiles[-2:] / np.linalg.norm(quantiles) + corrections
    middle = quantiles[2:-2] * math.sqrt(1 - 2 * ends @ ends) / np.linalg.norm(quantiles[2:-2])
    plotted = quantiles.searchsorted(np.linspace(quantiles[0], quantiles[-1], PLOT_POINTS))
    return quantiles, np.concatenate([-ends[::-1], middle, ends]), np.unique(plotted)


def _shapiro_wilk_p(statistic: float, rows: int) -> float:
    """log(1 - W) is nearly normal, with a mean and spread that depend on the size."""
    size = math.log(rows)
    mean = -1.5861 - 0.31082 * size - 0.083751 * size**2 + 0.0038915 * size**3
    spread = math.exp(-0.4803 - 0.082676 * size + 0.0030302 * size**2)
    score = (math.log(max(1 - statistic, 1e-16)) - mean) / spread
    return 0.5 * math.erfc(score / math.sqrt(2))
