"""The power family of Box and Cox (1964) and Yeo and Johnson (2000), and its likeliest power."""

from collections.abc import Callable, Sequence

import numpy as np

from nbpipeline.core.numeric.arrays import Floats

# The values of one class, and their weights.
Points = tuple[Floats, Floats]

LARGEST_POWER = 5.0
# Where power x log(value) falls far below this, distinct values round to the same result.
_SATURATION = 20.0
_STEP = 1e-3


def boxcox(logs: Floats, power: float | Floats) -> Floats:
    """Return (u^power - 1) / power, given log u. At power 0 that is log u itself."""
    # A power this small gives the logarithm to the last digit, and needs no special case.
    power = np.where(power == 0, 1e-100, power)
    powered: Floats = logs * power
    np.expm1(powered, out=powered)
    powered /= power
    return powered


def inverse_boxcox(values: Floats, power: float | Floats) -> Floats:
    """The inverse of `boxcox`; infinite for values that it never gives."""
    power = np.where(power == 0, 1e-100, power)
    with np.errstate(divide="ignore"):
        logs: Floats = np.log1p(np.maximum(values * power, -1.0)) / power
    return logs


def yeo_johnson(logs: Floats, power: float | Floats) -> Floats:
    """Yeo-Johnson from sign(u) log(1 + |u|)."""
    return boxcox(logs, np.where(logs < 0, power - 2, power))


def inverse_yeo_johnson(values: Floats, power: float) -> Floats:
    """The inverse of `yeo_johnson`."""
    return inverse_boxcox(values, np.where(values < 0, power - 2, power))


def likeliest_power(classes: Sequence[Points], *, signed: bool = False) -> float:
    """The one power that makes the classes most nearly normal, each with its own mean and spread.

    The points are logarithms of rescaled values; `signed` ones are Yeo-Johnson's. Fitting the
    pooled values instead would bend the column to hide the gap between the classes.
    """
    classes = [(logs, weights) for logs, weights in classes if len(logs) and np.ptp(logs) > 0]
    if not classes:
        return 1.0
    logs, weights = (np.concatenate(parts) for parts in zip(*classes, strict=True))
    weights = weights / weights.sum()
    sizes = [len(part) for part, _ in classes]
    starts = np.cumsum([0, *sizes[:-1]])
    shares = np.add.reduceat(weights, starts)
    mean_log = weights @ logs
    transform = yeo_johnson if signed else boxcox

    def deviance(powers: Floats) -> Floats:
        values = transform(logs, powers[:, None])
        means = np.add.reduceat(values * weights, starts, axis=1) / shares
        values -= np.repeat(means, sizes, axis=1)
        spreads = np.add.reduceat(values * values * weights, starts, axis=1)
        result: Floats = np.log(np.maximum(spreads, 1e-300)) @ shares - 2 * powers * mean_log
        return result

    lowest, highest = (
        float(np.clip(_SATURATION / max(reach, 1e-9), 1, LARGEST_POWER))
        for reach in (logs.max(), -logs.min())
    )
    return round(_minimum(deviance, -lowest, highest), 6) + 0.0


def _minimum(function: Callable[[Floats], Floats], low: float, high: float) -> float:
    """The lowest point of a convex function, by Newton's method inside a shrinking bracket."""
    untried = {low, high}
    point = 0.5
    for _ in range(50):
        with np.errstate(over="ignore", invalid="ignore"):
            left, middle, right = function(point + np.array([-_STEP, 0, _STEP])).tolist()
        slope, curvature = (right - left) / (2 * _STEP), (left - 2 * middle + right) / _STEP**2
        # Overflow happens only far from power 0, so the way down is back towards it.
        rising = slope > 0 if np.isfinite(slope) else point > 0
        low, high = (low, point) if rising else (point, high)
        untried.discard(point)
        edge = low if rising else high
        step = -slope / curvature if 0 < curvature < np.inf else edge - point
        target = min(max(point + step, low), high)
        if abs(target - point) < _STEP:
            return target
        point = target if target != edge or edge in untried else (low + high) / 2
    return point
