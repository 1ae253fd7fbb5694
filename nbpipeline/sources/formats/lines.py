"""Text files, as blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from nbpipeline.errors import DataError
from nbpipeline.sources.limits import MOST_LINE_CHARACTERS

BLOCK = 2**22

_TOP_CHARACTERS = 2**18
_ENCODINGS = ["gb18030", "cp932", "cp949", "cp950", "cp1251", "cp1252"]
_NOT_ASCII = re.compile(rb"[A-Za-z ]{0,20}[\x80-\xff][^\r\n,;\t]*")
_LONE_BYTE = re.compile(rb"(?<![\x80-\xff])[\x80-\xff](?![\x80-\xff])")
_RUN_OF_BYTES = re.compile(rb"[\x80-\xff]{4}|[\x81-\x83]")


class Lines:
    """A decoded file. It is read a block at a time, or a line at a time by iterating."""

    def __init__(self, name: str, stream: IO[bytes], encoding: str | None) -> None:
        buffered = io.BufferedReader(stream, BLOCK)  # type: ignore[type-var]
        self.encoding = _encoding_of(buffered.peek(BLOCK), encoding, name)
        self._name = name
        marked = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        self._text = io.TextIOWrapper(buffered, marked, newline="")

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self._read(0), "")

    def top(self, skip: int, count: int) -> list[str]:
        """The first lines after `skip`; fewer than `count` if they are very long."""
        lines: list[str] = []
        size = 0
        for line in islice(self, skip, skip + count):
            lines.append(line)
            size += len(line)
            if size > _TOP_CHARACTERS and len(lines) > 4:
                break
        return lines

    def blocks(self) -> Iterator[str]:
        return iter(lambda: self._read(BLOCK), "")

    def _read(self, characters: int) -> str:
        """So many characters, and the rest of their last line."""
        try:
            start, rest = self._text.read(characters), self._text.readline(MOST_LINE_CHARACTERS)
        except UnicodeError:
            raise DataError(
                f"{self._name} is not {self.encoding} text throughout. Set encoding to the one "
                "it was saved in, such as windows-1252 or gbk, or save it as UTF-8."
            ) from None
        if len(rest) == MOST_LINE_CHARACTERS:
            raise DataError(
                f"{self._name} has a line of over {MOST_LINE_CHARACTERS:,} characters, which is "
                "the limit. Shorten its cells."
            )
        return start + rest


def split_lines(block: str) -> list[str]:
    """The lines with their ends. Unlike `str.splitlines`, only CR and LF end one."""
    return io.StringIO(block, newline="").readlines()


def _encoding_of(start: bytes, given: str | None, name: str) -> str:
    """Text that is valid UTF-8 is so by design, whatever encoding the export once had."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if start.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    if start[1:4:2] == b"\0\0":
        return given or "utf-16-le"
    if given and start.isascii():
        return given
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(start, "strict", len(start) < BLOCK)
        return "utf-8"
    return given or _guessed_encoding(start, name)


def _guessed_encoding(start: bytes, name: str) -> str:
    """Only the cells that are not ASCII are shown to the detector; the rest would drown them."""
    from charset_normalizer import from_bytes

    cells = b" ".join(_NOT_ASCII.findall(start)[:2000])
    # A Western accent stands alone between letters, which is too little for the detector.
    if _LONE_BYTE.search(cells) and not _RUN_OF_BYTES.search(cells):
        return "cp1252"
    fits = from_bytes(cells, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    ranked = sorted((fit.chaos, -fit.coherence, _ENCODINGS.index(fit.encoding)) for fit in fits)
    if not ranked:
        raise DataError(
            f"{name} is not Parquet, Excel or text in a common encoding. If it is text, "
            "set encoding to the one it was saved in."
        )
    return _ENCODINGS[ranked[0][2]]
