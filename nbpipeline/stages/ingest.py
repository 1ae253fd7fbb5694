"""Stage 1: read the day's rows, the labels that have matured, and whatever the window lacks."""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

from nbpipeline.errors import ConfigError, DataError, DataNotReadyError, NoRowsError
from nbpipeline.sources.files import shown
from nbpipeline.stages.inference import begin_no_later_than, first_day
from nbpipeline.stages.readings import Reading
from nbpipeline.stages.run import Run
from nbpipeline.store import history
from nbpipeline.store.records import Ingested, Revision
from nbpipeline.store.revisions import ROWS

# A query per empty day is dear, so a database is not asked again about one that is this old.
SETTLED_AFTER = timedelta(days=7)


class Restated(NamedTuple):
    changed: list[date]
    # Stored days that the source no longer has, and that stay as they were.
    missing: list[date]


def ingest(run: Run) -> Ingested:
    if not run.pipeline.dated:
        return _ingest_snapshot(run)
    if run.restate and restate(run, [run.day]).missing:
        raise DataError(f"The source no longer has {run.day}. Restore it, or run without restate.")
    rows, labels, window = Reading.of_rows(run), Reading.of_labels(run), window_days(run)
    if run.scores and _worth_reading_again(run, rows):
        _commit(rows, [run.day], restate=True)
    own = [run.day] if run.scores else []
    if run.pipeline.id and window and run.scores:
        # A missed night's rows are stored now, before the source has more time to change them.
        own = [run.day - timedelta(days=age) for age in range(run.pipeline.label_delay + 1)]
    row_paths = catch_up(rows, window + own if run.pipeline.id else own)
    if run.scores and run.day not in row_paths:
        raise run.memory.absent.get((ROWS.folder, run.day)) or _no_rows(run, rows.notes)
    with_rows = [day for day in window if day in row_paths or not run.pipeline.id]
    _read_stuck_labels_again(labels, with_rows)
    label_paths = catch_up(labels, with_rows)
    notes = list(dict.fromkeys(rows.notes + labels.notes))[-5:]
    if run.last_mature_day in row_paths.keys() - label_paths.keys():
        notes.append(f"The labels of {run.last_mature_day} have not arrived whole; it is left out.")
    return Ingested(rows=row_paths, labels=label_paths, notes=tuple(notes))


def shares(run: Run) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    rows, labels, dated = Reading.of_rows(run), Reading.of_labels(run), run.pipeline.dated
    if not dated:
        due = [rows] if run.live else []
    else:
        due = [reading for reading in (rows, labels) if not reading.stored([reading.new_day])]
    return [
        partial(reading.keep_piece, index)
        for reading in due
        for index in range(len(reading.pieces))
    ]


def window_days(run: Run) -> list[date]:
    """The days whose labels are mature and that the model may use, oldest first."""
    last, pipeline = run.last_mature_day, run.pipeline
    if run.window is not None:
        return run.window
    if pipeline.window:
        first = max(last - timedelta(days=pipeline.window - 1), pipeline.start or date.min)
    else:
        first = pipeline.start or _first_day(run)
    return [first + timedelta(days=n) for n in range((last - first).days + 1)]


def catch_up(reading: Reading, days: Collection[date]) -> dict[date, str]:
    """Reads those of the days that the store lacks. Returns the revisions of all that have data."""
    run, stored, folder = reading.run, reading.stored(days), reading.log.folder
    lacking = [day for day in days if day not in stored and (folder, day) not in run.memory.absent]
    read, faults = _read_what_can_be(reading, lacking)
    stored |= read
    source = (reading.labels and run.pipeline.labels) or run.pipeline.source
    for day in sorted(set(lacking) - set(stored)):
        run.memory.absent[folder, day] = faults.get(day)
        if day in faults:
            reading.notes.append(f"Left out of training: {faults[day]}")
        elif source.sql and stored and day < reading.new_day - SETTLED_AFTER:
            reading.commit(reading.nothing(day), restate=False)
    return {day: stored[day] for day in sorted(stored) if _content(run, stored[day])}


