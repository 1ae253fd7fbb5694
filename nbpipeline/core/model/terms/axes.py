"""The ways in which a column's values fall into cells."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Floats, Integers, Keys, encoded, numbers
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.results import Result
from nbpipeline.errors import DataError

OddValue = Literal["missing", "unseen", "out of range"]


class Bins(Result):
    """A number's code is how many `edges` are at or below it. NaN and infinity are `missing`.

    The outer edges bound the training range. `whole` says that it held whole numbers only. The
    `special` values have the codes after `missing`.
    """

    kind: Literal["bins"] = "bins"
    column: str
    edges: tuple[float, ...]
    whole: bool = False
    special: tuple[float, ...] = ()

    @property
    def missing(self) -> int:
        return len(self.edges) + 1

    @property
    def size(self) -> int:
        return len(self.edges) + 2 + len(self.special)

    @property
    def inner(self) -> Integers:
        """The codes of the training range."""
        return np.arange(1, len(self.edges))

    @property
    def known(self) -> Integers:
        """The codes of the values that training may have seen."""
        return np.append(self.inner, np.arange(self.missing + 1, self.size))

    @cached_property
    def nearest(self) -> Integers:
        """For each code, the one to use instead of extrapolating."""
        codes = np.arange(self.size)
        if self.edges:
            codes[[0, len(self.edges)]] = 1, len(self.edges) - 1
        return codes

    def held_in_range(self, codes: Integers) -> Integers:
        return self.nearest.take(codes)

    def locate(self, values: Floats) -> Integers:
        codes = self.locate_amounts(values)
        for code, value in enumerate(self.special, self.missing + 1):
            codes[values == value] = code
        return codes

    def codes_of(self, finer: Bins) -> Integers | None:
        """Return our code for each of `finer`'s, or None if one of its bins spans two of ours."""
        if self.special != finer.special or not set(finer.edges).issuperset(self.edges):
            return None
        ours = self._padded_edges.searchsorted(finer._padded_edges[: len(finer.edges)], "right")
        return np.concatenate([[0], ours, np.arange(self.missing, self.size)])

    def locate_amounts(self, values: Floats) -> Integers:
        codes = np.zeros(len(values), np.uint64)
        _search(self._padded_edges, values, self.missing, codes)
        return codes.view(np.int64)

    def oddities(self, counts: Integers) -> dict[OddValue, int]:
        outside = counts[0] + counts[len(self.edges)] if self.edges else counts[0]
        return {"missing": int(counts[self.missing]), "out of range": int(outside)}

    @cached_property
    def _padded_edges(self) -> Floats:
        padding = (1 << len(self.edges).bit_length()) - len(self.edges)
        return np.array(self.edges + (np.inf,) * padding)


class Levels(Result):
    """A level's code is its position. After the levels come `missing`, then `unseen`."""

    kind: Literal["levels"] = "levels"
    column: str
    levels: tuple[str, ...]

    @property
    def missing(self) -> int:
        return len(self.levels)

    @property
    def unseen(self) -> int:
        return len(self.levels) + 1

    @property
    def size(self) -> int:
        return len(self.levels) + 2

    @property
    def inner(self) -> Integers:
        return np.arange(len(self.levels))

    @property
    def known(self) -> Integers:
        return self.inner

    @property
    def nearest(self) -> Integers:
        return np.arange(self.size)

    def held_in_range(self, codes: Integers) -> Integers:
        return codes

    def locate(self, levels: Any, positions: Integers) -> Integers:
        found = pc.index_in(levels.cast(pa.string()), self._levels_and_null).fill_null(self.unseen)
        return np.append(found.to_numpy(), np.intp(self.missing)).take(positions)

    def oddities(self, counts: Integers) -> dict[OddValue, int]:
        return {"missing": int(counts[self.missing]), "unseen": int(counts[self.unseen])}

    @cached_property
    def _levels_and_null(self) -> Any:
        return pa.array([*self.levels, None], pa.string())


Axis = Bins | Levels


class EncodedRows:
    """A table whose columns are each read once, however many terms use them."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._encoded: dict[str, tuple[Any, Integers]] = {}
        self._first_bins: dict[str, Bins] = {}
        # By the identity of the axis, which is kept so that its identity is not reused.
        self._codes: dict[int, tuple[Axis, Integers]] = {}

    def column(self, name: str) -> Any:
        try:
            return self.table[name]
        except KeyError:
            raise DataError(f"The model needs the column {name!r}, which the rows lack.") from None

    def codes(self, axis: Axis) -> Integers:
        if id(axis) not in self._codes:
            self._codes[id(axis)] = axis, self._locate(axis)
        return self._codes[id(axis)][1]

    def _locate(self, axis: Axis) -> Integers:
        if isinstance(axis, Levels):
            if axis.column not in self._encoded:
                self._encoded[axis.column] = encoded(self.column(axis.column))
            return axis.locate(*self._encoded[axis.column])
        # Interactions merge the bins of the column's own term, so its codes spare them a search.
        finest = self._first_bins.setdefault(axis.column, axis)
        if finest is not axis and (merged := axis.codes_of(finest)) is not None:
            return merged.take(self.codes(finest), mode="clip")
        return axis.locate(numbers(self.column(axis.column)))

    def cells(self, axes: tuple[Axis, ...], within_range: bool = False) -> Integers:
        """Return each row's position in a row-major table with these axes."""
        codes = [self.codes(axis) for axis in axes]
        if within_range:
            codes = [axis.held_in_range(own) for axis, own in zip(axes, codes, strict=True)]
        cells = codes[0] if len(axes) == 1 else codes[0].copy()
        for axis, own in zip(axes[1:], codes[1:], strict=True):
            cells *= axis.size
            cells += own
        return cells


@kernel
def _search(edges: Floats, values: Floats, missing: int, codes: Keys) -> None:
    """A binary search over a power of two of edges, each step made for many rows at once."""
    for start in range(0, len(values), 512):
        block, found = values[start : start + 512], codes[start : start + 512]
        step = np.uint64(len(edges) // 2)
        while step:
            for row in range(len(block)):
                found[row] += step * np.uint64(
                    edges[found[row] + step - np.uint64(1)] <= block[row]
                )
            step >>= np.uint64(1)
        for row in range(len(block)):
            found[row] = found[row] if np.isfinite(block[row]) else np.uint64(missing)
