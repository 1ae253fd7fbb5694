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

    def scores(self, *, refuse: bool = True) -> Iterator[pa.Table]:
        """The accepted rows' scores. After the last, too many bad rows are refused by default."""
        first_pass = TableScoring(self._scorer, self._batches, self._name)._accepted()
        scored = overlapped(self._score, self._accepted())
        yield from self._scorer.within_capacity(scored, first_pass)
        if refuse:
            self.refuse_bad_rows()

    def refuse_bad_rows(self) -> None:
        """Raises a DataError if no row was accepted, or more failed than the tolerance allows."""
        if refusal := suite.check_table(self._scorer.pipeline, self.account, self._findings):
            raise DataError(f"{self._name} was not scored. {refusal}")

    def _score(self, rows: pa.Table) -> pa.Table:
        table, scores = self._scorer.score(rows)
        self.odd_values.append(scores.oddities)
        return table

    def _accepted(self) -> Iterator[pa.Table]:
        pipeline = self._scorer.pipeline
        for batch in self._batches():
            places = np.arange(len(batch)) + self._counts["read"] + 1
            rows = batch.append_column(ROW, pa.array(places)).filter(pc.invert(batch[FILTERED]))
            reasons, findings = suite.check_rows(pipeline, rows, None, on_request=True)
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
