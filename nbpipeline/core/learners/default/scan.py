"""A quick ranking of many crossings of columns, so that few need a full boosting step.

A crossing's score is the z-score of a boosting step, made cheap in three ways: numbers have coarse
bins and no smoothing, large data uses one fold's model, and rows are sampled. Their chances follow
the size of their gradients, as in minimal variance sampling (Ibragimov and Gusev, 2019), because
rows that the model already gets right say little.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nbpipeline.core.learners.default.boosting import FoldModels, agreement
from nbpipeline.core.learners.default.grids import BinnedColumn, cross
from nbpipeline.core.learners.holdout import BOOSTING_FOLDS as FOLDS
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.numeric.arrays import Floats, Integers, Positions, Singles
from nbpipeline.core.numeric.hashing import GOLDEN
from nbpipeline.core.numeric.parallel import kernel, map_rows

# The positions of a crossing's one to three columns, ascending.
Crossing = tuple[int, ...]


def scanned_rows(rows: int) -> int:
    """Return how many rows a scan reads, counting a row once for each fold's model."""
    return min(FOLDS * rows, max(DEFAULTS.fewest_scanned_rows, int(rows * DEFAULTS.scanned_share)))


class Scan:
    """Samples of the current residuals, on which crossings are scored. `turn` rotates the folds."""

    def __init__(
        self, columns: Sequence[BinnedColumn], sample: FoldedSample, models: FoldModels, turn: int
    ) -> None:
        rows, draws = len(sample.folds), sample.uniform(turn)
        wanted = scanned_rows(rows)
        self._samples: list[tuple[Positions, NDArray[np.uint8], Singles, Singles]] = []
        # A last, constant column stands in for those that a crossing lacks.
        self._sizes = np.array([*(len(column.live) for column in columns), 1])
        for fold in ((turn + at) % FOLDS for at in range(max(wanted // rows, 1))):
            gradients, curvatures = models.residuals(fold)
            tested = sample.folds == fold
            # The tested fold is as important as the others together.
            sizes = np.abs(gradients).sum(axis=0) * (1 + np.float32(FOLDS - 2) * tested) + 1e-9
            chances = np.minimum(sizes * (wanted / sizes.sum()) + (wanted >= rows), 1)
            kept = np.flatnonzero(draws < chances)
            positions = np.zeros((len(columns) + 1, len(kept)), np.int32)
            for column, own in zip(columns, positions, strict=False):
                column.positions.take(kept, out=own, mode="clip")
            gradients, curvatures = (
                each.take(kept, axis=1) / chances[kept] for each in (gradients, curvatures)
            )
            self._samples.append((positions, tested[kept].view(np.uint8), gradients, curvatures))

    def scores(self, crossings: Sequence[Crossing]) -> dict[Crossing, float]:
        padded = np.array([(*each, -1, -1)[:3] for each in crossings], np.intp).reshape(-1, 3)
        ridges, bits = (
            np.array(DEFAULTS.scan_ridges, np.float32),
            len(self._samples[0][1]).bit_length(),
        )

        def score(start: int, stop: int) -> Floats:
            totals = np.zeros((stop - start, len(ridges), 2))
            for sample in self._samples:
                _add_agreements(padded[start:stop], self._sizes, *sample, bits, ridges, totals)
            return np.asarray((totals[:, :, 0] / np.sqrt(totals[:, :, 1] + 1e-9)).max(axis=1))

        found = np.concatenate(map_rows(score, len(padded), 64))
        return dict(zip(crossings, found.tolist(), strict=True))


@kernel
def _add_agreements(
    crossings: Integers,
    sizes: Integers,
    positions: Positions,
    tested: NDArray[np.uint8],
    gradients: Singles,
    curvatures: Singles,
    bits: int,
    ridges: Singles,
    totals: Floats,
) -> None:
    """Add to the (crossings, ridges, 2) totals. Over 2^bits cells are hashed into that many."""
    cells, room = np.empty(len(tested), np.uint64), np.empty(4 * ((1 << bits) + 1), np.float32)
    for at, (a, b, c) in enumerate(crossings):
        size = sizes[a] * sizes[b] * sizes[c]
        cross(positions[a], positions[b], positions[c], sizes[a], sizes[b], sizes[c], cells)
        if size > 1 << bits:
            for row in range(len(cells)):
                slot = (cells[row] * GOLDEN) >> np.uint64(64 - bits)
                cells[row] = np.uint64(1 << bits) if cells[row] == np.uint64(size) else slot
            size = 1 << bits
        flat, stride = room[: 4 * (size + 1)], np.uint64(size + 1)
        for contrast in range(len(gradients)):
            flat[:] = 0
            for row in range(len(cells)):
                place = cells[row] + (stride + stride) * tested[row]
                flat[place] += gradients[contrast, row]
                flat[place + stride] += curvatures[contrast, row]
            sums = flat.reshape(2, 2, size + 1)
            sums[:, :, size] = 0
            for which, ridge in enumerate(ridges):
                covariance, variance = agreement(sums[0], sums[1], ridge)
                totals[at, which, 0] += covariance
                totals[at, which, 1] += variance
