"""A model laid out to score one row at a time.

`Model.score` spends a few Arrow calls on each term, which is nothing for a table but milliseconds
for one row. Here each column's value is looked up once, and all tables are read in one step. The
codes come from the terms' own axes, and the sums are made in the same order, so the results agree.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nbpipeline.core.model.model import Model
from nbpipeline.core.model.odds import Odds
from nbpipeline.core.model.phrases import ValuePhrases
from nbpipeline.core.model.reasons import VERDICTS, own_wording, topics_of
from nbpipeline.core.model.terms import Bins, CurveTerm, EncodedRows, TableTerm
from nbpipeline.core.model.terms.axes import Axis
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Integers

# A finite number, a level, or None where the value is missing.
Value = Any


class _Cases:
    """The cases that one column's axes tell apart, with an example of each."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        bins = [axis for axis in axes if isinstance(axis, Bins)]
        self.numbers = bool(bins)
        self._edges = sorted({edge for axis in bins for edge in axis.edges})
        named = [axis.special if isinstance(axis, Bins) else axis.levels for axis in axes]
        exact = dict.fromkeys([None, *(value for values in named for value in values)])
        self._places = {value: at for at, value in enumerate(exact)}
        if bins:
            others = [-np.finfo(float).max, *self._edges]
            self._examples = pa.array([*exact, *others], pa.float64())
        else:
            unseen = "?" * (1 + max(len(str(level)) for level in exact))
            self._examples = pa.array([*exact, unseen], pa.string())

    def case(self, value: Value) -> int:
        place = self._places.get(value)
        return len(self._places) + bisect_right(self._edges, value) if place is None else place

    def codes(self, axis: Axis) -> Integers:
        """The axis's code for each case."""
        codes = EncodedRows(pa.table({axis.column: self._examples})).codes(axis)
        if isinstance(axis, Bins):
            # An edge stands for its bin here, even if it is a special value too.
            others = self._examples[len(self._places) :].to_numpy()
            codes[len(self._places) :] = axis.locate_amounts(others)
        return codes


class RowModel:
    """A row is a sequence of values in the order of `columns`. The model has no text column."""

    def __init__(self, model: Model) -> None:
        self.model = model
        axes: dict[str, list[Axis]] = {}
        for axis in (axis for term in model.terms for axis in term.grid):
            axes.setdefault(axis.column, []).append(axis)
        self.columns = list(axes)
        self._cases = [_Cases(own) for own in axes.values()]
        self._topics = [
            (members.tolist(), code, prefix)
            for members, code, prefix in topics_of(self.columns, model.wording)
        ]
        self._phrases = [
            ValuePhrases(name, own_wording(model.wording, name), numbers=cases.numbers)
            for name, cases in zip(self.columns, self._cases, strict=True)
        ]
        self._positive = None if model.positive is None else model.classes.index(model.positive)
        self._lay_out()

    @staticmethod
    def takes(model: Model) -> bool:
        return all(isinstance(term, TableTerm | CurveTerm) for term in model.terms)

    def _lay_out(self) -> None:
        """Joins the prior and all tables into one, whose rows are found by `_keys`.

        A term's key is its first key plus one offset for each of its columns. A pair of a term and
        one of its columns finds that offset at the pair's start plus the column's case.
        """
        prior = contrast(self.model.prior)[None]
        keys: list[Integers] = [np.zeros(1, np.int64)]
        values, first_keys, end = [prior], [0], 1
        offsets, pairs = [], []
        self._curves: list[tuple[int, int, CurveTerm]] = []
        for at, term in enumerate(self.model.active_terms, 1):
            sizes = [axis.size for axis in term.grid]
            sparse = isinstance(term, TableTerm) and term.cells is not None
            for number, axis in enumerate(term.grid):
                column = self.columns.index(axis.column)
                codes = self._cases[column].codes(axis)
                codes = axis.held_in_range(codes) if sparse else codes
                offsets.append(codes.astype(np.int64) * math.prod(sizes[number + 1 :]))
                pairs.append((at, column, len(sizes)))
            if isinstance(term, TableTerm):
                keys.append(
                    end + (np.arange(len(term.values)) if term.cells is None else term.cells)
                )
                values.append(contrast(term.values))
            elif isinstance(term, CurveTerm):
                self._curves.append((at, column, term))
            first_keys.append(end)
            end += math.prod(sizes)
        # The last row is for the cells that a sparse table does not list.
        self._keys, self._values = np.concatenate([*keys, [end]]), np.vstack([*values, 0 * prior])
        self._first_keys = np.array(first_keys)
        self._offsets = np.concatenate([*offsets, np.empty(0, np.int64)])
        self._starts = np.cumsum([0, *map(len, offsets)])[:-1]
        self._terms, self._owners, widths = np.array(pairs, np.intp).reshape(-1, 3).T.copy()
        self._widths = widths[:, None].astype(float)

    def odds(self, row: Sequence[Value]) -> Odds:
        """The row's odds, with one contribution for each column."""
        cases = np.array([own.case(value) for own, value in zip(self._cases, row, strict=True)])
        wanted = self._first_keys.copy()
        np.add.at(wanted, self._terms, self._offsets[self._starts + cases[self._owners]])
        places = self._keys.searchsorted(wanted)
        places[self._keys[places] != wanted] = -1
        found = self._values.take(places, axis=0)
        for at, column, term in self._curves:
            found[at] = contrast(term.at(np.array([row[column]], float)))[0]
        evidence = np.zeros((len(row), found.shape[1]))
        np.add.at(evidence, self._owners, found.take(self._terms, axis=0) / self._widths)
        scores, model = found.cumsum(axis=0)[-1:], self.model
        return Odds.of(
            model.prior, scores, evidence[:, None], self._positive, model.decision_weights
        )

    def reasons(
        self, row: Sequence[Value], odds: Odds, flagged: bool, most: int
    ) -> tuple[list[str], list[str], list[float]]:
        """The words, codes and contributions that `top_reasons` gives this row."""
        sign = 1.0 if flagged else -1.0
        pulls = (odds.contributions[:, 0] * sign).tolist()
        sums = [sum(map(pulls.__getitem__, members)) for members, _, _ in self._topics]
        words, codes, contributions = [], [], []
        for at in sorted(range(len(sums)), key=sums.__getitem__, reverse=True)[:most]:
            if sums[at] > 0:
                members, code, prefix = self._topics[at]
                quoted = max(members, key=pulls.__getitem__)
                words.append(
                    f"{prefix}{self._phrases[quoted](row[quoted])} {VERDICTS[not flagged]}"
                )
                codes.append(code)
                contributions.append(sums[at] * sign)
        return words, codes, contributions
