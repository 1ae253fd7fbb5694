"""What past runs left behind: run records, published scores and their quality."""

import re
from datetime import date
from typing import cast

from nbpipeline.store import models
from nbpipeline.store.records import DayQuality, Mode, Publication, Revision, RunRecord
from nbpipeline.store.revisions import LABELS, PUBLISHED, ROWS
from nbpipeline.store.store import Store

_RUN = re.compile(r"(\d{4}-\d\d-\d\d)\.(live|backfill)\.json")
_QUALITY = re.compile(r"(\d{4}-\d\d-\d\d)\.json")


def run_path(day: date, mode: Mode) -> str:
    return f"runs/{day}.{mode}.json"


def quality_path(day: date) -> str:
    return f"quality/{day}.json"


def scores_path(day: date) -> str:
    return f"scores/day={day}/scores.parquet"


def runs(store: Store) -> list[tuple[date, Mode]]:
    matches = filter(None, map(_RUN.fullmatch, store.files.names("runs")))
    return [(date.fromisoformat(match[1]), cast(Mode, match[2])) for match in matches]


def run_record(store: Store, day: date, mode: Mode) -> RunRecord | None:
    return store.find(run_path(day, mode), RunRecord)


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


def stale_days(store: Store) -> list[date]:
    """The published days whose rows, or whose model's rows or labels, were restated since."""
    rows, labels = (
        {day: store.read(path, Revision).content for day, path in log.newest_paths(store).items()}
        for log in (ROWS, LABELS)
    )

    def changed(day: date, content: str) -> bool:
        now = rows.get(day, ""), labels.get(day, "")
        if not content:
            return bool(now[1])
        return any(then and then != new for then, new in zip(content.split(":"), now, strict=True))

    def stale(published: Publication) -> bool:
        model = models.version(store, published.model)
        return published.rows_content != rows.get(published.day, published.rows_content) or any(
            changed(day, content) for day, content in (model.learnt | model.unlearnt).items()
        )

    return [published.day for published in publications(store) if stale(published)]
