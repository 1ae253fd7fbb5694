"""One reader per file format. Each gives the cells as the file has them."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import DataError
from nbpipeline.sources.files import File
from nbpipeline.sources.mailboxes import MBOX_LINE
from nbpipeline.sources.raw import RawTable

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_JSON_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@contextmanager
def open_file(file: File, reading: ReadOptions, expected: Collection[str]) -> Iterator[RawTable]:
    """The table in a file, whose first bytes tell its format.

    `expected` are names that the header should hold; they tell it from the titles above it.
    """
    if file.members:
        yield _mail(file, reading, expected)
        return
    with file.open() as unpacked:
        stream = io.BufferedReader(unpacked)  # type: ignore[type-var]
        start = stream.peek(64).removeprefix(_BYTE_ORDER_MARK)
        if not start:
            raise DataError(f"{file.name} is empty. Export it again.")
        if start.startswith(b"PAR1"):
            from nbpipeline.sources.formats.parquet import ParquetTable

            yield ParquetTable(file.name, file.path if file.plain else unpacked)
        elif start.startswith(_WORKBOOK_MARKS):
            from nbpipeline.sources.formats.workbook import SheetTable

            yield SheetTable(file.name, stream.read(), reading, expected)
        elif _JSON_START.match(start) or _JSON_NAME.search(file.name):
            from nbpipeline.sources.formats.json_lines import JsonLinesTable

            yield JsonLinesTable(file.name, stream, reading)
        elif MBOX_LINE.match(start) or file.name.lower().endswith(".eml"):
            yield _mail(file, reading, expected)
        else:
            from nbpipeline.sources.formats.delimited import DelimitedTable

            yield DelimitedTable(file.name, stream, reading, expected)


def _mail(file: File, reading: ReadOptions, expected: Collection[str]) -> RawTable:
    from nbpipeline.sources.formats.mail import MailTable

    return MailTable(file, reading, expected)
