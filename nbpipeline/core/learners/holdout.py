"""The summary's sample, prepared for testing terms on rows that they did not count."""

import numpy as np

from nbpipeline.core.model.terms import EncodedRows
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.groups import Groups
from nbpipeline.core.text.sample import TextSample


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
