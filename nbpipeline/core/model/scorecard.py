"""A model as a card of whole points, and that card as the table that a reviewer signs."""

import json
from collections import defaultdict
from math import log

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.results import Result
from nbpipeline.core.settings import ScorecardSettings


class CardBin(Result):
    """A number from `lower` to under `upper`, or one of `values`, with its training rows."""

    column: str
    label: str
    lower: float | None = None
    upper: float | None = None
    values: tuple[str, ...] = ()
    positives: float
    negatives: float
    points: int


class Scorecard(Result):
    """A row's score is `base` plus the points of its bin in each column. More is safer."""

    scale: ScorecardSettings
    base: int
    bins: tuple[CardBin, ...]

    def points(self, log_odds: Floats) -> Integers:
        """The scores of rows. The model's terms are whole points, so rounding loses nothing."""
        return np.rint(self.scale.even_points - self.scale.factor * log_odds).astype(np.int64)

    def table(self) -> pa.Table:
        """One row for the base points, and one for each bin.

        With g and b a bin's shares of all negative and all positive rows, its weight of evidence
        is ln(g / b), and its information value (g - b) ln(g / b).
        """
        columns = defaultdict(list)
        for one in self.bins:
            columns[one.column].append(one)
        rows = [{"column": "(base)", "bin": "(every row)", "points": self.base}]
        rows += [line for bins in columns.values() for line in _lines(bins)]
        return pa.Table.from_pylist(rows, _SCHEMA)


_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("column", "bin"), pa.string()),
        **dict.fromkeys(("lower", "upper"), pa.float64()),
        "values": pa.string(),
        **dict.fromkeys(("count", "positives", "negatives", "positive_rate"), pa.float64()),
        **dict.fromkeys(("weight_of_evidence", "information_value"), pa.float64()),
        "points": pa.int64(),
    }
)


def _lines(bins: list[CardBin]) -> list[dict[str, object]]:
    positives, negatives = np.sum([(one.positives, one.negatives) for one in bins], axis=0)
    lines = []
    for one in bins:
        count, evidence, information = one.positives + one.negatives, None, None
        if count:
            # Half a row on each side keeps the logarithm finite where a bin has only one class.
            added = 0 if one.positives and one.negatives else 0.5
            good, bad = (one.negatives + added) / negatives, (one.positives + added) / positives
            evidence = log(good / bad)
            information = (good - bad) * evidence
        lines.append(
            one.model_dump(exclude={"label"})
            | {
                "bin": one.label,
                "values": json.dumps(one.values, ensure_ascii=False) if one.values else None,
                "count": count,
                "positive_rate": one.positives / count if count else None,
                "weight_of_evidence": evidence,
                "information_value": information,
            }
        )
    return lines
