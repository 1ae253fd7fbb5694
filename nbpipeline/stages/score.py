"""Stage 6: score the day's rows with `run.version`, publish them, and grade the matured days."""

from collections.abc import Callable

from nbpipeline.stages.assessment import assess
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.scored_day import ScoredDay
from nbpipeline.stages.scoring import Scorer
from nbpipeline.store import history, models
from nbpipeline.store.records import Publication, Revision, Scored
from nbpipeline.store.revisions import PUBLISHED, ROWS
from nbpipeline.store.tables import published_scores


def score(run: Run) -> Scored:
    store, day = run.store, _own_day(run)
    current = history.publication(store, run.day)
    if not (current and _stays(run, current, day)):
        PUBLISHED.append(
            store,
            run.day,
            day.write(),
            unless=lambda at: _stays(run, store.read(at, Publication), day),
        )
        store.files.remove(history.quality_path(run.day))
    published = _deliver(run)

    ungraded = set(history.published_days(store)) - set(history.assessed_days(store))
    for matured in needed(run.record.validated).window:
        if matured.day in ungraded:
            assess(run, matured)

    if published.mode == "live" and not run.live:
        reason = "A live run published this day. Only --overwrite replaces its scores."
        if run.overwrite:
            reason = "A live run published the same scores."
        return Scored(outcome="kept", model=published.model, reason=reason)
    reason = f"{published.rows:,} rows were scored by {published.model}."
    return Scored(outcome="published", model=published.model, reason=reason)


def shares(run: Run) -> list[Callable[[], object]]:
    """The work that separate workers can do ahead of the stage."""
    day, current = _own_day(run), history.publication(run.store, run.day)
    return [] if current and _stays(run, current, day) else day.shares()


def _own_day(run: Run) -> ScoredDay:
    assert run.version
    revision = run.store.read(needed(run.record.ingested).rows[run.day], Revision)
    return _scored_by(run, run.version, revision)


def _scored_by(run: Run, version: str, revision: Revision) -> ScoredDay:
    scorer = Scorer(run.pipeline, run.store, models.version(run.store, version))
    return ScoredDay(run, scorer, revision)


def _stays(run: Run, current: Publication, day: ScoredDay) -> bool:
    same = current.fingerprint == day.fingerprint
    if run.live:
        # The same scores from a backfill are published again, to gain a live run's protection.
        return same and current.mode == "live"
    return same or (current.mode == "live" and not run.overwrite)


def _deliver(run: Run) -> Publication:
    """Brings the newest revision to where users read it.

    Two writers may cross, so each looks again afterwards. The last to finish leaves the newest.
    """
    store, delivered = run.store, None
    while (newest := history.publication(store, run.day)) != delivered:
        delivered = needed(newest)
        if not store.intact(delivered.file, copy=history.scores_path(run.day)):
            if not store.intact(delivered.file):
                _rebuild(run, delivered)
                delivered = None
                continue
            store.files.copy(delivered.file, history.scores_path(run.day))
        if run.pipeline.output:
            from nbpipeline.delivery.database import replace_day

            replace_day(run.pipeline, run.day, published_scores(store, delivered))
    return needed(delivered)


def _rebuild(run: Run, lost: Publication) -> None:
    """Scores the same stored rows with the same model again."""
    store = run.store
    revisions = [one for one in ROWS.every(store, run.day) if one.content == lost.rows_content]
    if not revisions:
        raise store.damaged(history.scores_path(run.day))
    store.files.remove(lost.file)
    rebuilt = _scored_by(run, lost.model, revisions[-1]).write()
    # Another Parquet writer may give other bytes, which then make a revision of their own.
    PUBLISHED.append(
        store,
        run.day,
        rebuilt.model_copy(update={"mode": lost.mode}),
        unless=lambda at: store.read(at, Publication) != lost or rebuilt.file == lost.file,
    )
