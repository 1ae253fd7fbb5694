"""Append-only revisions by day, as `<folder>/<day>.<number>.json`. One listing finds them all."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from nbpipeline.core.results import Result
from nbpipeline.store.records import Publication, Revision
from nbpipeline.store.store import Store

_NAME = re.compile(r"(\d{4}-\d\d-\d\d)\.(\d{4,})\.json")


@dataclass(frozen=True)
class Revisions[R: Result]:
    folder: str
    kind: type[R]

    def paths(self, store: Store) -> dict[date, list[str]]:
        """Each day's revisions, oldest first."""
        found: dict[date, list[str]] = {}
        for name in sorted(store.files.names(self.folder), key=lambda name: (name[:10], len(name))):
            if match := _NAME.fullmatch(name):
                found.setdefault(date.fromisoformat(match[1]), []).append(f"{self.folder}/{name}")
        return found

    def newest_paths(self, store: Store) -> dict[date, str]:
        return {day: paths[-1] for day, paths in self.paths(store).items()}

    def every(self, store: Store, day: date) -> list[R]:
        """Oldest first. One that is damaged counts only while nothing has replaced it."""
        paths = self._paths_of(store, day)
        return store.find_many(paths[:-1], self.kind) + store.read_many(paths[-1:], self.kind)

    def newest(self, store: Store, day: date) -> R | None:
        paths = self._paths_of(store, day)
        return store.read(paths[-1], self.kind) if paths else None

    def append(self, store: Store, day: date, record: R, *, unless: Callable[[str], bool]) -> str:
        """Adds a revision unless the newest one's path passes the test; returns the newest."""
        while True:
            paths = self._paths_of(store, day)
            if paths and unless(paths[-1]):
                return paths[-1]
            number = int(paths[-1].split(".")[-2]) + 1 if paths else 1
            path = f"{self.folder}/{day}.{number:04}.json"
            if store.create(path, record):
                return path

    def _paths_of(self, store: Store, day: date) -> list[str]:
        prefix = day.isoformat()
        names = [name for name in store.files.names(self.folder) if name.startswith(prefix)]
        return [f"{self.folder}/{name}" for name in sorted(names, key=len) if _NAME.fullmatch(name)]


ROWS = Revisions("rows", Revision)
LABELS = Revisions("labels", Revision)
PUBLISHED = Revisions("published", Publication)


def of_events(store: Store) -> list[Revisions[Revision]]:
    """The revisions of every table of events that the store has."""
    return [Revisions(f"events/{name}", Revision) for name in store.files.names("events")]


class DayLog:
    """The revisions of one kind of input, with the rule for which of them a run may see.

    The folder is listed once. After that the log knows only its own commits, so one run, or one
    backfill, works from one state of the store.
    """

    def __init__(self, store: Store, revisions: Revisions[Revision]) -> None:
        self.store, self.revisions, self.commits = store, revisions, 0

    @cached_property
    def paths(self) -> dict[date, list[str]]:
        return self.revisions.paths(self.store)

    def path(self, day: date, known_by: date = date.max) -> str | None:
        """The day's revision that a run for `known_by` sees: the last to have become known."""
        visible: list[tuple[date, str]] = []
        for path in reversed(self.paths.get(day, ())):
            revision = self.store.read(path, Revision)
            if (known := revision.known or date.min) <= known_by:
                visible.append((known, path))
            if revision.supersedes:
                break
        return max(visible, key=lambda one: one[0])[1] if visible else None

    def revision(self, day: date, known_by: date = date.max) -> Revision | None:
        path = self.path(day, known_by)
        return self.store.read(path, Revision) if path else None

    def with_data(self, days: Iterable[date], known_by: date = date.max) -> dict[date, str]:
        """The paths of those days' revisions that have rows, oldest day first."""
        stored = sorted(day for day in set(days) if day in self.paths)
        # One request for many records is much quicker on S3 than one for each.
        self.store.read_many([self.paths[day][-1] for day in stored], Revision)
        found = {day: self.path(day, known_by) for day in stored}
        return {
            day: path
            for day, path in found.items()
            if path and self.store.read(path, Revision).content
        }

    def assume(self, revision: Revision) -> None:
        """Lets this log alone see a revision that is not committed."""
        path = f"{self.revisions.folder}/{revision.day}.{revision.content}"
        self.store.assume(path, revision)
        self.paths[revision.day] = [path]

    def commit(self, revision: Revision) -> None:
        """Adds the revision, unless another run has just added one for the same purpose."""
        seen = self.paths.get(revision.day, [])

        def done(path: str) -> bool:
            other = None if path in seen else self.store.find(path, Revision)
            return other is not None and _purpose(other) == _purpose(revision)

        path = self.revisions.append(self.store, revision.day, revision, unless=done)
        self.paths[revision.day] = [*seen, path]
        self.commits += 1
        self.store.commits += 1


def _purpose(revision: Revision) -> tuple[object, ...]:
    """Of two first readings of a day, the first to be committed stays, even if they differ."""
    content = revision.content if revision.supersedes or revision.known else None
    return revision.settings, revision.columns, revision.known, revision.complete, content
