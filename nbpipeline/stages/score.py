"""Stage 6: score the day's rows, publish them, and grade the days whose labels have matured."""

from collections.abc import Callable
from datetime import date

from nbpipeline.days.quality import assess
from nbpipeline.days.request import RunRequest
from nbpipeline.days.scored import ScoredDay
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import history, models
from nbpipeline.store.records import Ingested, Publication, Revision, Scored, Validated
from nbpipeline.store.revisions import PUBLISHED, ROWS
from nbpipeline.store.tables import published_scores


def score(
    space: Workspace, request: RunRequest, ingested: Ingested, validated: Validated, version: str
) -> Scored:
    store, day = space.store, _own_day(space, request, ingested, version)
    if not _stays(request, history.publication(store, request.day), day):
        PUBLISHED.append(
            store,
            request.day,
            day.write(request.mode),
            unless=lambda at: _stays(request, store.read(at, Publication), day),
        )
        store.files.remove(history.quality_path(request.day))
    published = _deliver(space, request.day)

    ungraded = set(history.published_days(store)) - set(history.assessed_days(store))
    if space.pipeline.segments:
        # A segment that was added to the file has its figures for the last week at once.
        ungraded.update(matured.day for matured in validated.window[-7:])
    for matured in validated.window:
        if matured.day in ungraded:
            assess(space, ingested, matured)

    if published.mode == "live" and not request.live:
        reason = "A live run published this day. Only --overwrite replaces its scores."
        if request.overwrite:
            reason = "A live run published the same scores."
        return Scored(outcome="kept", model=published.model, reason=reason)
    reason = f"{published.rows:,} rows were scored by {published.model}."
    return Scored(outcome="published", model=published.model, reason=reason)


def shares(
    space: Workspace, request: RunRequest, ingested: Ingested, version: str
) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    day = _own_day(space, request, ingested, version)
    return (
        [] if _stays(request, history.publication(space.store, request.day), day) else day.shares()
    )


def _own_day(space: Workspace, request: RunRequest, ingested: Ingested, version: str) -> ScoredDay:
    return ScoredDay(space, space.store.read(ingested.rows[request.day], Revision), version)


def _stays(request: RunRequest, current: Publication | None, day: ScoredDay) -> bool:
    """Whether the scores that are published already stand, so that `day` need not be written."""
    if current is None:
        return False
    same = current.fingerprint == day.fingerprint
    if request.live:
        # The same scores from a backfill are published again, to gain a live run's protection.
        return same and current.mode == "live"
    return same or (current.mode == "live" and not request.overwrite)


def _deliver(space: Workspace, day: date) -> Publication:
    """Brings the newest revision to where users read it.

    Two writers may cross, so each looks again afterwards. The last to finish leaves the newest.
    """
    store, delivered = space.store, None
    while (newest := history.publication(store, day)) and newest != delivered:
        if not store.intact(newest.file, copy=history.scores_path(day)):
            if not store.intact(newest.file):
                _rebuild(space, newest)
                continue
            store.files.copy(newest.file, history.scores_path(day))
        if space.pipeline.output:
            from nbpipeline.delivery.database import replace_day

            scores = published_scores(store, newest)
            replace_day(space.pipeline, day, scores, lambda: models.versions(store))
        delivered = newest
    assert delivered
    return delivered


def _rebuild(space: Workspace, lost: Publication) -> None:
    """Scores the same stored rows with the same model again."""
    store = space.store
    revisions = [one for one in ROWS.every(store, lost.day) if one.content == lost.rows_content]
    if not revisions:
        raise store.damaged(history.scores_path(lost.day))
    store.files.remove(lost.file)
    rebuilt = ScoredDay(space, revisions[-1], lost.model).write(lost.mode)
    # Another Parquet writer may give other bytes, which then make a revision of their own.
    PUBLISHED.append(
        store,
        lost.day,
        rebuilt,
        unless=lambda at: store.read(at, Publication) != lost or rebuilt.file == lost.file,
    )
