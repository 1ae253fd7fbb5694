"""A day's accepted rows with their labels, and the summary that stands for them from then on."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.checks.suite import check_settings
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary, summary_settings
from nbpipeline.core.summary.groups import copied_rows
from nbpipeline.sources.columns import LABEL, WEIGHT
from nbpipeline.stages.inspection import Inspection
from nbpipeline.stages.joining import LabelJoin
from nbpipeline.stages.overlap import overlapped
from nbpipeline.stages.parts import stored_keys
from nbpipeline.stages.run import Run
from nbpipeline.stages.summaries import kept
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Finding, Revision, TrainingDay
from nbpipeline.store.tables import KEY

ALGORITHM = 1
FOLDS = 5
UNLABELLED_SHARE = 0.1
# A snapshot up to this size is tested on every fold. A larger one's first fold is test enough.
CROSS_VALIDATED_ROWS = 20_000


class _Summarised(Result):
    summaries: tuple[str, ...]
    class_rows: dict[str, int]


def training_settings(run: Run) -> str:
    """The fingerprint of the settings that turn a day's stored content into its summary."""
    pipeline = run.pipeline
    default = pipeline.labels.default if pipeline.labels else None
    return fingerprint(
        ALGORITHM, check_settings(pipeline), summary_settings(pipeline.recipe), default
    )


