"""A folder or a bucket, behind the few atomic operations that the store is built on.

There are no locks, so none can go stale. A file appears whole or not at all, and `create` lets
exactly one of several writers win.
"""

import errno
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, Protocol, cast

from nbpipeline.errors import ConfigError, PassingError, PipelineError, StoreError
from nbpipeline.store import bundles

_CREATE_ATTEMPTS = 10


class Backend(Protocol):
    """Paths are relative. Reading a file that is not there raises FileNotFoundError.

    `replace` writes a file whether or not it exists. `create` writes it only if it does not, and
    returns whether it did. A large file is written to the local path that `scratch` gives, and
    then moved into the store by `adopt`. `sync` makes a file survive a power cut.
    """

    def read(self, path: str) -> bytes: ...
    def read_many(self, paths: Sequence[str]) -> list[bytes | None]: ...
    def open(self, path: str) -> BinaryIO: ...
    def size(self, path: str) -> int | None: ...
    def names(self, folder: str) -> list[str]: ...
    def replace(self, path: str, data: bytes) -> None: ...
    def create(self, path: str, data: bytes) -> bool: ...
    def sync(self, path: str) -> None: ...
    def scratch(self) -> Path: ...
    def adopt(self, scratch: Path, path: str) -> None: ...
    def copy(self, source: str, path: str) -> None: ...
    def remove(self, path: str) -> None: ...
    def clear_scratch(self, before: datetime) -> None: ...


def backend_at(url: str) -> Backend:
    if "://" not in url or url.startswith("file://"):
        return Folder(Path(url.removeprefix("file://")))
    if url.startswith("s3://"):
        return Bucket(url)
    raise ConfigError(
        f"store: {url.partition(':')[0]}:// cannot hold a store. Use a folder or an s3:// URL."
    )


