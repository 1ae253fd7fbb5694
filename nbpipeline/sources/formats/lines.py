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
_LEGACY = ["utf-16", "cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949"]
# A word in another alphabet than the Latin. Single accents are too little to detect anything from.
_NON_LATIN_WORD = re.compile(
    rb"(?<![A-Za-z\x80-\xff])(?:[\xa1-\xff]{2}|[\x81-\xff][@-\xff][\x81-\xff][@-\xff])[@-\xff]*"
)


class Lines:
    """A decoded file. It is read a block at a time, or a line at a time by iterating."""

    def __init__(self, name: str, stream: IO[bytes], encoding: str | None) -> None:
        buffered = io.BufferedReader(stream, BLOCK)  # type: ignore[type-var]
        self.encoding = encoding or encoding_of(buffered.peek(BLOCK))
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
        """Reads this many characters, and then on to the end of the line."""
        try:
            start, rest = self._text.read(characters), self._text.readline(MOST_LINE_CHARACTERS)
        except UnicodeError:
            raise DataError(
                f"{self._name} is not Parquet, Excel or text that is {self.encoding} throughout. "
                "Set encoding to the one it was saved in, such as gbk, or save it as UTF-8."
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


def encoding_of(start: bytes) -> str:
    """UTF-8, or else the detector's guess from the distinct words. A whole table misleads it."""
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(start, "strict", len(start) < BLOCK)
        return "utf-8"
    import chardet

    words = b" ".join(dict.fromkeys(_NON_LATIN_WORD.findall(start)))
    found = chardet.detect(words, include_encodings=_LEGACY, empty_input_encoding="cp1252")
    return codecs.lookup(found["encoding"] or "cp1252").name
