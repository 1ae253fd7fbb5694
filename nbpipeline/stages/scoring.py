"""Turning rows into the columns that users read. Nightly scores and `score` share this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.config import Pipeline
from nbpipeline.core.model import Model, Scores
from nbpipeline.core.model.decision import decide
from nbpipeline.errors import NoModelError
from nbpipeline.sources.columns import ID
from nbpipeline.stages.gate import mismatch
from nbpipeline.stages.inference import completed
from nbpipeline.store import Store, ledger, models
from nbpipeline.store.records import ModelVersion
from nbpipeline.store.tables import ROW

# The columns that repeat a few values, which Parquet keeps as a dictionary.
REPETITIVE = ("prediction", "reasons.list.element", "model")


@dataclass
class Scorer:
    pipeline: Pipeline
    store: Store
    version: ModelVersion

    def __post_init__(self) -> None:
        if why := mismatch(self.pipeline, self.version):
            raise NoModelError(
                f"The model {self.version.version} cannot score with {self.pipeline.file.name} as "
                f"it now stands: {why}. Undo that change, or `promote` a newer version."
            )

    @classmethod
    def live(cls, pipeline: Pipeline, store: Store) -> "Scorer":
        if not (live := ledger.live(store)):
            raise NoModelError(
                f"{pipeline.name} has no live model. Train one with `nbpipeline run`, "
                "or put a backfilled one live with `nbpipeline promote`."
            )
        return cls(completed(pipeline, store), store, models.version(store, live))

    @cached_property
    def model(self) -> Model:
        return models.load_file(self.store, self.version.model)

    def score(self, rows: pa.Table, in_sample: NDArray[np.bool_]) -> tuple[pa.Table, Scores]:
        scores = self.model.score(rows, self.pipeline.reasons)
        predicted = decide(self.model, scores.probabilities, self.pipeline.decision)
        name = self.pipeline.id if ID in rows.column_names else None
        columns = {
            name or "row": rows[ID if name else ROW],
            "prediction": _repeating(predicted, self.model.classes),
            "probability": scores.probability,
            **self._class_columns(scores.probabilities),
            "log_odds": scores.log_odds,
            "reasons": scores.reasons,
            "model": _repeating(np.zeros(len(rows), np.int32), (self.version.version,)),
            "in_sample": in_sample,
        }
        return pa.table(columns), scores

    def within_capacity(
        self, scored: Iterable[pa.Table], rows: Iterable[pa.Table]
    ) -> Iterator[pa.Table]:
        """A top-k decision spans all batches, so it alone takes a pass over `rows` first."""
        if self.pipeline.decision.top_k is None:
            yield from scored
            return
        probabilities = np.concatenate([self.model.probabilities(batch) for batch in rows])
        predicted = decide(self.model, probabilities, self.pipeline.decision)
        for batch in scored:
            yield batch.set_column(
                1, "prediction", _repeating(predicted[: len(batch)], self.model.classes)
            )
            predicted = predicted[len(batch) :]

    def _class_columns(self, probabilities: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        classes = self.pipeline.classes or ()
        known = dict(zip(self.model.classes, probabilities.T, strict=True))
        # Every day has every class's column, also one that this model never saw.
        return {
            f"probability_{label}": known.get(label, np.zeros(len(probabilities)))
            for label in (classes if len(classes) > 2 else ())
        }


def _repeating(codes: NDArray[np.integer], values: tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(values, pa.string()))
