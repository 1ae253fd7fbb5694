"""One model version at work on rows in memory. It never changes, so threads can share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks import suite
from nbpipeline.core.model.model import Part
from nbpipeline.core.model.row import RowModel
from nbpipeline.errors import DataError
from nbpipeline.schema.names import Names, loose
from nbpipeline.schema.spelling import Spelling
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.scoring.tables import TableScoring
from nbpipeline.serving.frames import GivenRows
from nbpipeline.serving.row import RowScorer
from nbpipeline.sources.columns import FILTERED, ID
from nbpipeline.sources.conversion import ColumnRoles, HistorySource, history_keys, typed_rows
from nbpipeline.sources.rows import Rows, StoredConventions
from nbpipeline.sources.scope import Scope, stored_in

NOT_SCORED = "not_scored"
NAME = "The input"


@dataclass(frozen=True)
class ServedVersion:
    """`spelling` is how the pipeline's source writes numbers and dates that come as text.

    `closes_cases` says whether a row with a label gets no place in a top-k decision.
    `history` computes the `history_columns` that rows come without. An exported model has none.
    """

    scorer: Scorer
    spelling: Spelling
    closes_cases: bool
    history_columns: tuple[str, ...] = ()
    history: HistorySource | None = None
    skipped_checks: tuple[str, ...] = ()

    def score(self, given: GivenRows, tolerance: float | None) -> pa.Table:
        """One row for each that is given. One that has no score says why in `NOT_SCORED`."""
        rows = self._typed(given)
        scoring = TableScoring(self._with_tolerance(tolerance), lambda: [rows], NAME)
        scores = pa.concat_tables(scoring.scores(refuse=False))
        if scoring.rejected and tolerance != 1:
            scoring.refuse_bad_rows()
        why = pa.nulls(len(rows), pa.string())
        if len(scores) < len(rows):
            why = self._why_not_scored(rows, scoring.rejected)
            scored = np.asarray(why.is_null())
            scores = scores.take(pa.array(np.cumsum(scored) - 1, mask=~scored))
            names = rows[ID] if ID in rows.column_names else pa.array(np.arange(len(rows)) + 1)
            scores = scores.set_column(0, scores.column_names[0], names)
        return scores.append_column(NOT_SCORED, why)

    def score_row(self, row: Mapping[str, Any], tolerance: float | None) -> dict[str, Any]:
        quick = self._row_scorers(tuple(row))
        if quick and (scores := quick.score(row)):
            scores[NOT_SCORED] = None
        else:
            scores = self.score(GivenRows.of(row), tolerance).to_pylist()[0]
        if self.scorer.pipeline.decision.top_k:
            # Whether a row is among the k highest depends on rows that are not here.
            scores["prediction"] = None
        return scores

    def explain(self, given: GivenRows, base: Literal["e", "10"], by: Part) -> pa.Table:
        rows = self._typed(given)
        reasons = suite.check_rows(self.scorer.pipeline, rows, None, on_request=True).reasons
        if reasons.null_count < len(rows):
            first = pc.index(reasons.is_valid(), True).as_py()
            raise DataError(f"Row {first + 1:,} cannot be explained: {reasons[first]}.")
        found = self.scorer.model.explain(rows, base, by)
        return pa.table([found.prior, *found.contributions.T], ["prior", *found.names])

    def roles(self, names: Sequence[str]) -> ColumnRoles:
        """What each of these columns is to the model. One that is needed and absent is an error."""
        scope = self._scope(names)
        return ColumnRoles.on_request(self.scorer.pipeline, scope, closes_cases=self.closes_cases)

    @property
    def missing(self) -> tuple[str, ...]:
        """The source's words for a missing value."""
        return (*self.scorer.pipeline.source.missing, *self.spelling.missing)

    def typed(self, given: GivenRows, roles: ColumnRoles) -> pa.Table:
        pipeline, columns = self.scorer.pipeline, roles.columns
        lacking = self._lacking(given.names, roles)
        if lacking and not self.history:
            raise DataError(
                f"{NAME} lacks the history columns {', '.join(lacking)}. An exported model has no "
                "events to compute them from, so give them with each row."
            )
        scope = self._scope(given.names) if lacking else None
        columns += history_keys(pipeline, scope) if scope else []
        stored = dict.fromkeys(name for column in columns for name in stored_in(column))
        names = [name for name in stored if name not in lacking]
        spelling = self._spelling_of(names)
        conventions = StoredConventions(NAME, pipeline.source, pipeline.timezone, spelling)
        rows = Rows(conventions, given.batch(names))
        if scope and self.history:
            empty = pa.table({name: pa.nulls(0) for name in lacking})
            rows = rows.with_columns(
                self.history(rows, scope).select(lacking) if len(rows) else empty
            )
        return typed_rows(rows, roles, pipeline.classes)

    def _typed(self, given: GivenRows) -> pa.Table:
        return self.typed(given, self.roles(given.names))

    def _scope(self, names: Sequence[str]) -> Scope:
        have = set(map(loose, names)) if self.history_columns else ()
        computed = [name for name in self.history_columns if loose(name) not in have]
        return Scope(Names([*names, *computed], NAME), self.scorer.pipeline.derive)

    def _lacking(self, names: Sequence[str], roles: ColumnRoles) -> list[str]:
        """The history columns that these roles read, and that are not among the names."""
        read = {name for column in roles.columns for name in stored_in(column)}
        return [name for name in self.history_columns if name in read and name not in names]

    @cached_property
    def _row_scorers(self) -> Callable[[tuple[Any, ...]], RowScorer | None]:
        """One for each set of keys that callers use."""
        model = RowModel(self.scorer.model) if RowModel.takes(self.scorer.model) else None

        @lru_cache(maxsize=16)
        def for_keys(keys: tuple[Any, ...]) -> RowScorer | None:
            named = all(isinstance(key, str) for key in keys)
            whole = named and not self._lacking(keys, self.roles(keys))
            return RowScorer(self, model, keys) if model and whole else None

        return for_keys

    def _spelling_of(self, names: list[str]) -> Spelling:
        """The source's spelling under the caller's names, which may differ in case or spaces."""
        own = self._loose_spelling
        found = {
            key: {name: marks[loose(name)] for name in names if loose(name) in marks}
            for key, marks in own.items()
        }
        return self.spelling.model_copy(update=found)

    @cached_property
    def _loose_spelling(self) -> dict[str, dict[str, str]]:
        listed = {"decimals": self.spelling.decimals, "dates": self.spelling.dates}
        return {
            key: {loose(name): mark for name, mark in marks.items()}
            for key, marks in listed.items()
            if marks
        }

    def _with_tolerance(self, tolerance: float | None) -> Scorer:
        if tolerance is None:
            return self.scorer
        pipeline = self.scorer.pipeline
        checks = pipeline.checks.model_copy(update={"tolerance": tolerance})
        return replace(self.scorer, pipeline=pipeline.model_copy(update={"checks": checks}))

    def _why_not_scored(self, rows: pa.Table, rejected: list[pa.Table]) -> pa.Array:
        why = np.full(len(rows), None, object)
        why[np.asarray(rows[FILTERED])] = f"left out by the filter: {self.scorer.pipeline.filter}"
        for table in rejected:
            why[table["row"].to_numpy() - 1] = table["reason"].to_numpy()
        return pa.array(why, pa.string())
