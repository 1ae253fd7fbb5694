"""Rows that failed an expectation, and the words for why."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.checks.results import Finding

_LONGEST_SHOWN = 60


class Breach(NamedTuple):
    """The rows of a batch that failed one expectation, with a reason for each."""

    check: str
    column: str | None
    rows: NDArray[np.intp]
    reasons: Sequence[str]
    severity: Literal["error", "warning"] = "error"

    @property
    def finding(self) -> Finding:
        return Finding(
            check=self.check,
            column=self.column,
            severity=self.severity,
            rows=len(self.rows),
            message=self.reasons[0],
        )


def cells(name: str, column: pa.ChunkedArray, rows: NDArray[np.intp]) -> list[str]:
    """For each of `rows`, words such as "age is -3"."""
    return [f"{name} is {shown(value)}" for value in column.take(rows).to_pylist()]


def shown(value: object, longest: int = _LONGEST_SHOWN) -> str:
    """A value as a message gives it: text in quotes, and nothing at great length."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value != value:
        return "missing"
    text = f"{value:.12g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
