"""Finding one scored row again, with the features and the model that gave its score."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.core.model import Model
from nbpipeline.days.checked import lacking, typed_part
from nbpipeline.errors import DataError
from nbpipeline.sources.columns import ID, ROW
from nbpipeline.store import Store, history, models, tables
from nbpipeline.store.records import Publication
from nbpipeline.store.revisions import ROWS


@dataclass(frozen=True)
class ScoredRow:
    day: date
    id: str
    score: dict[str, Any]
    features: pa.Table
    model: Model
    version: str


def scored_row(pipeline: Pipeline, store: Store, id: str, day: date | None = None) -> ScoredRow:
    """The row's score on `day`, or else on the newest day that has it. Nothing is written."""
    days = history.published_days(store)
    if not days or (day and day not in days):
        when = f" for {day}" if day else ""
        raise DataError(f"No scores are published{when}. Run or backfill the pipeline first.")
    for searched in [day] if day else reversed(days):
        published = history.publication(store, searched)
        assert published
        for scores in tables.published_scores(store, published):
            if len(found := _with_id(scores, scores.column_names[0], id)):
                features = _features(pipeline, store, published, id)
                model = models.load(store, published.model)
                return ScoredRow(
                    searched, id, found.to_pylist()[0], features, model, published.model
                )
    raise DataError(
        f"No row with the id {id!r} was scored {f'on {day}' if day else 'on any day'}. "
        "Check the spelling, and whether it was filtered or quarantined."
    )


def _with_id(table: pa.Table, column: str, id: str) -> pa.Table:
    return table.filter(pc.equal(table[column].cast(pa.string()), id.strip()))


def _features(pipeline: Pipeline, store: Store, published: Publication, id: str) -> pa.Table:
    """The row's stored cells, read as the model that scored them reads them."""
    trained = ResolvedPipeline.of_version(pipeline, models.version(store, published.model).settings)
    for revision in ROWS.every(store, published.day):
        # The day may have gained columns since. The scores were made from the first that had all.
        absent = set(lacking(revision, trained, features=True, labels=False))
        if revision.content == published.rows_content and absent <= set(published.absent):
            for index in range(len(revision.parts)):
                rows = typed_part(store, revision, index, trained, features=True, labels=False)
                if len(found := _with_id(rows, ID if ID in rows.column_names else ROW, id)):
                    return found.select(list(trained.features))
    raise DataError(
        f"The rows of {published.day} were pruned, so only the reasons in its scores remain. "
        "Export them with `nbpipeline scores`."
    )
