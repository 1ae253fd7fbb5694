"""Mail: mbox files, and folders of .eml or plain text files. Each message is a row."""

import email
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parseaddr, parsedate_to_datetime
from html.parser import HTMLParser
from itertools import batched, chain
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from nbpipeline.config.source import ReadOptions
from nbpipeline.schema.guessing import Guess
from nbpipeline.sources.files import File
from nbpipeline.sources.formats.lines import encoding_of
from nbpipeline.sources.mailboxes import HEADERS, MBOX_LINE
from nbpipeline.sources.raw import RawTable

_BATCH_MESSAGES = 2000
# The column that holds the folder's name takes whichever of these names the pipeline uses.
_LABEL_NAMES = ("label", "folder", "class", "category", "target", "spam")
_FIELDS = {
    "subject": pa.string(),
    "sender_domain": pa.string(),
    "body": pa.string(),
    "date": pa.timestamp("us", "UTC"),
}
# A Maildir's own folders, and those that only number a month or a year, are no labels.
_NO_LABEL = re.compile(r"cur|new|tmp|[\d-]+")


class MailTable(RawTable):
    kinds = {  # noqa: RUF012
        "file": Guess("id", "an id"),
        "subject": Guess("text"),
        "sender_domain": Guess("category"),
        "body": Guess("text"),
    }

    def __init__(self, file: File, reading: ReadOptions, expected: Collection[str]) -> None:
        self._source, self._encoding = file, reading.encoding
        self._label = next((name for name in _LABEL_NAMES if name in expected), "label")
        super().__init__(file.name, ["file", *_FIELDS, self._label])

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema({name: _FIELDS.get(name, pa.string()) for name in self.columns})
        rows = self._rows(parse=not _FIELDS.keys().isdisjoint(columns))
        for some in batched(rows, _BATCH_MESSAGES, strict=False):
            yield pa.RecordBatch.from_pylist(list(some), schema)

    def _rows(self, parse: bool) -> Iterator[dict[str, Any]]:
        source = self._source
        root = source.path if source.members else source.path.rpartition("/")[0]
        for file in source.members or [source]:
            path = PurePosixPath(file.path.removeprefix(root).lstrip("/"))
            folders = [name for name in path.parent.parts if not _NO_LABEL.fullmatch(name)]
            for number, raw in _messages(file):
                # Thunderbird and Gmail keep a folder as one mbox, which bears the folder's name.
                named = path.name.partition(".")[0] if number and path.suffix != ".eml" else None
                yield {
                    "file": f"{path}#{number}" if number else str(path),
                    self._label: folders[-1].removesuffix(".mbox") if folders else named,
                    **(self._fields(raw) if parse else {}),
                }

    def _fields(self, raw: bytes) -> dict[str, Any]:
        if not HEADERS.match(raw):
            return {"body": self._text(raw, None)}
        message = email.message_from_bytes(raw.removeprefix(b"\xef\xbb\xbf"))
        address = parseaddr(str(message.get("From", "")))[1]
        return {
            "subject": self._header(message.get("Subject", "")),
            "sender_domain": address.rpartition("@")[2].lower() if "@" in address else None,
            "body": self._body(message),
            "date": _date(message),
        }

    def _header(self, value: Any) -> str:
        try:
            parts = decode_header(value)
        except HeaderParseError:
            return str(value)
        words = (part if isinstance(part, str) else self._text(part, how) for part, how in parts)
        return " ".join("".join(words).split())

    def _body(self, message: Message) -> str:
        """The plain text parts, or else the text of the HTML ones. Attachments are left out."""
        inline = [part for part in message.walk() if part.get_content_disposition() != "attachment"]
        for kind, convert in (("text/plain", str), ("text/html", _VisibleText.of)):
            parts = (part for part in inline if part.get_content_type() == kind)
            texts = (self._text(p.get_payload(decode=True), p.get_content_charset()) for p in parts)
            if text := "\n".join(map(convert, texts)).strip():
                return text
        return ""

    def _text(self, raw: Any, charset: str | None) -> str:
        """Spam often declares a character set that it does not use, or one that does not exist."""
        with suppress(LookupError, ValueError):
            return str(raw or b"", charset or self._encoding or "utf-8-sig").encode().decode()
        return str(raw, self._encoding or encoding_of(raw), errors="replace")


def _messages(file: File) -> Iterator[tuple[int, bytes]]:
    """A file's messages. Those of an mbox are numbered from 1, and a lone message has 0."""
    with file.open() as stream:
        start = stream.read(2**16)
        if not MBOX_LINE.match(start):
            yield 0, start + stream.read()
            return
        number, rest = 0, b""
        for block in chain([start], iter(lambda: stream.read(2**22), b"")):
            *whole, rest = re.split(rb"(?<=\n)(?=%b)" % MBOX_LINE.pattern, rest + block)
            yield from enumerate(whole, number + 1)
            number += len(whole)
        yield number + 1, rest


def _date(message: Message) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = parsedate_to_datetime(str(message.get("Date", "")))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        # The parser asserts on some malformed declarations. The text up to there is kept.
        with suppress(AssertionError):
            parser.feed(html)
            parser.close()
        return " ".join(" ".join(parser._pieces).split())

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:
            self._pieces.append(data)
