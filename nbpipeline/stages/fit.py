"""Stage 5: fit a candidate and test it on held-out rows. Whether it goes live is the gate's job."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import chain
from statistics import NormalDist
from typing import cast

import nbpipeline
from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.diagnostics import independence, profiles
from nbpipeline.core.diagnostics.drift import DriftReference
from nbpipeline.core.diagnostics.metrics import loss_gap
from nbpipeline.core.learners import fitting, recency
from nbpipeline.core.model import Model
from nbpipeline.core.numeric.parallel import map_items
from nbpipeline.core.results import Quality
from nbpipeline.core.summary import Summary, WeightedSample
from nbpipeline.days import window
from nbpipeline.days.labelled import FOLDS
from nbpipeline.days.parts import OVERLAPPED_COLUMNS
from nbpipeline.days.quality import held_out_quality
from nbpipeline.days.request import RunRequest
from nbpipeline.days.summaries import merged, merged_days, weighted_days
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.store import fingerprint, ledger, models
from nbpipeline.store.records import Balanced, Ingested, ModelVersion, Transformed, Validated
from nbpipeline.store.steps import code_fingerprint

# This many of the newest days show the drift measure how much each column ordinarily swings.
SWING_DAYS = 7
# More days always dilute what a model knows of any one day, so it takes this much to contradict.
CONTRADICTION_Z, CONTRADICTION_SHARE = 3.0, 0.03


def fit(
    space: Workspace,
    request: RunRequest,
    ingested: Ingested,
    validated: Validated,
    transformed: Transformed,
    balanced: Balanced,
) -> ModelVersion:
    """The day's model version. It is the live one if that learnt the same from the same rows."""
    pipeline, store = space.pipeline, space.store
    own = pipeline.definition(pipeline.features), pipeline.decision_definition(), pipeline.classes
    inputs = fingerprint(code_fingerprint(), balanced.fingerprint, own, pipeline.gate.confidence)
    name = f"{request.day}-{inputs[:8]}"
    live = ledger.live(store) if request.live else None
    if live and live != name and live.endswith(inputs[:8]):
        return models.version(store, live)
    path = models.path(name)
    stored = store.find(path, ModelVersion)
    if not (stored and all(map(store.files.size, stored.files))):
        version = _train(space, request.day, name, ingested, validated, transformed, balanced)
        if not store.create(path, version) and not store.find(path, ModelVersion):
            store.write(path, version)
    return models.version(store, name)


def _train(
    space: Workspace,
    day: date,
    name: str,
    ingested: Ingested,
    validated: Validated,
    transformed: Transformed,
    balanced: Balanced,
) -> ModelVersion:
    pipeline, store, days = space.pipeline, space.store, validated.window
    assert transformed.transforms
    summary = window.learnt_summary(space, validated, transformed)
    choices = window.TransformChoices.model_validate_json(store.get(transformed.transforms)).columns
    final = partial(
        fitting.fit, window.balanced_summary(space, summary, balanced), choices, pipeline.recipe
    )

    usable, learnt_days = [one for one in days if one.class_rows], transformed.learnt_days
    others: Iterator[tuple[Model, WeightedSample]] = iter(())
    if pipeline.dated:
        held_out, recent = usable[-len(transformed.held_out_days) :], usable[-SWING_DAYS:]
        earlier = usable[: -len(held_out)]
        known = weighted_days(store, earlier, transformed.half_life)
        model, twin = _both(pipeline, final, partial(fitting.train, known, pipeline.recipe))
        first = twin, merged_days(store, held_out).sample
        if _contradicts(pipeline, model, twin, merged(store, earlier[-1].summaries).sample):
            model, summary, learnt_days = twin, known, learnt_days[: len(earlier)]
        elif lasting := transformed.persistence:
            newest = merged(
                store, [file for one in usable[-lasting.days :] for file in one.summaries]
            )
            model = recency.with_recent_rates(model, newest.sample, lasting.share)
    else:
        held_out, recent, known = list(days), [], summary
        others = _fold_tests(space, days[0].summaries)
        model, first = _both(pipeline, final, others.__next__)
    reference = DriftReference.of(summary, model, [merged(store, one.summaries) for one in recent])
    probe, tests = first[0], chain([first], others)
    quality = held_out_quality(space, ingested, held_out, probe, tests, known.class_rows)
    has_twin = model is not probe

    def put(data: bytes) -> str:
        return store.put(day, data, "json")

    contents = dict.fromkeys(space.window(day), "") | {one.day: one.content for one in days}
    learnt = {one: contents.pop(one) for one in learnt_days}
    return ModelVersion(
        version=name,
        day=day,
        code_version=nbpipeline.__version__,
        settings=pipeline.recorded(),
        learnt=learnt,
        unlearnt=contents,
        held_out_days=transformed.held_out_days,
        class_rows=summary.class_rows,
        model=models.put(store, day, model),
        probe=models.put(store, day, probe) if has_twin else None,
        half_life=transformed.half_life,
        persistence=transformed.persistence if has_twin else None,
        drift_reference=put(reference.to_json()),
        quality=quality,
        terms=model.describe(),
        dependence=independence.dependence(summary.sample, pipeline.recipe),
        objection=_objection(pipeline, quality),
        profile=put(profiles.profile(model, summary, profiles.READABLE).to_json()),
    )


