"""Scoring a stored day into one Parquet file, measuring its drift on the way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.checks.suite import check_settings
from nbpipeline.core.diagnostics.drift import DriftCounts, DriftReference
from nbpipeline.core.model import OddValueCounts, sum_odd_values
from nbpipeline.core.results import Drift, Result
from nbpipeline.sources.columns import LABEL
from nbpipeline.stages.inspection import Inspection
from nbpipeline.stages.overlap import overlapped
from nbpipeline.stages.run import Run
from nbpipeline.stages.scoring import REPETITIVE, Scorer
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Publication, Revision
from nbpipeline.store.revisions import LABELS, ROWS
from nbpipeline.store.tables import KEY, get_table, put_stream, put_table

ALGORITHM = 1
# A year of records is read for one page, so each keeps only so many columns that did not alert.
CALM_COLUMNS = 40


class _Measures(Result):
    drift: DriftCounts
    oddities: OddValueCounts


class _ScoredPart(Result):
    file: str
    measures: _Measures


@dataclass
class ScoredDay:
    run: Run
    scorer: Scorer
    revision: Revision

    @cached_property
    def fingerprint(self) -> str:
        pipeline = self.run.pipeline
        settings = check_settings(pipeline), pipeline.decision, pipeline.reasons, pipeline.classes
        return fingerprint(ALGORITHM, self.revision.content, self.scorer.version.version, settings)

    def shares(self) -> list[Callable[[], object]]:
        return [partial(self._keep_part, index) for index in self._rows.parts]

    def write(self) -> Publication:
        measures: list[_Measures] = []
        predictions: Counter[str] = Counter()
        totals: dict[str, float] = defaultdict(float)

        def scored() -> Iterator[pa.Table]:
            for table, measured in overlapped(self._part, self._rows.parts):
                measures.append(measured)
                yield table

        def tallied() -> Iterator[pa.Table]:
            rows = map(self._rows.accepted, self._rows.parts)
            for table in self.scorer.within_capacity(scored(), rows):
                counts = pc.value_counts(table["prediction"]).to_pylist()
                predictions.update({count["values"]: count["counts"] for count in counts})
                for column in ("probability", "in_sample"):
                    totals[column] += pc.sum(table[column], min_count=0).as_py()
                if len(table):
                    yield table

        file = put_stream(self.run.store, self.revision.day, tallied(), REPETITIVE)
        return Publication(
            day=self.revision.day,
            mode=self.run.mode,
            fingerprint=self.fingerprint,
            model=self.scorer.version.version,
            rows_content=self.revision.content,
            file=file,
            rows=predictions.total(),
            in_sample=int(totals["in_sample"]),
            predictions=dict(sorted(predictions.items())),
            mean_probability=totals["probability"] / predictions.total(),
            drift=_notable(
                self._reference.measure(DriftCounts.merge([one.drift for one in measures]))
            ),
            oddities=sum_odd_values(one.oddities for one in measures),
        )

    @cached_property
    def _rows(self) -> Inspection:
        return Inspection(self.run, self.revision)

    @cached_property
    def _reference(self) -> DriftReference:
        return self.run.store.load(self.scorer.version.drift_reference, DriftReference.from_json)

    def _inputs(self, index: int) -> str:
        return fingerprint(self.fingerprint, self._rows.inputs(index))

    def _part(self, index: int) -> tuple[pa.Table, _Measures]:
        if done := self.run.recall(self.revision.day, self._inputs(index), _ScoredPart):
            return get_table(self.run.store, done.file), done.measures
        rows = self._rows.accepted(index)
        table, scores = self.scorer.score(rows, self._in_sample(rows))
        drift = self._reference.count(rows, scores.log_odds)
        return table, _Measures(drift=drift, oddities=scores.oddities)

    def _keep_part(self, index: int) -> None:
        def work() -> _ScoredPart:
            table, measures = self._part(index)
            file = put_table(self.run.store, self.revision.day, table)
            return _ScoredPart(file=file, measures=measures)

        self.run.step(self.revision.day, self._inputs(index), _ScoredPart, work)

    def _in_sample(self, rows: pa.Table) -> NDArray[np.bool_]:
        if f"{self.revision.content}:" in self.scorer.version.learnt.values():
            return np.asarray(rows[LABEL].is_valid())
        learnt, keys = self._learnt_keys, rows[KEY].to_numpy()
        if learnt is None or not len(learnt):
            return np.full(len(rows), learnt is None)
        return np.asarray(learnt[np.searchsorted(learnt, keys) % len(learnt)] == keys)

    @cached_property
    def _learnt_keys(self) -> NDArray[np.uint64] | None:
        """The rows that the model learnt from, of this day or of the snapshot that it saw.

        None where they can no longer be told; all rows then count as seen, which errs safely.
        """
        pipeline, version, store = self.run.pipeline, self.scorer.version, self.run.store
        day = self.revision.day if pipeline.dated else max(version.learnt)
        if day not in version.learnt:
            return np.empty(0, np.uint64)
        rows, labels = version.learnt[day].split(":")
        # With a default label, every row had one.
        defaulted = pipeline.labels and pipeline.labels.default is not None
        log, content = (LABELS, labels) if labels and not defaulted else (ROWS, rows)
        found = [one for one in log.every(store, day) if one.content == content]
        keyed = version.settings.get("id") or list(version.settings["features"])
        if not found or keyed != (pipeline.id or list(pipeline.features or ())):
            return None
        tables = (get_table(store, part.file, [KEY, LABEL]) for part in found[-1].parts)
        return np.sort(np.concatenate([table.drop_null()[KEY].to_numpy() for table in tables]))


def _notable(worst_first: tuple[Drift, ...]) -> tuple[Drift, ...]:
    ranked = enumerate(worst_first)
    return tuple(one for rank, one in ranked if rank < CALM_COLUMNS or one.alert or not one.column)
