"""Who was flagged on a day, by segment, and what that is expected to save. It needs no labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.extras import COST, SEGMENT
from nbpipeline.core.diagnostics.segments import group_volumes
from nbpipeline.core.model.decision import expected_saving
from nbpipeline.core.numeric.arrays import Mask
from nbpipeline.core.results import GroupVolume
from nbpipeline.scoring.extras import row_costs
from nbpipeline.scoring.scorer import Scorer


def with_unpublished(scores: pa.Table, rows: pa.Table) -> pa.Table:
    """The scores with their rows' segments and costs, which `Workload.take` removes again."""
    for name in _unpublished(rows):
        scores = scores.append_column(name, rows[name])
    return scores


class Workload:
    """Takes a day's final predictions, batch by batch."""

    def __init__(self, scorer: Scorer) -> None:
        self._decision, self._positive = scorer.pipeline.decision, scorer.model.positive
        self._segments: dict[str, list[pa.Array]] = {name: [] for name in scorer.pipeline.segments}
        self._flagged: list[Mask] = []
        self.expected_saving = 0.0 if self._decision.costs else None
        self.unknown_costs = 0

    def take(self, scores: pa.Table) -> pa.Table:
        """Counts a batch from `with_unpublished`, and returns the columns to publish."""
        if not self._segments and self.expected_saving is None:
            return scores
        flagged = np.asarray(pc.is_in(scores["prediction"], pa.array([self._positive], "string")))
        self._flagged.append(flagged)
        for name, chunks in self._segments.items():
            chunks += scores[SEGMENT + name].chunks
        if self.expected_saving is not None:
            costs = row_costs(self._decision, scores)
            saving = expected_saving(scores["probability"].to_numpy(), self._decision, costs)
            self.expected_saving += float(np.nansum(saving[flagged]))
            self.unknown_costs += int(np.isnan(saving).sum())
        return scores.drop_columns(_unpublished(scores))

    def segments(self) -> dict[str, tuple[GroupVolume, ...]]:
        if not self._segments:
            return {}
        flagged = None if self._positive is None else np.concatenate(self._flagged)
        return {
            name: group_volumes(pa.chunked_array(chunks), flagged)
            for name, chunks in self._segments.items()
        }


def _unpublished(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name.startswith((SEGMENT, COST))]
