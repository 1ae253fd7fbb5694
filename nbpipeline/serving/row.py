"""The short way for one ordinary row, which takes microseconds where a table takes milliseconds.

It decides nothing about an odd row. A plain number or a known level is its own value, any other
cell is typed as in a table, and a row that may fail a check is left to the table's way whole.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from nbpipeline.checks.direct import DirectExpectation
from nbpipeline.checks.rules import rules_on_request
from nbpipeline.config.extras import CARRIED, COST
from nbpipeline.config.pipeline import EXPECTED_SAVING, POINTS, REASON_DATA
from nbpipeline.core.model.decision import decide, expected_saving
from nbpipeline.core.model.row import RowModel, Value
from nbpipeline.core.model.terms import Levels
from nbpipeline.schema.cells import BLANKS, as_category
from nbpipeline.schema.numbers import sentinels
from nbpipeline.serving.frames import GivenRows
from nbpipeline.sources.columns import FILTERED, ID, PROBLEM
from nbpipeline.sources.conversion import ColumnRoles

if TYPE_CHECKING:
    from nbpipeline.serving.version import ServedVersion

Row = Mapping[str, Any]

_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})
# Cells of these types are remembered once typed, unless they are long.
_REMEMBERED = frozenset({str, *_PLAIN_NUMBERS})
_LONGEST_REMEMBERED = 200
_LARGEST_PLAIN = 2**62


class _OddRowError(Exception):
    """The row must go the table's way."""


class RowScorer:
    """For the rows that have exactly these keys."""

    def __init__(self, served: ServedVersion, model: RowModel, keys: tuple[str, ...]) -> None:
        self._served, self._model, self._pipeline = served, model, served.scorer.pipeline
        roles = served.roles(list(keys))
        stored = {name: one for name, (one, _) in roles.features.items() if isinstance(one, str)}
        self._readers = [(name, key, self._reader(name, key)) for name, key in stored.items()]
        self._id = roles.id if isinstance(roles.id, str) else None
        # What needs an expression, or is no feature, is typed as a table of one row.
        self._rest = replace(
            roles,
            features={name: how for name, how in roles.features.items() if name not in stored},
            id=None if self._id else roles.id,
        )
        self._has_rest = bool(self._rest.columns)
        rules = rules_on_request(self._pipeline)
        self._rules = [
            (rule.expectation, next(iter(rule.columns.values())))
            for rule in rules
            if isinstance(rule.expectation, DirectExpectation)
            and (roles.id or ID not in rule.columns.values())
        ]
        costs = {COST + error for error in self._pipeline.decision.cost_expressions}
        direct = all(isinstance(rule.expectation, DirectExpectation) for rule in rules)
        self._usable = direct and not roles.target and costs <= roles.extras.keys()

    def score(self, row: Row) -> dict[str, Any] | None:
        """What `Scorer.score` gives the row, or None if it must go the table's way."""
        if not self._usable:
            return None
        try:
            values = {name: read(row[column]) for name, column, read in self._readers}
            if self._id:
                values[ID] = _plain_id(row[self._id])
            if self._has_rest:
                values |= self._typed(row, self._rest)
            self._check(values)
        except _OddRowError:
            return None
        return self._scores(values)

    def _reader(self, name: str, column: str) -> Callable[[Any], Value]:
        kind = self._pipeline.features[name].type
        roles, missing = ColumnRoles({name: (column, kind)}), self._served.missing

        @lru_cache(maxsize=4096, typed=True)
        def remembered(cell: Any) -> Value:
            return self._typed({column: cell}, roles)[name]

        def other(cell: Any) -> Value:
            if cell is None or (isinstance(cell, float) and math.isnan(cell)):
                return None
            short = type(cell) in _REMEMBERED and len(str(cell)) <= _LONGEST_REMEMBERED
            return (remembered if short else remembered.__wrapped__)(cell)

        if kind == "number":
            blanks = frozenset(sentinels(missing).to_pylist())

            def number(cell: Any) -> Value:
                plain = type(cell) in _PLAIN_NUMBERS and -_LARGEST_PLAIN < cell < _LARGEST_PLAIN
                return float(cell) if plain and cell not in blanks else other(cell)

            return number
        axes = (axis for term in self._model.model.terms for axis in term.grid)
        levels = next(
            (one.levels for one in axes if isinstance(one, Levels) and one.column == name), ()
        )
        tidy = as_category(pa.array(levels, pa.string()), missing).to_pylist()
        known = dict(zip(levels, tidy, strict=True))
        return lambda cell: known[cell] if type(cell) is str and cell in known else other(cell)

    def _typed(self, row: Row, roles: ColumnRoles) -> dict[str, Any]:
        values: dict[str, Any] = self._served.typed(GivenRows.of(row), roles).to_pylist()[0]
        if values.pop(FILTERED) or values.pop(PROBLEM) or (roles.id and values[ID] is None):
            raise _OddRowError
        for name in roles.features:
            if values[name] in (math.inf, -math.inf):
                raise _OddRowError
            if values[name] != values[name]:
                values[name] = None
        return values

    def _check(self, values: Row) -> None:
        for expectation, name in self._rules:
            is_number = name != ID and self._pipeline.features[name].type == "number"
            column = pa.array([values[name]]).cast(pa.float64() if is_number else pa.string())
            if len(expectation.unexpected(column)):
                raise _OddRowError

    def _scores(self, values: Row) -> dict[str, Any]:
        pipeline, scorer = self._pipeline, self._served.scorer
        decision, row = pipeline.decision, [values[name] for name in self._model.columns]
        costs = {
            error: np.array([values[COST + error]], float) for error in decision.cost_expressions
        }
        odds = self._model.odds(row)
        predicted = int(decide(scorer.model, odds.probabilities, decision, costs)[0])
        subject = int(odds.subject[0])
        words, *data = self._model.reasons(row, odds, predicted == subject, pipeline.reasons)
        by_class = scorer.class_columns(odds.probabilities)
        scores = {
            **({pipeline.id or "": values[ID]} if ID in values else {"row": 1}),
            "prediction": scorer.model.classes[predicted],
            "probability": float(odds.probabilities[0, subject]),
            **{name: float(column[0]) for name, column in by_class.items()},
            "log_odds": float(odds.log[0]),
            "reasons": words,
            "model": scorer.version,
            **dict(zip(REASON_DATA, data, strict=True)),
        }
        if card := scorer.model.scorecard:
            scores[POINTS] = card.points(odds.log).tolist()[0]
        if decision.ranks_by_saving:
            saving = float(expected_saving(odds.probability, decision, costs)[0])
            scores[EXPECTED_SAVING] = None if math.isnan(saving) else saving
        return scores | {
            name: values[CARRIED + name] for name in pipeline.carry if CARRIED + name in values
        }


def _plain_id(cell: Any) -> int | str:
    if type(cell) in (int, np.int64) and -_LARGEST_PLAIN < cell < _LARGEST_PLAIN:
        return int(cell)
    tidy = type(cell) is str and cell.isascii() and cell == cell.strip() and cell not in BLANKS
    if tidy and len(cell) <= _LONGEST_REMEMBERED:
        return str(cell)
    raise _OddRowError
