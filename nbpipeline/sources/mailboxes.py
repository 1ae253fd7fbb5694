"""Telling a folder of messages, which is one table, from a folder of tables."""

import csv
import re
from collections import Counter
from collections.abc import Iterable

# The line that starts each message of an mbox, and the start of a message that has headers.
MBOX_LINE = re.compile(rb"From \S+(?: +\w{3},? [^\n]*\d:\d\d[^\n]*\n|\r?\n(?=[A-Z][\w-]*: ))")
HEADERS = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:%b)?(?:[!-9;-~]+:[^\n]*\n(?:[ \t][^\n]*\n)*)*?"
    rb"(?i:from|subject|received|message-id|mime-version):" % MBOX_LINE.pattern
)

_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|parquet|pq|jsonl?|ndjson|xls[xmb]?|ods)(\.\w+)?$")
_TABLE_START = (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b'{"', b"\xff\xfe")


def are_messages(paths: list[str], starts: Iterable[bytes]) -> bool:
    """Whether the files are messages. `starts` lazily gives the first bytes of a few of them."""
    if 2 * sum(bool(_TABLE_NAME.search(path)) for path in paths) >= len(paths):
        return False
    heads = list(filter(None, starts))
    if any(head.startswith(_TABLE_START) for head in heads):
        return False
    if 2 * sum(bool(HEADERS.match(head)) for head in heads) > len(heads):
        return True
    if {"ham", "spam"} <= {folder for path in paths for folder in path.lower().split("/")[:-1]}:
        return True
    return len(paths) > 1 and not _are_tables([head.decode("latin-1") for head in heads])


def _are_tables(heads: list[str]) -> bool:
    """Tables in text files have several lines, nearly all of them with the same number of cells."""
    lines = [line for head in heads for line in head.splitlines()[:-1] if line.strip()]
    if len(lines) < max(len(heads), 1):
        return False
    same_header = len({head.splitlines()[0] for head in heads}) == 1
    # Lines of prose, too, can have the same number of words or commas. Tables have numbers.
    separators = (
        "\t;|, " if same_header or all(re.search(r"\d", head) for head in heads) else "\t;|"
    )
    for separator in separators:
        readers = (csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines)
        [(width, count)] = Counter(len(next(reader)) for reader in readers).most_common(1)
        if count > 0.8 * len(lines) and (width > 1 or (same_header and separator == " ")):
            return True
    return False
