"""Finding a source's files: one file, a glob, a folder or a `{day}` pattern, here or at a URL."""

import bz2
import errno
import glob
import gzip
import lzma
import os
import re
import ssl
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from nbpipeline.errors import ConfigError, DataError, PassingError, PipelineError
from nbpipeline.sources.filesystems import ListingError, filesystem_at
from nbpipeline.sources.mailboxes import are_messages
from nbpipeline.sources.patterns import any_day, days_in

_NOT_DATA = {".crc", ".md", ".tmp", ".part", ".yaml", ".yml"}
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_TABLE_LOG = re.compile(r"/(_delta_log|\.hoodie)/|/metadata/[^/]*\.metadata\.json$")
_LOGIN = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=https://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s=]+=\S*")
_DAMAGE = (
    *(pa.ArrowException, EOFError, zlib.error),
    *(gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile),
)
_NETWORK_LIBRARIES = ("aiohttp", "botocore", "paramiko")
# What a mounted network drive raises while it is out of reach.
_DRIVE_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN)
# The keys under which file systems list a file's version, best first.
_VERSION_KEYS = ("ETag", "etag", "Last-Modified", "LastModified", "last_modified", "mtime")
# fsspec's default is far larger, and would fetch Parquet columns that are not wanted.
_READ_AHEAD = 2**20


@dataclass(frozen=True)
class File:
    """One file. `partition` holds the columns that its folders give, as in `region=west/`.

    `stamp` changes whenever the file does. It is empty if the file system cannot tell. A folder
    of messages is one table, so it stands here as one file, with the messages as its `members`.
    """

    filesystem: Any = field(compare=False, repr=False)
    path: str = field(repr=False)
    name: str
    size: int
    partition: tuple[tuple[str, str | None], ...] = ()
    stamp: str = ""
    members: tuple[File, ...] = field(default=(), repr=False)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, unpacked if its name says that it is compressed."""
        with explained(self.name), ExitStack() as stack:
            stream = stack.enter_context(self.filesystem.open(self.path, block_size=_READ_AHEAD))
            yield stack.enter_context(self._unpacked(stream))

    @property
    def plain(self) -> bool:
        """Whether the file is on this machine and not compressed, so any library can open it."""
        return "://" not in self.name and self._suffix not in (*_UNPACKERS, ".zip")

    @property
    def _suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    def _unpacked(self, stream: IO[bytes]) -> Any:
        if self._suffix != ".zip":
            return _UNPACKERS.get(self._suffix, nullcontext)(stream)
        archive = zipfile.ZipFile(stream)
        members = [name for name in archive.namelist() if _is_data(name)]
        if len(members) != 1:
            raise DataError(f"{self.name} holds {len(members)} files, not one. Unpack it first.")
        return archive.open(members[0])


def shown(text: str) -> str:
    """The text without the passwords and tokens of the URLs in it."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to read `name` into an error that says whether trying again may help."""
    try:
        yield
    except PipelineError:
        raise
    except ListingError as error:
        raise _explanation(f"The folder {error} of {name}", error.__cause__) or error from None
    except Exception as error:
        if explanation := _explanation(name, error):
            raise explanation from None
        raise


def _explanation(name: str, error: Any) -> PipelineError | None:
    cause = shown(str(error)).rstrip(".") or type(error).__name__
    name, remote = shown(name), "://" in name
    network = type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES
    if network and (status := getattr(error, "status", None)):
        answer = f"{name} cannot be read: the server answered {status} {error.message}."
        if status >= 500 or status in (408, 425, 429):
            return PassingError(f"{answer} Run again when it has recovered.")
        return ConfigError(f"{answer} Check the address and its login.")
    if isinstance(error, PermissionError | ImportError | ssl.SSLCertVerificationError):
        return ConfigError(f"{name} cannot be read: {cause}.")
    unreachable = isinstance(error, OSError) and (remote or error.errno in _DRIVE_FAULTS)
    if network or (unreachable and not isinstance(error, _DAMAGE)):
        return PassingError(f"{name} cannot be reached: {cause}.")
    if isinstance(error, (OSError, *_DAMAGE)):
        return DataError(f"{name} may be damaged or incomplete: {cause}")
    return None


