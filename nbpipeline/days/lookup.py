"""Finding one scored row again, with the features and the model that gave its score."""

from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.core.model import Model
from nbpipeline.days.checked import lacking, typed_part
from nbpipeline.errors import DamagedFileError, DataError
from nbpipeline.sources.columns import ID, ROW
from nbpipeline.store import Store, history, models, tables
from nbpipeline.store.records import Publication
from nbpipeline.store.revisions import PUBLISHED, ROWS

# A row's history is read from at most this many days, and this many rows in all.
HISTORY_DAYS, HISTORY_ROWS = 60, 5_000_000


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
        if score := _score_of(store, published, id.strip()):
            own = str(next(iter(score.values())))
            features = _features(pipeline, store, published, own)
            model = models.load(store, published.model)
            return ScoredRow(searched, own, score, features, model, published.model)
    if reason := _quarantined(store, day or days[-1], id.strip(), pipeline.id or "row"):
        raise DataError(
            f"The row {id!r} was quarantined on {day or days[-1]}, so it has no score: {reason}"
        )
    filtered = ", and whether the filter leaves the row out" if pipeline.filter else ""
    raise DataError(
        f"No row with the id {id!r} was scored {f'on {day}' if day else 'on any day'}. "
        f"Check the spelling{filtered}."
    )


def score_history(store: Store, row: ScoredRow, label: str) -> dict[date, float]:
    """The id's published probability of a class on the days around the row's, oldest first."""
    name, own = next(iter(row.score)), f"probability_{label}"
    column = own if own in row.score else "probability"
    paths = PUBLISHED.newest_paths(store)
    nearest = sorted(paths, key=lambda day: abs(day - row.day))[:HISTORY_DAYS]
    days = store.read_many([paths[day] for day in nearest], Publication)
    days = days[: bisect(list(accumulate(one.rows for one in days)), HISTORY_ROWS)]

    def probability(published: Publication) -> float | None:
        # A damaged file of another day costs the chart a point, and not the reader an answer.
        with suppress(DamagedFileError):
            scores = tables.get_table(store, published.file, [name, column])
            if scores.num_columns == 2 and len(match := _with_id(scores, name, row.id)):
                return float(match[column][0].as_py())
        return None

    with ThreadPoolExecutor(8) as pool:
        found = zip(nearest, pool.map(probability, days), strict=False)
        return dict(sorted((day, value) for day, value in found if value is not None))


def _score_of(store: Store, published: Publication, id: str) -> dict[str, Any] | None:
    """The row with this id or, failing that, the only one that differs from it in case."""
    alike: list[dict[str, Any]] = []
    for scores in tables.published_scores(store, published):
        name = scores.column_names[0]
        if len(found := _with_id(scores, name, id)):
            return dict(found.to_pylist()[0])
        alike += _with_id_in_any_case(scores, name, id).to_pylist()
    if len(alike) > 1:
        ids = ", ".join(repr(score[name]) for score in alike[:5])
        raise DataError(f"Several ids differ from {id!r} only in case: {ids}. Name one of them.")
    return alike[0] if alike else None


def _quarantined(store: Store, day: date, id: str, column: str) -> str | None:
    """Why the row was set aside, if it was."""
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        rows = pq.ParquetFile(pa.BufferReader(store.files.read(f"quarantine/{day}.parquet"))).read()
        if column in rows.column_names and len(found := _with_id_in_any_case(rows, column, id)):
            return str(found["reason"][0].as_py())
    return None


def _with_id_in_any_case(table: pa.Table, column: str, id: str) -> pa.Table:
    return table.filter(pc.equal(pc.utf8_lower(table[column].cast(pa.string())), pc.utf8_lower(id)))


def _with_id(table: pa.Table, column: str, id: str) -> pa.Table:
    return table.filter(pc.equal(table[column].cast(pa.string()), id))


def _features(pipeline: Pipeline, store: Store, published: Publication, id: str) -> pa.Table:
    """The row's stored cells, read as the model that scored them reads them."""
    trained = ResolvedPipeline.of_version(pipeline, models.version(store, published.model).settings)
    for revision in ROWS.every(store, published.day):
        # The day may have gained columns since. The scores were made from the first that had all.
        absent = set(lacking(revision, trained, features=True, labels=False))
        if revision.content == published.rows_content and absent & set(trained.features) <= set(
            published.absent
        ):
            for index in range(len(revision.parts)):
                columns = (
                    tables.get_table(store, published.history[index]) if published.history else None
                )
                rows = typed_part(
                    store, revision, index, trained, columns, features=True, labels=False
                )
                if len(found := _with_id(rows, ID if ID in rows.column_names else ROW, id)):
                    return found.select(list(trained.features))
    raise DataError(
        f"The rows of {published.day} were pruned, so only the reasons in its scores remain. "
        "Export them with `nbpipeline scores`."
    )
