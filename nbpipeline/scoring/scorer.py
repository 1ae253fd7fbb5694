"""Turning typed rows into the columns that users read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.pipeline import EXPECTED_SAVING, POINTS, REASON_DATA
from nbpipeline.core.model import Model, Scores
from nbpipeline.core.model.decision import decide, expected_saving, positive_position
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.settings import Decision
from nbpipeline.scoring.extras import carried_columns, row_costs
from nbpipeline.sources.columns import ID, LABEL, ROW

# The columns that repeat a few values, which Parquet keeps as a dictionary.
REPETITIVE = ("prediction", "reasons.list.element", "reason_codes.list.element", "model")


@dataclass(frozen=True)
class Scorer:
    """A model version. `pipeline` has that version's own inputs and decision."""

    pipeline: ResolvedPipeline
    model: Model
    version: str

    def score(self, rows: pa.Table) -> tuple[pa.Table, Scores]:
        decision = self.pipeline.decision
        costs = row_costs(decision, rows)
        predicted = None
        if decision != Decision():
            predicted = decide(self.model, self.model.probabilities(rows), decision, costs)
        scores = self.model.score(rows, self.pipeline.reasons, predicted)
        name = self.pipeline.id if ID in rows.column_names else None
        columns = {
            name or "row": rows[ID if name else ROW],
            "prediction": _repeating(scores.predicted, self.model.classes),
            "probability": scores.probability,
            **self.class_columns(scores.probabilities),
            "log_odds": scores.log_odds,
            "reasons": scores.reasons,
            "model": _repeating(np.zeros(len(rows), np.int32), (self.version,)),
            **{name: getattr(scores, name) for name in REASON_DATA},
        }
        if card := self.model.scorecard:
            columns[POINTS] = card.points(scores.log_odds)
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
        batches, contenders = [], []
        for batch in rows:
            own, closed, costs = (
                self.model.probabilities(batch),
                _closed(batch),
                row_costs(decision, batch),
            )
            batches.append((own, closed, *costs.values()))
            # Only a row that wins a place within its own batch can have its prediction changed.
            alone, among_open = (
                decide(self.model, own, decision, costs, each) for each in (None, ~closed)
            )
            positive = positive_position(self.model)
            places = np.flatnonzero((alone == positive) | (among_open == positive))
            contenders.append((places, batch.take(places)))
        if not batches:
            return
        probabilities, closed, *amounts = map(np.concatenate, zip(*batches, strict=True))
        costs = dict(zip(decision.cost_expressions, amounts, strict=True))
        eligible = None if closed.all() else ~closed
        predicted = decide(self.model, probabilities, decision, costs, eligible)
        for batch, (places, features) in zip(scored, contenders, strict=True):
            final, predicted = predicted[: len(batch)], predicted[len(batch) :]
            yield self._decided(batch, final, places, features)

    def _decided(
        self, batch: pa.Table, predicted: Integers, places: Integers, rows: pa.Table
    ) -> pa.Table:
        """Give the batch these predictions, and explain anew the `rows` that stand at `places`."""
        scores = self.model.score(rows, self.pipeline.reasons, predicted[places])
        order = np.arange(len(batch))
        order[places] = len(batch) + np.arange(len(places))
        for name in ("reasons", *REASON_DATA):
            new = getattr(scores, name).cast(batch[name].type)
            both = pa.concat_arrays([*batch[name].chunks, *new.chunks])
            batch = batch.set_column(batch.column_names.index(name), name, both.take(order))
        return batch.set_column(1, "prediction", _repeating(predicted, self.model.classes))

    def class_columns(self, probabilities: Floats) -> dict[str, Floats]:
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
