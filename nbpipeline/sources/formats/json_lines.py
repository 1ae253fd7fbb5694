"""JSON Lines, which has one object on each line, and JSON arrays of objects."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError
from nbpipeline.sources.formats.lines import Lines, split_lines
from nbpipeline.sources.raw import RawTable, batch_of, untyped_column

_SHOWN_CHARACTERS = 200
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class JsonLinesTable(RawTable):
    """The columns are the keys in the first block. A key that a line lacks is a missing value."""

    def __init__(self, name: str, stream: IO[bytes], reading: ReadOptions) -> None:
        self._lines_read = 0
        self._lines = Lines(name, stream, reading.encoding)
        blocks = self._lines.blocks()
        first = next(blocks, "")
        if first.lstrip().startswith("["):
            first = _array_as_lines(name, "".join([first, *blocks]))
        self._blocks = map(self._parse, chain([first], blocks))
        self._first = rows, problems = next(self._blocks)
        if all(problems):
            raise DataError(
                f"{name} is not JSON Lines. Save it with one whole object on each line."
            )
        super().__init__(name, list(dict.fromkeys(chain.from_iterable(rows))))

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        for rows, problems in chain([self._first], self._blocks):
            arrays = [untyped_column([row.get(name) for row in rows]) for name in columns]
            yield batch_of(list(columns), arrays, problems)

    def _parse(self, block: str) -> tuple[list[dict[str, Any]], list[str | None]]:
        rows: list[dict[str, Any]] = []
        problems: list[str | None] = []
        for line in split_lines(block):
            self._lines_read += 1
            if line.isspace() or line.startswith(("//", "#", "```")):
                continue
            row = _object(line)
            rows.append(row or {})
            problems.append(
                f"line {self._lines_read} is not a JSON object: {line.strip()[:_SHOWN_CHARACTERS]}"
                if row is None
                else None
            )
        return rows, problems


def _array_as_lines(name: str, text: str) -> str:
    try:
        return "".join(f"{json.dumps(item)}\n" for item in json.loads(text))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not a valid JSON array: {error}. Export it again.") from None


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
        if _SURROGATE.search(line):
            # A message cut off within an emoji leaves half of it, which is not text.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="ignore"))
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None
