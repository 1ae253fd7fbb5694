"""The search for tables that correct what weighted naive Bayes gets wrong.

Each round scans single columns and pairs, widens the best pairs to triples, and tries a boosting
step on the most promising crossings. Among n crossings, the k-th table is kept if its held-out gain
z^2 / 2 exceeds log(n / (k q)). That limits the share of false tables to about q (Benjamini and
Hochberg, 1995). A table that only just passes is shrunk, as in Breiman's garrote (1995).
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners.default.boosting import FoldModels
from nbpipeline.core.learners.default.grids import Grid, Resolutions
from nbpipeline.core.learners.default.logistic import LogisticFit, LogisticLoss, probabilities
from nbpipeline.core.learners.default.scan import Crossing, Scan, scanned_rows
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.numeric.arrays import Singles


class Round(NamedTuple):
    """One round's (cells, contrasts) tables, and their held-out sum as (contrasts, rows)."""

    tables: list[tuple[Crossing, Grid, Singles]]
    held_out: Singles


def search(
    columns: list[Resolutions],
    sample: FoldedSample,
    loss: LogisticLoss,
    start: LogisticFit,
    widest: int,
) -> Iterator[Round]:
    """Yield each round's tables. `columns` come strongest first, and `widest` is 1, 2 or 3."""
    rows, contrasts = start.scores.shape
    affordable = math.isqrt(2 * DEFAULTS.scan_budget // (scanned_rows(rows) * contrasts))
    offered, columns = len(columns), columns[: DEFAULTS.most_columns]
    crossed = range(min(len(columns), affordable) if widest > 1 else 0)
    crossings = [*combinations(range(len(columns)), 1), *combinations(crossed, 2)]
    tries = min(DEFAULTS.tries, DEFAULTS.step_budget // (rows * contrasts))
    if not tries or not columns:
        return
    booster = _Booster(columns, sample, loss, start, rivals=max(offered, len(crossings), 10))
    widened: set[Crossing] = set()
    for turn, most_widened in enumerate(DEFAULTS.widened_pairs):
        scan = Scan([each.coarse for each in columns], sample, booster.models, turn)
        scores = scan.scores(crossings)
        if widest > 2:
            pairs = [each for each in _ranked(scores, 2) if each not in widened][:most_widened]
            widened.update(pairs)
            triples = {tuple(sorted({*pair, third})) for pair in pairs for third in crossed}
            scores |= scan.scores(sorted(triples.difference(scores)))
        found = Round([], np.zeros((contrasts, rows), np.float32))
        for crossing in _shortlist(scores, tries, len(columns)):
            if not booster.step(crossing, found):
                del scores[crossing]
        if not found.tables:
            return
        yield found
        crossings = []
        for width, share in enumerate(DEFAULTS.surviving_shares, 1):
            ranked = _ranked(scores, width)
            crossings += ranked[: max(int(len(ranked) * share), 3 * tries)]


class _Booster:
    """Takes the boosting steps that pass the test, while the model has room for their cells."""

    def __init__(
        self,
        columns: list[Resolutions],
        sample: FoldedSample,
        loss: LogisticLoss,
        start: LogisticFit,
        rivals: int,
    ) -> None:
        rows, contrasts = start.scores.shape
        self.models = FoldModels(sample, loss.hits(contrasts), probabilities(start.scores))
        self._columns, self._room = columns, DEFAULTS.most_cells // contrasts
        self._most_dense = max(rows // DEFAULTS.rows_per_dense_cell, DEFAULTS.fewest_dense_cells)
        rate = (
            DEFAULTS.false_tables if start.weights.any() else DEFAULTS.false_tables_without_signal
        )
        self._lucky_gain = math.log(rivals / (rate * max(start.loss, 1)))
        self._least_gain = max(DEFAULTS.least_gain, DEFAULTS.least_gain_share * start.loss)
        self._used: set[Crossing] = set()

    def step(self, crossing: Crossing, found: Round) -> bool:
        """Try a step on the crossing. If it passes, add it to `found` and return True."""
        grid = Grid([self._columns[at] for at in crossing], self._most_dense)
        new_cells = 0 if crossing in self._used or len(crossing) == 1 else grid.size
        if not grid.size or new_cells > min(self._room, DEFAULTS.most_table_cells):
            return False
        z, values = self.models.best_step(grid)
        gain, lucky = z * abs(z) / 2, max(self._lucky_gain - math.log(len(self._used) + 1), 0)
        if not gain > max(lucky, self._least_gain):
            return False
        values *= 1 - DEFAULTS.selection_shrinkage * lucky / gain
        self.models.take(grid, values, found.held_out)
        found.tables.append((crossing, grid, values.mean(axis=1).T))
        self._used.add(crossing)
        self._room -= new_cells
        return True


def _ranked(scores: dict[Crossing, float], width: int | None = None) -> list[Crossing]:
    crossings = [each for each in scores if width in (None, len(each))]
    return sorted(crossings, key=scores.__getitem__, reverse=True)


def _shortlist(scores: dict[Crossing, float], most: int, columns: int) -> list[Crossing]:
    """Pick the best crossings, passing over some that share columns with those picked before.

    A crossing must beat each part of itself. Otherwise it holds a column that adds nothing, which
    would then be given a share of the evidence in the row's reasons.
    """

    def adds_something(crossing: Crossing) -> bool:
        parts = combinations(crossing, len(crossing) - 1)
        return (
            scores[crossing]
            > max(0, *(scores.get(part, 0) for part in parts)) + DEFAULTS.widening_margin
        )

    pool = [each for each in _ranked(scores)[: 20 * most] if adds_something(each)]
    members = np.zeros((len(pool), columns))
    for row, crossing in zip(members, pool, strict=True):
        row[list(crossing)] = 1
    merits, picked = np.array([scores[each] for each in pool]) + 3, []
    for _ in range(min(most, len(pool))):
        picked.append(pool[best := merits.argmax()])
        merits *= DEFAULTS.overlap_discount ** (members @ members[best])
        merits[best] = 0
    return picked
