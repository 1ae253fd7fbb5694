"""A term that is a formula in one number: a Gaussian's parabola, or a count's straight line."""

from typing import Literal, Self

import numpy as np

from nbpipeline.core.model.terms.axes import Axis, Bins, EncodedRows
from nbpipeline.core.model.terms.base import Term
from nbpipeline.core.numeric.arrays import Floats, numbers
from nbpipeline.core.numeric.stored import Stored
from nbpipeline.core.transforms import Transform

# The square of an absurd value must stay finite.
FARTHEST = 1e100


class CurveTerm(Term):
    """constant + linear d + quadratic d^2 for each class, where d = transform(x) - centre.

    x is first held between `low` and `high`. A missing x is no evidence.
    """

    kind: Literal["curve"] = "curve"
    axis: Bins
    transform: Transform = Transform()
    low: float | None = None
    high: float | None = None
    centre: Stored
    constant: Stored
    linear: Stored
    quadratic: Stored

    @property
    def column(self) -> str:
        return self.axis.column

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def grid(self) -> tuple[Axis, ...]:
        return (self.axis,)

    @property
    def active(self) -> bool:
        return bool(self.linear.any() or self.quadratic.any())

    def log_likelihoods(self, rows: EncodedRows) -> Floats:
        return self.at(numbers(rows.column(self.column)))

    def at(self, values: Floats) -> Floats:
        transformed = self.transform.apply(np.clip(values, self.low, self.high))
        # Classes run along the first axis here, so that each operation works on long rows.
        distances = np.clip(transformed - self.centre[:, None], -FARTHEST, FARTHEST)
        scores: Floats = (self.quadratic[:, None] * distances + self.linear[:, None]) * distances
        scores += self.constant[:, None]
        scores[:, ~np.isfinite(values)] = 0
        return scores.T

    def within_training_range(self) -> Self:
        edges = self.axis.edges or (0.0,)
        return self.changed(low=edges[0], high=edges[-1])

    def weighted(self, weight: float) -> Self:
        names = ("constant", "linear", "quadratic", "weight")
        return self.changed(**{name: getattr(self, name) * weight for name in names})
