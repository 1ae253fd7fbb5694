"""Copies of a folder's records in one object, so that S3 gives a year of them in one request.

A copy is filed under its record's name and ETag. One whose record has changed since is therefore
never found, and a bundle may be out of date, damaged or absent without harm.
"""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from typing import Self
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

NAME = "bundle.zip"
# Fewer records than this are as quick to fetch side by side.
FEWEST_RECORDS = 16

_DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


class Bundle:
    def __init__(self, data: bytes = b"") -> None:
        self.data = data
        self._archive: ZipFile | None = None
        with suppress(*_DAMAGE):
            self._archive = ZipFile(BytesIO(data))

    @classmethod
    def of(cls, records: Mapping[tuple[str, str], bytes]) -> Self:
        """The records are given by name and ETag."""
        data = BytesIO()
        with ZipFile(data, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for (name, etag), record in records.items():
                archive.writestr(f"{name}/{etag}", record)
        return cls(data.getvalue())

    def get(self, name: str, etag: str) -> bytes | None:
        with suppress(KeyError, *_DAMAGE):
            return self._archive.read(f"{name}/{etag}") if self._archive else None
        return None
