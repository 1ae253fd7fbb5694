"""With `label_due`, how the published scores of the rows that fell due on one day did."""

from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.diagnostics import metrics
from nbpipeline.days.due import row_days_of
from nbpipeline.days.labelled import LabelledDay
from nbpipeline.days.parts import id_keys
from nbpipeline.days.workspace import Workspace
from nbpipeline.sources.columns import DAY, KEY, LABEL, PLACE, ROW, WEIGHT
from nbpipeline.store import fingerprint, history, models
from nbpipeline.store.records import DayQuality, Ingested, Publication, TrainingDay
from nbpipeline.store.revisions import PUBLISHED
from nbpipeline.store.tables import published_scores


def assess_due_day(space: Workspace, ingested: Ingested, day: TrainingDay) -> DayQuality | None:
    """The rows were scored on many days and by many models, so their scores are looked up."""
    store, pipeline = space.store, space.pipeline
    if not day.class_rows:
        return None
    labelled = LabelledDay.ingested(space, ingested, day.day)
    rows = pa.concat_tables(map(labelled.table, labelled.features.parts))
    paths, found, scores = PUBLISHED.newest_paths(store), list[Publication](), list[pa.Table]()
    for scored_on in sorted(paths.keys() & set(rows[DAY].unique().to_pylist())):
        published, own = (
            store.read(paths[scored_on], Publication),
            rows.filter(pc.field(DAY) == scored_on),
        )
        table = space.tables.get(published.file, partial(_scores, space, published))
        keys = own[KEY] if pipeline.id else pa.array(id_keys(own[PLACE]))
        table = table.take(pc.index_in(keys, table[KEY])).append_column(
            LABEL, own[LABEL].cast("string")
        )
        weights = own[WEIGHT] if WEIGHT in own.column_names else [np.ones(len(own))]
        scores.append(table.append_column(WEIGHT, weights).drop_null())
        found.append(published)
    if not sum(map(len, scores)):
        return None
    table, version = pa.concat_tables(scores), models.version(store, found[-1].model)
    base_rates = np.array([version.class_rows.get(label, 0) for label in pipeline.classes])
    quality = metrics.quality(
        pipeline.classes,
        pipeline.positive,
        table[LABEL].combine_chunks(),
        np.column_stack([table[f"p{place}"].to_numpy() for place in range(len(pipeline.classes))]),
        table["predicted"].to_numpy(),
        base_rates / base_rates.sum(),
        table[WEIGHT].to_numpy(),
    )
    assessed = DayQuality(
        day=day.day,
        fingerprint=fingerprint([one.fingerprint for one in found], day.summaries),
        model=version.version,
        in_sample=bool(pc.any(table["in_sample"]).as_py()),
        quality=quality,
    )
    if store.find(history.quality_path(day.day), DayQuality) != assessed:
        store.write(history.quality_path(day.day), assessed)
    return assessed


def with_due_labels(space: Workspace, ingested: Ingested, day: date, rows: pa.Table) -> pa.Table:
    """Rows that were scored on `day`, with the labels of those that fall due on an ingested day."""
    own, joined = (
        KEY if space.pipeline.id else PLACE,
        [LABEL, *([WEIGHT] * bool(space.pipeline.weight))],
    )
    labels = []
    for due in (one for one in ingested.labels if day in row_days_of(space, one)):
        labelled = LabelledDay.ingested(space, ingested, due)
        for table in map(
            labelled.table, () if labelled.summarised().refusal else labelled.features.parts
        ):
            labels.append(table.filter(pc.field(DAY) == day).select([own, *joined]))
    if not labels:
        return rows
    found = pa.concat_tables(labels)
    found = found.take(pc.index_in(rows[KEY if space.pipeline.id else ROW], found[own]))
    for name in joined:
        rows = rows.append_column(name, found[name])
    return rows


def _scores(space: Workspace, published: Publication) -> pa.Table:
    """Each row's key, predicted class, and probability of each of the pipeline's classes."""
    classes = space.pipeline.classes
    scores = pa.concat_tables(published_scores(space.store, published))
    positive = models.version(space.store, published.model).settings.get("positive")

    def probability(label: str) -> pa.ChunkedArray:
        if f"probability_{label}" in scores.column_names:
            return scores[f"probability_{label}"]
        return scores["probability"] if label == positive else pc.subtract(1, scores["probability"])

    return pa.table(
        {
            KEY: id_keys(scores[0]),
            "predicted": pc.index_in(scores["prediction"], pa.array(classes)),
            "in_sample": scores["in_sample"],
            **{f"p{place}": probability(label) for place, label in enumerate(classes)},
        }
    )
