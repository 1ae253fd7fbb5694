"""Smoothed estimates of one column's evidence, compared by held-out likelihood.

For counts n[b, c] of cell b and class c, with base rates r[c], the smoothed counts are

    support[b, c] = sum over j of K(b, j) n[j, c]  +  a r[c] / min(r)
    evidence[b, c] = log(support[b, c] / sum over c of support[b, c] / r[c])

K is a Gaussian kernel over neighbouring bins (Nadaraya, 1964; Watson, 1964), and the second part is
Cestnik's m-estimate (1990). The kernel's bandwidth and `a` maximise the leave-one-out likelihood.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.model.terms import CurveTerm
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats, Integers, Singles, ratio

# Holding a row out never quite empties its cell.
MOST_TAKEN = 0.999

# Gives (rows, contrasts) evidence for the sampled rows that it is asked for.
RowEvidence = Callable[[Integers | slice], Floats | Singles]


class FoldCounts(NamedTuple):
    """The counts `left` without each fold, and those `tested` in it: (folds, cells, classes)."""

    left: Floats
    tested: Floats

    def evidence(self, supports: Floats) -> Floats:
        return _evidence(supports, rates_of(self.left)[:, None])

    def gain(self, supports: Floats) -> float:
        """The tested rows' log likelihood over that of their own base rates."""
        evidence, rates = self.evidence(supports), rates_of(self.tested.sum(axis=0))
        overall = np.log(np.exp(evidence) @ rates)
        return float((self.tested * (evidence - overall[..., None])).sum())


class ObservedCounts(NamedTuple):
    """(cells, classes) `counts`, and how much of each is one observation's `own`."""

    counts: Floats
    own: Floats
    folds: FoldCounts | None = None  # Set if the rows come in groups.

    def only(self, cells: Integers) -> ObservedCounts:
        wanted = np.zeros((len(self.counts), 1))
        wanted[cells] = 1
        folds = self.folds and self.folds._replace(left=self.folds.left * wanted)
        return ObservedCounts(self.counts * wanted, self.own, folds)


class Estimate(NamedTuple):
    """`support` is (cells, classes) smoothed counts, in proportion to the classes' probabilities.

    Holding a row out takes `leverage` times its weight from its own cell and class.
    `gain` is the held-out log likelihood over that of the base rates. If the rows come in groups,
    `fold_supports` is the support without each of the `folds`.
    """

    likelihood: str
    support: Floats
    leverage: Floats
    rates: Floats
    gain: float
    folds: FoldCounts | None
    fold_supports: Sequence[Floats]

    @property
    def evidence(self) -> Floats:
        return _evidence(self.support, self.rates)

    def held_out_folds(self, cells: Integers, folds: Integers) -> RowEvidence:
        """Each row's evidence, as contrasts, had its fold not been counted."""
        assert self.folds
        table = contrast(self.folds.evidence(np.array(self.fold_supports)))
        return lambda rows: table[folds[rows], cells[rows]]

    def held_out(self, cells: Integers, codes: Integers, own: Floats) -> RowEvidence:
        """Each row's evidence, as contrasts, had the row itself not been counted."""
        mine = cells * len(self.rates) + codes
        share = np.minimum((self.leverage / self.support).take(mine) * own, MOST_TAKEN)
        table, drop = contrast(self.evidence), np.log(1 - share)

        def of(rows: Integers | slice) -> Floats:
            evidence = table.take(cells[rows], axis=0)
            if len(self.rates) == 2:
                evidence[:, 0] += drop[rows] * (2 * codes[rows] - 1)
            else:
                evidence[np.arange(len(evidence)), codes[rows]] += drop[rows]
            return evidence

        return of


def rates_of(counts: Floats) -> Floats:
    totals = np.maximum(counts.sum(axis=-2), 1e-3)
    return np.asarray(totals / totals.sum(axis=-1, keepdims=True))


def smoothed(
    observed: ObservedCounts, ordered: Integers, pseudo_counts: Sequence[float]
) -> Estimate:
    """Counts that borrow from their neighbours among the `ordered` cells, and from base rates."""
    counts, folds, leverage = observed.counts, observed.folds, np.sign(observed.counts)
    supports, widest = _alternatives(counts, ordered, pseudo_counts)
    by_fold = [
        _alternatives(left, ordered, pseudo_counts)[0] for left in (folds.left if folds else ())
    ]
    if folds:
        gains = np.array([folds.gain(np.array(fold)) for fold in zip(*by_fold, strict=True)])
    else:
        gains = _gains(observed, supports, leverage)
    # Of estimates that are about as good, take the most cautious. Where most rows are alone in
    # their cell, the choice rests on the few that are not, so it takes more to be convincing.
    alone = counts[observed.own >= widest.sum(axis=1, keepdims=True) - 1e-9].sum()
    margin = 1e-7 + DEFAULTS.singleton_margin * alone / max(counts.sum(), 1e-9)
    best = np.flatnonzero(gains >= gains.max() - margin)[-1]
    name, gain = "empirical" if len(ordered) else "categorical", float(gains[best])
    chosen = [each[best].copy() for each in by_fold]
    return Estimate(name, supports[best].copy(), leverage, rates_of(counts), gain, folds, chosen)