def _both[A, B](
    pipeline: ResolvedPipeline, first: Callable[[], A], second: Callable[[], B]
) -> tuple[A, B]:
    """Two fits, side by side unless text, classes or columns make each take much memory."""
    has_text = any(feature.type == "text" for feature in pipeline.features.values())
    if has_text or len(pipeline.classes) > 2 or len(pipeline.features) > OVERLAPPED_COLUMNS:
        return first(), second()
    return cast(tuple[A, B], tuple(map_items(lambda work: work(), [first, second])))


def _contradicts(
    pipeline: ResolvedPipeline, model: Model, twin: Model, day_before: WeightedSample
) -> bool:
    """Whether learning the held-out days makes the model clearly worse on the day before them.

    Their labels may then be wrong, and nothing newer can tell yet. So they wait until later days
    can test them, and the twin is published instead.
    """
    table, labels, weights, _ = day_before
    gap = loss_gap(
        model.classes,
        model.probabilities(table),
        twin.classes,
        twin.probabilities(table),
        labels,
        weights,
    )
    return gap.z > CONTRADICTION_Z and gap.a > gap.b * (
        1 + max(pipeline.gate.tolerance, CONTRADICTION_SHARE)
    )


def _fold_tests(space: Workspace, files: tuple[str, ...]) -> Iterator[tuple[Model, WeightedSample]]:
    """For each tested fold of a snapshot, a model of the other folds."""
    pipeline, folds = space.pipeline, [merged(space.store, [file]) for file in files]
    tested = False
    for index in range(FOLDS if len(folds) == FOLDS else 1):
        rest = Summary.merge(folds[:index] + folds[index + 1 :])
        trainable = len(rest.class_rows) > 1 and pipeline.positive in (None, *rest.class_rows)
        if trainable and folds[index].class_rows:
            tested = True
            yield fitting.train(rest, pipeline.recipe), folds[index].sample
        del rest
    if not tested:
        raise DataError("There are too few labelled rows to test a model on. Label more rows.")


def _objection(pipeline: ResolvedPipeline, quality: Quality) -> str | None:
    """Why the model is no better than the base rate. It depends on no other model or run."""
    if not pipeline.gate.confidence:
        return None
    if quality.auc is None or quality.auc_z is None:
        return "The held-out rows hold only one class, so the model could not be tested."
    if quality.auc_z < NormalDist().inv_cdf(pipeline.gate.confidence):
        scarcest = min(rows for rows in quality.class_rows if rows)
        return (
            f"Its AUC of {quality.auc:.3f} cannot be told from chance on {quality.rows:,.0f} "
            f"held-out rows, {scarcest:,.0f} of them of the scarcest class. It needs more labelled "
            "rows, columns that bear on the target, or a lower gate.confidence."
        )
    # Only these two methods claim calibrated probabilities; the others are judged by ranks.
    calibrated = pipeline.model.method in ("default", "scorecard") and not pipeline.model.priors
    # A few odd days can put a sound model a little behind the base rate. Refusing it would keep an
    # older model, which is no better on such days and knows less of the newest.
    allowed = quality.base_log_loss * (1 + pipeline.gate.tolerance * pipeline.dated)
    if calibrated and quality.log_loss >= allowed:
        return (
            f"Its log loss of {quality.log_loss:.4f} on held-out rows is no better than the "
            f"base rate's {quality.base_log_loss:.4f}."
        )
    return None
