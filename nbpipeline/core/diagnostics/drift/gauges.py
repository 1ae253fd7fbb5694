"""The bins in which a column's values are counted.

Every gauge ends with the same two bins: strange values (new levels, or numbers beyond the old
range), then missing ones. The bins before them hold the familiar values in about equal shares.
"""

from collections import Counter
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from nbpipeline.core.numeric.arrays import Floats, numbers
from nbpipeline.core.results import Result
from nbpipeline.core.summary.levels import LevelCounts
from nbpipeline.core.text.counts import TextCounts

STRANGE, MISSING = -2, -1

_BINS = 10
_MOST_LEVELS = 200
# A value with this share of the rows, such as the zero of a count, gets a bin of its own.
_SPIKE = 0.2
_OPENING_CHARACTERS = 2


class Tally(Result):
    """A gauge's counts over some rows. `bins` decide an alert; the rest only words it."""

    bins: tuple[int, ...]
    # The sum of x; then, where x is not zero, the count and the sums of log|x| and its square.
    sums: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    # The commonest strange level of each batch, with its rows.
    strangers: dict[str, int] = Field(default_factory=dict)

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        return cls(
            bins=tuple(map(sum, zip(*(part.bins for part in parts), strict=True))),
            sums=tuple(map(sum, zip(*(part.sums for part in parts), strict=True))),
            strangers=dict(sum((Counter(part.strangers) for part in parts), Counter())),
        )

    @property
    def rows(self) -> int:
        return sum(self.bins)

    @property
    def shares(self) -> Floats:
        return np.divide(self.bins, max(self.rows, 1), dtype=np.float64)


class NumberGauge(Result):
    """Quantile bins over a column's numbers, the lengths of its texts, or the log odds."""

    of: Literal["number", "length", "score"]
    # A bin runs from its edge to just below the next; the last edge closes the range.
    edges: tuple[float, ...]

    @classmethod
    def fitted(cls, of: Literal["number", "length", "score"], column: Any) -> Self:
        values = np.sort(_numbers(of, column))
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(of=of, edges=(0.0,))
        edges = [values[0], np.nextafter(values[-1], np.inf)]
        run = int(_SPIKE * len(values))
        for spike in np.unique(values[run:][values[run:] == values[: len(values) - run]])[:_BINS]:
            edges += [spike, np.nextafter(spike, np.inf)]
            values = values[values != spike]
        if len(values):
            edges += values[np.arange(_BINS) * len(values) // _BINS].tolist()
        return cls(of=of, edges=tuple(sorted(set(map(float, edges)))))

    def tally(self, column: Any) -> Tally:
        values = _numbers(self.of, column)
        finite = np.isfinite(values)
        present = values if finite.all() else values[finite]
        # A dozen comparisons of the whole array cost a fraction of one binary search per row.
        from_edge = np.array([np.count_nonzero(present >= edge) for edge in self.edges])
        familiar = from_edge[:-1] - from_edge[1:]
        bins = (*familiar.tolist(), len(present) - int(familiar.sum()), len(values) - len(present))
        logs = np.abs(present if present.all() else present[present != 0])
        np.log(logs, out=logs)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = (present.sum(), len(logs), logs.sum(), np.einsum("i,i", logs, logs))
        return Tally(bins=bins, sums=tuple(map(float, sums)))


class LevelGauge(Result):
    """Bins of a column's common levels, or of the characters that its texts open with."""

    of: Literal["category", "opening"]
    # Commonest first, each with its bin.
    levels: tuple[str, ...]
    places: tuple[int, ...]

    @classmethod
    def fitted(cls, of: Literal["category", "opening"], column: Any) -> Self:
        levels, rows = _level_counts(of, column)
        found = Counter[str]()
        for level, count in zip(levels.to_pylist(), rows.tolist(), strict=True):
            if level is not None:
                found[level] += count
        ranked = sorted(found, key=lambda level: (-found[level], level))[:_MOST_LEVELS]
        places, place, filled = [], 0, 0
        enough = found.total() / (2 * _BINS) if len(ranked) > _BINS else 0
        for level in ranked:
            places.append(place)
            filled += found[level]
            if filled >= enough:
                place, filled = place + 1, 0
        return cls(of=of, levels=tuple(ranked), places=tuple(places))

    @cached_property
    def _lookup(self) -> Any:
        return pa.array([*self.levels, None], pa.string())

    def tally(self, column: Any) -> Tally:
        levels, rows = _level_counts(self.of, column)
        strange = self.places[-1] + 1 if self.places else 0
        found = pc.index_in(levels, self._lookup).fill_null(len(self._lookup)).to_numpy()
        places = np.array([*self.places, strange + 1, strange])[found]
        bins = np.bincount(places, rows, strange + 2).astype(int)
        strangers = {}
        if bins[STRANGE]:
            commonest = int(np.argmax(rows * (places == strange)))
            strangers[levels[commonest].as_py()] = int(rows[commonest])
        return Tally(bins=tuple(bins.tolist()), strangers=strangers)

    def levels_in(self, place: int) -> list[str]:
        return [level for level, at in zip(self.levels, self.places, strict=True) if at == place]


Gauge = NumberGauge | LevelGauge


def gauges_for(counts: object, column: Any) -> list[Gauge]:
    """The gauges for a column, whose kind its `counts` in the summary tell.

    Text is watched through its length and opening, which cost no tokenising. They show a cut, a
    placeholder, markup or another language. A change of topic shows in the score.
    """
    if isinstance(counts, TextCounts):
        return [NumberGauge.fitted("length", column), LevelGauge.fitted("opening", column)]
    if isinstance(counts, LevelCounts):
        return [LevelGauge.fitted("category", column)]
    return [NumberGauge.fitted("number", column)]


def _numbers(of: str, column: Any) -> Floats:
    if of == "score":
        return np.asarray(column, np.float64)
    return numbers(pc.utf8_length(column.cast(pa.string())) if of == "length" else column)


def _level_counts(of: str, column: Any) -> tuple[Any, Any]:
    if of == "opening":
        column = pc.utf8_slice_codeunits(column.cast(pa.string()), 0, _OPENING_CHARACTERS)
    counts = pc.value_counts(column)
    return counts.field("values").cast(pa.string()), counts.field("counts").to_numpy()
