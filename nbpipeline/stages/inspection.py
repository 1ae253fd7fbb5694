"""Checking a stored day part by part, and streaming the rows that passed."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.checks import suite
from nbpipeline.core.results import Result
from nbpipeline.stages.overlap import overlapped
from nbpipeline.stages.run import Run
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Account, Finding, Part, Revision
from nbpipeline.store.tables import KEY, ROW, get_part, get_table, numbered_parts, put_table

ALGORITHM = 1
REASON = "__reason"
# Great Expectations keeps the batch in shared state.
_ONE_CHECK_AT_A_TIME = Lock()


class Inspected(Result):
    quarantine: str | None
    quarantined: int
    findings: tuple[Finding, ...]


@dataclass
class Inspection:
    run: Run
    revision: Revision

    @property
    def parts(self) -> range:
        return range(len(self.revision.parts))

    def inputs(self, index: int) -> str:
        """The fingerprint of what decides which of a part's rows are accepted."""
        part, before = self._numbered[index]
        settings = suite.check_settings(self.run.pipeline)
        return fingerprint(ALGORITHM, part.file, before, self.revision.repeated_ids, settings)

    def inspect(self, index: int) -> Inspected:
        work = partial(self._check, index)
        return self.run.step(self.revision.day, self.inputs(index), Inspected, work)

    def rows(self, index: int) -> pa.Table:
        return get_part(self.run.store, *self._numbered[index])

    def quarantined(self, index: int) -> pa.Table | None:
        file = self.inspect(index).quarantine
        return get_table(self.run.store, file) if file else None

    def passed(self, index: int, rows: pa.Table) -> pa.ChunkedArray | None:
        """Which of the part's rows were accepted; None for all."""
        rejected = self.quarantined(index)
        return None if rejected is None else pc.invert(pc.is_in(rows[ROW], rejected[ROW]))

    def accepted(self, index: int) -> pa.Table:
        rows = self.rows(index)
        passed = self.passed(index, rows)
        return rows if passed is None else rows.filter(passed)

    def verdict(
        self, usual_rows: float | None = None, *, labels: bool = False
    ) -> tuple[Account, suite.Verdict]:
        inspected = list(overlapped(self.inspect, self.parts))
        filtered = sum(part.filtered for part in self.revision.parts)
        quarantined = sum(part.quarantined for part in inspected)
        account = Account(
            read=self.revision.read,
            accepted=self.revision.read - filtered - quarantined,
            filtered=filtered,
            quarantined=quarantined,
        )
        findings = [finding for part in inspected for finding in part.findings]
        pipeline = self.run.pipeline
        return account, suite.check_day(
            pipeline, account, findings, usual_rows, self._whole, labels=labels
        )

    def shares(self) -> list[Callable[[], object]]:
        return [partial(self.inspect, index) for index in self.parts]

    @cached_property
    def _numbered(self) -> list[tuple[Part, int]]:
        return numbered_parts(self.revision)

    @cached_property
    def _repeated(self) -> NDArray[np.uint64] | None:
        file = self.revision.repeated_ids
        return get_table(self.run.store, file)[KEY].to_numpy() if file else None

    def _whole(self, columns: list[str]) -> Iterator[pa.Table]:
        return (self.accepted(index).select(columns) for index in self.parts)

    def _check(self, index: int) -> Inspected:
        rows = self.rows(index)
        repeated = None if self._repeated is None else np.isin(rows[KEY], self._repeated)
        with _ONE_CHECK_AT_A_TIME:
            checked = suite.check_rows(self.run.pipeline, rows.drop_columns([ROW, KEY]), repeated)
            # Its engine leaves the batch in reference cycles, which would pile up.
            gc.collect(0)
        quarantined, file = len(rows) - checked.reasons.null_count, None
        if quarantined:
            rejected = rows.append_column(REASON, checked.reasons).filter(
                checked.reasons.is_valid()
            )
            file = put_table(self.run.store, self.revision.day, rejected)
        return Inspected(quarantine=file, quarantined=quarantined, findings=checked.findings)
