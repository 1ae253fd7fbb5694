"""A column's drift in plain words, with its likely cause."""

import math

import numpy as np

from nbpipeline.core.diagnostics.drift.binnings import (
    MISSING,
    UNSEEN,
    BinCounts,
    Binning,
    LevelBinning,
)
from nbpipeline.core.numeric.arrays import Floats

# A change of units multiplies every value, so their logarithms move together and keep their spread.
_SMALLEST_FACTOR = 1.5
_SPREAD_TOLERANCE = 0.15
_LONGEST_LEVEL = 40


def describe(name: str, gauge: Binning, before: BinCounts, now: BinCounts) -> str:
    change = now.shares - before.shares
    distance = np.abs(change).sum() / 2
    if abs(change[MISSING]) >= distance / 2:
        return _missing(name, before, now)
    if isinstance(gauge, LevelBinning):
        if change[UNSEEN] >= distance / 2:
            return _unseen_levels(name, gauge, before, now)
        return _mix(name, gauge, before, now)
    means = f"{_mean(now):.4g} on average, against {_mean(before):.4g} in training"
    if gauge.of == "length":
        return f"The length of {name} has changed: {means}. It may be cut off or wrapped in markup."
    if gauge.of == "score":
        return f"The scores have moved: the log odds are {means}."
    if factor := _unit_factor(before, now):
        times = format(float(f"{max(factor, 1 / factor):.2g}"), ",.10g")
        size = f"{times} times" if factor > 1 else f"1/{times} of"
        return f"{name} is about {size} its size in training. Its units may have changed."
    return f"{name} {_movement(before, now)}: {means}. {_cause(before, now)}"


def _missing(name: str, before: BinCounts, now: BinCounts) -> str:
    was, share = before.shares[MISSING], now.shares[MISSING]
    cause = "Its feed may be broken" if share > was else "Blanks may now be filled with a default"
    return f"{name} is missing in {share:.0%} of rows, against {was:.0%} in training. {cause}."


def _unseen_levels(name: str, gauge: LevelBinning, before: BinCounts, now: BinCounts) -> str:
    example = _quoted(min(now.strangers, key=lambda level: (-now.strangers[level], level)))
    shares = f"{now.shares[UNSEEN]:.0%} of rows, against {before.shares[UNSEEN]:.0%} in training"
    if gauge.of == "opening":
        return (
            f"{name} opens in a new or rare way, such as {example}, in {shares}. "
            "Its language, encoding or template may have changed."
        )
    return (
        f"{name} has new or rare values, such as {example}, in {shares}. "
        "Its codes or their spelling may have changed."
    )


def _mix(name: str, gauge: LevelBinning, before: BinCounts, now: BinCounts) -> str:
    change = (now.shares - before.shares)[:UNSEEN]
    if not len(change):
        return _missing(name, before, now)
    place = int(np.argmax(change))
    first, *others = gauge.levels_in(place)
    levels = _quoted(first) + (f" or one of {len(others)} others" if others else "")
    return (
        f"{name} {'opens with' if gauge.of == 'opening' else 'is'} {levels} in "
        f"{now.shares[place]:.0%} of rows, against {before.shares[place]:.0%} in training. "
        "The mix of rows may have changed."
    )


def _movement(before: BinCounts, now: BinCounts) -> str:
    """Values that pass the old bins mostly in one direction have moved; others have spread."""
    passed = np.cumsum(_familiar(before) - _familiar(now))
    if abs(passed.sum()) <= np.abs(passed).sum() / 2 and now.shares[UNSEEN] < 0.5:
        return "is spread differently"
    return "has moved up" if _mean(now) > _mean(before) else "has moved down"


def _cause(before: BinCounts, now: BinCounts) -> str:
    if _familiar(now).max(initial=0) > 0.9 > 0.5 > _familiar(before).max(initial=0):
        return "It hardly varies, so it may be stuck or filled with a default."
    return "The rows, or the way it is measured, may have changed."


def _familiar(tally: BinCounts) -> Floats:
    return BinCounts(bins=tally.bins[:UNSEEN]).shares


def _unit_factor(before: BinCounts, now: BinCounts) -> float | None:
    if not (before.sums[1] and now.sums[1]):
        return None
    (old_centre, old_spread), (centre, spread) = _logs(before), _logs(now)
    moved = centre - old_centre
    kept_spread = abs(spread - old_spread) <= _SPREAD_TOLERANCE * old_spread + 1e-6
    return (
        math.exp(moved) if kept_spread and math.log(_SMALLEST_FACTOR) < abs(moved) < 100 else None
    )


def _logs(tally: BinCounts) -> tuple[float, float]:
    _, count, total, squares = tally.sums
    return total / count, math.sqrt(max(squares / count - (total / count) ** 2, 0))


def _mean(tally: BinCounts) -> float:
    return tally.sums[0] / max(tally.rows - tally.bins[MISSING], 1)


def _quoted(level: str) -> str:
    return repr(level if len(level) <= _LONGEST_LEVEL else f"{level[:_LONGEST_LEVEL]}...")