@contextmanager
def reaching(location: object, faults: type[Exception] = OSError) -> Iterator[None]:
    """Turn a refusal by the disk or the service into an error that names the place."""
    try:
        yield
    except FileNotFoundError, PipelineError:
        raise
    except faults as error:
        cause = getattr(error, "strerror", None) or str(error)
        code = getattr(error, "errno", None)
        if (
            isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
            or code == errno.EROFS
        ):
            raise StoreError(
                f"Cannot use {location}: {cause}. Allow access, or name another place in store."
            ) from error
        remedy = "Free some space" if code in (errno.ENOSPC, errno.EDQUOT) else "Check the store"
        raise PassingError(
            f"Cannot use {location}: {cause}. {remedy} and run again; nothing was lost."
        ) from error


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def read_many(self, paths: Sequence[str]) -> list[bytes | None]:
        return [_if_there(self.read, path) for path in paths]

    def open(self, path: str) -> BinaryIO:
        with reaching(self._root):
            return (self._root / path).open("rb")

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError), reaching(self._root):
            return (self._root / path).stat().st_size
        return None

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), reaching(self._root):
            return sorted(os.listdir(self._root / folder))  # noqa: PTH208 (five times faster)
        return []

    def replace(self, path: str, data: bytes) -> None:
        with self._staged() as scratch:
            scratch.write_bytes(data)
            self.adopt(scratch, path)

    def create(self, path: str, data: bytes) -> bool:
        with self._staged() as scratch:
            scratch.write_bytes(data)
            _sync(scratch)
            target = self._place(path)
            try:
                target.hardlink_to(scratch)
            except FileExistsError:
                # NFS repeats a request whose reply was lost, and then reports our own link.
                if not target.samefile(scratch):
                    return False
            _sync(target.parent)
            return True

    def sync(self, path: str) -> None:
        with reaching(self._root):
            _sync(self._root / path)
            _sync((self._root / path).parent)

    def scratch(self) -> Path:
        with reaching(self._root):
            return self._place(f"tmp/{uuid.uuid4().hex}")

    def adopt(self, scratch: Path, path: str) -> None:
        with reaching(self._root):
            scratch.replace(self._place(path))

    def copy(self, source: str, path: str) -> None:
        with self._staged() as scratch:
            scratch.hardlink_to(self._root / source)
            self.adopt(scratch, path)

    def remove(self, path: str) -> None:
        target = self._root / path
        with suppress(FileNotFoundError), reaching(self._root):
            shutil.rmtree(target) if target.is_dir() else target.unlink()

    def clear_scratch(self, before: datetime) -> None:
        for name in self.names("tmp"):
            with suppress(FileNotFoundError):
                if (self._root / "tmp" / name).stat().st_ctime < before.timestamp():
                    self.remove(f"tmp/{name}")

    @contextmanager
    def _staged(self) -> Iterator[Path]:
        scratch = self.scratch()
        try:
            with reaching(self._root):
                yield scratch
        finally:
            scratch.unlink(missing_ok=True)

    def _place(self, path: str) -> Path:
        target = self._root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return target


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    """An S3-compatible service that honours `If-None-Match` on writes."""

    def __init__(self, url: str) -> None:
        try:
            import s3fs
        except ImportError:
            raise ConfigError("A store on S3 needs the package's s3 extra. Install it.") from None
        self._url = url
        # Other writers change the bucket, so a remembered listing would be wrong.
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False)

    def read(self, path: str) -> bytes:
        with self._at(path) as url:
            return _download(self._s3, url)

    def read_many(self, paths: Sequence[str]) -> list[bytes | None]:
        """Read small files of one folder, from a bundle or a cache where the ETag is the same."""
        if len(paths) < 2:
            return [_if_there(self.read, path) for path in paths]
        folder, names = paths[0].rpartition("/")[0], [path.rpartition("/")[2] for path in paths]
        found = self._read_listed(folder, names, self._listing(folder))
        return [found.get(name) for name in names]

    def bundle(self, folder: str, first: str = "") -> None:
        """Copy the folder's files, from the name `first` on, into its bundle."""
        etags = self._listing(folder)
        names = [name for name in etags if name >= first and name != bundles.NAME]
        if len(names) < bundles.FEWEST_RECORDS:
            return
        found = self._read_listed(folder, names, etags)
        # A file that was replaced while it was read may not be the one that its ETag names.
        records = {
            (name, etag): data
            for name, etag in self._listing(folder).items()
            if etag and etag == etags.get(name) and (data := found.get(name))
        }
        self.replace(f"{folder}/{bundles.NAME}", bundles.Bundle.of(records).data)

    def _read_listed(
        self, folder: str, names: Sequence[str], etags: Mapping[str, str | None]
    ) -> dict[str, bytes | None]:
        bundle = bundles.Bundle()
        if len(names) >= bundles.FEWEST_RECORDS and (etag := etags.get(bundles.NAME)):
            with suppress(FileNotFoundError), self._at(f"{folder}/{bundles.NAME}") as url:
                bundle = _fetched_bundle(self._s3, url, etag)

        def fetch(name: str) -> bytes:
            with self._at(f"{folder}/{name}") as url:
                etag = etags[name]
                return _fetched(self._s3, url, etag) if etag else _download(self._s3, url)

        found = {name: bundle.get(name, etags[name] or "") for name in names if name in etags}
        rest = [name for name, data in found.items() if data is None]
        with ThreadPoolExecutor(16) as pool:
            return found | dict(zip(rest, pool.map(partial(_if_there, fetch), rest), strict=True))

    def open(self, path: str) -> BinaryIO:
        with self._at(path) as url:
            return cast(BinaryIO, self._s3.open(url, "rb"))

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError), self._at(path) as url:
            return int(self._s3.size(url))
        return None

    def names(self, folder: str) -> list[str]:
        return sorted(self._listing(folder).keys() - {bundles.NAME})

    def replace(self, path: str, data: bytes) -> None:
        with self._at(path) as url:
            self._s3.pipe_file(url, data)

    def create(self, path: str, data: bytes) -> bool:
        """Whether this call created the object.

        If the reply to a write is lost, the client repeats it and is refused because of its own
        first attempt. So each write carries a random token, and after a failure the stored token
        tells who won. The bytes could not tell, since two writers may send the same ones.
        """
        token = uuid.uuid4().hex
        with self._at(path) as url:
            for attempts_left in reversed(range(_CREATE_ATTEMPTS)):
                try:
                    self._s3.pipe_file(url, data, mode="create", Metadata={"writer": token})
                    break
                except FileNotFoundError:
                    message = f"The bucket of {self._url} does not exist. Create it."
                    raise StoreError(message) from None
                except Exception as error:
                    if (writer := self._writer(url, error)) is not None:
                        return writer == token
                    # This refusal means that another write of the object is still under way.
                    answer = getattr(error.__cause__, "response", {}).get("Error", {})
                    if answer.get("Code") != "ConditionalRequestConflict" or not attempts_left:
                        raise
                    time.sleep(0.2)
        return True

    def _writer(self, url: str, failure: Exception) -> str | None:
        """The token of the object at `url`, or None if there is no object."""
        try:
            return str(self._s3.metadata(url, refresh=True).get("writer", ""))
        except FileNotFoundError:
            return None
        except Exception:
            if isinstance(failure, PermissionError):
                raise failure from None
            raise PassingError(
                f"Cannot use {self._url}: {failure}. The last change may have been saved all the "
                "same, so check `nbpipeline models` before repeating a rollback."
            ) from failure

    def sync(self, path: str) -> None:
        """An object is durable once its upload has returned."""

    def scratch(self) -> Path:
        return Path(tempfile.gettempdir()) / f"nbpipeline-{uuid.uuid4().hex}"

    def adopt(self, scratch: Path, path: str) -> None:
        with self._at(path) as url:
            self._s3.put_file(str(scratch), url)

    def copy(self, source: str, path: str) -> None:
        with self._at(path) as url:
            self._s3.cp_file(f"{self._url}/{source}", url)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._at(path) as url:
            for name in self._s3.find(url):
                self._s3.rm_file(name)

    def clear_scratch(self, before: datetime) -> None:
        """Scratch files lie on each worker's own disk, which its system clears."""

    def _listing(self, folder: str) -> dict[str, str | None]:
        """Each name with its ETag."""
        with suppress(FileNotFoundError), self._at(folder) as url:
            entries = self._s3.ls(url, detail=True)
            return {entry["name"].rpartition("/")[2]: entry.get("ETag") for entry in entries}
        return {}

    @contextmanager
    def _at(self, path: str) -> Iterator[str]:
        # botocore's connection errors are not OSErrors.
        with reaching(self._url, Exception):
            yield f"{self._url}/{path}"


def _download(s3: Any, url: str) -> bytes:
    # To fetch a file in parts, s3fs first asks for its size, which doubles the cost of a record.
    return cast(bytes, s3.cat_file(url, max_concurrency=1 if url.endswith(".json") else None))


@lru_cache(maxsize=16_384)
def _fetched(s3: Any, url: str, etag: str) -> bytes:
    return _download(s3, url)


@lru_cache(maxsize=64)
def _fetched_bundle(s3: Any, url: str, etag: str) -> bundles.Bundle:
    return bundles.Bundle(_download(s3, url))


def _if_there(read: Callable[[str], bytes], path: str) -> bytes | None:
    with suppress(FileNotFoundError):
        return read(path)
    return None
