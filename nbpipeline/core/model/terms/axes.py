"""The ways in which a column's values fall into cells, and the words for each cell."""

import math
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

    The outer edges bound the training range. `whole` says that it held whole numbers only.
    """

    kind: Literal["bins"] = "bins"
    column: str
    edges: tuple[float, ...]
    whole: bool = False

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.edges

    @property
    def missing(self) -> int:
        return len(self.edges) + 1

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    @property
    def inner(self) -> Integers:
        """The codes of the training range."""
        return np.arange(1, len(self.edges))

    @property
    def nearest(self) -> Integers:
        """For each code, the one to use instead of extrapolating."""
        codes = np.arange(self.size)
        if self.edges:
            codes[[0, -2]] = 1, len(self.edges) - 1
        return codes

    def locate(self, values: Floats) -> Integers:
        codes = np.zeros(len(values), np.uint64)
        _search(self._padded_edges, values, self.missing, codes)
        return codes.view(np.int64)

    def oddities(self, counts: Integers) -> dict[OddValue, int]:
        outside = counts[0] + counts[-2] if self.edges else counts[0]
        return {"missing": int(counts[-1]), "out of range": int(outside)}

    def phrases(self, codes: Integers) -> Any:
        for code in set(codes.tolist()).difference(self._said):
            self._said[code] = f"{self.column} is {self._span(code)}"
        return pa.array([self._said[code] for code in codes.tolist()], pa.string())

    @cached_property
    def _said(self) -> dict[int, str]:
        return {}

    def _span(self, code: int) -> str:
        if code == self.missing:
            return "missing"
        if not self.edges:
            return "present"
        if code == 0:
            return f"under {self._figure(self.edges[0])}"
        if code == len(self.edges):
            return f"over {self._figure(math.nextafter(self.edges[-1], -math.inf))}"
        low, high = self.edges[code - 1], math.nextafter(self.edges[code], -math.inf)
        if self.whole:
            low, high = math.ceil(low), math.floor(high)
        elif 1e-300 < high - low < math.inf:
            # Rounded outwards, so that the words are true of every value in the bin.
            step = 10.0 ** (math.floor(math.log10(high - low)) - 1)
            low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
        lowest, highest = self._figure(low), self._figure(high)
        return lowest if lowest == highest else f"{lowest} to {highest}"

    @staticmethod
    def _figure(value: float) -> str:
        return f"{value:.13g}" if abs(value) > 1e-300 else "0"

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
    def cuts(self) -> tuple[str, ...]:
        return self.levels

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
    def nearest(self) -> Integers:
        return np.arange(self.size)

    def locate(self, levels: Any, positions: Integers) -> Integers:
        found = pc.index_in(levels.cast(pa.string()), self._levels_and_null).fill_null(self.unseen)
        return np.append(found.to_numpy(), np.intp(self.missing)).take(positions)

    def oddities(self, counts: Integers) -> dict[OddValue, int]:
        return {"missing": int(counts[self.missing]), "unseen": int(counts[self.unseen])}

    def phrases(self, codes: Integers) -> Any:
        return self._said.take(codes)

    @cached_property
    def _said(self) -> Any:
        values = (*self.levels, "missing", "a rare or new value")
        return pa.array([f"{self.column} is {value or 'empty'}" for value in values])

    @cached_property
    def _levels_and_null(self) -> Any:
        return pa.array([*self.levels, None], pa.string())


Axis = Bins | Levels


class EncodedRows:
    """A table whose columns are each read once, however many terms use them."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._encoded: dict[str, tuple[Any, Integers]] = {}
        self._codes: dict[str, list[tuple[Axis, Integers]]] = {}

    def column(self, name: str) -> Any:
        try:
            return self.table[name]
        except KeyError:
            raise DataError(f"The model needs the column {name!r}, which the rows lack.") from None

    def codes(self, axis: Axis) -> Integers:
        known = self._codes.setdefault(axis.column, [])
        for other, codes in known:
            if other is axis or other.cuts == axis.cuts:
                return codes
        if isinstance(axis, Bins):
            codes = axis.locate(numbers(self.column(axis.column)))
        else:
            if axis.column not in self._encoded:
                self._encoded[axis.column] = encoded(self.column(axis.column))
            codes = axis.locate(*self._encoded[axis.column])
        known.append((axis, codes))
        return codes

    def cells(self, axes: tuple[Axis, ...]) -> Integers:
        """Each row's position in a row-major table with these axes."""
        cells = self.codes(axes[0])
        for axis in axes[1:]:
            cells = cells * axis.size + self.codes(axis)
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
