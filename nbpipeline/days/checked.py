"""A stored day as today's pipeline file reads it: typed, filtered and checked part by part."""

import gc
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks import suite
from nbpipeline.checks.results import Account, Finding
from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.results import Result
from nbpipeline.days.history import DayHistory
from nbpipeline.days.parts import each_part, usable_cells, without_stored_values
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.schema.names import loose
from nbpipeline.scoring.history import scope_of
from nbpipeline.scoring.inputs import available, typed
from nbpipeline.sources.columns import FILTERED, KEY, KNOWN, LABEL, ROW
from nbpipeline.sources.conversion import ColumnRoles, kept_for_later
from nbpipeline.store import Store, fingerprint
from nbpipeline.store.records import Revision
from nbpipeline.store.tables import get_table, put_table

REASON = "__reason"
_NUMBER_BYTES = 8
# Great Expectations keeps the batch in shared state.
_ONE_CHECK_AT_A_TIME = Lock()


class CheckedPart(Result):
    quarantine: str | None
    quarantined: int
    filtered: int
    findings: tuple[Finding, ...]


class RepeatedIds(Result):
    file: str


def typed_part(
    store: Store,
    revision: Revision,
    index: int,
    pipeline: ResolvedPipeline,
    history: pa.Table | None = None,
    *,
    features: bool,
    labels: bool,
) -> pa.Table:
    """One stored part with the pipeline's `features`, its `labels`, or both."""
    cells, pipeline = usable_cells(store, revision, index, pipeline)
    if history is not None:
        stored = {name: cells.table[name] for name in cells.table.column_names}
        stored |= {name: history[name] for name in history.column_names}
        cells = cells._replace(table=pa.table(stored))
    return typed(cells, pipeline, features=features, labels=labels)


def lacking(
    revision: Revision, pipeline: ResolvedPipeline, *, features: bool, labels: bool
) -> list[str]:
    """The features, and the other keys of the pipeline, whose source columns were not stored."""
    if not (revision.content and revision.columns):
        return []
    usable, found = _stored_roles(revision, pipeline, features=features, labels=labels)
    keys = {
        "target": labels and not found.target,
        "weight": labels and pipeline.weight and not found.weight,
        "filter": features and usable.filter and not found.filter,
    }
    absent = [name for name in pipeline.features if features and name not in found.features]
    if features and (later := kept_for_later(pipeline)):
        scope = scope_of(revision.columns, usable, "The stored day")
        absent += [name for name in later if not scope.computes(name) and name not in absent]
    return absent + [f"the {key}" for key, lacks in keys.items() if lacks]


def lacking_extras(revision: Revision, pipeline: ResolvedPipeline) -> list[str]:
    """The extra columns whose source columns were not stored, each with the key that names it."""
    if not (revision.content and revision.columns and (wanted := pipeline.extra_columns)):
        return []
    found = _stored_roles(revision, pipeline, features=True, labels=False)[1].extras
    return [f"{one.text} ({one.key})" for name, one in wanted.items() if name not in found]


def _stored_roles(
    revision: Revision, pipeline: ResolvedPipeline, **content: bool
) -> tuple[ResolvedPipeline, ColumnRoles]:
    usable, outdated = without_stored_values(pipeline, revision)
    columns = [name for name in revision.columns if loose(name) not in outdated]
    if pipeline.history:
        scope = scope_of(columns, usable, "The stored day")
        columns += [name for name, one in pipeline.history.items() if all(map(scope.has, one.by))]
    return usable, available(usable, columns, **content)


def _unfiltered(rows: pa.Table) -> pa.Table:
    filtered, rows = rows[FILTERED], rows.drop_columns([FILTERED])
    return rows.filter(pc.invert(filtered)) if pc.any(filtered).as_py() else rows


