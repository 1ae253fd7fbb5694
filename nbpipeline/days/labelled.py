"""A day's accepted rows with their labels, and the summary that stands for them from then on."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks.results import Finding
from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.numeric.arrays import unique_keys
from nbpipeline.core.numeric.folds import hash_folds
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary, WeightedSample, summary_settings
from nbpipeline.core.summary.groups import copied_rows
from nbpipeline.days import summaries
from nbpipeline.days.checked import CheckedDay
from nbpipeline.days.due_rows import DueRows
from nbpipeline.days.joining import LabelJoin
from nbpipeline.days.parts import each_part
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.scoring.extras import measured_columns
from nbpipeline.sources.columns import KEY, LABEL, ROW, WEIGHT
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Ingested, Revision, TrainingDay

FOLDS = 5
# A snapshot up to this size is tested on every fold. A larger one's first fold is test enough.
CROSS_VALIDATED_ROWS = 20_000
# A dated day gets a warning when more than this share of its rows have no label.
UNLABELLED_SHARE = 0.1
# The most rows of each class that one day gives to a test of an earlier model.
TESTED_ROWS = 10_000


class SummarisedPart(Result):
    summaries: tuple[str, ...]
    class_rows: dict[str, int]


def labelled_days(space: Workspace, ingested: Ingested) -> Iterator[LabelledDay]:
    """One at a time, since each holds its labels once it has been worked on."""
    for day in ingested.rows if space.labels_in_rows else ingested.labels:
        yield LabelledDay.ingested(space, ingested, day)


@dataclass(frozen=True)
class LabelledDay:
    """Either revision may hold features and labels both; the other is then None."""

    space: Workspace
    day: date
    rows: Revision | None
    labels: Revision | None

    @classmethod
    def ingested(cls, space: Workspace, ingested: Ingested, day: date) -> Self:
        def revision(paths: dict[date, str]) -> Revision | None:
            return space.store.read(paths[day], Revision) if day in paths else None

        labels = revision(ingested.labels)
        joined = (space.pipeline.id and not space.pipeline.label_due) or not labels
        return cls(space, day, revision(ingested.rows) if joined else None, labels)

    @property
    def content(self) -> str:
        return ":".join(one.content if one else "" for one in (self.rows, self.labels))

    @cached_property
    def features(self) -> CheckedDay | DueRows:
        if self.space.pipeline.label_due and self.space.pipeline.id:
            return DueRows(self.space, self.day)
        revision = self.rows or self.labels
        assert revision
        return CheckedDay(self.space, revision, True, labels=not (self.rows and self.labels))

    def summarised(self) -> TrainingDay:
        # A backfill asks for each day once for every window that holds it.
        store, revisions = self.space.store, (id(self.rows), id(self.labels))
        inputs = self.space.memo(
            ("labelled", revisions, store.commits), lambda: (self._inputs, self.rows, self.labels)
        )[0]
        return store.steps.compute(self.day, inputs, TrainingDay, self._summarise)

    def shares(self) -> list[Callable[[], object]]:
        if self.space.store.steps.find(self.day, self._inputs, TrainingDay):
            return []
        return [partial(self._keep_part, index) for index in self.features.parts]

    def with_labels(self, index: int) -> pa.Table:
        """All accepted rows of one part. The `LABEL` of an unlabelled one is null."""
        rows = self.features.accepted(index)
        return self._join.joined(rows, index) if self._join else rows

    def table(self, index: int) -> pa.Table:
        """The rows of one part that a model learns from."""
        rows = self.with_labels(index)
        return rows.filter(rows[LABEL].is_valid()) if rows[LABEL].null_count else rows

    def test_rows(self, model: ResolvedPipeline) -> WeightedSample:
        """A sample of a dated day, or of a snapshot's first fold, with this model's features.

        Every model gets the same rows, so two models can be compared row by row.
        """
        class_rows, tables = self.summarised().class_rows, []
        classes = pa.array(list(class_rows), pa.string())
        shares = np.minimum(1, TESTED_ROWS / np.array(list(class_rows.values())))
        for index in self.features.parts:
            rows = self._folds(self.table(index))[0]
            labels = rows[LABEL].cast(pa.string())
            share = shares[pc.index_in(labels, classes).to_numpy()]
            weights = rows[WEIGHT].to_numpy() if WEIGHT in rows.column_names else 1.0
            drawn = row_keys(rows.select([KEY, ROW])) / 2.0**64 <= share
            seen = self.features.as_seen_by(model, rows.filter(drawn), index)
            added = {LABEL: labels.filter(drawn), WEIGHT: (weights / share)[drawn]}
            names = *model.features, *measured_columns(model)
            tables.append(pa.table({name: seen[name] for name in names} | added))
        table = pa.concat_tables(tables).combine_chunks()
        labels = table[LABEL].combine_chunks()
        stands_for = 1 / shares[pc.index_in(labels, classes).to_numpy()]
        return WeightedSample(table, labels, table[WEIGHT].to_numpy(), stands_for)

    @cached_property
    def _join(self) -> LabelJoin | None:
        if not (self.labels and self.space.pipeline.id):
            return None
        return LabelJoin(CheckedDay(self.space, self.labels, features=False, labels=True))

    @cached_property
    def _inputs(self) -> str:
        labels = self._join and self._join.labels.fingerprint
        notes = self.labels and (self.labels.unmatched, self.labels.complete)
        settings = summary_settings(self.space.pipeline.recipe)
        return fingerprint(self.content, self.features.fingerprint, labels, notes, settings)

    def _summarise(self) -> TrainingDay:
        day = TrainingDay(
            day=self.day,
            content=self.content,
            summaries=(),
            class_rows={},
            label_findings=(),
            refusal=None,
            absent=tuple(self.features.absent),
            complete=bool(self.labels and self.labels.complete),
        )
        try:
            account, of_rows = self.features.verdict()
            labels = self._join.labels if self._join else self.features
            assert isinstance(labels, CheckedDay)
            _, of_labels = labels.verdict(labels=True)
        except DataError as error:
            return day.model_copy(update={"refusal": str(error)})
        unmatched, too_many = self._unmatched()
        found = {
            "rows": account.accepted,
            "label_findings": (*of_labels.findings, *unmatched),
            "refusal": of_rows.refusal or of_labels.refusal or too_many,
        }
        if (day := day.model_copy(update=found)).refusal:
            return day
        merged: list[Summary] = []
        class_rows: Counter[str] = Counter()
        for folds, counts in each_part(self.space, self._part, self.features.parts):
            # One fold at a time, so that each pair is freed before the next is merged.
            for at in range(len(merged)):
                merged[at] = Summary.merge([merged[at], folds.pop(0)])
            merged = merged or folds
            class_rows.update(counts)
        findings = (*day.label_findings, *self._unlabelled(account.accepted, class_rows.total()))
        stored = dict(self._keep(merged, class_rows))
        return day.model_copy(update={**stored, "label_findings": findings})

    def _unmatched(self) -> tuple[list[Finding], str | None]:
        """The finding on labels whose id is in no row, and the refusal if they are too many."""
        pipeline = self.space.pipeline
        if not (self.labels and (unmatched := self.labels.unmatched).labels):
            return [], None
        message = (
            f"{unmatched.labels:,} of {unmatched.listed:,} labels have an id that no row has, "
            f"such as {unmatched.example!r}"
        )
        finding = Finding(check="labels match rows", severity="warning", message=message)
        if unmatched.labels <= pipeline.checks.allowed(unmatched.listed):
            return [finding], None
        remedy = "Spell the ids in labels as in the source, or raise checks.tolerance."
        if pipeline.time and pipeline.labels and not pipeline.labels.known_at:
            remedy += (
                f" If labels has a column {pipeline.time!r}, it must be the time of the row; "
                "if it is the time of the label, name it in labels.known_at."
            )
        return [finding], f"{message}. {remedy}"

    def _unlabelled(self, rows: int, labelled: int) -> Iterator[Finding]:
        # A snapshot's unlabelled rows are simply the ones to be predicted.
        if self.space.pipeline.dated and labelled < rows * (1 - UNLABELLED_SHARE):
            message = (
                f"{rows - labelled:,} of {rows:,} rows have no label. If labels are still "
                "arriving, the rate will be biased: raise label_delay"
            )
            yield Finding(check="rows have labels", severity="warning", message=message)

    def _part(self, index: int) -> tuple[list[Summary], dict[str, int]]:
        store = self.space.store
        if done := store.steps.find(self.day, fingerprint(self._inputs, index), SummarisedPart):
            return [Summary.from_parquet(store.get(f)) for f in done.summaries], done.class_rows
        rows = self.table(index)
        counts = pc.value_counts(rows[LABEL]).to_pylist()
        tables = self._folds(rows)
        del rows
        folds = [self.summary_of(tables.pop(0)) for _ in range(len(tables))]
        return folds, {count["values"]: count["counts"] for count in counts}

    def _keep_part(self, index: int) -> None:
        inputs = fingerprint(self._inputs, index)
        self.space.store.steps.compute(
            self.day, inputs, SummarisedPart, lambda: self._keep(*self._part(index))
        )

    def _keep(self, folds: list[Summary], class_rows: dict[str, int]) -> SummarisedPart:
        put = partial(summaries.put, self.space.store, self.day)
        files = tuple(each_part(self.space, put, folds))
        return SummarisedPart(summaries=files, class_rows=dict(sorted(class_rows.items())))

    def summary_of(self, rows: pa.Table) -> Summary:
        pipeline = self.space.pipeline
        keys = rows[KEY].to_numpy() if pipeline.id else None
        weights = rows[WEIGHT].to_numpy() if WEIGHT in rows.column_names else None
        return Summary.of(rows, rows[LABEL], pipeline.recipe, keys=keys, weights=weights)

    def _folds(self, rows: pa.Table) -> list[pa.Table]:
        """A dated day is held out whole or not at all. A snapshot's first fold is its test set."""
        pipeline = self.space.pipeline
        if pipeline.dated:
            return [rows]
        keys, separate = rows[KEY].to_numpy(), None
        if not pipeline.id and len(unique_keys(keys)) < len(keys):
            separate = ~copied_rows(rows.select(list(pipeline.features)), rows[LABEL], keys)
        fold = hash_folds(keys, FOLDS, separate)
        if self.features.read <= CROSS_VALIDATED_ROWS:
            return [rows.filter(fold == number) for number in range(FOLDS)]
        return [rows.filter(fold == 0), rows.filter(fold != 0)]
