"""Files on a web server."""

import shutil
import tempfile
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

from nbpipeline.sources.filesystems import listing


class HttpFiles(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self) -> None:
        # A large download may take any time, as long as bytes keep arriving.
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=60, sock_read=300)
        super().__init__(client_kwargs={"timeout": timeout})

    async def _info(self, url: str, **options: Any) -> Any:
        try:
            return await super()._info(url, **options)
        except FileNotFoundError as error:
            # fsspec raises this for every failure, and attaches the true one as its cause.
            cause = error.__cause__
            if cause is None or getattr(cause, "status", None) == HTTPStatus.NOT_FOUND:
                raise
            raise cause from None

    async def _ls(self, url: str, detail: bool = True, **options: Any) -> Any:
        with listing(url):
            return await super()._ls(url, detail, **options)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        """A seekable file: read in ranges if the server allows it, or else downloaded."""
        with suppress(ValueError):
            file = super()._open(path, mode, **options)
            # Either step raises ValueError if the server sends only whole files.
            file.seek(1)
            if file.size > file.blocksize:
                file.read(1)
            file.seek(0)
            return file
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        with super()._open(path, mode, block_size=0) as stream:
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return copy
