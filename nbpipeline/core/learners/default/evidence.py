"""The sample's held-out evidence, which with many classes is too large to keep."""

import numpy as np

from nbpipeline.core.learners.smoothing import RowEvidence
from nbpipeline.core.numeric.arrays import Floats, Singles

# Up to this many components x rows x contrasts are kept. More are looked up at each use.
KEPT_CELLS = 1 << 24
# Rows x contrasts that are worked on at once.
SPAN_CELLS = 1 << 18


def spans(rows: int, contrasts: int) -> list[slice]:
    size = max(SPAN_CELLS // contrasts, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]


class Evidence:
    """Up to `room` components, each (rows, contrasts).

    Single precision halves the time, and is far finer than the noise.
    """

    def __init__(self, room: int, rows: int, contrasts: int) -> None:
        self._rows, self._contrasts = rows, contrasts
        self._components: list[RowEvidence] = []
        fits = room * rows * contrasts <= KEPT_CELLS
        self._kept = np.empty((room, rows, contrasts), np.float32) if fits else None

    def __len__(self) -> int:
        return len(self._components)

    def add(self, component: RowEvidence) -> None:
        if (kept := self._kept) is not None:
            kept[len(self)] = component(slice(None))
            component = kept[len(self)].__getitem__
        self._components.append(component)

    def of(self, rows: slice) -> Singles:
        """(components, rows, contrasts)."""
        if self._kept is not None:
            return self._kept[: len(self), rows]
        block = np.empty((len(self), len(range(self._rows)[rows]), self._contrasts), np.float32)
        for into, component in zip(block, self._components, strict=True):
            into[:] = component(rows)
        return block

    def weighted_sum(self, weights: Floats) -> Singles:
        total = np.empty((self._rows, self._contrasts), np.float32)
        for rows in spans(*total.shape):
            flat = self.of(rows).reshape(len(self), total[rows].size)
            total[rows] = (weights.astype(np.float32) @ flat).reshape(-1, self._contrasts)
        return total
