"""A day's predictions beside their labels: the money that they saved, and each segment's part."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.extras import SEGMENT
from nbpipeline.core.diagnostics.savings import measure_savings
from nbpipeline.core.diagnostics.segments import group_outcomes
from nbpipeline.core.diagnostics.segments.failures import sampled_ids
from nbpipeline.core.model import Model
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.results import GroupOutcome, Savings
from nbpipeline.days.checked import typed_part
from nbpipeline.days.labelled import FOLDS, LabelledDay
from nbpipeline.days.parts import id_keys
from nbpipeline.days.widening import numbered_keys
from nbpipeline.days.workspace import Workspace
from nbpipeline.scoring.evaluation import sample_predictions
from nbpipeline.scoring.extras import measured_columns, row_costs
from nbpipeline.sources.columns import KEY, LABEL, WEIGHT
from nbpipeline.store import models
from nbpipeline.store.records import Publication
from nbpipeline.store.revisions import ROWS
from nbpipeline.store.tables import published_scores


class MeasuredOutcomes(NamedTuple):
    """The fields of a `DayQuality` that need each row's prediction."""

    segments: dict[str, tuple[GroupOutcome, ...]]
    savings: Savings | None = None
    sampled_ids: tuple[int, ...] = ()


def measure_outcomes(day: LabelledDay, published: Publication) -> MeasuredOutcomes:
    """Of every published score that has a label. A snapshot's are of its held-out rows."""
    space = day.space
    version = models.version(space.store, published.model)
    trained = space.pipeline.as_trained(version.settings)
    if not (trained.segments or trained.decision.costs):
        return MeasuredOutcomes({})
    if version.probe and not trained.dated:
        rows = _held_out(day, trained, models.load_file(space.store, version.probe))
    else:
        rows = _as_published(day, trained, published)
    if rows is None or not len(rows := rows.filter(pc.greater(rows[WEIGHT], 0))):
        return MeasuredOutcomes({})

    # Without a positive class, a row's probability is that of its prediction.
    subject = rows["prediction"] if trained.positive is None else trained.positive
    hit = np.asarray(pc.equal(rows[LABEL], subject))
    flagged = np.asarray(pc.is_in(rows["prediction"], pa.array([trained.positive], "string")))
    scored = rows["probability"].to_numpy(), hit, flagged, rows[WEIGHT].to_numpy()
    decision = trained.decision
    return MeasuredOutcomes(
        {name: group_outcomes(rows[SEGMENT + name], *scored) for name in trained.segments},
        measure_savings(decision, row_costs(decision, rows), *scored) if decision.costs else None,
        sampled_ids(rows[KEY].to_numpy()) if trained.dated and trained.id else (),
    )


def _held_out(day: LabelledDay, trained: ResolvedPipeline, model: Model) -> pa.Table:
    sample = day.test_rows(trained)
    probabilities = model.probabilities(sample.table)
    predicted = sample_predictions(model, probabilities, sample, trained.decision, 1 / FOLDS)
    subject = predicted if model.positive is None else model.classes.index(model.positive)
    probability = probabilities[np.arange(len(predicted)), subject]
    rows = sample.table.drop_columns(list(trained.features))
    rows = rows.append_column("prediction", pa.array(model.classes).take(predicted))
    return rows.append_column("probability", pa.array(probability))


def _as_published(
    day: LabelledDay, trained: ResolvedPipeline, published: Publication
) -> pa.Table | None:
    """The labelled rows with their published scores, or None if the two cannot be matched."""
    store = day.space.store
    if not store.intact(published.file):
        return None
    scores = pa.concat_tables(
        batch.select([batch.column_names[0], "prediction", "probability"])
        for batch in published_scores(store, published)
    )
    if (keys := _keys(day.space, published, scores)) is None:
        return None

    def labelled(index: int) -> pa.Table:
        rows = day.features.as_seen_by(trained, day.table(index), index)
        weights = rows[WEIGHT] if WEIGHT in rows.column_names else np.ones(len(rows))
        labels = {LABEL: rows[LABEL].cast(pa.string()), WEIGHT: weights}
        return pa.table({name: rows[name] for name in (KEY, *measured_columns(trained))} | labels)

    rows = pa.concat_tables(map(labelled, day.features.parts))
    places = pc.index_in(numbered_keys(rows[KEY].to_numpy()), pa.array(numbered_keys(keys)))
    for name in ("prediction", "probability"):
        rows = rows.append_column(name, scores[name].take(places))
    return rows.filter(places.is_valid())


def _keys(space: Workspace, published: Publication, scores: pa.Table) -> Keys | None:
    """The `KEY` of each score's row. Without ids, a row is known again by its features."""
    pipeline, store, name = space.pipeline, space.store, scores.column_names[0]
    if name != (pipeline.id or "row"):
        return None
    if pipeline.id:
        return id_keys(scores[name])
    same = [
        one for one in ROWS.every(store, published.day) if one.content == published.rows_content
    ]
    if not same or any(part.filtered for part in same[-1].parts):
        return None
    parts = (
        typed_part(store, same[-1], index, pipeline, features=True, labels=False)
        for index in range(len(same[-1].parts))
    )
    keys = np.concatenate([part[KEY].to_numpy() for part in parts])
    return np.asarray(keys[scores[name].to_numpy() - 1])