def _read_what_can_be(
    reading: Reading, days: list[date]
) -> tuple[dict[date, str], dict[date, DataError]]:
    """One day's broken file must not cost the other days."""
    with suppress(DataError):
        return _commit(reading, days, restate=False), {}
    read: dict[date, str] = {}
    faults: dict[date, DataError] = {}
    for day in sorted(days, reverse=True):
        try:
            read |= _commit(reading, [day], restate=False)
        except DataError as fault:
            if str(fault) in map(str, faults.values()):
                # The fault is in a file that the days share, so it would only come again.
                return read, {day: faults.get(day, fault) for day in days if day not in read}
            faults[day] = fault
    return read, faults


def restate(run: Run, days: Collection[date], *, drop_missing: bool = False) -> Restated:
    """Reads the days again, with any labels that a past run could use."""
    newest = max(history.published_days(run.store), default=run.day)
    used_until = newest - timedelta(days=1 + run.pipeline.label_delay)
    changed: set[date] = set()
    missing: set[date] = set()
    for reading in (Reading.of_rows(run), Reading.of_labels(run)):
        before = reading.log.newest_paths(run.store)
        due = [day for day in days if reading.log is ROWS or day in before or day <= used_until]
        after = _commit(reading, due, restate=True)
        for gone in before.keys() & set(due) - after.keys():
            if drop_missing:
                after[gone] = reading.commit(reading.nothing(gone), restate=True)
            elif _content(run, before[gone]):
                missing.add(gone)
        if after:
            begin_no_later_than(run.pipeline, run.store, min(after))
        changed |= {day for day, path in after.items() if path != before.get(day)}
    for day in changed:
        run.store.files.remove(history.quality_path(day))
    return Restated(sorted(changed), sorted(missing))


def _read_stuck_labels_again(labels: Reading, days: Collection[date]) -> None:
    """The last live run left those days out, and their feed may have caught up since."""
    store = labels.run.store
    if labels.run.live and (night := history.newest_live_day(store)):
        record = history.run_record(store, night, "live")
        window = record.validated.window if record and record.validated else ()
        with suppress(DataError):
            stuck = [one.day for one in window if one.labels_stuck and one.day in days]
            _commit(labels, stuck, restate=True)


def _content(run: Run, path: str) -> str:
    return run.store.read(path, Revision).content


def _commit(reading: Reading, days: Collection[date], *, restate: bool) -> dict[date, str]:
    revisions = reading.read(days)
    return {day: reading.commit(one, restate=restate) for day, one in revisions.items()}


def _worth_reading_again(run: Run, rows: Reading) -> bool:
    """Rows that were refused, or that had not come, were never used; their fix is awaited."""
    if not (path := rows.stored([run.day]).get(run.day)):
        return False
    records = (history.run_record(run.store, run.day, mode) for mode in ("live", "backfill"))
    refused = any(record and record.validated and record.validated.refusal for record in records)
    return not _content(run, path) or (refused and not history.publication(run.store, run.day))


def _ingest_snapshot(run: Run) -> Ingested:
    def newest(reading: Reading) -> dict[date, str]:
        if run.live:
            return _commit(reading, [run.day], restate=True)
        return reading.stored([run.day])

    if not (rows := newest(Reading.of_rows(run))):
        if run.live:
            raise NoRowsError(f"The source of {run.pipeline.name} has no rows. Check the export.")
        raise NoRowsError(
            f"No snapshot of {run.day} is stored with these settings, and a source without `time` "
            "cannot be read as it was. Name its date column in `time` to replay any day."
        )
    labels = newest(Reading.of_labels(run)) if run.pipeline.labels else {}
    return Ingested(rows=rows, labels=labels)


def _first_day(run: Run) -> date:
    """Where an expanding window starts. Restating an earlier day moves it there."""
    source = run.pipeline.source
    if source.sql and source.by_day:
        raise ConfigError(
            f"{run.pipeline.file}: a query by day cannot tell where its history begins. "
            "Add `window: 60d`, or `start:` with the first day."
        )
    return first_day(run.pipeline, run.store) or run.day


def _no_rows(run: Run, notes: list[str]) -> Exception:
    path = run.pipeline.source.path
    source = shown(path) if path else "The source's query"
    problem = " ".join([f"{source} has no rows for {run.day}.", *notes])
    if not run.live:
        return NoRowsError(problem)
    return DataNotReadyError(f"{problem} Run the day again when they have arrived.")
