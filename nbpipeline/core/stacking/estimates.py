"""Rival estimates of one column's evidence, and the choice among them by held-out likelihood."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nbpipeline.core.arrays import Floats, Integers, ratio
from nbpipeline.core.terms.base import contrast
from nbpipeline.core.terms.curve import CurveTerm

# In bins: how far a bin borrows from its neighbours.
WIDTHS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
# In rows of the rarest class: how hard each cell is drawn to the base rate.
PSEUDO_COUNTS = (0.1, 0.5, 2.0, 8.0, 32.0)
# In log likelihood: what a bolder estimate must gain if nearly every row is alone in its cell.
ALONE_MARGIN = 4.0
# Holding a row out never quite empties its cell.
MOST_TAKEN = 0.999


class Observed(NamedTuple):
    """(cells, classes) `counts`, and how much of each a typical row is on its `own`."""

    counts: Floats
    own: Floats

    def only(self, cells: Integers) -> "Observed":
        counts = np.zeros_like(self.counts)
        counts[cells] = self.counts[cells]
        return Observed(counts, self.own)


class Estimate(NamedTuple):
    """`support` is (cells, classes) smoothed counts, in proportion to the classes' probabilities.

    Holding a row out takes `leverage` times its weight from its own cell and class.
    `gain` is the held-out log likelihood over that of the base rates.
    """

    likelihood: str
    support: Floats
    leverage: Floats
    rates: Floats
    gain: float

    @property
    def evidence(self) -> Floats:
        """log P(cell | class) - log P(cell)."""
        evidence = np.log(self.support / self.support.sum(axis=1, keepdims=True) / self.rates)
        return np.where(np.abs(evidence) < 1e-12, 0, evidence)

    def held_out(self, cells: Integers, codes: Integers, own: Floats) -> Floats:
        """Each row's evidence, as contrasts, had the row itself not been counted."""
        mine = cells * len(self.rates) + codes
        share = np.minimum((self.leverage / self.support).take(mine) * own, MOST_TAKEN)
        evidence, drop = contrast(self.evidence).take(cells, axis=0), np.log(1 - share)
        if len(self.rates) == 2:
            evidence[:, 0] += drop * (2 * codes - 1)
        else:
            evidence[np.arange(len(codes)), codes] += drop
        return evidence


def rates_of(counts: Floats) -> Floats:
    totals = np.maximum(counts.sum(axis=0), 1e-3)
    return np.asarray(totals / totals.sum())


def smoothed(observed: Observed, ordered: Integers, pseudo_counts: Sequence[float]) -> Estimate:
    """Counts that borrow from their neighbours among the `ordered` cells, and from base rates."""
    counts = observed.counts
    variants = np.repeat(counts[None], len(WIDTHS) if len(ordered) > 2 else 1, axis=0)
    if len(ordered) > 2:
        own = counts[ordered]
        masses = own.sum(axis=1, keepdims=True)
        # A spike lends no more than an ordinary bin, or it would drown its neighbours.
        lent = own * np.minimum(ratio(2 * np.median(masses), masses), 1)
        variants[:, ordered] += neighbours(len(ordered), WIDTHS) @ lent - lent
    return _best("empirical" if len(ordered) else "categorical", observed, variants, pseudo_counts)


def monotone(observed: Observed, ordered: Integers, free: Estimate) -> Estimate:
    """`free`, with the second class's share never falling along `ordered`: violators are pooled."""
    from scipy.optimize import isotonic_regression

    support = free.support.copy()
    if len(ordered):
        sizes, masses = support[ordered].sum(axis=1), observed.counts[ordered].sum(axis=1)
        pooled = isotonic_regression(support[ordered, 1] / sizes, weights=masses)
        blocks = np.repeat(np.arange(len(pooled.weights)), np.diff(pooled.blocks))
        sizes = np.maximum(np.maximum.reduceat(sizes, pooled.blocks[:-1]), pooled.weights)[blocks]
        support[ordered] = np.stack([1 - pooled.x, pooled.x], axis=1) * sizes[:, None]
    return _scored("monotone", observed, support, free.leverage)


def tabulated(curve: CurveTerm, centres: Floats, observed: Observed, rest: Estimate) -> Estimate:
    """The Gaussian `curve` at each inner bin's centre; the other cells are as in `rest`."""
    inner = slice(1, len(centres) + 1)
    rows = np.maximum(observed.counts[inner].sum(axis=0), 1e-9)
    densities = curve.at(centres)
    shares = np.exp(densities - densities.max(axis=1, keepdims=True)) * rows
    # One row at the base rates among all of them bounds the evidence of a far tail.
    support = shares / shares.sum(axis=1, keepdims=True) * rows.sum() + rest.rates
    # To first order, a row at z adds (z^2 + (z^2 - 1)^2 / 2) / n to its own log density.
    squares = 2 * (curve.constant - densities)
    influence = (squares + (squares - 1) ** 2 / 2) / rows
    whole, leverage = rest.support.copy(), rest.leverage.copy()
    whole[inner], leverage[inner] = support, -np.expm1(-influence.clip(max=10)) * support
    return _scored("gaussian", observed, whole, leverage)


@lru_cache(maxsize=256)
def neighbours(bins: int, widths: tuple[float, ...]) -> Floats:
    """(widths, bins, bins) bell-shaped weights, which are 1 for the bin itself."""
    distances = np.abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    scaled = distances / np.maximum(widths, 1e-9)[:, None, None]
    return np.where(scaled < 6, np.exp(-(scaled.clip(max=6) ** 2) / 2), 0)


def _best(
    name: str, observed: Observed, variants: Floats, pseudo_counts: Sequence[float]
) -> Estimate:
    counts, rates = observed.counts, rates_of(observed.counts)
    priors = np.multiply.outer(pseudo_counts, rates / rates.min())
    supports = (variants[:, None] + priors[:, None]).reshape(-1, *counts.shape)
    leverage = np.sign(counts)
    gains = _gains(observed, supports, leverage)
    # Of estimates that are about as good, take the most cautious. Where most rows are alone in
    # their cell, the choice rests on the few that are not, so it takes more to be convincing.
    alone = counts[observed.own >= variants[-1].sum(axis=1, keepdims=True) - 1e-9].sum()
    margin = 1e-7 + ALONE_MARGIN * alone / max(counts.sum(), 1e-9)
    best = np.flatnonzero(gains >= gains.max() - margin)[-1]
    return Estimate(name, supports[best], leverage, rates, float(gains[best]))


def _scored(name: str, observed: Observed, support: Floats, leverage: Floats) -> Estimate:
    gain = _gains(observed, support[None], leverage)[0]
    return Estimate(name, support, leverage, rates_of(observed.counts), float(gain))


def _gains(observed: Observed, supports: Floats, leverage: Floats) -> Floats:
    """The leave-one-out log likelihood of each of the `supports`, over the base rates'."""
    counts = observed.counts
    cells, classes = np.nonzero(counts)
    weights, own = counts[cells, classes], supports[:, cells, classes]
    taken = np.minimum(
        leverage[cells, classes] * np.minimum(weights, observed.own[cells, classes]),
        own * MOST_TAKEN,
    )
    totals = supports @ np.ones(counts.shape[1])
    rows = counts.sum(axis=0)
    base = rows @ np.log(np.maximum(rows - 1, 0.5) / max(rows.sum() - 1, 1))
    gains: Floats = np.log((own - taken) / (totals[:, cells] - taken)) @ weights - base
    return gains
