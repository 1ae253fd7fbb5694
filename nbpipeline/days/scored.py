"""Scoring a stored day into one Parquet file, measuring its drift on the way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.extras import CARRIED
from nbpipeline.core.diagnostics.drift import DriftCounts, DriftReference
from nbpipeline.core.diagnostics.estimation import QualityEstimator
from nbpipeline.core.model import OddValueCounts, sum_odd_values
from nbpipeline.core.numeric.arrays import Keys, Mask, unique_keys
from nbpipeline.core.results import Drift, Result
from nbpipeline.days.checked import CheckedDay, lacking, lacking_extras
from nbpipeline.days.history import DayHistory
from nbpipeline.days.joining import LabelJoin
from nbpipeline.days.parts import each_part
from nbpipeline.days.workload import Workload, with_unpublished
from nbpipeline.days.workspace import Workspace
from nbpipeline.scoring.scorer import REPETITIVE, Scorer
from nbpipeline.sources.columns import DUE, FILTERED, KEY, LABEL
from nbpipeline.store import fingerprint, models
from nbpipeline.store.history import restatements
from nbpipeline.store.records import Mode, ModelVersion, Publication, Revision
from nbpipeline.store.revisions import LABELS, ROWS
from nbpipeline.store.steps import code_fingerprint
from nbpipeline.store.tables import common_schema, get_table, put_stream, put_table

# A year of records is read for one page, so each keeps only so many columns that did not alert.
CALM_COLUMNS = 40


class PartMeasures(Result):
    drift: DriftCounts
    odd_values: OddValueCounts


class ScoredPart(Result):
    file: str
    measures: PartMeasures


@dataclass(frozen=True)
class ScoredDay:
    """The pipeline file says which rows are scored. The model version says how."""

    space: Workspace
    revision: Revision
    model: str

    @cached_property
    def fingerprint(self) -> str:
        pipeline = self.space.pipeline
        inputs = self.revision.content, self._absent, self.space.checking, pipeline.reasons
        closed = pipeline.labels and not pipeline.dated and self.space.labels.revision(self._day)
        extras = pipeline.carry, pipeline.segments, self._absent_extras
        histories = filter(None, (self._rows.history(pipeline), self._history))
        events = [history.fingerprint for history in histories], self._restatements
        return fingerprint(
            code_fingerprint(), self.model, inputs, extras, events, closed and closed.content
        )

    def shares(self) -> list[Callable[[], object]]:
        return [partial(self._keep_part, index) for index in self._rows.parts]

    def write(self, mode: Mode) -> Publication:
        measures: list[PartMeasures] = []
        predictions: Counter[str] = Counter()
        totals: dict[str, float] = defaultdict(float)
        estimator = QualityEstimator(self._scorer.pipeline.classes, self._scorer.model.positive)
        workload = Workload(self._scorer)

        def scored() -> Iterator[pa.Table]:
            for table, measured in each_part(self.space, self._part, self._rows.parts):
                measures.append(measured)
                yield table

        def tallied() -> Iterator[pa.Table]:
            cases = map(self._cases, self._rows.parts)
            for table in map(workload.take, self._scorer.within_capacity(scored(), cases)):
                counts = pc.value_counts(table["prediction"]).to_pylist()
                predictions.update({count["values"]: count["counts"] for count in counts})
                for column in ("probability", "in_sample"):
                    totals[column] += pc.sum(table[column], min_count=0).as_py()
                if len(table):
                    estimator.add(table)
                    yield table

        file = put_stream(self.space.store, self._day, tallied(), REPETITIVE)
        drift = self._reference.measure(DriftCounts.merge([one.drift for one in measures]))
        return Publication(
            day=self._day,
            mode=mode,
            fingerprint=self.fingerprint,
            model=self.model,
            rows_content=self.revision.content,
            file=file,
            rows=predictions.total(),
            in_sample=int(totals["in_sample"]),
            predictions=dict(sorted(predictions.items())),
            mean_probability=totals["probability"] / predictions.total(),
            drift=_notable(drift),
            oddities=sum_odd_values(one.odd_values for one in measures),
            absent=self._absent,
            history=tuple(self._history.file_of(self.revision, n) for n in self._rows.parts)
            if self._history
            else (),
            looks_back_to=self._looks_back_to,
            restatements=self._restatements,
            lowest_flagged=estimator.lowest_flagged,
            estimate=estimator.estimate() if self._version.calibrated else None,
            absent_extras=self._absent_extras,
            segments=workload.segments(),
            expected_saving=workload.expected_saving,
            unknown_costs=workload.unknown_costs,
        )

    @property
    def _day(self) -> date:
        return self.revision.day

    @cached_property
    def _rows(self) -> CheckedDay:
        return CheckedDay(self.space, self.revision, True, self.space.labels_in_rows)

    @cached_property
    def _version(self) -> ModelVersion:
        return models.version(self.space.store, self.model)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.space.scorer(self.model)

    @cached_property
    def _absent(self) -> tuple[str, ...]:
        absent = lacking(self.revision, self._trained, features=True, labels=False)
        absent += self._history.absent if self._history else []
        return tuple(name for name in dict.fromkeys(absent) if name in self._trained.features)

    @cached_property
    def _trained(self) -> ResolvedPipeline:
        return self.space.pipeline.as_trained(self._version.settings)

    @cached_property
    def _history(self) -> DayHistory | None:
        return self._rows.history(self._trained)

    @cached_property
    def _looks_back_to(self) -> date | None:
        trained = self._trained
        if not (trained.aggregates or trained.label_due):
            return None
        days = [one.days for one in trained.history.values()]
        if trained.label_due or None in days:
            return date.min
        longest = max([trained.source.last or 0, *filter(None, days)]) + trained.label_delay + 1
        return min([self._day, *self._version.learnt]) - timedelta(days=longest)

    @cached_property
    def _restatements(self) -> str:
        first = self._looks_back_to
        return restatements(self.space.store, first, self._day) if first else ""

    @cached_property
    def _absent_extras(self) -> tuple[str, ...]:
        return tuple(lacking_extras(self.revision, self._trained))

    @cached_property
    def _carried_types(self) -> dict[str, pa.DataType]:
        """One type for each carried column, though the day's files may disagree on it."""
        names = [CARRIED + name for name in self.space.pipeline.carry]
        parts = self._rows.parts if names and len(self._rows.parts) > 1 else ()
        schema = common_schema(self._seen(index).select(names).schema for index in parts)
        return dict(zip(schema.names, schema.types, strict=True))

    @cached_property
    def _reference(self) -> DriftReference:
        return self.space.store.load(self._version.drift_reference, DriftReference.from_json)

    def _inputs(self, index: int) -> str:
        return fingerprint(self.fingerprint, self._rows.fingerprint, index)

    def _features(self, index: int) -> pa.Table:
        rows = self._seen(index)
        for name, kind in self._carried_types.items():
            rows = rows.set_column(rows.column_names.index(name), name, rows[name].cast(kind))
        return rows

    def _seen(self, index: int) -> pa.Table:
        return self._rows.as_seen_by(self._scorer.pipeline, self._rows.accepted(index), index)

    def _cases(self, index: int) -> pa.Table:
        """A part's rows, with a `LABEL` for those whose outcome is known already."""
        rows = self._features(index)
        return self._listed.joined(rows, index) if self._listed else rows

    @cached_property
    def _listed(self) -> LabelJoin | None:
        pipeline = self.space.pipeline
        labels = pipeline.labels and not pipeline.dated and self.space.labels.revision(self._day)
        if not labels:
            return None
        return LabelJoin(CheckedDay(self.space, labels, False, True), with_default=False)

    def _part(self, index: int) -> tuple[pa.Table, PartMeasures]:
        store = self.space.store
        if done := store.steps.find(self._day, self._inputs(index), ScoredPart):
            return get_table(store, done.file), done.measures
        rows = self._features(index)
        table, scores = self._scorer.score(rows)
        table = table.append_column("in_sample", pa.array(self._in_sample(rows)))
        drift = self._reference.count(rows, scores.log_odds)
        return with_unpublished(table, rows), PartMeasures(drift=drift, odd_values=scores.oddities)

    def _keep_part(self, index: int) -> None:
        def work() -> ScoredPart:
            table, measures = self._part(index)
            return ScoredPart(file=put_table(self.space.store, self._day, table), measures=measures)

        self.space.store.steps.compute(self._day, self._inputs(index), ScoredPart, work)

    def _in_sample(self, rows: pa.Table) -> Mask:
        if DUE in rows.column_names:
            due = np.maximum(np.asarray(rows[DUE]), np.datetime64(self._day))
            return np.isin(due, np.array(list(self._version.learnt), "datetime64[D]"))
        same_snapshot = f"{self.revision.content}:" in self._version.learnt.values()
        if same_snapshot and LABEL in rows.column_names:
            return np.asarray(rows[LABEL].is_valid())
        learnt = self._learnt_keys
        return np.ones(len(rows), bool) if learnt is None else np.isin(rows[KEY], learnt)

    @cached_property
    def _learnt_keys(self) -> Keys | None:
        """The rows that the model learnt from, of this day or of the snapshot that it saw.

        None where they can no longer be told. All rows then count as seen, which errs safely.
        """
        pipeline, version, store = self.space.pipeline, self._version, self.space.store
        day = self._day if pipeline.dated else max(version.learnt)
        if day not in version.learnt:
            return np.empty(0, np.uint64)
        rows, labels, *_ = version.learnt[day].split(":")
        # With a default label, every row had one.
        all_rows = bool(pipeline.labels and pipeline.labels.default is not None)
        log, content = (LABELS, labels) if labels and not all_rows else (ROWS, rows)
        found = [one for one in log.every(store, day) if one.content == content]
        if not found or version.settings.get("id") != pipeline.id:
            return None
        if not pipeline.id and lacking(found[-1], pipeline, features=True, labels=False):
            return None
        keys = [np.empty(0, np.uint64)]
        for index in range(len(found[-1].parts)):
            part = CheckedDay(self.space, found[-1], features=not pipeline.id, labels=True).typed(
                index
            )
            learnt = pc.and_not(pc.or_(part[LABEL].is_valid(), all_rows), part[FILTERED])
            keys.append(np.asarray(part[KEY].filter(learnt)))
        return unique_keys(np.concatenate(keys))


def _notable(worst_first: tuple[Drift, ...]) -> tuple[Drift, ...]:
    ranked = enumerate(worst_first)
    return tuple(one for rank, one in ranked if rank < CALM_COLUMNS or one.alert or not one.column)
