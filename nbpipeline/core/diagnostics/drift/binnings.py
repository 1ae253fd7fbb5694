"""The bins in which a column's values are counted.

Every binning ends with the same two bins: unseen values (new levels, or numbers beyond the old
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
from nbpipeline.core.numeric.quantiles import quantile_edges
from nbpipeline.core.results import Result
from nbpipeline.core.summary.levels import LevelCounts
from nbpipeline.core.text.counts import TextCounts

UNSEEN, MISSING = -2, -1

_BINS = 10
_MOST_LEVELS = 200
# A level that fewer of the rows have was met by luck. Naming it would make those very rows look
# unlike the others, and they are among the rows that a first run scores.
_FEWEST_LEVEL_ROWS = 4
_OPENING_CHARACTERS = 2


class BinCounts(Result):
    """Counts of some rows. `bins` decide whether to alert; the other fields describe the change."""

    bins: tuple[int, ...]
    # The sum of x; then, where x is not zero, the count and the sums of log|x| and its square.
    sums: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    # The commonest unseen level of each batch, with its rows.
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


class NumberBinning(Result):
    """Quantile bins over a column's numbers, the lengths of its texts, or the log odds."""

    of: Literal["number", "length", "score"]
    # A bin runs from its edge to just below the next; the last edge closes the range.
    edges: tuple[float, ...]

    @classmethod
    def fitted(cls, of: Literal["number", "length", "score"], column: Any) -> Self:
        return cls(of=of, edges=tuple(quantile_edges(_numbers(of, column), _BINS).tolist()))

    def tally(self, column: Any) -> BinCounts:
        values = _numbers(self.of, column)
        # Missing values stand in as zeros, since picking the others out costs more than the rest.
        finite = np.isfinite(values)
        present, values = int(np.count_nonzero(finite)), np.where(finite, values, 0.0)
        missing = len(values) - present
        # A dozen comparisons of the whole array cost a fraction of one binary search per row.
        from_edge = np.array(
            [np.count_nonzero(values >= edge) - missing * (edge <= 0) for edge in self.edges]
        )
        familiar = from_edge[:-1] - from_edge[1:]
        bins = (*familiar.tolist(), present - int(familiar.sum()), missing)
        logs = np.log(np.abs(values) + (values == 0))
        with np.errstate(over="ignore", invalid="ignore"):
            sums = values.sum(), np.count_nonzero(values), logs.sum(), np.einsum("i,i", logs, logs)
        return BinCounts(bins=bins, sums=tuple(map(float, sums)))


class LevelBinning(Result):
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
        common = (level for level, count in found.items() if count >= _FEWEST_LEVEL_ROWS)
        ranked = sorted(common, key=lambda level: (-found[level], level))[:_MOST_LEVELS]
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

    def tally(self, column: Any) -> BinCounts:
        levels, rows = _level_counts(self.of, column)
        unseen = self.places[-1] + 1 if self.places else 0
        found = pc.index_in(levels, self._lookup).fill_null(len(self._lookup)).to_numpy()
        places = np.array([*self.places, unseen + 1, unseen])[found]
        bins = np.bincount(places, rows, unseen + 2).astype(int)
        strangers = {}
        if bins[UNSEEN]:
            commonest = int(np.argmax(rows * (places == unseen)))
            strangers[levels[commonest].as_py()] = int(rows[commonest])
        return BinCounts(bins=tuple(bins.tolist()), strangers=strangers)

    def levels_in(self, place: int) -> list[str]:
        return [level for level, at in zip(self.levels, self.places, strict=True) if at == place]


Binning = NumberBinning | LevelBinning


def binnings_for(counts: object, column: Any) -> list[Binning]:
    """Return a column's binnings. The type of its `counts` in the summary tells its kind.

    Text is watched through its length and opening, which cost no tokenising. They show a cut, a
    placeholder, markup or another language. A change of topic shows in the score.
    """
    if isinstance(counts, TextCounts):
        return [NumberBinning.fitted("length", column), LevelBinning.fitted("opening", column)]
    if isinstance(counts, LevelCounts):
        return [LevelBinning.fitted("category", column)]
    return [NumberBinning.fitted("number", column)]


def _numbers(of: str, column: Any) -> Floats:
    if of == "score":
        return np.asarray(column, np.float64)
    return numbers(pc.utf8_length(column.cast(pa.string())) if of == "length" else column)


def _level_counts(of: str, column: Any) -> tuple[Any, Any]:
    if of == "opening":
        column = pc.utf8_slice_codeunits(column.cast(pa.string()), 0, _OPENING_CHARACTERS)
    counts = pc.value_counts(column)
    return counts.field("values").cast(pa.string()), counts.field("counts").to_numpy()
