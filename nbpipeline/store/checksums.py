"""The hashes that name stored files, and that reveal damage to files and records."""

import hashlib
import json
from typing import BinaryIO

from pydantic_core import to_jsonable_python

from nbpipeline.core.results import Result

_LENGTH = 24
_BODY_STARTS = len('{"checksum":"","record":') + _LENGTH


def fingerprint(*inputs: object) -> str:
    """A short hash of JSON-like values, the same in every process."""
    return checksum(json.dumps(inputs, default=to_jsonable_python).encode())


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_LENGTH]


def file_checksum(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 23):
        digest.update(block)
    return digest.hexdigest()[:_LENGTH]


def with_checksum(body: bytes) -> bytes:
    """A record's JSON as it is stored."""
    return b'{"checksum":"%s","record":%s}\n' % (checksum(body).encode(), body)


def verified[R: Result](data: bytes, kind: type[R]) -> R | None:
    """The stored record, or None if it no longer matches its checksum."""
    body = data[_BODY_STARTS:-2]
    return kind.model_validate_json(body) if with_checksum(body) == data else None
