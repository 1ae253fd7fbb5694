"""A fitted model: a prior and additive terms. Scores, reasons and explanations all read these."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
from pydantic import Field

from nbpipeline.core.model.decision import decide
from nbpipeline.core.model.odds import Odds, softmax
from nbpipeline.core.model.reasons import column_phrases, top_reasons
from nbpipeline.core.model.scorecard import Scorecard
from nbpipeline.core.model.terms import CurveTerm, TableTerm, WordsTerm
from nbpipeline.core.model.terms.axes import EncodedRows, OddValue
from nbpipeline.core.model.terms.base import Term, contrast
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.parallel import BLOCK_ROWS, map_rows
from nbpipeline.core.numeric.stored import Stored
from nbpipeline.core.results import Result, TermInfo
from nbpipeline.core.settings import Decision, Wording
from nbpipeline.errors import ConfigError

AnyTerm = TableTerm | CurveTerm | WordsTerm
OddValueCounts = dict[str, dict[OddValue, int]]
Part = Literal["term", "column"]

# Rows x terms x classes held at once by each thread.
_BLOCK_CELLS = 1 << 22


class Scores(NamedTuple):
    """`probability` and `log_odds` are the positive class's, or else the predicted class's.

    `predicted` has positions in the model's classes. The three reason columns have a list for each
    row: the words, the codes, and the contributions to `log_odds`.
    """

    probabilities: Floats
    probability: Floats
    log_odds: Floats
    predicted: Integers
    reasons: Any
    reason_codes: Any
    reason_contributions: Any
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
    wording: dict[str, Wording] = Field(default_factory=dict)
    # The same terms as whole points, if the scorecard method fitted them.
    scorecard: Scorecard | None = None

    @cached_property
    def active_terms(self) -> tuple[AnyTerm, ...]:
        return tuple(term for term in self.terms if term.active)

    def describe(self) -> tuple[TermInfo, ...]:
        """The terms, largest effect first."""
        return tuple(sorted((term.info for term in self.terms), key=lambda info: -info.effect))

    def probabilities(self, table: pa.Table) -> Floats:
        """Return the (rows, classes) probabilities."""
        probabilities = np.empty((len(table), len(self.classes)))

        def block(rows: EncodedRows, at: slice) -> None:
            probabilities[at] = softmax(self._scores(rows))

        self._by_block(block, table)
        return probabilities

    def score(self, table: pa.Table, reasons: int = 3, predicted: Integers | None = None) -> Scores:
        """Score each row, give the reasons for its prediction, and count the odd values.

        `predicted` is what `decide` gave for these rows. By default it follows the balance.
        """

        def block(rows: EncodedRows, at: slice) -> Scores:
            odds = self._odds(rows, "column" if reasons else None)
            chosen = (
                decide(self, odds.probabilities, Decision()) if predicted is None else predicted[at]
            )
            terms = self._column_terms if reasons else {}
            why = top_reasons(terms, self.wording, rows, odds, chosen == odds.subject, reasons)
            return Scores(
                odds.probabilities,
                odds.probability,
                odds.log,
                chosen,
                *why,
                self._oddities(rows),
            )

        fields = list(zip(*self._by_block(block, table), strict=True))
        joined = *map(np.concatenate, fields[:4]), *map(pa.chunked_array, fields[4:-1])
        return Scores._make([*joined, sum_odd_values(fields[-1])])

    def explain(
        self, table: pa.Table, base: Literal["e", "10"] = "e", by: Part = "term"
    ) -> Explanation:
        """Split each row's log odds among the terms or the columns, in logarithms to this base.

        By column, a term over several columns gives each of them an equal share.
        """
        if str(base) not in ("e", "10"):
            raise ConfigError(f"The base of the logarithms is 'e' or '10', not {base!r}.")
        if by not in get_args(Part):
            raise ConfigError(f"An explanation is by 'term' or by 'column', not by {by!r}.")
        unit = 1.0 if base == "e" else np.log(10)

        def block(rows: EncodedRows, _: slice) -> tuple[Floats, Floats, Floats, Integers]:
            odds = self._odds(rows, by)
            return odds.prior / unit, odds.contributions.T / unit, odds.log / unit, odds.subject

        prior, contributions, log_odds, subject = map(
            np.concatenate, zip(*self._by_block(block, table), strict=True)
        )
        names = self._column_terms if by == "column" else (term.name for term in self.terms)
        labels = tuple(np.array(self.classes, dtype=object)[subject])
        return Explanation(prior, _distinct(names), contributions, log_odds, labels)

    def steps(self, row: pa.Table) -> list[tuple[str, float]]:
        """Return what each column added to one row's log odds, largest first. Text is by word."""
        rows, terms = EncodedRows(row), self._column_terms
        odds, steps = self._odds(rows, "column"), []
        said = column_phrases(terms, self.wording, rows, odds)
        for term, words, part in zip(terms.values(), said, odds.contributions[:, 0], strict=True):
            if isinstance(term, WordsTerm) and (text := row[term.column][0].as_py()):
                label = self.wording.get(term.column, Wording()).label or term.column
                by_word = term.by_word(text, odds.directions(np.arange(1)).ravel())
                steps += [(f"{label}: {word}", each) for word, each in by_word]
            else:
                steps.append((words, float(part)))
        return sorted((step for step in steps if step[1]), key=lambda step: -abs(step[1]))

    @cached_property
    def _column_terms(self) -> dict[str, Term]:
        """The first term that reads each column, which is its own unless it is in a joint."""
        terms: dict[str, Term] = {}
        for term in self.terms:
            terms |= {name: term for name in term.columns if name not in terms}
        return terms

    def _scores(self, rows: EncodedRows) -> Floats:
        scores = np.tile(contrast(self.prior), (len(rows.table), 1))
        for term in self.active_terms:
            term.add_to(scores, rows)
        return scores

    def _odds(self, rows: EncodedRows, by: Part | None) -> Odds:
        places = {name: at for at, name in enumerate(self._column_terms)}
        scores = np.tile(contrast(self.prior), (len(rows.table), 1)) if by else self._scores(rows)
        parts = {"term": len(self.terms), "column": len(places), None: 0}[by]
        evidence = np.zeros((parts, *scores.shape))
        for at, term in enumerate(self.terms):
            if by and term.active:
                scores += (own := term.contrasts(rows))
                owners = [at] if by == "term" else [places[name] for name in term.columns]
                share = own / len(owners)
                for owner in owners:
                    evidence[owner] += share
        positive = None if self.positive is None else self.classes.index(self.positive)
        return Odds.of(self.prior, scores, evidence, positive, self.decision_weights)

    def _by_block[Outcome](
        self, function: Callable[[EncodedRows, slice], Outcome], table: pa.Table
    ) -> list[Outcome]:
        width = (len(self.terms) + 1) * (len(self.classes) - 1)
        block = min(BLOCK_ROWS, max(_BLOCK_CELLS // width, 1024))
        return map_rows(
            lambda a, b: function(EncodedRows(table[a:b]), slice(a, b)), len(table), block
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


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Number the names that repeat an earlier one, or that would be mistaken for the prior."""
    given, taken = list(names), {"prior": None}
    for name in given:
        numbered = (f"{name} ({number})" for number in count(2))
        free = (each for each in numbered if each not in taken and each not in given)
        taken[next(free) if name in taken else name] = None
    return tuple(taken)[1:]


def sum_odd_values(parts: Iterable[OddValueCounts]) -> OddValueCounts:
    """Summed over the parts, without the zeros."""
    totals: dict[str, Counter[OddValue]] = defaultdict(Counter)
    for part in parts:
        for column, counts in part.items():
            totals[column] += Counter(counts)
    return {column: dict(counts) for column, counts in totals.items() if counts}
