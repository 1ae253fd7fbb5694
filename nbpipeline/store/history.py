"""What past runs left behind: run records, published scores and their quality."""

import logging
import re
from datetime import date, timedelta
from typing import cast

from nbpipeline.errors import PipelineError
from nbpipeline.store import models
from nbpipeline.store.backends import Bucket
from nbpipeline.store.checksums import fingerprint
from nbpipeline.store.records import Attempt, DayQuality, Mode, Publication, Revision, RunRecord
from nbpipeline.store.revisions import LABELS, PUBLISHED, ROWS, DayLog, of_events
from nbpipeline.store.store import Store

_RUN = re.compile(r"(\d{4}-\d\d-\d\d)\.(live|backfill)\.json")
_QUALITY = re.compile(r"(\d{4}-\d\d-\d\d)\.json")
# The pages show a year, and judge its first days by the quality of the months before.
_BUNDLED = timedelta(days=500)
_log = logging.getLogger(__name__)


def run_path(day: date, mode: Mode) -> str:
    return f"runs/{day}.{mode}.json"


def attempt_path(day: date, mode: Mode) -> str:
    return f"attempts/{day}.{mode}.json"


def quality_path(day: date) -> str:
    return f"quality/{day}.json"


def scores_path(day: date) -> str:
    return f"scores/day={day}/scores.parquet"


def runs(store: Store) -> list[tuple[date, Mode]]:
    matches = filter(None, map(_RUN.fullmatch, store.files.names("runs")))
    return [(date.fromisoformat(match[1]), cast(Mode, match[2])) for match in matches]


def run_record(store: Store, day: date, mode: Mode) -> RunRecord | None:
    return store.find(run_path(day, mode), RunRecord)


def attempts(store: Store, since: date = date.min) -> list[Attempt]:
    """Those of the runs from `since` on. A store of format 1 has none."""
    paths = [attempt_path(day, mode) for day, mode in runs(store) if day >= since]
    return store.find_many(paths, Attempt)


def usual_nights(store: Store, day: date) -> list[date]:
    """The live runs by whose number of rows a snapshot of `day` is judged."""
    return [night for night, mode in runs(store) if mode == "live" and night < day][-3:]


def last_night(store: Store, day: date) -> RunRecord | None:
    """The newest live run before `day` that checked its window."""
    earlier = (night for night, mode in reversed(runs(store)) if mode == "live" and night < day)
    records = (run_record(store, night, "live") for night in earlier)
    return next((one for one in records if one and one.validated and one.validated.window), None)


def newest_live_day(store: Store) -> date | None:
    """The newest day whose live run got far enough to move the model or to publish."""
    for day, mode in reversed(runs(store)):
        if mode == "live":
            record = run_record(store, day, mode)
            # A record that cannot be read must not let an older day pass for the newest.
            if record is None or record.fitted or published_live(store, day):
                return day
    return None


def published_live(store: Store, day: date) -> bool:
    published = publication(store, day)
    return published is not None and published.mode == "live"


def published_days(store: Store) -> list[date]:
    return list(PUBLISHED.paths(store))


def publication(store: Store, day: date) -> Publication | None:
    return PUBLISHED.newest(store, day)


def publications(store: Store, since: date | None = None) -> list[Publication]:
    newest = PUBLISHED.newest_paths(store)
    paths = [path for day, path in newest.items() if day >= (since or day)]
    return store.read_many(paths, Publication)


def assessed_days(store: Store) -> list[date]:
    matches = filter(None, map(_QUALITY.fullmatch, store.files.names("quality")))
    return [date.fromisoformat(match[1]) for match in matches]


def qualities(store: Store, since: date | None = None) -> list[DayQuality]:
    paths = [quality_path(day) for day in assessed_days(store) if day >= (since or day)]
    return store.find_many(paths, DayQuality)


def bundle(store: Store) -> None:
    """On S3, gathers the records that the pages read by the hundred. A failure only slows those."""
    if not isinstance(store.files, Bucket):
        return
    try:
        if days := published_days(store):
            for folder in (PUBLISHED.folder, "attempts", "quality", "models"):
                store.files.bundle(folder, first=str(days[-1] - _BUNDLED))
        store.files.bundle("ledger")
    except PipelineError as error:
        _log.warning("The records were not bundled, so the pages may load slowly. %s", error)


def restatements(store: Store, first: date, last: date) -> str:
    """A fingerprint of the restatements of these days' rows and events."""
    later = (
        path
        for revisions in (ROWS, *of_events(store))
        for day, paths in revisions.paths(store).items()
        if first <= day <= last
        for path in paths[1:]
    )
    return fingerprint([path for path in later if store.read(path, Revision).supersedes])


def stale_days(store: Store) -> list[date]:
    """The published days that would be scored otherwise now, because a day was restated since.

    Labels that merely came late make nothing stale: they were not known when the day was scored.
    """
    rows, labels = DayLog(store, ROWS), DayLog(store, LABELS)

    def content(log: DayLog, day: date, known_by: date) -> str:
        revision = log.revision(day, known_by)
        return revision.content if revision else ""

    def changed(day: date, then: str, known_by: date) -> bool:
        now = content(rows, day, known_by), content(labels, day, known_by)
        if not then:
            return bool(now[1])
        return any(old and old != new for old, new in zip(then.split(":"), now, strict=False))

    def stale(published: Publication) -> bool:
        first = published.looks_back_to
        if first and published.restatements != restatements(store, first, published.day):
            return True
        model, own = models.version(store, published.model), rows.revision(published.day)
        return (own is not None and own.content != published.rows_content) or any(
            changed(day, then, model.day) for day, then in (model.learnt | model.unlearnt).items()
        )

    return [published.day for published in publications(store) if stale(published)]
