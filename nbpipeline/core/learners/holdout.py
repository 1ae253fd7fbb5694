"""The summary's sample, prepared for testing terms on rows that they did not count."""

import numpy as np

from nbpipeline.core.model.terms import Axis, EncodedRows
from nbpipeline.core.numeric.arrays import Integers, Singles
from nbpipeline.core.numeric.folds import fold_of
from nbpipeline.core.numeric.hashing import GOLDEN, mix
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.groups import Groups
from nbpipeline.core.text.sample import TextSample

BOOSTING_FOLDS = 4


class HoldoutSample:
    """The sample's distinct rows, with weights that count independent observations.

    Neither the unit of the user's weights nor the sampling rate may inflate the evidence. Let row i
    of class c stand for the weight W[i] of the training rows, and let e[i] be the weight of one
    independent observation of it. Then:

        unit[c]    = sum(W e) / sum(W) over the class    (classes,)  divides the summary's counts
        weights[i] = W[i] / (unit[c] t[c])               (rows,)     the row's part in a likelihood
        own[i]     = e[i] / unit[c]                      (rows,)     what holding it out removes

    t[c] is one over the class's sampling rate. Dividing by `unit` gives Kish's effective sample
    size (Survey Sampling, 1965). A group of m rows whose labels have correlation r counts as
    m / (1 + r (m - 1)) observations, which is the design effect from the same book.
    """

    def __init__(self, summary: Summary) -> None:
        self.sample, self.population_weights = sample, population = summary.drawn
        self.rows, self.codes = EncodedRows(sample.table), sample.codes
        self.classes, self.observations = len(summary.classes), summary.observations
        self.groups = groups = Groups.of(sample, summary.observations)
        codes, each = sample.codes, sample.weights / summary.observations
        if groups:
            others = groups.together(codes, sample.known) - each
            each = each + groups.correlation * others * groups.held
        self.unit = np.bincount(codes, each * population) / np.bincount(codes, population)
        firsts = np.searchsorted(codes, np.arange(self.classes))
        thinning = np.maximum.reduceat(population / sample.known, firsts)
        self.weights = population / (self.unit * thinning)[codes]
        self.own = each / self.unit[codes]

    def text(self, column: str) -> TextSample:
        rows = independent = self.observations
        if groups := self.groups:
            independent = np.where(groups.held, rows / groups.together(self.codes, rows), rows)
        weights = self.population_weights, self.sample.weights
        return TextSample(self.rows.column(column), self.codes, *weights, rows, independent)


class FoldedSample:
    """The holdout sample with each row in one fold. `rows` are positions in the holdout sample.

    A group shares a fold. Equal rows that were observed separately are dealt to the folds at
    random, so that one distinct row may stand here once for each fold, with part of its weight.
    """

    def __init__(self, holdout: HoldoutSample) -> None:
        self._encoded, groups, counts = holdout.rows, holdout.groups, holdout.observations
        # Equal rows of different classes must not share a fold. Their ranks by size tell the
        # classes apart, so that renaming a class changes nothing.
        ranks = np.bincount(holdout.codes, holdout.population_weights).argsort().argsort()
        keys = own_keys = holdout.sample.keys + ranks.astype(np.uint64)[holdout.codes]
        divisible = counts > 1
        if groups:
            keys = np.where(groups.held, groups.members.astype(np.uint64), keys)
            divisible &= ~groups.held
        folds, parts = fold_of(mix(keys), BOOSTING_FOLDS), np.ones(len(keys))
        self.rows: Integers | slice = slice(None)
        if divisible.any():
            dealt, evenly = np.eye(BOOSTING_FOLDS)[folds], [1 / BOOSTING_FOLDS] * BOOSTING_FOLDS
            split = np.flatnonzero(divisible)[np.argsort(keys[divisible])]
            copies = np.ceil(counts[split]).astype(np.int64)
            dealt[split] = np.random.default_rng(0).multinomial(copies, evenly) / copies[:, None]
            self.rows, folds = np.nonzero(dealt)
            parts = dealt[self.rows, folds]
        self.folds, self.codes, self.classes = (
            folds.astype(np.uint8),
            holdout.codes[self.rows],
            holdout.classes,
        )
        self._keys = own_keys[self.rows]
        self.weights = holdout.weights[self.rows] * parts
        self.population_weights = holdout.population_weights[self.rows] * parts

    def uniform(self, seed: int) -> Singles:
        """Return a number from 0 to 1 for each row, which depends on the row and not its place."""
        bits = (self._keys * np.uint64(pow(int(GOLDEN), seed + 1, 1 << 64))) >> np.uint64(40)
        return bits.astype(np.float32) / np.float32(1 << 24)

    def codes_on(self, axis: Axis) -> Integers:
        return self._encoded.codes(axis)[self.rows]
