"""Scoring a table that is not one of the pipeline's days."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks import suite
from nbpipeline.checks.results import Account, Finding
from nbpipeline.core.model import OddValueCounts
from nbpipeline.core.numeric.overlap import overlapped
from nbpipeline.errors import DataError
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.sources.columns import FILTERED, ROW


class TableScoring:
    """Applies the pipeline's filter and row checks, and keeps count of where each row went.

    `batches` gives the table's typed rows. A top-k decision calls it twice.
    """

    def __init__(
        self, scorer: Scorer, batches: Callable[[], Iterable[pa.Table]], name: str
    ) -> None:
        self._scorer, self._batches, self._name = scorer, batches, name
        self._findings: list[Finding] = []
        self._counts: Counter[str] = Counter()
        # The number of each row that failed a check, with the reason.
        self.rejected: list[pa.Table] = []
        self.odd_values: list[OddValueCounts] = []

    @property
    def account(self) -> Account:
        return Account(**self._counts)

    def scores(self) -> Iterator[pa.Table]:
        """The accepted rows' scores. After the last, too many bad rows raise a DataError."""
        first_pass = TableScoring(self._scorer, self._batches, self._name)._accepted()
        return self._scorer.within_capacity(overlapped(self._score, self._accepted()), first_pass)

    def _score(self, rows: pa.Table) -> pa.Table:
        table, scores = self._scorer.score(rows)
        self.odd_values.append(scores.oddities)
        return table

    def _accepted(self) -> Iterator[pa.Table]:
        pipeline = self._scorer.pipeline
        for batch in self._batches():
            places = np.arange(len(batch)) + self._counts["read"] + 1
            rows = batch.append_column(ROW, pa.array(places)).filter(pc.invert(batch[FILTERED]))
            reasons, findings = suite.check_rows(pipeline, rows, None)
            good = rows
            if reasons.null_count < len(rows):
                good = rows.filter(reasons.is_null())
                rejected = pa.table({"row": rows[ROW], "reason": reasons})
                self.rejected.append(rejected.filter(reasons.is_valid()))
            self._findings += findings
            self._counts.update(
                read=len(batch),
                accepted=len(good),
                filtered=len(batch) - len(rows),
                quarantined=len(rows) - len(good),
            )
            yield good
        # Expectations about a whole day do not bind a table that is not one.
        checks = pipeline.checks.model_copy(update={"expectations": (), "min_rows": 1})
        lenient = pipeline.model_copy(update={"checks": checks})
        verdict = suite.check_day(lenient, self.account, self._findings, None, lambda _: iter(()))
        if verdict.refusal:
            raise DataError(f"{self._name} was not scored. {verdict.refusal}")
