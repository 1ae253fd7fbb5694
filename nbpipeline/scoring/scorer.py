"""Turning typed rows into the columns that users read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.pipeline import EXPECTED_SAVING
from nbpipeline.core.model import Model, Scores
from nbpipeline.core.model.decision import decide, expected_saving
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.scoring.extras import carried_columns, row_costs
from nbpipeline.sources.columns import ID, LABEL, ROW

# The columns that repeat a few values, which Parquet keeps as a dictionary.
REPETITIVE = ("prediction", "reasons.list.element", "model")


@dataclass(frozen=True)
class Scorer:
    """A model version. `pipeline` has that version's own inputs and decision."""

    pipeline: ResolvedPipeline
    model: Model
    version: str

    def score(self, rows: pa.Table) -> tuple[pa.Table, Scores]:
        scores = self.model.score(rows, self.pipeline.reasons)
        decision = self.pipeline.decision
        costs = row_costs(decision, rows)
        predicted = decide(self.model, scores.probabilities, decision, costs)
        name = self.pipeline.id if ID in rows.column_names else None
        columns = {
            name or "row": rows[ID if name else ROW],
            "prediction": _repeating(predicted, self.model.classes),
            "probability": scores.probability,
            **self._class_columns(scores.probabilities),
            "log_odds": scores.log_odds,
            "reasons": scores.reasons,
            "model": _repeating(np.zeros(len(rows), np.int32), (self.version,)),
        }
        if decision.ranks_by_saving:
            saving = expected_saving(scores.probability, decision, costs)
            columns[EXPECTED_SAVING] = pa.array(saving, mask=np.isnan(saving))
        return pa.table(columns | carried_columns(self.pipeline, rows)), scores

    def within_capacity(
        self, scored: Iterable[pa.Table], rows: Iterable[pa.Table]
    ) -> Iterator[pa.Table]:
        """A top-k decision spans all batches, so it alone takes a pass over `rows` first.

        A row with a `LABEL` is a closed case, which gets a place only if no case is open.
        """
        decision = self.pipeline.decision
        if decision.top_k is None:
            yield from scored
            return
        batches = [
            (self.model.probabilities(batch), _closed(batch), *row_costs(decision, batch).values())
            for batch in rows
        ]
        probabilities, closed, *amounts = map(np.concatenate, zip(*batches, strict=True))
        costs = dict(zip(decision.cost_expressions, amounts, strict=True))
        eligible = None if closed.all() else ~closed
        predicted = decide(self.model, probabilities, decision, costs, eligible)
        for batch in scored:
            own, predicted = predicted[: len(batch)], predicted[len(batch) :]
            yield batch.set_column(1, "prediction", _repeating(own, self.model.classes))

    def _class_columns(self, probabilities: Floats) -> dict[str, Floats]:
        classes = self.pipeline.classes
        known = dict(zip(self.model.classes, probabilities.T, strict=True))
        # Every day has every class's column, also one that this model never saw.
        return {
            f"probability_{label}": known.get(label, np.zeros(len(probabilities)))
            for label in (classes if len(classes) > 2 else ())
        }


def _closed(rows: pa.Table) -> np.ndarray:
    labelled = LABEL in rows.column_names
    return np.asarray(rows[LABEL].is_valid()) if labelled else np.zeros(len(rows), bool)


def _repeating(codes: Integers, values: tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(values, pa.string()))
