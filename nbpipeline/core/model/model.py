"""A fitted model: a prior and additive terms. Scores, reasons and explanations all read these."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from nbpipeline.core.model.odds import Odds, softmax
from nbpipeline.core.model.reasons import top_reasons
from nbpipeline.core.model.terms import CurveTerm, TableTerm, WordsTerm
from nbpipeline.core.model.terms.axes import EncodedRows, OddValue
from nbpipeline.core.model.terms.base import Stored, Term, contrast
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.parallel import BLOCK_ROWS, map_rows
from nbpipeline.core.results import Result, TermInfo
from nbpipeline.errors import ConfigError

AnyTerm = TableTerm | CurveTerm | WordsTerm
OddValueCounts = dict[str, dict[OddValue, int]]
Outcome = TypeVar("Outcome")

# Rows x terms x classes held at once by each thread.
_BLOCK_CELLS = 1 << 23


class Scores(NamedTuple):
    """`probability` and `log_odds` are the positive class's, or else the predicted class's."""

    probabilities: Floats
    probability: Floats
    log_odds: Floats
    reasons: Any
    oddities: OddValueCounts


class Explanation(NamedTuple):
    """For each row, prior + contributions = log_odds, of the class in `labels` against the rest."""

    prior: Floats
    names: tuple[str, ...]
    contributions: Floats
    log_odds: Floats
    labels: tuple[str, ...]


class Model(Result):
    """A class's score is its log `prior` plus each term's evidence.

    `decision_weights` say how much each class was raised or lowered by balancing.
    """

    classes: tuple[str, ...]
    positive: str | None
    prior: Stored
    decision_weights: Stored
    terms: tuple[Annotated[AnyTerm, Field(discriminator="kind")], ...]

    @cached_property
    def active_terms(self) -> tuple[AnyTerm, ...]:
        return tuple(term for term in self.terms if term.active)

    def describe(self) -> tuple[TermInfo, ...]:
        """The terms, largest effect first."""
        return tuple(sorted((term.info for term in self.terms), key=lambda info: -info.effect))

    def probabilities(self, table: pa.Table) -> Floats:
        """(rows, classes)."""

        def block(rows: EncodedRows) -> Floats:
            scores = np.tile(contrast(self.prior), (len(rows.table), 1))
            for term in self.active_terms:
                scores += term.contrasts(rows)
            return softmax(scores)

        return np.concatenate(self._by_block(block, table))

    def score(self, table: pa.Table, reasons: int = 3) -> Scores:
        """Each row's scores and strongest reasons, and counts of the values that were odd."""

        def block(rows: EncodedRows) -> Scores:
            odds = self._odds(rows, self.active_terms)
            why = top_reasons(self.active_terms, rows, odds, reasons)
            return Scores(odds.probabilities, odds.probability, odds.log, why, self._oddities(rows))

        probabilities, probability, log_odds, why, oddities = zip(
            *self._by_block(block, table), strict=True
        )
        return Scores(
            np.concatenate(probabilities),
            np.concatenate(probability),
            np.concatenate(log_odds),
            pa.concat_arrays(why),
            sum_odd_values(oddities),
        )

    def explain(self, table: pa.Table, base: Literal["e", "10"] = "e") -> Explanation:
        """Every term's share of each row's log odds, in natural or base-10 logarithms."""
        if str(base) not in ("e", "10"):
            raise ConfigError(f"The base of the logarithms is 'e' or '10', not {base!r}.")
        unit = 1.0 if base == "e" else np.log(10)

        def block(rows: EncodedRows) -> tuple[Floats, Floats, Floats, Integers]:
            odds = self._odds(rows, self.terms)
            return odds.prior / unit, odds.contributions.T / unit, odds.log / unit, odds.subject

        prior, contributions, log_odds, subject = map(
            np.concatenate, zip(*self._by_block(block, table), strict=True)
        )
        labels = tuple(np.array(self.classes, dtype=object)[subject])
        return Explanation(
            prior, tuple(term.name for term in self.terms), contributions, log_odds, labels
        )

    def phrases(self, table: pa.Table) -> list[tuple[str, ...]]:
        """For each row, what each term saw, such as "contract is Month-to-month"."""
        rows, every = EncodedRows(table), np.arange(len(table))
        odds = self._odds(rows, self.terms)
        columns = []
        for term, contributions in zip(self.terms, odds.contributions, strict=True):
            directions = np.where(contributions < 0, -1, 1)[:, None] * odds.directions(every)
            words, positions = term.phrases(rows, every, directions)
            columns.append(words.take(positions).to_pylist())
        return [tuple(column[row] for column in columns) for row in every]

    def steps(self, row: pa.Table) -> list[tuple[str, float]]:
        """What moved one row's log odds from the prior, largest first. A text is split by word."""
        odds = self._odds(EncodedRows(row), self.terms)
        direction = odds.directions(np.arange(1)).ravel()
        steps = []
        for term, words, contribution in zip(
            self.terms, self.phrases(row)[0], odds.contributions[:, 0], strict=True
        ):
            if isinstance(term, WordsTerm) and (text := row[term.column][0].as_py()):
                steps += term.by_word(text, direction)
            else:
                steps.append((words, float(contribution)))
        return sorted((step for step in steps if step[1]), key=lambda step: -abs(step[1]))

    def _odds(self, rows: EncodedRows, terms: tuple[Term, ...]) -> Odds:
        positive = None if self.positive is None else self.classes.index(self.positive)
        return Odds.of(self.prior, terms, rows, positive, self.decision_weights)

    def _by_block(
        self, function: Callable[[EncodedRows], Outcome], table: pa.Table
    ) -> list[Outcome]:
        width = (len(self.active_terms) + 1) * (len(self.classes) - 1)
        block = min(BLOCK_ROWS, max(_BLOCK_CELLS // width, 1024))
        return map_rows(
            lambda start, stop: function(EncodedRows(table[start:stop])), len(table), block
        )

    def _oddities(self, rows: EncodedRows) -> OddValueCounts:
        found: OddValueCounts = {}
        # A column's own term comes before any pair that it is in, and knows more of its levels.
        for term in self.terms:
            if isinstance(term, WordsTerm):
                found[term.column] = {"missing": rows.column(term.column).null_count}
            for axis in term.grid:
                if axis.column not in found:
                    counts = np.bincount(rows.codes(axis), minlength=axis.size)
                    found[axis.column] = axis.oddities(counts)
        return found


def sum_odd_values(parts: Iterable[OddValueCounts]) -> OddValueCounts:
    """Summed over the parts, without the zeros."""
    totals: dict[str, Counter[OddValue]] = defaultdict(Counter)
    for part in parts:
        for column, counts in part.items():
            totals[column] += Counter(counts)
    return {column: dict(counts) for column, counts in totals.items() if counts}
