"""Finished work, kept under a fingerprint of its inputs so that it is not done twice."""

import hashlib
from collections.abc import Callable
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from nbpipeline.core.results import Result
from nbpipeline.store.checksums import fingerprint

if TYPE_CHECKING:
    from nbpipeline.store.store import Store


PACKAGE = Path(__file__).parents[1]
# These only call the steps or show their results. A package that is not named here counts.
_INTERFACES = {
    "airflow",
    "cli",
    "comparing",
    "delivery",
    "estimators",
    "examples",
    "report",
    "serving",
}


@cache
def code_fingerprint(package: Path = PACKAGE) -> str:
    """A hash of all the code that computes results, with its constants.

    It is part of every step's key, so no change to the code can reuse a stale result, and nobody
    has to remember to raise a version number.
    """
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        if file.relative_to(package).parts[0] not in _INTERFACES:
            digest.update(file.read_bytes())
    return digest.hexdigest()


class StepCache:
    """A step is named by its day, the type of its result, and a fingerprint of its inputs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._results: dict[str, Result] = {}

    def find[R: Result](self, day: date, inputs: str, kind: type[R]) -> R | None:
        """The result of an earlier step with the same inputs."""
        path = _path(day, inputs, kind)
        if path not in self._results and (result := self._store.find(path, kind)):
            self._results[path] = result
        return cast(R | None, self._results.get(path))

    def compute[R: Result](self, day: date, inputs: str, kind: type[R], work: Callable[[], R]) -> R:
        """Does the work unless it was done before. Its record is committed after its files."""
        if (result := self.find(day, inputs, kind)) is None:
            result = self._results[_path(day, inputs, kind)] = work()
            self._store.write(_path(day, inputs, kind), result)
        return result

    def forget(self, day: date, file: str) -> None:
        """Removes the day's steps that made `file`, so that they are done again."""
        files = self._store.files
        for step in (f"steps/{day}/{name}" for name in files.names(f"steps/{day}")):
            if file.encode() in files.read(step):
                files.remove(step)
        self._results.clear()


def _path(day: date, inputs: str, kind: type[Result]) -> str:
    return f"steps/{day}/{kind.__name__.lower()}-{fingerprint(code_fingerprint(), inputs)}.json"
