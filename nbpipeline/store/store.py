"""One pipeline's store: checksummed JSON records, and data files named by their content."""

import json
import logging
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, cast

from nbpipeline.config import Pipeline
from nbpipeline.core.results import Result
from nbpipeline.errors import ConfigError, DamagedFileError, StoreError
from nbpipeline.store.backends import Backend, backend_at, reaching
from nbpipeline.store.cache import MemoryCache
from nbpipeline.store.checksums import checksum, file_checksum, verified, with_checksum
from nbpipeline.store.ownership import OWNER, Owner
from nbpipeline.store.steps import StepCache

FORMAT = 2
# Neighbouring days of a backfill merge much the same summaries, so this many bytes are held.
_SUMMARY_BYTES = 1 << 29

_log = logging.getLogger(__name__)
_DATA_FILE = re.compile(rb'"(data/[0-9-]{10}/[0-9a-f]{24}\.[a-z]+)"')


def files_named_in(record: bytes) -> list[str]:
    return [file.decode() for file in _DATA_FILE.findall(record)]


class Store:
    def __init__(self, url: str, files: Backend | None = None) -> None:
        self.url = url
        self.files = files or backend_at(url)
        self.steps = StepCache(self)
        # How many days of input this process has committed. What it has worked out from the days
        # holds while this stays the same.
        self.commits = 0
        self._format = self._read_format()
        # Only what never changes is remembered: records by number, data files by content.
        self._records: dict[str, Result] = {}
        self._parsed: Callable[[Hashable], dict[object, Any]] = lru_cache(12)(lambda path: {})
        self.summaries = MemoryCache(_SUMMARY_BYTES, attrgetter("nbytes"))

    @classmethod
    def open(cls, pipeline: Pipeline) -> Self:
        """The pipeline's store. One that belongs to another pipeline file is refused."""
        store = cls(pipeline.store_url)
        if (owner := store.find(OWNER, Owner)) and not owner.admits(pipeline):
            raise ConfigError(
                f"{pipeline.file} has the name {pipeline.name!r}, but {store.url} belongs to "
                f"{owner.file}. Give this file another name in `name`. If it replaces the other "
                f"file, delete that one and {store.location(OWNER)}."
            )
        return store

    def claim(self, pipeline: Pipeline) -> None:
        """Records that the store belongs to this pipeline file."""
        if self.find(OWNER, Owner) != (owner := Owner.of(pipeline)):
            self.write(OWNER, owner)

    def location(self, path: str) -> str:
        return f"{self.url}/{path}"

    def damaged(self, path: str) -> DamagedFileError:
        remedy = "Restore it from a backup"
        if path.startswith(("rows/", "labels/", "events/")):
            remedy += ", or read its day from the source again with `nbpipeline restate`"
        elif path.startswith(("data/", "models/", "scores/")):
            remedy = "Run its day again, which rebuilds what can be rebuilt, or restore a backup"
        return DamagedFileError(path, self.location(path), remedy)

    # Records

    def read[R: Result](self, path: str, kind: type[R]) -> R:
        """A record that is written once and never changes."""
        return self.read_many([path], kind)[0]

    def read_many[R: Result](self, paths: Sequence[str], kind: type[R]) -> list[R]:
        """Such records, all of one folder."""
        new = [path for path in paths if path not in self._records]
        for path, data in zip(new, self.files.read_many(new), strict=True):
            if (record := verified(data or b"", kind)) is None:
                raise self.damaged(path)
            self._records[path] = record
        return [cast(R, self._records[path]) for path in paths]

    def assume(self, path: str, record: Result) -> None:
        """Makes `read` return a record that is not written."""
        self._records[path] = record

    def find[R: Result](self, path: str, kind: type[R]) -> R | None:
        """A record that can be made again, or None if it is absent or damaged."""
        return next(iter(self.find_many([path], kind)), None)

    def find_many[R: Result](self, paths: Sequence[str], kind: type[R]) -> list[R]:
        """Those of such records, all of one folder, that are there and whole."""
        found = []
        for path, data in zip(paths, self.files.read_many(paths), strict=True):
            if record := verified(data or b"", kind):
                found.append(record)
            elif data is not None:
                _log.warning("%s is damaged; a run that needs it rebuilds it.", self.location(path))
        return found

    def write(self, path: str, record: Result) -> None:
        self._mark()
        self.files.replace(path, with_checksum(record.model_dump_json().encode()))

    def create(self, path: str, record: Result) -> bool:
        """Commits the record unless one is there. Of several writers, exactly one gets True.

        It and the files that it names survive a power cut. Nothing else waits for the disk, since
        all else is checked when read and can be made again.
        """
        self._mark()
        body = record.model_dump_json().encode()
        for file in files_named_in(body):
            try:
                self.files.sync(file)
            except FileNotFoundError:
                raise self.damaged(file) from None
        return self.files.create(path, with_checksum(body))

    # Data files

    def put(self, day: date, data: bytes, suffix: str = "parquet") -> str:
        """Keeps the bytes among the day's files, and returns their path."""
        self._mark()
        if suffix == "json":
            # A model's tables take megabytes as text, and a fifth of that when compressed.
            data, suffix = zstd.compress(data, level=1), "zst"
        path = f"data/{day}/{checksum(data)}.{suffix}"
        if self.files.size(path) != len(data):
            self.files.replace(path, data)
        return path

    def put_file(self, day: date, write: Callable[[Path], None]) -> str:
        """As `put`, for a Parquet file that may not fit in memory."""
        with self.scratch() as scratch:
            write(scratch)
            with scratch.open("rb") as file:
                path = f"data/{day}/{file_checksum(file)}.parquet"
            if not self.intact(path):
                self.files.adopt(scratch, path)
        return path

    def get(self, path: str) -> bytes:
        try:
            data = self.files.read(path)
        except FileNotFoundError:
            raise self.damaged(path) from None
        if checksum(data) != Path(path).stem:
            raise self.damaged(path)
        return zstd.decompress(data) if path.endswith(".zst") else data

    def load[T](self, path: str, parse: Callable[[bytes], T]) -> T:
        """The parsed file. The few most recent are remembered."""
        if parse not in (known := self._parsed(path)):
            known[parse] = parse(self.get(path))
        return cast(T, known[parse])

    def remember[T](self, path: str, parse: Callable[[bytes], T], parsed: T) -> None:
        """Spares `load` the reading of a file that was just written."""
        self._parsed(path)[parse] = parsed

    def intact(self, path: str, copy: str | None = None) -> bool:
        """Whether the data file, or else the given copy of it, matches its checksum."""
        try:
            with self.files.open(copy or path) as file:
                return file_checksum(file) == Path(path).stem
        except FileNotFoundError:
            return False

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A free local path that no reader of the store looks at."""
        self._mark()
        scratch = self.files.scratch()
        try:
            with reaching(os.fspath(scratch.parent)):
                yield scratch
        finally:
            scratch.unlink(missing_ok=True)

    # Format

    @property
    def needs_migration(self) -> bool:
        """Whether the store may still hold days in the form of an earlier format."""
        return self._format not in (None, {"format": FORMAT})

    def finish_migration(self) -> None:
        self._write_format({"format": FORMAT})

    def _read_format(self) -> dict[str, int] | None:
        try:
            marker: dict[str, int] = json.loads(self.files.read("format.json"))
            found = marker["format"]
        except FileNotFoundError:
            return None
        except ValueError, KeyError, TypeError:
            raise self.damaged("format.json") from None
        if found not in range(1, FORMAT + 1):
            raise StoreError(
                f"{self.url} is a store of format {found}, and this version of nbpipeline reads "
                f"formats 1 to {FORMAT}. Nothing was changed. Upgrade nbpipeline."
            )
        return marker

    def _mark(self) -> None:
        """Before anything is written, earlier releases must be told to keep out."""
        if self._format is None:
            self.files.create("format.json", json.dumps({"format": FORMAT}).encode())
            self._format = {"format": FORMAT}
        elif self._format["format"] < FORMAT:
            self._write_format({"format": FORMAT, "migrating_from": self._format["format"]})

    def _write_format(self, marker: dict[str, int]) -> None:
        self.files.replace("format.json", json.dumps(marker).encode())
        self.files.sync("format.json")
        self._format = marker
