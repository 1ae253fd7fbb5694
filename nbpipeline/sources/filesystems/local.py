"""Files on this machine."""

from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from nbpipeline.sources.filesystems import listing


class LocalFiles(LocalFileSystem):  # type: ignore[misc]
    """Searches for `pattern`, and fails at an unreadable folder that may hold a match."""

    cachable = False

    def __init__(self, pattern: str) -> None:
        super().__init__()
        self.pattern = self._strip_protocol(pattern)

    def ls(self, path: str, detail: bool = False, **options: Any) -> Any:
        if not self._may_hold_data(path):
            return super().ls(path, detail, **options)
        with listing(path):
            return super().ls(path, detail, **options)

    def _may_hold_data(self, folder: str) -> bool:
        wanted = takewhile(lambda part: part != "**", self.pattern.split("/"))
        names = folder.split("/")
        if self.pattern.startswith(folder):
            return True
        if names[-1].startswith(("_", ".")) or names[-1] == "lost+found":
            return False
        return all(map(fnmatchcase, names, wanted, strict=False))
