"""A column's lines on the card: its bins in words, with their counts and points."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from nbpipeline.core.learners.scorecard.fine_classing import FineColumn
from nbpipeline.core.model.scorecard import CardBin
from nbpipeline.core.model.terms import Bins, Levels
from nbpipeline.core.numeric.arrays import Floats, Integers

# The fine bins that one line covers, and the fields that describe it.
_Line = tuple[list[int], dict[str, Any]]


def card_bins(column: FineColumn, counts: Floats, points: Integers) -> list[CardBin]:
    """`counts` has each fine bin's positive and negative rows. Equal points share a line."""
    axis = column.axis
    lines = _ranges(axis, points) if isinstance(axis, Bins) else _levels(axis, column, points)
    return [
        CardBin(
            column=axis.column,
            positives=counts[bins, 0].sum(),
            negatives=counts[bins, 1].sum(),
            points=points[bins[0]],
            **fields,
        )
        for bins, fields in lines
    ]


def _ranges(axis: Bins, points: Integers) -> Iterator[_Line]:
    count = len(axis.inner)
    edges = [None, *axis.edges[1:-1], None]
    for _, run in groupby(range(count), key=lambda at: points[at]):
        bins = list(run)
        lower, upper = edges[bins[0]], edges[bins[-1] + 1]
        yield bins, {"label": _span(lower, upper), "lower": lower, "upper": upper}
    yield [count], {"label": "(missing)" if count else "(missing or any value)"}
    for at, value in enumerate(axis.special, count + 1):
        yield [at], {"label": f"exactly {_figure(value)}", "values": (_figure(value),)}


def _levels(axis: Levels, column: FineColumn, points: Integers) -> Iterator[_Line]:
    count = column.mergeable
    names = [axis.levels[code] for code in np.flatnonzero(column.bins < count)]
    by_points = sorted(range(count), key=lambda at: points[at])
    for _, run in groupby(by_points, key=lambda at: points[at]):
        bins = list(run)
        values = tuple(names[at] for at in bins)
        yield bins, {"label": "; ".join(values), "values": values}
    yield [count], {"label": "(missing)"}
    yield [count + 1], {"label": "(any other value)"}


def _span(lower: float | None, upper: float | None) -> str:
    if lower is None:
        return "(any value)" if upper is None else f"under {_figure(upper)}"
    if upper is None:
        return f"{_figure(lower)} or more"
    return f"{_figure(lower)} to under {_figure(upper)}"


def _figure(value: float) -> str:
    return repr(value).removesuffix(".0")
