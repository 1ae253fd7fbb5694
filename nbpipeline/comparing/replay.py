"""One file's predictions for rows that its models did not learn from. Nothing is published."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.core.model.decision import error_costs
from nbpipeline.core.numeric.arrays import Integers
from nbpipeline.days.checked import CheckedDay
from nbpipeline.days.due_quality import with_due_labels
from nbpipeline.days.due_rows import DueRows
from nbpipeline.days.labelled import LabelledDay
from nbpipeline.errors import DataError, NoModelError, NoRowsError
from nbpipeline.lifecycle.backfill import Backfill
from nbpipeline.scoring.extras import row_costs
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.sources.columns import DAY, KEY, LABEL, ROW, WEIGHT
from nbpipeline.store import Store, models
from nbpipeline.store.records import Ingested

PREDICTION, PROBABILITIES = "prediction", "probabilities"
COSTS = ("false_positive", "false_negative")


@dataclass
class Predictions:
    """Scored rows, with classes as positions in the sorted classes, and -1 for no label.

    A row has its `DAY`, `ROW`, `KEY`, `LABEL`, `WEIGHT`, `PREDICTION` and `PROBABILITIES`.
    If the file says what mistakes cost, it also has the two `COSTS`.
    """

    pipeline: ResolvedPipeline
    tables: list[pa.Table] = field(default_factory=list)
    # How many rows each of the models learnt from.
    learnt: list[float] = field(default_factory=list)
    # Why each day that has rows could not be scored.
    skipped: dict[date, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        return sorted(self.pipeline.classes)

    @property
    def training_rows(self) -> float:
        return fmean(self.learnt)

    def add(self, day: date, scorer: Scorer, batches: Callable[[], Iterable[pa.Table]]) -> None:
        """Scores rows that share one decision, such as a day's capacity."""
        known: list[dict[str, object]] = []

        def scored() -> Iterator[pa.Table]:
            for rows in filter(len, batches()):
                table, scores = scorer.score(_without_labels(rows))
                probabilities = np.zeros((len(rows), len(self.classes)))
                probabilities[:, self._codes(pa.array(scorer.model.classes))] = scores.probabilities
                known.append(self._facts(day, rows, probabilities))
                yield table

        for table in scorer.within_capacity(scored(), map(_without_labels, batches())):
            self.tables.append(
                pa.table(known.pop(0) | {PREDICTION: self._codes(table[PREDICTION])})
            )

    def _facts(self, day: date, rows: pa.Table, probabilities: np.ndarray) -> dict[str, object]:
        names, count, decision = rows.column_names, len(rows), self.pipeline.decision
        costs = error_costs(decision, row_costs(decision, rows), count) if decision.costs else ()
        return {
            **{name: np.array(cost, float) for name, cost in zip(COSTS, costs, strict=False)},
            DAY: np.full(count, day.toordinal(), np.int32),
            ROW: rows[ROW],
            KEY: rows[KEY],
            LABEL: self._codes(rows[LABEL] if LABEL in names else pa.nulls(count)),
            WEIGHT: rows[WEIGHT].fill_null(1.0) if WEIGHT in names else np.ones(count),
            PROBABILITIES: pa.FixedSizeListArray.from_arrays(
                probabilities.ravel(), len(self.classes)
            ),
        }

    def _codes(self, labels: pa.Array) -> Integers:
        return np.asarray(
            pc.index_in(labels.cast(pa.string()), pa.array(self.classes)).fill_null(-1)
        )


def _without_labels(rows: pa.Table) -> pa.Table:
    """A row with a label would count as a closed case, which gets no place in a top-k decision."""
    return rows.drop_columns([LABEL]) if LABEL in rows.column_names else rows


def replay(
    file: Pipeline, store: Store, days: list[date], now: datetime, advance: Callable[[], object]
) -> Predictions:
    """Each day as a backfill would score it, with its labels as they are known by now."""
    job = Backfill(file, days, now=now, overwrite=True, store=store)
    job.read_ahead()
    found, labelled = Predictions(job.space.pipeline), job.outcomes()
    for day in days:
        try:
            _add_day(found, job, labelled, day)
        except NoRowsError:
            pass
        except (DataError, NoModelError) as error:
            found.skipped[day] = str(error)
        advance()
    return found


def _add_day(found: Predictions, job: Backfill, labelled: Ingested, day: date) -> None:
    space = job.space
    version = job.model_for(day)
    scorer, revision = space.scorer(version), space.rows.revision(day)
    assert revision
    rows: CheckedDay | DueRows = CheckedDay(space, revision, features=True, labels=False)
    accepted = unlabelled = rows.accepted
    if space.pipeline.label_due:

        def accepted(index: int) -> pa.Table:
            return with_due_labels(space, labelled, day, unlabelled(index))

    elif day in labelled.labels:
        outcomes = LabelledDay.ingested(space, labelled, day)
        if refusal := outcomes.summarised().refusal:
            found.notes.append(f"The labels of {day} are not used. {refusal}")
        else:
            rows, accepted = outcomes.features, outcomes.with_labels
    found.add(
        day, scorer, lambda: (rows.as_seen_by(scorer.pipeline, accepted(n), n) for n in rows.parts)
    )
    found.learnt.append(sum(models.version(space.store, version).class_rows.values()))
    for name in rows.absent:
        found.notes.append(
            f"Some days were stored without {name}, and the source no longer has them."
        )
