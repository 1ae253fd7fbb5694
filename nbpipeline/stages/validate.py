"""Stage 2: check the rows, quarantine the bad ones, and summarise each newly labelled day."""

from collections.abc import Callable, Iterator
from datetime import date
from statistics import median

import pyarrow as pa

from nbpipeline.core.results import Normality, Result
from nbpipeline.core.transforms import normality
from nbpipeline.sources.columns import ID, LABEL, PROBLEM, WEIGHT
from nbpipeline.stages.inspection import REASON, Inspection
from nbpipeline.stages.labelled import LabelledDay, training_settings
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.stuck_labels import without_stuck_days
from nbpipeline.stages.summaries import merged
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Account, Finding, Revision, TrainingDay, Validated
from nbpipeline.store.revisions import ROWS
from nbpipeline.store.tables import KEY, ROW, put_stream

USUAL_VOLUME_DAYS = 14


class _Assessed(Result):
    normality: tuple[Normality, ...]


def validate(run: Run) -> Validated:
    validated = Validated(account=Account(), findings=(), quarantine=None, refusal=None, window=())
    if run.scores:
        validated = validated.model_copy(update=_check_own_rows(run))
    if validated.refusal:
        return validated
    settings = training_settings(run)
    window = without_stuck_days([day.summarised(settings) for day in labelled_days(run)])
    usable = [day for day in window if day.class_rows]
    notes = [f"{day.day} is left out of training: {day.refusal}" for day in window if day.refusal]
    return validated.model_copy(
        update={
            "findings": tuple(dict.fromkeys([*validated.findings, *_of_new_labels(run, window)])),
            "window": window,
            "normality": _normality(run, usable[-1]) if usable else (),
            "notes": tuple(notes[-3:]),
        }
    )


def shares(run: Run) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    settings = training_settings(run)
    summarising = [share for day in labelled_days(run) for share in day.shares(settings)]
    # Summarising a snapshot checks its rows on the way.
    checking = _own_rows(run).shares() if run.pipeline.dated or not summarising else []
    return checking + summarising


def _of_new_labels(run: Run, window: tuple[TrainingDay, ...]) -> list[Finding]:
    if not run.pipeline.dated:
        return [finding for day in window for finding in day.label_findings]
    return [
        finding.model_copy(update={"message": f"Labels of {day.day}: {finding.message}"})
        for day in window
        if day.day == run.last_mature_day
        for finding in day.label_findings
    ]


def _own_rows(run: Run) -> Inspection:
    return Inspection(run, run.store.read(needed(run.record.ingested).rows[run.day], Revision))


def _check_own_rows(run: Run) -> dict[str, object]:
    inspection = _own_rows(run)
    account, verdict = inspection.verdict(_usual_rows(run))
    path = f"quarantine/{run.day}.parquet"
    if account.quarantined:
        rejected = (inspection.quarantined(index) for index in inspection.parts)
        readable = (_readable(run, rows) for rows in rejected if rows is not None)
        file = put_stream(run.store, run.day, readable)
        if not run.store.intact(file, copy=path):
            run.store.files.copy(file, path)
    else:
        run.store.files.remove(path)
    return {
        "account": account,
        "findings": tuple(verdict.findings),
        "refusal": verdict.refusal,
        "quarantine": path if account.quarantined else None,
    }


def _readable(run: Run, rows: pa.Table) -> pa.Table:
    """Quarantined rows under the user's own names, the reason first."""
    pipeline = run.pipeline
    names = {REASON: "reason", ROW: "row", ID: pipeline.id, LABEL: pipeline.target}
    names[WEIGHT] = pipeline.weight
    added = {name: rows[ours] for ours, name in names.items() if ours in rows.column_names}
    columns = dict(added)
    for name in rows.column_names:
        if name not in (*names, KEY, PROBLEM):
            columns[f"{name} (feature)" if name in added else name] = rows[name]
    return pa.table(columns)


def _usual_rows(run: Run) -> float | None:
    ingested = needed(run.record.ingested)
    if run.pipeline.dated:
        paths = ingested.rows if run.pipeline.id else ingested.labels
    else:
        paths = ROWS.newest_paths(run.store)
    recent = [path for day, path in paths.items() if day < run.day][-USUAL_VOLUME_DAYS:]
    parts = [run.store.read(path, Revision).parts for path in recent]
    volumes = [sum(part.read - part.filtered for part in of_day) for of_day in parts]
    return median(volumes) if volumes else None


def labelled_days(run: Run) -> Iterator[LabelledDay]:
    """One at a time, since each holds its labels once it has been worked on."""
    ingested, pipeline = needed(run.record.ingested), run.pipeline

    def revision(paths: dict[date, str], day: date) -> Revision | None:
        return run.store.read(paths[day], Revision) if day in paths else None

    days = ingested.labels if pipeline.dated or pipeline.labels else ingested.rows
    for day in days:
        yield LabelledDay(run, day, revision(ingested.rows, day), revision(ingested.labels, day))


def _normality(run: Run, day: TrainingDay) -> tuple[Normality, ...]:
    def assess() -> _Assessed:
        found = normality.of_summary(merged(run, day.summaries), run.pipeline.recipe)
        # The plots are kept with the window's transforms, where they can be compared.
        no_plot = {"expected": (), "observed": ()}
        return _Assessed(normality=tuple(one.model_copy(update=no_plot) for one in found))

    return run.step(day.day, fingerprint(day.summaries), _Assessed, assess).normality
