"""Append-only revisions by day, as `<folder>/<day>.<number>.json`. One listing finds them all."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Generic

from nbpipeline.store.records import Publication, Revision
from nbpipeline.store.store import R, Store

_NAME = re.compile(r"(\d{4}-\d\d-\d\d)\.(\d{4,})\.json")


@dataclass(frozen=True)
class Revisions(Generic[R]):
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
