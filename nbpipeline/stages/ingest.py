"""Stage 1: read the day's rows, the labels that have matured, and whatever the window lacks."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import partial

from nbpipeline.config.calendar import ONE_DAY
from nbpipeline.days import late
from nbpipeline.days.catching_up import restate
from nbpipeline.days.due import with_stored_rows
from nbpipeline.days.events import EventTable
from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import Intake, event_feeds
from nbpipeline.days.request import RunRequest
from nbpipeline.days.restating import restate_days
from nbpipeline.days.unmatched_keys import unmatched_keys
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError, DataNotReadyError, NoRowsError
from nbpipeline.sources.files import shown
from nbpipeline.store import history, ledger, models
from nbpipeline.store.records import Alert, Ingested


def ingest(space: Workspace, request: RunRequest) -> Ingested:
    rows, labels = _feeds(space, request)
    if not space.pipeline.dated:
        return _ingest_snapshot(request, rows, labels)
    day, events = request.day, event_feeds(space, request.day)
    read_from_source = [feed for feed in (*events.values(), rows) if not feed.maker]
    stored_before = [set(feed.log.paths) for feed in read_from_source]
    if request.restate and restate_days(space, [day]).missing:
        raise DataError(f"The source no longer has {day}. Restore it, or run without restate.")
    if request.scores and _was_never_usable(space, day):
        for feed in read_from_source:
            restate(feed, [day])

    window = [] if request.version else space.window(day)
    # A missed night's rows are stored now, before the source has more time to change them.
    waiting = space.pipeline.calendar.immature(day) if window and space.pipeline.id else [day]
    intake = Intake(rows, labels, waiting if request.scores else [], window)
    intake.store_events(live=request.live)
    for name in events if request.scores else ():
        if gap := EventTable.of(space, space.pipeline, name).gap(day):
            raise _not_there(request, gap)
    row_paths = intake.store_rows()
    if request.scores and day not in row_paths:
        source = shown(rows.source.path) if rows.source.path else "The source"
        problem = " ".join([f"{source} has no rows for {day}.", *rows.notes])
        raise space.absent.get((space.folder, day)) or _not_there(request, problem)
    label_paths = _labels(intake, request, window)

    alerts = list(unmatched_keys(space, day)) if request.scores else []
    for feed, before in zip(read_from_source, stored_before, strict=True):
        alerts += late.late_rows(feed, day, feed.log.paths.keys() - before) if request.live else ()
        alerts += late.repeated_day(feed, day) if request.scores else ()
    notes, mature = intake.notes, labels.new_day
    if window and with_stored_rows(space, [mature]) and mature not in label_paths:
        notes.append(f"The labels of {mature} have not arrived; the day is left out until they do.")
        alerts.append(Alert(kind="stuck labels", message=f"{notes[-1]} Check their feed."))
    return Ingested(rows=row_paths, labels=label_paths, notes=tuple(notes), alerts=tuple(alerts))


def shares(space: Workspace, request: RunRequest) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    rows, labels = _feeds(space, request)
    if space.pipeline.dated:
        events = event_feeds(space, request.day).values()
        feeds = (*(replace(feed, attempt=request.attempt) for feed in events), rows, labels)
        due = [feed for feed in feeds if not feed.log.with_data([feed.new_day])]
    else:
        due = [rows] if request.live else []
    return [partial(feed.keep_piece, index) for feed in due for index in range(len(feed.pieces))]


def _feeds(space: Workspace, request: RunRequest) -> tuple[Feed, Feed]:
    """They also read the columns of the model that will score, which the file may have dropped."""
    version = request.version or (ledger.live(space.store) if request.live else None)
    model = None
    if version:
        model = space.pipeline.as_trained(models.version(space.store, version).settings)
        model = None if space.pipeline.scores_alike(model) else model
    given = space, request.day, request.attempt, model
    return Feed.of_rows(*given), Feed.of_labels(*given)


def _labels(intake: Intake, request: RunRequest, window: list[date]) -> dict[date, str]:
    """The labels as known on the run's day. Only a live run can learn that they have changed."""
    feed, with_rows = intake.labels, intake.with_rows(window)
    read_before = [day for day in with_rows if feed.log.revision(day, request.day)]
    intake.store_labels(request.day)
    if request.live:
        record = history.last_night(feed.space.store, request.day + ONE_DAY)
        last_window = record.validated.window if record and record.validated else ()
        left_out = [one.day for one in last_window if one.refusal]
        late.take_late_labels(feed, read_before, request.day, left_out)
        late.note_absent_labels(feed, window, request.day)
    return feed.log.with_data(with_rows, request.day)


def _was_never_usable(space: Workspace, day: date) -> bool:
    """Rows that were refused, or that had not come, were never used. Their fix is awaited."""
    if not (stored := space.rows.revision(day)):
        return False
    records = (history.run_record(space.store, day, mode) for mode in ("live", "backfill"))
    refused = any(record and record.validated and record.validated.refusal for record in records)
    return not stored.content or (refused and not history.publication(space.store, day))


def _ingest_snapshot(request: RunRequest, rows: Feed, labels: Feed) -> Ingested:
    def newest(feed: Feed) -> dict[date, str]:
        gone = request.live and restate(feed, [request.day]).missing
        return {} if gone else feed.log.with_data([request.day])

    pipeline = rows.space.pipeline
    if not (row_paths := newest(rows)):
        if request.live:
            raise NoRowsError(f"The source of {pipeline.name} has no rows. Check the export.")
        raise NoRowsError(
            f"No snapshot of {request.day} is stored, and a source without `time` cannot be read "
            "as it was. Name its date column in `time` to replay any day."
        )
    return Ingested(rows=row_paths, labels=newest(labels) if pipeline.labels else {})


def _not_there(request: RunRequest, problem: str) -> Exception:
    """Only the newest day's data can still be on its way."""
    if not request.live:
        return NoRowsError(problem)
    return DataNotReadyError(f"{problem} Run the day again when the data has arrived.")
