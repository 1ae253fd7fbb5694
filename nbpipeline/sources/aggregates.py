"""SQL aggregates over a range of events for each row.

The events are sorted by key and time, so each row's events are consecutive. The rows are put after
all events, and each gets a window frame that covers its own range. DuckDB answers such frames from
a segment tree, so the cost is O((events + rows) log events) however many events one key has.
"""

from collections.abc import Iterator, Mapping
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Integers, whole
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.sources import sql
from nbpipeline.sources.plain_aggregates import plain_aggregate

# For each row, the position of its first event, and the position after its last.
Ranges = tuple[Integers, Integers]

_FRAME = "\0"
# A sum's last bits depend on the order of its terms, and so on events that are not its own.
_DIGITS = 12


@cache
def columns_in(value: str, key: str) -> tuple[str, ...]:
    """The event columns that an aggregate reads. Anything that is no aggregate is refused."""
    windowed = _windowed(value, key).replace(_FRAME, "()")
    return sql.columns_in_window(windowed, value, key)


def aggregate(
    events: pa.Table, values: Mapping[str, tuple[str, Ranges]], zone: str
) -> dict[str, pa.Array]:
    """For each key of `values`, its aggregate over each row's range of `events`.

    Over no events, a count and a sum are 0, and everything else is null.
    """
    found = {key: plain_aggregate(events, value, *own) for key, (value, own) in values.items()}
    if others := {key: values[key] for key in values if found[key] is None}:
        found |= _by_windows(events, others, zone)
    return {key: _rounded(column) for key, column in found.items()}


def _by_windows(
    events: pa.Table, values: Mapping[str, tuple[str, Ranges]], zone: str
) -> dict[str, pa.Array]:
    count, rows = len(events), len(next(iter(values.values()))[1][0])
    blanks = pa.table({field.name: pa.nulls(rows, field.type) for field in events.schema})
    table = pa.concat_tables([events, blanks]).append_column("__at", [np.arange(count + rows)])
    places, frames, selected = count + np.arange(rows), dict[int, str](), []
    for key, (value, (first, end)) in values.items():
        if id(first) not in frames:
            # An event's own frame runs from itself to the one before it, and so is empty.
            start, stop = f"__start{len(frames)}", f"__stop{len(frames)}"
            table = table.append_column(start, [np.append(np.zeros(count, int), places - first)])
            table = table.append_column(stop, [np.append(np.ones(count, int), places - end + 1)])
            frames[id(first)] = (
                f"(ORDER BY __at ROWS BETWEEN {start} PRECEDING AND {stop} PRECEDING)"
            )
        selected.append(f"({_windowed(value, key).replace(_FRAME, frames[id(first)])}\n)")
    try:
        relation = sql.connection(zone).from_arrow(table).project(", ".join(["__at", *selected]))
        result = relation.filter(f"__at >= {count}").order("__at").to_arrow_table()
    except duckdb.Error as error:
        if len(values) > 1:
            for one in values.items():
                _by_windows(events, dict([one]), zone)
        key, (value, _) = next(iter(values.items()))
        raise DataError(
            f"{key}: {value} cannot be computed. {sql.first_line(error)} "
            "If a column has the wrong type, set it under its table's types."
        ) from None
    return dict(zip(values, map(whole, result.columns[1:]), strict=True))


@cache
def _windowed(value: str, key: str) -> str:
    """The expression with `OVER` and a placeholder for the frame after each aggregate."""
    tokens, parts, done = list(_tokens(value)), list[str](), 0
    words = [token.strip().lower() for token in tokens]
    for at, word in enumerate(words):
        if at >= done and words[at + 1 : at + 2] == ["("] and sql.is_aggregate(word):
            end = _after_brackets(words, at + 1)
            if words[end : end + 2] == ["filter", "("]:
                end = _after_brackets(words, end + 1)
            call = f"{''.join(tokens[at:end])}\n OVER {_FRAME}"
            parts += [*tokens[done:at], f"coalesce({call}, 0)" if word in _ZERO_IF_EMPTY else call]
            done = end
    if not parts:
        raise ConfigError(f"{key}: {value} is no aggregate. Write it like count(*) or avg(amount).")
    return " ".join([*parts, "".join(tokens[done:])])


_ZERO_IF_EMPTY = {"sum", "fsum", "count_if", "countif"}


def _tokens(expression: str) -> Iterator[str]:
    """Each token with the spaces after it. A column named `at` gets the quotes that it needs."""
    encoded = expression.encode()
    starts = [start for start, _ in duckdb.tokenize(expression)]
    tokens = [encoded[a:b].decode() for a, b in zip(starts, [*starts[1:], None], strict=False)]
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        is_column = token.strip().lower() == "at" and following.strip().lower() != "time"
        yield f'"{token.strip()}" ' if is_column else token


def _after_brackets(words: list[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(words)):
        if not (depth := depth + (words[at] == "(") - (words[at] == ")")):
            return at + 1
    return len(words)


def _rounded(values: pa.Array) -> pa.Array:
    """Every kind of number as a float, rounded to `_DIGITS` digits unless it is whole."""
    kind = values.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return values
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(numbers))))
        rounded = np.round(numbers * scale) / scale
    numbers = np.where((numbers == np.floor(numbers)) | ~np.isfinite(rounded), numbers, rounded)
    return pa.array(numbers, mask=~np.isfinite(numbers))
