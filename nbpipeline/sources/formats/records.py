"""Splitting lines into cells, strictly enough that a stray quote never swallows a row."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from nbpipeline.sources.limits import MOST_LINE_CHARACTERS

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))


class Record(NamedTuple):
    """One row's cells, and the index of its first line. It is `bare` if its quotes do not pair."""

    line: int
    cells: list[str]
    bare: bool = False


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    quotes: bool = True

    def records(self, lines: list[str], more: Iterator[str]) -> Iterator[Record]:
        """The records that start in `lines`. If the last goes on, `lines` grows from `more`."""
        at = 0
        while at < len(lines):
            start = at
            reader = self._reader(self._from(start, lines, more), self.quotes)
            try:
                while at < len(lines):
                    cells, end = next(reader), start + reader.line_num
                    if end > at + 1 and self._separate_rows(lines[at:end]):
                        raise csv.Error
                    yield Record(at, cells)
                    at = end
            except csv.Error:
                yield self._alone(at, lines[at])
                at += 1

    @property
    def plain_block(self) -> str:
        """A pattern for text on which all readers agree: no line break in a cell, no odd quote."""
        separator = rf"\x{ord(self.separator):02x}"
        quoted = r'"(?:[^"\r\n]|"")*"'
        unquoted = rf' *(?:[^" \r\n{separator}][^\r\n{separator}]*)?'
        return rf"\A(?:(?:{quoted}|{unquoted})(?:[\r\n{separator}]|\z))*\z"

    def _reader(self, lines: Iterator[str], quotes: bool) -> Any:
        if self.separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True
        )

    @staticmethod
    def _from(start: int, lines: list[str], more: Iterator[str]) -> Iterator[str]:
        for index in count(start):
            if index == len(lines):
                if not (line := next(more, "")):
                    return
                lines.append(line)
            yield lines[index]

    def _separate_rows(self, lines: list[str]) -> bool:
        """Whether a quote that opens one row only happens to meet one that ends a later row."""
        tabs = {line.count("\t") for line in lines}
        return self.separator == "\t" and len(tabs) == 1 and tabs != {0}

    def _alone(self, at: int, line: str) -> Record:
        """A line that breaks the rules of quoting."""
        unpadded = re.sub(rf'" +(?={re.escape(self.separator)}|\r?$)', '"', line)
        try:
            return Record(at, next(self._reader(iter([unpadded]), quotes=True)))
        except csv.Error:
            return Record(at, next(self._reader(iter([line]), quotes=False)), bare=True)
