"""Finding one scored row again, with the features and the model that gave its score."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.errors import DataError
from nbpipeline.store import history, models, tables
from nbpipeline.store.records import Publication
from nbpipeline.store.revisions import ROWS
from nbpipeline.store.store import Store

if TYPE_CHECKING:
    from nbpipeline.core.model import Model

_ID = "__id"


@dataclass(frozen=True)
class ScoredRow:
    day: date
    id: str
    score: dict[str, Any]
    features: pa.Table
    model: "Model"
    version: str


def scored_row(store: Store, id: str, day: date | None = None) -> ScoredRow:
    """The row's score on `day`, or else on the newest day that has it."""
    days = history.published_days(store)
    if not days or (day and day not in days):
        when = f" for {day}" if day else ""
        raise DataError(f"No scores are published{when}. Run or backfill the pipeline first.")
    for searched in [day] if day else reversed(days):
        published = history.publication(store, searched)
        assert published
        for scores in tables.published_scores(store, published):
            if len(found := _with_id(scores, scores.column_names[0], id)):
                features = _features(store, published, id)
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


def _features(store: Store, published: Publication, id: str) -> pa.Table:
    for revision in ROWS.every(store, published.day):
        if revision.content == published.rows_content:
            for part, before in tables.numbered_parts(revision):
                rows = tables.get_part(store, part, before)
                if len(
                    found := _with_id(rows, _ID if _ID in rows.schema.names else tables.ROW, id)
                ):
                    return found.select([name for name in found.schema.names if name[:2] != "__"])
    raise DataError(
        f"The rows of {published.day} were pruned, so only the reasons in its scores remain. "
        "Export them with `nbpipeline scores`."
    )
