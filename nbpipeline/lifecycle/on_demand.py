"""Work outside the nightly run: scoring any table, and gathering rows to compare methods on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks import suite
from nbpipeline.config import Pipeline
from nbpipeline.core.model import OddValueCounts
from nbpipeline.delivery.files import write_table
from nbpipeline.errors import DataError
from nbpipeline.sources import reading
from nbpipeline.sources.columns import DAY, FILTERED, LABEL
from nbpipeline.stages import ingest
from nbpipeline.stages.labelled import LabelledDay
from nbpipeline.stages.overlap import overlapped
from nbpipeline.stages.readings import Reading
from nbpipeline.stages.run import Run
from nbpipeline.stages.scoring import Scorer
from nbpipeline.stages.validate import labelled_days
from nbpipeline.store import Store
from nbpipeline.store.records import Account, Finding
from nbpipeline.store.tables import KEY, ROW


@dataclass
class TableScoring:
    """Scores any table with the live model, under the pipeline's filter and row checks."""

    pipeline: Pipeline
    data: str
    findings: list[Finding] = field(default_factory=list)
    rejected: list[pa.Table] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    oddities: list[OddValueCounts] = field(default_factory=list)

    def write(self, out: Path, quarantine: Path) -> Account:
        scorer = Scorer.live(self.pipeline, Store.open(self.pipeline))
        self.pipeline = scorer.pipeline

        def score(rows: pa.Table) -> pa.Table:
            # Whether the model has seen a row of some other table cannot be known.
            table, scores = scorer.score(rows, np.zeros(len(rows), bool))
            self.oddities.append(scores.oddities)
            return table.drop_columns(["in_sample"])

        first_pass = TableScoring(self.pipeline, self.data)._accepted()
        try:
            write_table(
                scorer.within_capacity(overlapped(score, self._accepted()), first_pass), out
            )
        finally:
            if self.rejected:
                write_table(self.rejected, quarantine)
        return Account(**self.counts)

    def _accepted(self) -> Iterator[pa.Table]:
        for batch in reading.read_table(self.pipeline, self.data):
            places = np.arange(len(batch)) + self.counts["read"] + 1
            rows = batch.append_column(ROW, pa.array(places))
            rows = rows.filter(pc.invert(rows[FILTERED])).drop_columns([FILTERED])
            checked = suite.check_rows(self.pipeline, rows.drop_columns([ROW]), None)
            good = rows
            if checked.reasons.null_count < len(rows):
                good = rows.filter(checked.reasons.is_null())
                rejected = pa.table({"row": rows[ROW], "reason": checked.reasons})
                self.rejected.append(rejected.filter(checked.reasons.is_valid()))
            self.findings += checked.findings
            self.counts.update(
                read=len(batch),
                accepted=len(good),
                filtered=len(batch) - len(rows),
                quarantined=len(rows) - len(good),
            )
            yield good
        # Expectations about a whole day do not bind a table that is not one.
        checks = self.pipeline.checks.model_copy(update={"expectations": (), "min_rows": 1})
        lenient = self.pipeline.model_copy(update={"checks": checks})
        account = Account(**self.counts)
        verdict = suite.check_day(lenient, account, self.findings, None, lambda columns: iter(()))
        if verdict.refusal:
            raise DataError(f"{self.data} was not scored. {verdict.refusal}")


def labelled_rows(run: Run, most: int) -> pa.Table:
    """About `most` of the rows that tonight's model would learn from, evenly by hash, with DAY."""
    days = _labelled_days(run)
    share = min(1.0, most / max(1, sum(day.read for day in days)))
    tables = []
    for day in days:
        for rows in day.tables():
            kept = rows.filter(rows[KEY].to_numpy() / 2.0**64 <= share)
            kept = kept.set_column(
                kept.schema.get_field_index(LABEL), LABEL, kept[LABEL].cast(pa.string())
            )
            tables.append(kept.append_column(DAY, pa.repeat(day.day.toordinal(), len(kept))))
    if not sum(map(len, tables)):
        raise DataError(f"{run.pipeline.name} has no labelled rows up to {run.day} to compare on.")
    return pa.concat_tables(tables)


def _labelled_days(run: Run) -> list[LabelledDay]:
    if run.pipeline.dated:
        run.scores = False
        run.record = run.record.model_copy(update={"ingested": ingest.ingest(run)})
        return list(labelled_days(run))
    # The snapshot is read and not committed, since that would make its published scores stale.
    rows = Reading.of_rows(run).read([run.day]).get(run.day)
    if not run.pipeline.labels:
        return [LabelledDay(run, run.day, rows, None)] if rows else []
    labels = Reading.of_labels(run).read([run.day]).get(run.day)
    return [LabelledDay(run, run.day, rows, labels)] if rows and labels else []
