"""Stage 2: check the rows, quarantine the bad ones, and summarise each newly labelled day."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from statistics import median

import pyarrow as pa

from nbpipeline.checks.results import Finding
from nbpipeline.core.results import Normality, Result
from nbpipeline.core.transforms import normality
from nbpipeline.days import summaries
from nbpipeline.days.checked import REASON, CheckedDay
from nbpipeline.days.labelled import labelled_days
from nbpipeline.days.request import RunRequest
from nbpipeline.days.short_labels import find_short_days
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.sources.columns import ADDED, ID, LABEL, ROW, WEIGHT
from nbpipeline.store import fingerprint, history
from nbpipeline.store.records import Alert, Ingested, Revision, TrainingDay, Validated
from nbpipeline.store.tables import put_stream

USUAL_VOLUME_DAYS = 14
# A day that is left out opens an alert while it is among this many newest days of the window.
ALERTING_DAYS = 3


class NormalityChecks(Result):
    normality: tuple[Normality, ...]


def validate(space: Workspace, request: RunRequest, ingested: Ingested) -> Validated:
    own = _check_own_rows(space, request.day, ingested) if request.scores else Validated()
    if own.refusal:
        return own
    window = [day.summarised() for day in labelled_days(space, ingested)]
    last_night = history.last_night(space.store, request.day)
    baseline = last_night.validated.label_baseline if last_night and last_night.validated else ()
    short = find_short_days(space.pipeline, window, baseline)
    window = [_left_out(day, short.reasons.get(day.day)) for day in window]
    usable = [day for day in window if day.class_rows]
    findings = [*own.findings, *_of_new_labels(space, request.day, window)]
    return own.model_copy(
        update={
            "findings": tuple(dict.fromkeys(findings)),
            "window": tuple(window),
            "label_baseline": short.baseline,
            "normality": _normality(space, usable[-1]) if usable else (),
            "notes": tuple(_notes(space, window)),
            "alerts": tuple(_alerts(space, window)),
        }
    )


def shares(space: Workspace, request: RunRequest, ingested: Ingested) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    summarising = [share for day in labelled_days(space, ingested) for share in day.shares()]
    # Summarising a snapshot checks its rows on the way.
    if summarising and not space.pipeline.dated:
        return summarising
    return _own_rows(space, request.day, ingested).shares() + summarising


def _own_rows(space: Workspace, day: date, ingested: Ingested) -> CheckedDay:
    revision = space.store.read(ingested.rows[day], Revision)
    return CheckedDay(space, revision, features=True, labels=space.labels_in_rows)


def _check_own_rows(space: Workspace, day: date, ingested: Ingested) -> Validated:
    store, rows, path = space.store, _own_rows(space, day, ingested), f"quarantine/{day}.parquet"
    try:
        account, (findings, refusal) = rows.verdict(_usual_rows(space, day, ingested))
    except DataError as error:
        return Validated(refusal=str(error))
    if not account.quarantined:
        store.files.remove(path)
        return Validated(account=account, findings=findings, refusal=refusal)
    rejected = filter(None, map(rows.quarantined, rows.parts))
    file = put_stream(store, day, (_readable(space, table) for table in rejected))
    if not store.intact(file, copy=path):
        store.files.copy(file, path)
    return Validated(account=account, findings=findings, refusal=refusal, quarantine=path)


def _readable(space: Workspace, rows: pa.Table) -> pa.Table:
    """Quarantined rows under the user's own names, the reason first."""
    pipeline = space.pipeline
    names = {REASON: "reason", ROW: "row", ID: pipeline.id, LABEL: pipeline.target}
    names[WEIGHT] = pipeline.weight
    added = {name: rows[ours] for ours, name in names.items() if ours in rows.column_names}
    features = (name for name in pipeline.features if name not in ADDED)
    renamed = {f"{name} (feature)" if name in added else name: rows[name] for name in features}
    return pa.table(added | renamed)


def _usual_rows(space: Workspace, day: date, ingested: Ingested) -> float | None:
    """The median of the rows that the filter kept on the days before."""
    if not space.pipeline.dated:
        before = history.usual_nights(space.store, day)
        records = [history.run_record(space.store, one, "live") for one in before]
        accounts = [record.validated.account for record in records if record and record.validated]
        volumes = [account.read - account.filtered for account in accounts]
    else:
        by_id = bool(space.pipeline.id)
        paths = ingested.rows if by_id else ingested.labels
        recent = [path for one, path in paths.items() if one < day][-USUAL_VOLUME_DAYS:]
        revisions = space.store.read_many(recent, Revision)
        volumes = [CheckedDay(space, one, True, labels=not by_id).volume() for one in revisions]
    return median(volumes) if volumes else None


def _left_out(day: TrainingDay, reason: str | None) -> TrainingDay:
    if not reason:
        return day
    left_out = {"summaries": (), "class_rows": {}, "refusal": reason, "short": True}
    return day.model_copy(update=left_out)


def _of_new_labels(space: Workspace, day: date, window: Sequence[TrainingDay]) -> Iterator[Finding]:
    for one in window:
        if one.day == space.pipeline.calendar.last_mature(day):
            prefix = "" if one.day == day else f"Labels of {one.day}: "
            for finding in one.label_findings:
                yield finding.model_copy(update={"message": prefix + finding.message})


def _notes(space: Workspace, window: Sequence[TrainingDay]) -> Iterator[str]:
    for name, why in space.pipeline.leaks.items():
        yield f"{name} is left out: {why} To use it, list the features."
    for name in dict.fromkeys(name for day in window for name in day.absent):
        days = [day.day for day in window if name in day.absent]
        yield (
            f"{name} is missing from {len(days):,} of the window's {len(window):,} days, up to "
            f"{days[-1]}: they were stored without it, and the source no longer has them."
        )
    refused = [day for day in window if day.refusal]
    yield from (f"{day.day} is left out of training: {day.refusal}" for day in refused[-3:])


def _alerts(space: Workspace, window: Sequence[TrainingDay]) -> Iterator[Alert]:
    recent = [day for day in window[-ALERTING_DAYS:] if day.refusal]
    if any(day.short for day in recent):
        short = [day for day in window if day.short]
        days = f"{short[-1].day} is" if len(short) == 1 else f"{len(short)} days are"
        message = (
            f"{days} left out of training for too few labels. On {short[-1].day}, "
            f"{short[-1].refusal} Check the feed; its labels are read again each night. If the "
            f"fall is real: nbpipeline restate {space.file.file.name} --from {short[0].day} "
            f"--to {short[-1].day} --complete"
        )
        yield Alert(kind="stuck labels", message=message)
    if window and (newest := window[-1]).refusal and not newest.short:
        message = f"{newest.day} is left out of training. {newest.refusal}"
        yield Alert(kind="unusable labels", message=message)


def _normality(space: Workspace, day: TrainingDay) -> tuple[Normality, ...]:
    def assess() -> NormalityChecks:
        summary = summaries.merged(space.store, day.summaries)
        found = normality.of_summary(summary, space.pipeline.recipe)
        # The plots are kept with the window's transforms, where they can be compared.
        no_plot = {"expected": (), "observed": ()}
        return NormalityChecks(normality=tuple(one.model_copy(update=no_plot) for one in found))

    inputs = fingerprint(day.summaries, space.pipeline.recipe)
    return space.store.steps.compute(day.day, inputs, NormalityChecks, assess).normality
