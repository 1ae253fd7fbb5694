"""One pipeline's store: checksummed JSON records, and data files named by their content."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar, cast

from pydantic_core import to_jsonable_python

from nbpipeline.config import Pipeline
from nbpipeline.core.results import Result
from nbpipeline.errors import DamagedFileError, StoreError
from nbpipeline.store.backends import backend_at, reaching

FORMAT = 1

R = TypeVar("R", bound=Result)
T = TypeVar("T")
_log = logging.getLogger(__name__)
_HASH_LENGTH = 24
_DATA_FILE = re.compile(rb'"(data/[0-9-]{10}/[0-9a-f]{24}\.[a-z]+)"')
_BODY_STARTS = len('{"checksum":"","record":') + _HASH_LENGTH


def fingerprint(*inputs: object) -> str:
    """A short hash of JSON-like values, the same in every process."""
    return _hash(json.dumps(inputs, default=to_jsonable_python).encode())


def files_named_in(record: bytes) -> list[str]:
    return [file.decode() for file in _DATA_FILE.findall(record)]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]


def _hash_file(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 23):
        digest.update(block)
    return digest.hexdigest()[:_HASH_LENGTH]


def _sealed(body: bytes) -> bytes:
    return b'{"checksum":"%s","record":%s}\n' % (_hash(body).encode(), body)


def _unsealed(data: bytes, kind: type[R]) -> R | None:
    body = data[_BODY_STARTS:-2]
    return kind.model_validate_json(body) if _sealed(body) == data else None


class Store:
    def __init__(self, url: str) -> None:
        self.url = url
        self.files = backend_at(url)
        self._marked = self._check_format()
        # Only what never changes is remembered: records by number, data files by content.
        self._records: dict[str, Result] = {}
        self._parsed: Callable[[str], dict[object, Any]] = lru_cache(maxsize=24)(lambda path: {})

    @classmethod
    def open(cls, pipeline: Pipeline) -> Self:
        return cls(pipeline.store_url)

    def location(self, path: str) -> str:
        return f"{self.url}/{path}"

    def damaged(self, path: str) -> DamagedFileError:
        return DamagedFileError(path, self.location(path))

    # Records

    def read(self, path: str, kind: type[R]) -> R:
        """A record that is written once and never changes."""
        return self.read_many([path], kind)[0]

    def read_many(self, paths: Sequence[str], kind: type[R]) -> list[R]:
        """Such records, all of one folder."""
        new = [path for path in paths if path not in self._records]
        for path, data in zip(new, self.files.read_many(new), strict=True):
            if (record := _unsealed(data or b"", kind)) is None:
                raise self.damaged(path)
            self._records[path] = record
        return [cast(R, self._records[path]) for path in paths]

    def find(self, path: str, kind: type[R]) -> R | None:
        """A record that can be made again, or None if it is absent or damaged."""
        return next(iter(self.find_many([path], kind)), None)

    def find_many(self, paths: Sequence[str], kind: type[R]) -> list[R]:
        """Those of such records, all of one folder, that are there and whole."""
        found = []
        for path, data in zip(paths, self.files.read_many(paths), strict=True):
            if record := _unsealed(data or b"", kind):
                found.append(record)
            elif data is not None:
                _log.warning("%s is damaged; a run that needs it rebuilds it.", self.location(path))
        return found

    def write(self, path: str, record: Result) -> None:
        self._mark()
        self.files.replace(path, _sealed(record.model_dump_json().encode()))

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
        return self.files.create(path, _sealed(body))

    # Data files

    def put(self, day: date, data: bytes, suffix: str = "parquet") -> str:
        """Keeps the bytes among the day's files, and returns their path."""
        self._mark()
        path = f"data/{day}/{_hash(data)}.{suffix}"
        if self.files.size(path) != len(data):
            self.files.replace(path, data)
        return path

    def put_file(self, day: date, write: Callable[[Path], None]) -> str:
        """As `put`, for a Parquet file that may not fit in memory."""
        with self.scratch() as scratch:
            write(scratch)
            with scratch.open("rb") as file:
                path = f"data/{day}/{_hash_file(file)}.parquet"
            if not self.intact(path):
                self.files.adopt(scratch, path)
        return path

    def get(self, path: str) -> bytes:
        try:
            data = self.files.read(path)
        except FileNotFoundError:
            raise self.damaged(path) from None
        if _hash(data) != Path(path).stem:
            raise self.damaged(path)
        return data

    def load(self, path: str, parse: Callable[[bytes], T]) -> T:
        """The parsed file. The few most recent are remembered."""
        if parse not in (known := self._parsed(path)):
            known[parse] = parse(self.get(path))
        return cast(T, known[parse])

    def remember(self, path: str, parse: Callable[[bytes], T], parsed: T) -> None:
        """Spares `load` the reading of a file that was just written."""
        self._parsed(path)[parse] = parsed

    def intact(self, path: str, copy: str | None = None) -> bool:
        """Whether the data file, or else the given copy of it, matches its checksum."""
        try:
            with self.files.open(copy or path) as file:
                return _hash_file(file) == Path(path).stem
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

    def _check_format(self) -> bool:
        try:
            found: Any = json.loads(self.files.read("format.json"))["format"]
        except FileNotFoundError:
            return False
        except (ValueError, KeyError, TypeError):
            raise self.damaged("format.json") from None
        if found != FORMAT:
            raise StoreError(
                f"{self.url} is a store of format {found}, and this version of nbpipeline reads "
                f"format {FORMAT}. Nothing was changed. Upgrade nbpipeline."
            )
        return True

    def _mark(self) -> None:
        if not self._marked:
            self.files.create("format.json", b'{"format": %d}\n' % FORMAT)
            self._marked = True
