"""How a day's published scores did, now that its labels are known."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.resolved import needed_by
from nbpipeline.core.model import Model
from nbpipeline.core.results import Quality
from nbpipeline.core.settings import Decision
from nbpipeline.core.summary import WeightedSample
from nbpipeline.days import summaries
from nbpipeline.days.due_quality import assess_due_day
from nbpipeline.days.labelled import FOLDS, LabelledDay
from nbpipeline.days.labelled_scores import measure_outcomes
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.scoring.evaluation import evaluate
from nbpipeline.store import fingerprint, history, models
from nbpipeline.store.records import DayQuality, Ingested, TrainingDay


def held_out_samples(
    space: Workspace,
    ingested: Ingested,
    days: Sequence[TrainingDay],
    trained: Sequence[ResolvedPipeline],
) -> list[WeightedSample]:
    """The same labelled rows of these days for each model, with that model's own features.

    They come from a dated day as a whole, and from a snapshot's first fold.
    """
    # A summary's sample holds the file's features, and no costs.
    if all(
        space.pipeline.reads_alike(model, model.features) and not model.decision.cost_expressions
        for model in trained
    ):
        sample = summaries.merged(space.store, [day.summaries[0] for day in days]).sample
        return [sample] * len(trained)
    labelled = [LabelledDay.ingested(space, ingested, day.day) for day in days]
    return [_joined([day.test_rows(model) for day in labelled]) for model in trained]


def held_out_quality(
    space: Workspace,
    ingested: Ingested,
    days: Sequence[TrainingDay],
    probe: Model,
    tests: Iterable[tuple[Model, WeightedSample]],
    class_rows: Mapping[str, float],
) -> Quality:
    """A candidate's quality on `tests`, whose samples come from the summaries of these days.

    `probe` is the first test's model.
    """
    pipeline, decision = space.pipeline, space.pipeline.decision
    span = len(days) if pipeline.dated else 1 / FOLDS
    if not decision.cost_expressions:
        return evaluate(tests, class_rows, decision, span)
    # Only the predictions depend on the costs, for which the stored rows must be read.
    quality = evaluate(tests, class_rows, Decision(), span)
    (sample,) = held_out_samples(space, ingested, days, [pipeline])
    costed = evaluate([(probe, sample)], class_rows, decision, span)
    if costed.classes != quality.classes or not all(costed.class_rows):
        return costed
    scale = np.divide(quality.class_rows, costed.class_rows)[:, None]
    confusion = tuple(map(tuple, np.multiply(costed.confusion, scale).tolist()))
    return quality.model_copy(update={"confusion": confusion})


def assess(space: Workspace, ingested: Ingested, day: TrainingDay) -> DayQuality | None:
    """Scores a sample of the day again with the model that was published, and stores the result.

    A snapshot's model has learnt its rows, so its twin without the first fold takes the test.
    """
    store, pipeline = space.store, space.pipeline
    if pipeline.label_due:
        return assess_due_day(space, ingested, day)
    if not (day.class_rows and (published := history.publication(store, day.day))):
        return None
    inputs = fingerprint(published.fingerprint, day.summaries, _segments(pipeline))
    known = store.find(history.quality_path(day.day), DayQuality)
    version = models.version(store, published.model)
    if (known and known.fingerprint == inputs) or not day.class_rows.keys() & version.class_rows:
        return known
    quality = version.quality
    if pipeline.dated or day.content not in version.learnt.values():
        trained = pipeline.as_trained(version.settings)
        model = models.load_file(store, (not pipeline.dated and version.probe) or version.model)
        try:
            (sample,) = held_out_samples(space, ingested, [day], [trained])
        except DataError:
            # The model's own history columns need events that are no longer stored.
            return None
        if not len(sample.table):
            return None
        days = 1 if pipeline.dated else 1 / FOLDS
        quality = evaluate([(model, sample)], version.class_rows, trained.decision, days)
    assessed = DayQuality(
        day=day.day,
        fingerprint=inputs,
        model=version.version,
        in_sample=pipeline.dated and day.day in version.learnt,
        held_out=not pipeline.dated,
        quality=quality,
        **measure_outcomes(LabelledDay.ingested(space, ingested, day.day), published)._asdict(),
    )
    store.write(history.quality_path(day.day), assessed)
    return assessed


def _segments(pipeline: ResolvedPipeline) -> object:
    """All that decides which group a row is in."""
    return pipeline.segments, needed_by(pipeline.derive, pipeline.segments)


def _joined(samples: Sequence[WeightedSample]) -> WeightedSample:
    tables, labels, weights, rows = zip(*samples, strict=True)
    return WeightedSample(
        pa.concat_tables(tables),
        pa.concat_arrays(labels),
        np.concatenate(weights),
        np.concatenate(rows),
    )