@dataclass(frozen=True)
class CheckedDay:
    """`features` and `labels` say what the revision holds. It may hold both."""

    space: Workspace
    revision: Revision
    features: bool
    labels: bool

    @property
    def parts(self) -> range:
        return range(len(self.revision.parts))

    @cached_property
    def absent(self) -> list[str]:
        history = self.history(self.space.pipeline)
        stored = lacking(self.revision, self.space.pipeline, **self._content)
        return list(dict.fromkeys([*stored, *(history.absent if history else ())]))

    @property
    def read(self) -> int:
        return self.revision.read

    def history(self, pipeline: ResolvedPipeline) -> DayHistory | None:
        wanted = self.features and pipeline.history
        return DayHistory(self.space, pipeline, self.revision.day) if wanted else None

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the values of the day's rows, and which of them are accepted."""
        revision = self.revision
        parts = [(part.file, part.spelling, part.read) for part in revision.parts]
        computed = revision.derived, revision.aliases, revision.filtered_by
        history = self.history(self.space.pipeline)
        events = history and history.fingerprint
        return fingerprint(self.space.checking, self._content, parts, computed, events)

    def typed(self, index: int) -> pa.Table:
        """All rows of a part, those that are filtered out or quarantined too."""
        make = partial(self._typed_for, self.space.pipeline, index)
        # Each pass over a day that overfills the cache would only push out what the next one needs.
        if _NUMBER_BYTES * self.read * len(self.revision.columns) > self.space.tables.most_bytes:
            return make()
        return self.space.tables.get((self.fingerprint, index), make)

    def check(self, index: int) -> CheckedPart:
        inputs, work = fingerprint(self.fingerprint, index), partial(self._check, index)
        return self.space.store.steps.compute(self.revision.day, inputs, CheckedPart, work)

    def quarantined(self, index: int) -> pa.Table | None:
        file = self.check(index).quarantine
        return get_table(self.space.store, file) if file else None

    def accepted(self, index: int) -> pa.Table:
        rows, rejected = self._kept(index), self.quarantined(index)
        return rows.filter(pc.invert(pc.is_in(rows[ROW], rejected[ROW]))) if rejected else rows

    def as_seen_by(self, model: ResolvedPipeline, rows: pa.Table, index: int) -> pa.Table:
        """These rows of a part, with the features and costs as a model version defines them."""
        pipeline = self.space.pipeline
        if pipeline.scores_alike(model):
            return rows
        own = self._typed_for(model, index)
        own = own.take(np.searchsorted(own[ROW].to_numpy(), rows[ROW].to_numpy()))
        own = own.select([*model.features, *model.extra_columns])
        others = rows.drop_columns([*pipeline.features, *pipeline.extra_columns])
        return pa.table([*own.columns, *others.columns], own.column_names + others.column_names)

    def verdict(
        self, usual_rows: float | None = None, *, labels: bool = False
    ) -> tuple[Account, suite.Verdict]:
        """Where the rows went, and whether the day's features, or its `labels`, may be used."""
        checked = list(each_part(self.space, self.check, self.parts))
        filtered = sum(part.filtered for part in self.revision.parts)
        filtered += sum(part.filtered for part in checked)
        quarantined = sum(part.quarantined for part in checked)
        account = Account(
            read=self.revision.read,
            accepted=self.revision.read - filtered - quarantined,
            filtered=filtered,
            quarantined=quarantined,
            footer=self.revision.footer,
        )
        findings = [finding for part in checked for finding in part.findings]
        return account, suite.check_day(
            self._pipeline, account, findings, usual_rows, self._whole, labels=labels
        )

    def volume(self) -> int:
        """The rows that the filter keeps."""
        filtered = sum(part.filtered for part in self.revision.parts)
        if self.space.pipeline.filter:
            with suppress(DataError):
                filtered += sum(self.check(index).filtered for index in self.parts)
        return self.revision.read - filtered

    def shares(self) -> list[Callable[[], object]]:
        return [partial(self.check, index) for index in self.parts]

    @property
    def _content(self) -> dict[str, bool]:
        return {"features": self.features, "labels": self.labels}

    @cached_property
    def _pipeline(self) -> ResolvedPipeline:
        return self.space.pipeline.without_expectations_on(self.absent)

    def _typed_for(self, pipeline: ResolvedPipeline, index: int) -> pa.Table:
        store, history = self.space.store, self.history(pipeline)
        columns = history and get_table(store, history.file_of(self.revision, index))
        return typed_part(store, self.revision, index, pipeline, columns, **self._content)

    def _kept(self, index: int) -> pa.Table:
        return _unfiltered(self.typed(index))

    def _whole(self, columns: list[str]) -> Iterator[pa.Table]:
        return (self.accepted(index).select(columns) for index in self.parts)

    def _check(self, index: int) -> CheckedPart:
        rows = self.typed(index)
        read, rows = len(rows), _unfiltered(rows)
        repeated = np.isin(rows[KEY], self._repeated) if len(self._repeated) else None
        with _ONE_CHECK_AT_A_TIME:
            reasons, findings = suite.check_rows(self._pipeline, rows, repeated)
            # Its engine leaves the batch in reference cycles, which would pile up.
            gc.collect(0)
        quarantined, file = len(rows) - reasons.null_count, None
        if quarantined:
            rejected = rows.append_column(REASON, reasons).filter(reasons.is_valid())
            file = put_table(self.space.store, self.revision.day, rejected)
        filtered = read - len(rows)
        return CheckedPart(
            quarantine=file, quarantined=quarantined, filtered=filtered, findings=findings
        )

    @cached_property
    def _repeated(self) -> Keys:
        """The hashes of the ids that must be quarantined for occurring more than once."""
        store, file = self.space.store, self.revision.repeated_ids
        if file and (self.space.pipeline.filter or not self.features):
            work = partial(self._find_repeated, file)
            file = store.steps.compute(self.revision.day, self.fingerprint, RepeatedIds, work).file
        return get_table(store, file)[KEY].to_numpy() if file else np.empty(0, np.uint64)

    def _find_repeated(self, candidates: str) -> RepeatedIds:
        """Rows that the filter drops do not count, nor does a label that is given twice alike."""
        store = self.space.store
        keys, tables = get_table(store, candidates)[KEY], []
        for rows in map(self._kept, self.parts):
            rows = rows.filter(pc.is_in(rows[KEY], keys))
            differs = rows[ROW] if self.features else rows[LABEL].cast(pa.string())
            # Labels that became known on different days follow one another.
            known = rows[KNOWN] if KNOWN in rows.column_names else np.zeros(len(rows), bool)
            tables.append(pa.table({KEY: rows[KEY], KNOWN: known, "differs": differs}))
        distinct = ("differs", "count_distinct", pc.CountOptions("all"))
        counts = pa.concat_tables(tables).group_by([KEY, KNOWN]).aggregate([distinct])
        repeated = np.unique(
            counts[KEY].to_numpy()[counts["differs_count_distinct"].to_numpy() > 1]
        )
        return RepeatedIds(file=put_table(store, self.revision.day, pa.table({KEY: repeated})))
