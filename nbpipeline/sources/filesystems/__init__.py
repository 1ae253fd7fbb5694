"""fsspec's file systems, corrected where they would report a failure as "no files"."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import fsspec


class ListingError(Exception):
    """A folder could not be listed. It is no OSError, because fsspec's searches ignore those."""


def filesystem_at(location: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    protocol = fsspec.utils.get_protocol(location)
    if protocol == "file":
        from nbpipeline.sources.filesystems.local import LocalFiles

        local = LocalFiles(location)
        return local, local.pattern
    if protocol in ("http", "https"):
        from nbpipeline.sources.filesystems.http import HttpFiles

        return HttpFiles(), location
    if protocol in ("sftp", "ssh"):
        if not find_spec("paramiko"):
            raise ImportError("SFTP needs the package's sftp extra. Install it")
        from nbpipeline.sources.filesystems.sftp import sftp_at

        return sftp_at(location)
    # A cached listing would hide the file that a run is waiting for.
    filesystem, path = fsspec.url_to_fs(location, use_listings_cache=False)
    return filesystem, path


@contextmanager
def listing(folder: str) -> Iterator[None]:
    """Let a search skip a folder only if it does not exist."""
    try:
        yield
    except FileNotFoundError, NotADirectoryError:
        raise
    except OSError as error:
        raise ListingError(folder) from error
