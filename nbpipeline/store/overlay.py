"""A copy-on-write view of a store, for work that may use its days but must not change it."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from nbpipeline.store.backends import Backend, Folder


class Overlay:
    """Reads fall through to `base`. Writes and removals reach only the local `folder`."""

    def __init__(self, base: Backend, folder: Path) -> None:
        self._base, self._own = base, Folder(folder)
        self._removed: set[str] = set()

    def read(self, path: str) -> bytes:
        return self._holder(path).read(path)

    def read_many(self, paths: Sequence[str]) -> list[bytes | None]:
        below = [path for path in paths if self._holder(path) is self._base]
        found = dict(zip(below, self._base.read_many(below), strict=True))
        return [found[path] if path in found else self._own.read_many([path])[0] for path in paths]

    def open(self, path: str) -> BinaryIO:
        return self._holder(path).open(path)

    def size(self, path: str) -> int | None:
        return self._holder(path).size(path)

    def names(self, folder: str) -> list[str]:
        below = self._base.names(folder)
        if self._removed:
            below = [name for name in below if not self._is_removed(f"{folder}/{name}")]
        return sorted({*below, *self._own.names(folder)})

    def replace(self, path: str, data: bytes) -> None:
        self._own.replace(path, data)

    def create(self, path: str, data: bytes) -> bool:
        return self.size(path) is None and self._own.create(path, data)

    def sync(self, path: str) -> None:
        """Nothing here outlives the process, so nothing waits for the disk."""

    def scratch(self) -> Path:
        return self._own.scratch()

    def adopt(self, scratch: Path, path: str) -> None:
        self._own.adopt(scratch, path)

    def copy(self, source: str, path: str) -> None:
        self.replace(path, self.read(source))

    def remove(self, path: str) -> None:
        self._own.remove(path)
        self._removed.add(path)

    def clear_scratch(self, before: datetime) -> None:
        self._own.clear_scratch(before)

    def _holder(self, path: str) -> Backend:
        return (
            self._own if self._is_removed(path) or self._own.size(path) is not None else self._base
        )

    def _is_removed(self, path: str) -> bool:
        return bool(path) and (path in self._removed or self._is_removed(path.rpartition("/")[0]))