def monotone(observed: ObservedCounts, ordered: Integers, free: Estimate) -> Estimate:
    """Make the second class's share rise along `ordered`, by pooling adjacent violators."""
    from scipy.optimize import isotonic_regression

    masses = observed.counts[ordered].sum(axis=1)

    def pool(support: Floats) -> Floats:
        support, sizes = support.copy(), support[ordered].sum(axis=1)
        if len(ordered):
            pooled = isotonic_regression(support[ordered, 1] / sizes, weights=masses)
            blocks = np.repeat(np.arange(len(pooled.weights)), np.diff(pooled.blocks))
            sizes = np.maximum(np.maximum.reduceat(sizes, pooled.blocks[:-1]), pooled.weights)
            support[ordered] = np.stack([1 - pooled.x, pooled.x], axis=1) * sizes[blocks, None]
        return support

    by_fold = [pool(support) for support in free.fold_supports]
    return _scored("monotone", observed, pool(free.support), free.leverage, by_fold)


def tabulated(
    curve: CurveTerm, centres: Floats, observed: ObservedCounts, rest: Estimate
) -> Estimate:
    """Evaluate a Gaussian `curve` at each inner bin's centre. Other cells are as in `rest`."""
    inner, densities = slice(1, len(centres) + 1), curve.at(centres)

    def table(densities: Floats, counts: Floats, others: Floats) -> Floats:
        rows, support = np.maximum(counts[inner].sum(axis=0), 1e-9), others.copy()
        shares = np.exp(densities - densities.max(axis=1, keepdims=True)) * rows
        # One row at the base rates among all of them bounds the evidence of a far tail.
        support[inner] = shares / shares.sum(axis=1, keepdims=True) * rows.sum() + rates_of(counts)
        return support

    # To first order, a row at z adds (z y + (z^2 - 1) (y^2 - 1) / 2) / n to the log density at y.
    squares, counts = 2 * (curve.constant - densities), observed.counts
    influence = (squares + (squares - 1) ** 2 / 2) / np.maximum(counts[inner].sum(axis=0), 1e-9)
    support, leverage = table(densities, counts, rest.support), rest.leverage.copy()
    leverage[inner] = -np.expm1(-influence.clip(max=10)) * support[inner]
    by_fold = []
    if observed.folds:
        sides = np.sign(curve.transform.apply(centres)[:, None] - curve.centre)
        z = np.sqrt(squares.clip(min=0)) * sides
        for left, others in zip(observed.folds.left, rest.fold_supports, strict=True):
            taken = (counts - left)[inner] / np.maximum(left[inner].sum(axis=0), 1)
            moved = sum(f * (f * taken).sum(axis=0) for f in (z, (squares - 1) / np.sqrt(2)))
            by_fold.append(table(densities - moved, left, others))
    return _scored("gaussian", observed, support, leverage, by_fold)


@lru_cache(maxsize=256)
def neighbours(bins: int, widths: tuple[float, ...]) -> Floats:
    """(widths, bins, bins) bell-shaped weights, which are 1 for the bin itself."""
    distances = np.abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    scaled = distances / np.maximum(widths, 1e-9)[:, None, None]
    return np.where(scaled < 6, np.exp(-(scaled.clip(max=6) ** 2) / 2), 0)


def _evidence(support: Floats, rates: Floats) -> Floats:
    """log P(cell | class) - log P(cell)."""
    evidence = np.log(support / support.sum(axis=-1, keepdims=True) / rates)
    return np.where(np.abs(evidence) < 1e-12, 0, evidence)


def _alternatives(
    counts: Floats, ordered: Integers, pseudo_counts: Sequence[float]
) -> tuple[Floats, Floats]:
    """The support for each width and pseudo-count, and the counts at the greatest width."""
    variants = np.repeat(counts[None], len(DEFAULTS.bandwidths) if len(ordered) > 2 else 1, axis=0)
    if len(ordered) > 2:
        own = counts[ordered]
        masses = own.sum(axis=1, keepdims=True)
        # A spike lends no more than an ordinary bin, or it would drown its neighbours.
        lent = own * np.minimum(ratio(2 * np.median(masses), masses), 1)
        variants[:, ordered] += neighbours(len(ordered), DEFAULTS.bandwidths) @ lent - lent
    rates = rates_of(counts)
    priors = np.multiply.outer(pseudo_counts, rates / rates.min())
    return (variants[:, None] + priors[:, None]).reshape(-1, *counts.shape), variants[-1]


def _scored(
    name: str,
    observed: ObservedCounts,
    support: Floats,
    leverage: Floats,
    by_fold: Sequence[Floats],
) -> Estimate:
    folds = observed.folds
    gain = folds.gain(np.array(by_fold)) if folds else _gains(observed, support[None], leverage)[0]
    return Estimate(name, support, leverage, rates_of(observed.counts), float(gain), folds, by_fold)


def _gains(observed: ObservedCounts, supports: Floats, leverage: Floats) -> Floats:
    """The leave-one-out log likelihood of each of the `supports`, over the base rates'."""
    counts = observed.counts
    cells, classes = np.nonzero(counts)
    weights, own = counts[cells, classes], supports[:, cells, classes]
    removed = leverage[cells, classes] * np.minimum(weights, observed.own[cells, classes])
    taken = np.minimum(removed, own * MOST_TAKEN)
    totals = supports @ np.ones(counts.shape[1])
    rows = counts.sum(axis=0)
    base = rows @ np.log(np.maximum(rows - 1, 0.5) / max(rows.sum() - 1, 1))
    gains: Floats = np.log((own - taken) / (totals[:, cells] - taken)) @ weights - base
    return gains
