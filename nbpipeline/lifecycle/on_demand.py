"""Work outside the nightly run: the live model as a scorer, and rows to compare methods on."""

from datetime import date

import pyarrow as pa

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.days.feeds import Feed
from nbpipeline.days.labelled import LabelledDay, labelled_days
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace, scorer_of
from nbpipeline.errors import DataError, NoModelError
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.sources.columns import DAY, KEY, LABEL
from nbpipeline.stages.ingest import ingest
from nbpipeline.store import Store, ledger, models


def live_version(pipeline: Pipeline, store: Store) -> str:
    if not (live := ledger.live(store)):
        raise NoModelError(
            f"{pipeline.name} has no live model. Train one with `nbpipeline run`, "
            "or put a backfilled one live with `nbpipeline promote`."
        )
    return live


def live_scorer(pipeline: Pipeline, store: Store) -> Scorer:
    return stored_scorer(pipeline, store, live_version(pipeline, store))


def stored_scorer(pipeline: Pipeline, store: Store, version: str) -> Scorer:
    """A model version with its own inputs. The source is not read, and nothing is written."""
    settings = models.version(store, version).settings
    return scorer_of(ResolvedPipeline.of_version(pipeline, settings), store, version)


def labelled_rows(space: Workspace, request: RunRequest, most: int) -> pa.Table:
    """About `most` of the rows that the day's model would learn from, evenly by hash, with DAY."""
    days = _labelled_days(space, request)
    share = min(1.0, most / max(1, sum(day.features.read for day in days)))
    tables = []
    for day in days:
        for rows in map(day.table, day.features.parts):
            kept = rows.filter(rows[KEY].to_numpy() / 2.0**64 <= share)
            kept = kept.set_column(
                kept.schema.get_field_index(LABEL), LABEL, kept[LABEL].cast(pa.string())
            )
            kept = kept.drop_columns([DAY] if DAY in kept.column_names else [])
            tables.append(kept.append_column(DAY, pa.repeat(day.day.toordinal(), len(kept))))
    if not sum(map(len, tables)):
        name = space.pipeline.name
        raise DataError(f"{name} has no labelled rows up to {request.day} to compare on.")
    return pa.concat_tables(tables, promote_options="permissive")


def _labelled_days(space: Workspace, request: RunRequest) -> list[LabelledDay]:
    day = request.day
    if space.pipeline.dated:
        training = RunRequest(day, "backfill", request.now, scores=False)
        return list(labelled_days(space, ingest(space, training)))
    return [snapshot] if (snapshot := current_snapshot(space, day)) else []


def current_snapshot(space: Workspace, day: date) -> LabelledDay | None:
    """The source as it is now. It is not committed, which would make the day's scores stale."""
    if not (rows := Feed.of_rows(space, day).read([day]).get(day)):
        return None
    if not space.pipeline.labels:
        return LabelledDay(space, day, rows, None)
    space.rows.assume(rows)
    labels = Feed.of_labels(space, day).read([day]).get(day)
    return LabelledDay(space, day, rows, labels) if labels else None
