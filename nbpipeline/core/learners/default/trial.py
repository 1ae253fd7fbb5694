"""The sample, set up as a trial for terms that were counted on all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nbpipeline.core.model.terms.axes import Rows
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.groups import Groups
from nbpipeline.core.summary.reservoir import Reservoir
from nbpipeline.core.text.fitting import TextSample


@dataclass(frozen=True)
class Trial:
    """The sample's distinct rows, with weights in three measures.

    `stands_for` adds up to the summary's totals. `weights` is how many independent observations a
    row is worth, so that neither the unit of the weights nor the sampling rate inflates the
    evidence; a class's counts are put in that measure by dividing them by its `unit`. `own` is the
    part of those counts that goes when the row is held out.
    """

    rows: Rows
    codes: Integers
    stands_for: Floats
    weights: Floats
    own: Floats
    unit: Floats
    observations: Floats
    sample: Reservoir
    groups: Groups | None

    @classmethod
    def of(cls, summary: Summary) -> Self:
        fair, stands_for = summary.drawn
        codes, each = fair.codes, fair.weights / summary.observations
        if groups := Groups.of(fair, summary.observations):
            # A group whose labels always agree is one observation, however many rows it has.
            others = groups.together(codes, fair.known) - each
            each = each + groups.stickiness * others * groups.held
        unit = np.bincount(codes, each * stands_for) / np.bincount(codes, stands_for)
        firsts = np.searchsorted(codes, np.arange(len(unit)))
        thinning = np.maximum.reduceat(stands_for / fair.known, firsts)
        weights = stands_for / (unit * thinning)[codes]
        own = each / unit[codes]
        return cls(
            Rows(fair.table),
            codes,
            stands_for,
            weights,
            own,
            unit,
            summary.observations,
            fair,
            groups,
        )

    @property
    def classes(self) -> int:
        return len(self.unit)

    def text(self, column: str) -> TextSample:
        rows = voices = self.observations
        if self.groups:
            voices = np.where(self.groups.held, rows / self.groups.together(self.codes, rows), rows)
        strings = self.rows.column(column)
        return TextSample(strings, self.codes, self.stands_for, self.sample.weights, rows, voices)