@dataclass
class LabelledDay:
    """Either revision may hold features and labels both; the other is then None."""

    run: Run
    day: date
    rows: Revision | None
    labels: Revision | None

    @property
    def content(self) -> str:
        return ":".join(one.content if one else "" for one in (self.rows, self.labels))

    def summarised(self, settings: str) -> TrainingDay:
        inputs = fingerprint(settings, self.content)
        return self.run.step(self.day, inputs, TrainingDay, partial(self._summarise, settings))

    def shares(self, settings: str) -> list[Callable[[], object]]:
        if self.run.recall(self.day, fingerprint(settings, self.content), TrainingDay):
            return []
        return [partial(self._keep_part, settings, index) for index in self._features.parts]

    @property
    def read(self) -> int:
        return self._features.revision.read

    def tables(self) -> Iterator[pa.Table]:
        """The rows that a model learns from."""
        return map(self._labelled, self._features.parts)

    @cached_property
    def _inspections(self) -> list[Inspection]:
        return [Inspection(self.run, one) for one in (self.rows, self.labels) if one]

    @property
    def _features(self) -> Inspection:
        return self._inspections[0]

    def _summarise(self, settings: str) -> TrainingDay:
        account, of_rows = self._features.verdict()
        _, of_labels = self._inspections[-1].verdict(labels=True)
        day = TrainingDay(
            day=self.day,
            content=self.content,
            summaries=(),
            class_rows={},
            label_findings=of_labels.findings,
            refusal=of_rows.refusal or of_labels.refusal,
        )
        stray, doubt = self._stray_labels()
        day = day.model_copy(
            update={
                "label_findings": (*day.label_findings, *stray),
                "refusal": day.refusal or doubt,
            }
        )
        if day.refusal:
            return day
        merged: list[Summary] = []
        class_rows: Counter[str] = Counter()
        for summaries, counts in overlapped(partial(self._part, settings), self._features.parts):
            pairs = zip(merged, summaries, strict=False)
            merged = [Summary.merge(pair) for pair in pairs] or summaries
            class_rows.update(counts)
        findings = (*day.label_findings, *self._unlabelled(account.accepted, class_rows.total()))
        stored = dict(self._keep(merged, class_rows))
        return day.model_copy(update={**stored, "label_findings": findings})

    def _stray_labels(self) -> tuple[list[Finding], str | None]:
        """The finding on labels whose id is in no row, and the refusal if they may be misdated."""
        pipeline, store = self.run.pipeline, self.run.store
        if not (pipeline.labels and self.rows and self.labels) or pipeline.filter:
            return [], None
        keys = stored_keys(store, self.labels.parts)
        stray = int(np.isin(keys, stored_keys(store, self.rows.parts), invert=True).sum())
        message = f"{stray:,} of {len(keys):,} labels have an id that no row of the day has"
        findings = [Finding(check="labels match rows", severity="warning", message=message)]
        by_own_time = pipeline.dated and not pipeline.labels.by_day
        if by_own_time and stray > max(1, pipeline.checks.tolerance * len(keys)):
            return findings, (
                f"{message}. In labels, {pipeline.time!r} must be the time of the row. If it is "
                "the time of the label, rename that column, and labels are joined by id alone."
            )
        return findings if stray else [], None

    def _unlabelled(self, rows: int, labelled: int) -> Iterator[Finding]:
        # A snapshot's unlabelled rows are simply the ones to be predicted.
        if self.run.pipeline.dated and labelled < rows * (1 - UNLABELLED_SHARE):
            message = (
                f"{rows - labelled:,} of {rows:,} rows have no label. If labels are still "
                "arriving, the rate will be biased: raise label_delay"
            )
            yield Finding(check="rows have labels", severity="warning", message=message)

    def _part_inputs(self, settings: str, index: int) -> str:
        return fingerprint(settings, self.content, self._features.inputs(index))

    def _part(self, settings: str, index: int) -> tuple[list[Summary], dict[str, int]]:
        store = self.run.store
        if done := self.run.recall(self.day, self._part_inputs(settings, index), _Summarised):
            return [Summary.from_parquet(store.get(f)) for f in done.summaries], done.class_rows
        rows = self._labelled(index)
        counts = pc.value_counts(rows[LABEL]).to_pylist()
        summaries = [self._summary_of(fold) for fold in self._folds(rows)]
        return summaries, {count["values"]: count["counts"] for count in counts}

    def _keep_part(self, settings: str, index: int) -> None:
        inputs = self._part_inputs(settings, index)
        self.run.step(
            self.day, inputs, _Summarised, lambda: self._keep(*self._part(settings, index))
        )

    def _keep(self, summaries: list[Summary], class_rows: dict[str, int]) -> _Summarised:
        files = tuple(kept(self.run, self.day, summary) for summary in summaries)
        return _Summarised(summaries=files, class_rows=dict(sorted(class_rows.items())))

    def _summary_of(self, rows: pa.Table) -> Summary:
        pipeline = self.run.pipeline
        keys = rows[KEY].to_numpy() if pipeline.id else None
        weights = rows[WEIGHT].to_numpy() if WEIGHT in rows.column_names else None
        return Summary.of(rows, rows[LABEL], pipeline.recipe, keys=keys, weights=weights)

    def _folds(self, rows: pa.Table) -> list[pa.Table]:
        if self.run.pipeline.dated:
            return [rows]
        keys = rows[KEY].to_numpy()
        copies = np.zeros(len(keys), np.int64) if self.run.pipeline.id else _nth_copy(keys)
        if copies.any():
            features = rows.select(list(self.run.pipeline.recipe.features))
            copies[copied_rows(features, rows[LABEL], keys)] = 0
        fold = _rehashed(keys, copies) % np.uint64(FOLDS)
        if self.read <= CROSS_VALIDATED_ROWS:
            return [rows.filter(fold == number) for number in range(FOLDS)]
        return [rows.filter(fold == 0), rows.filter(fold != 0)]

    def _labelled(self, index: int) -> pa.Table:
        rows = self._features.accepted(index)
        if self.rows and self.labels:
            rows = self._join.joined(rows, index)
        return rows.filter(rows[LABEL].is_valid()) if rows[LABEL].null_count else rows

    @cached_property
    def _join(self) -> LabelJoin:
        return LabelJoin(self._inspections[1])


def _rehashed(keys: NDArray[np.uint64], salt: NDArray[np.int64]) -> NDArray[np.uint64]:
    return row_keys(pa.table({"key": keys.view(np.int64), "salt": salt}))


def _nth_copy(keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    """0 for a key's first row, 1 for its second... so that equal rows spread over the folds."""
    order = np.argsort(keys)
    ordered, places = keys[order], np.arange(len(keys))
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])[: len(keys)]
    nth = np.zeros(len(keys), np.int64)
    if not is_first.all():
        nth[np.argsort(keys, kind="stable")] = places - np.maximum.accumulate(places * is_first)
    return nth