def find(location: str) -> list[File]:
    """The files at `location`, in the order of their names."""
    with explained(shown(location)):
        filesystem, path = _filesystem(location)
        entry = _entry(filesystem, path)
        if entry and entry["type"] != "directory":
            return [_file(filesystem, path, shown(location), entry, path)]
        matches = {path: entry} if entry else {}
        if not entry and glob.has_magic(path):
            matches = filesystem.glob(path, detail=True)
        found: dict[str, Any] = {}
        for match, details in matches.items():
            folder = details["type"] == "directory"
            found |= filesystem.find(match, detail=True) if folder else {match: details}
    if any(map(_TABLE_LOG.search, found)):
        raise DataError(
            f"{shown(location)} is a Delta, Hudi or Iceberg table, whose files include deleted "
            "rows. Export its current rows, or read it with sql."
        )
    root = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if not entry else path
    # The start that the file system's own paths leave out, such as `s3://` or `sftp://host`.
    server = location.rpartition(path)[0] if "://" in location else ""
    with explained(shown(location)):
        files = [
            _file(filesystem, file, shown(server + file), details, root)
            for file, details in sorted(found.items())
            if details["size"] != 0 and _is_data(file.removeprefix(root))
        ]
    if not are_messages([file.path for file in files], map(_start, files[:: len(files) // 5 + 1])):
        return files
    stamps = "\0".join(file.path + file.stamp for file in files).encode(errors="replace")
    stamp = sha256(stamps).hexdigest() if all(file.stamp for file in files) else ""
    size = sum(file.size for file in files)
    return [File(filesystem, root, shown(location), size, (), stamp, tuple(files))]


def _start(file: File) -> bytes:
    with file.open() as stream:
        return stream.read(2**14)


def would_find(location: str, file: Path) -> bool:
    """Whether a local file, once written, would be one of those at `location`."""
    if "://" in location:
        return False
    place, file = os.path.realpath(location), file.resolve()
    paths = list(map(str, (file, *file.parents))) if _is_data(file.name) else []
    if any_day(place) != place:
        return bool(days_in(paths, place))
    return place in (str(file), *paths) or any(map(re.compile(glob_translate(place)).match, paths))


def days_of(pattern: str) -> list[date]:
    """The days for which something matches a `{day}` pattern."""
    with explained(shown(pattern)):
        filesystem, path = _filesystem(pattern)
        path = path.rstrip("/")
        return days_in(filesystem.glob(any_day(path)), path)


def _filesystem(location: str) -> tuple[Any, str]:
    try:
        return filesystem_at(location)
    except (ImportError, ValueError) as error:
        raise ConfigError(shown(f"{location} cannot be opened: {error}.")) from None


def _entry(filesystem: Any, path: str) -> Any:
    """The path's details, or None. fsspec's `isfile` would hide a refused login."""
    try:
        return filesystem.info(path)
    except FileNotFoundError, NotADirectoryError:
        return None


def _file(filesystem: Any, path: str, name: str, details: Any, root: str) -> File:
    if isinstance(filesystem, LocalFileSystem):
        # Unlike the listing, this follows links. The change time also catches `cp -p`.
        status = Path(path).stat()
        version = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    else:
        version = next(filter(None, map(details.get, _VERSION_KEYS)), "")
    size = details["size"] or 0
    return File(
        filesystem, path, name, size, _partition(path, root), version and f"{size} {version}"
    )


def _is_data(path: str) -> bool:
    """False for what tools put beside data, such as `_SUCCESS` and Excel's lock files."""
    parts = PurePosixPath(path)
    hidden = any(part.startswith(("_", ".", "~$")) and "=" not in part for part in parts.parts)
    return not (hidden or path.endswith("/") or parts.suffix.lower() in _NOT_DATA)


def _partition(path: str, root: str) -> tuple[tuple[str, str | None], ...]:
    """The `name=value` folders above a file, up to the first plain folder that leads to `root`."""
    pairs: dict[str, str | None] = {}
    for folder in PurePosixPath(path).parents:
        name, equals, value = folder.name.partition("=")
        if equals:
            pairs.setdefault(
                unquote(name), None if value == _NO_PARTITION_VALUE else unquote(value)
            )
        elif len(str(folder)) <= len(root):
            break
    return tuple(reversed(pairs.items()))
