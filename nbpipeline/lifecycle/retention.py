"""Removing what nothing needs any more."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from nbpipeline.config import Pipeline
from nbpipeline.config.resolved import ModelInputs
from nbpipeline.days.events import USUAL_DAYS
from nbpipeline.days.short_labels import MOST_USUAL_DAYS
from nbpipeline.lifecycle.promotion import line_of_succession
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import RunRecord
from nbpipeline.store.revisions import LABELS, PUBLISHED, ROWS, of_events
from nbpipeline.store.store import files_named_in

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# The steps whose results later nights build on.
_WINDOW_STEPS = (
    "trainingday-",
    "checkedpart-",
    "repeatedids-",
    "mergedblock-",
    "historypart-",
    "eventcounts-",
    "labelcounts-",
    "duedays-",
)


@dataclass(frozen=True)
class Pruning:
    """Records come before the files that they name, so an interrupted prune breaks nothing."""

    before: date | None
    paths: tuple[str, ...]
    size: int

    def carry_out(self, store: Store, now: datetime) -> None:
        for path in self.paths:
            store.files.remove(path)
        # Scratch files this old were left by a run that was killed.
        store.files.clear_scratch(now - timedelta(days=1))


def plan(pipeline: Pipeline, store: Store, *, rows: bool) -> Pruning:
    """What is older than `retention` and unneeded. With `rows`, stored input rows count too."""
    newest = history.newest_live_day(store) or max(history.published_days(store), default=None)
    if newest is None or pipeline.retention is None:
        return Pruning(None, (), 0)
    before = newest - timedelta(days=pipeline.retention)
    published = [one for day in PUBLISHED.paths(store) for one in PUBLISHED.every(store, day)]
    needed_models = {one.model for one in published} | {one.live for one in ledger.entries(store)}
    needed_files = {one.file for one in published}
    doomed = list(_run_records(store, before, newest))

    for name in models.versions(store):
        version = models.version(store, name)
        if name in needed_models or version.day >= before:
            needed_files.update(version.files)
        else:
            doomed.append(models.path(name))

    window = _Window(pipeline, store, newest)
    for one in published:
        needed_files.update(
            () if rows and one.day < before and not window.looks_at(one.day) else one.history
        )
    for log in (ROWS, LABELS, *of_events(store)):
        for day, paths in log.paths(store).items():
            if rows and day < before and not window.looks_at(day):
                doomed += [*paths, f"quarantine/{day}.parquet"]
                continue
            for revision in log.every(store, day):
                needed_files.update(revision.files)

    for day, path in _files_before(store, "steps", before):
        if day in window and path.rpartition("/")[2].startswith(_WINDOW_STEPS):
            needed_files.update(files_named_in(store.files.read(path)))
        else:
            doomed.append(path)

    doomed += [path for _, path in _files_before(store, "data", before) if path not in needed_files]
    sizes = {path: store.files.size(path) for path in doomed}
    present = tuple(path for path, size in sizes.items() if size is not None)
    return Pruning(before, present, sum(size or 0 for size in sizes.values()))


def _run_records(store: Store, before: date, newest: date) -> Iterator[str]:
    """Those of old runs that went well, for whose days the pages can go by the published scores."""
    # A rerun of the newest night judges its rows and labels by the nights before it.
    needed = set(history.usual_nights(store, newest))
    if checked := history.last_night(store, newest):
        needed.add(checked.day)
    # The model document describes the training of the live model, which a rollback may replace.
    newest_models = line_of_succession(ledger.entries(store))[-2:]
    needed.update(models.version(store, name).day for name in newest_models)
    removable = {day for day in history.published_days(store) if day < before} - needed
    paths = [history.run_path(day, mode) for day, mode in history.runs(store) if day in removable]
    for record in store.find_many(paths, RunRecord):
        if not (record.failure or record.attempt().alerts):
            yield history.attempt_path(record.day, record.mode)
            yield history.run_path(record.day, record.mode)


class _Window:
    """The days that the live model learnt from, and those that coming nights will."""

    def __init__(self, pipeline: Pipeline, store: Store, newest: date) -> None:
        live = ledger.live(store)
        self._learnt = set(models.version(store, live).learnt) if live else set()
        self._first = pipeline.calendar.window_start(newest) or date.min

        settings = models.version(store, live).settings if live else None
        history = (
            [*pipeline.history.values(), *ModelInputs.model_validate(settings).history.values()]
            if settings
            else list(pipeline.history.values())
        )
        days = [one.days for one in history]
        self._looks_back = 0
        if pipeline.label_due or None in days:
            self._looks_back = 36_500
        elif days:
            longest = max([pipeline.source.last or 0, *filter(None, days)])
            of_rows = any(one.table is None for one in history)
            usual = MOST_USUAL_DAYS if of_rows else USUAL_DAYS
            self._looks_back = longest + pipeline.label_delay + usual + 2

    def looks_at(self, day: date) -> bool:
        """Whether the day is in the window, or in the history of a day that is."""
        return day in self or day + timedelta(days=self._looks_back) >= self._first

    def __contains__(self, day: date) -> bool:
        return day >= self._first or day in self._learnt


def _files_before(store: Store, folder: str, before: date) -> Iterable[tuple[date, str]]:
    for name in store.files.names(folder):
        if _DAY.fullmatch(name) and (day := date.fromisoformat(name)) < before:
            yield from (
                (day, f"{folder}/{day}/{file}") for file in store.files.names(f"{folder}/{day}")
            )
