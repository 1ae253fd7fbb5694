"""The search for corrections: a few rounds, each adding the tables that help most."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nbpipeline.core.learners.default.corrections import Correction, Residuals, Ruler
from nbpipeline.core.learners.default.stacking import Stacker
from nbpipeline.core.learners.empirical import EstimatedTable
from nbpipeline.core.learners.holdout import HoldoutSample

ROUNDS = 3
COLUMNS_A_ROUND, PAIRS_A_ROUND = 6, 5
MOST_CORRECTIONS = ROUNDS * (COLUMNS_A_ROUND + PAIRS_A_ROUND)
# The columns that are tried alone, the cells that each may have, and those tried in pairs.
CORRECTED_COLUMNS, CORRECTED_CELLS, PAIRED_COLUMNS = 64, 300, 12
RIDGE = 2.0
# Of n tables, one is taken if its z-score exceeds sqrt(2 log(n / LUCK)).
# Where no column says anything by itself, a table that does is more likely to be luck.
LUCK, LUCK_WITHOUT_SIGNAL = 0.3, 0.02
# A correction must also promise this share of the loss, or it is not worth reading.
LEAST_GAIN = 5e-4
# Each round, the share of tables that is tried again.
SURVIVING = 0.6
COPY_CORRELATION = 0.99


def correct(
    stack: Stacker, columns: list[tuple[EstimatedTable, float]], holdout: HoldoutSample
) -> dict[int, Correction]:
    """Add corrections over these weighted columns to the stack. Returns them by their place."""
    ranked = [column for column, _ in sorted(columns, key=lambda each: -_promise(*each))]
    small = [column for column in ranked if len(column.counts) <= CORRECTED_CELLS]
    singles = [(Ruler.fine(column, holdout),) for column in small[:CORRECTED_COLUMNS]]
    pairs = list(combinations(_paired(ranked, holdout), 2))
    luck = LUCK if stack.fit.weights.any() else LUCK_WITHOUT_SIGNAL
    searches = [
        _Search(singles, COLUMNS_A_ROUND, len(columns), luck),
        _Search(pairs, PAIRS_A_ROUND, max(len(pairs), len(columns)), luck),
    ]
    added = {}
    for _ in range(ROUNDS):
        residuals = Residuals.of(stack.loss, stack.fit, holdout)
        chosen = [each for search in searches for each in search.best(residuals, stack.fit.loss)]
        if not chosen:
            break
        for correction in chosen:
            added[stack.add(residuals.held_out(correction), RIDGE)] = correction
        stack.refit()
    return added


class _Search:
    def __init__(
        self, tables: Sequence[tuple[Ruler, ...]], a_round: int, rivals: int, luck: float
    ) -> None:
        self._tables, self._a_round = tables, a_round
        self._least_gain = math.log(max(rivals, 10) / luck)

    def best(self, residuals: Residuals, loss: float) -> list[Correction]:
        found = sorted(map(residuals.correction, self._tables), key=lambda each: -each.z)
        surviving = max(round(len(found) * SURVIVING), 2 * self._a_round)
        self._tables = [each.rulers for each in found[:surviving]]
        least_z = math.sqrt(2 * max(self._least_gain, LEAST_GAIN * loss))
        return [each for each in found[: self._a_round] if each.z > least_z]


def _promise(column: EstimatedTable, weight: float) -> float:
    """Strong columns first; one that others have made redundant may still matter in a pair."""
    return math.sqrt(max(column.estimate.gain, 0)) * (weight + 0.3)


def _paired(ranked: list[EstimatedTable], holdout: HoldoutSample) -> list[Ruler]:
    """The first columns, but for those that order the rows as an earlier one does."""
    rulers = [Ruler.coarse(column, holdout) for column in ranked[: 2 * PAIRED_COLUMNS]]
    if len(rulers) < 2:
        return rulers
    codes = np.array([ruler.codes[:: len(holdout.codes) // 2000 + 1] for ruler in rulers], float)
    codes -= codes.mean(axis=1, keepdims=True)
    codes /= np.linalg.norm(codes, axis=1, keepdims=True) + 1e-9
    is_copy = np.tril(np.abs(codes @ codes.T) > COPY_CORRELATION, -1).any(axis=1)
    return [ruler for ruler, copy in zip(rulers, is_copy, strict=True) if not copy][:PAIRED_COLUMNS]
