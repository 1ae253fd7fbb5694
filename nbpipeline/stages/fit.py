"""Stage 5: fit a candidate, test it on held-out rows and, on a live run, take it to the gate."""

from datetime import date
from statistics import NormalDist
from typing import Any

import nbpipeline
from nbpipeline.config import Pipeline
from nbpipeline.core.diagnostics import independence
from nbpipeline.core.diagnostics.drift import DriftReference
from nbpipeline.core.learners import fitting
from nbpipeline.core.model import Model
from nbpipeline.core.results import Quality
from nbpipeline.core.summary import Summary, WeightedSample
from nbpipeline.errors import DataError
from nbpipeline.stages import gate
from nbpipeline.stages.evaluation import evaluate
from nbpipeline.stages.handover import Choices, balanced_summary, window_summary
from nbpipeline.stages.labelled import FOLDS
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.summaries import merged, merged_days
from nbpipeline.store import fingerprint, ledger, models
from nbpipeline.store.records import Fitted, ModelVersion

ALGORITHM = 1
SWING_DAYS = 7
# The keys that a version records. The source is left out, since it may hold a secret.
_LINEAGE = {
    *("target", "positive", "classes", "id", "weight", "features", "derive", "filter", "time"),
    *("timezone", "window", "label_delay", "model", "balance", "decision", "gate"),
}


def fit(run: Run) -> Fitted:
    if obstacle := needed(run.record.transformed).obstacle:
        return Fitted(candidate=None, outcome="not trained", reason=obstacle)
    pipeline = run.pipeline
    checks = pipeline.gate.confidence, pipeline.decision
    suffix = fingerprint(ALGORITHM, needed(run.record.balanced).fingerprint, checks)[:8]
    name = f"{run.day}-{suffix}"
    live = ledger.live(run.store) if run.live else None
    if live and live != name and live.endswith(suffix):
        reason = "The labelled rows and the settings are those that the live model learnt from."
        return Fitted(candidate=live, outcome="unchanged", reason=reason)
    if not _is_stored(run, name):
        _keep(run, _train(run, name))
    candidate = models.version(run.store, name)
    if run.live:
        return gate.decide(run, candidate)
    reason = candidate.objection or "A backfill never moves the live model."
    return Fitted(candidate=name, outcome="replayed", reason=reason)


def _is_stored(run: Run, name: str) -> bool:
    version = run.store.find(models.path(name), ModelVersion)
    return version is not None and all(map(run.store.files.size, version.files))


def _keep(run: Run, version: ModelVersion) -> None:
    path = models.path(version.version)
    if not run.store.create(path, version) and not run.store.find(path, ModelVersion):
        run.store.write(path, version)


def _train(run: Run, name: str) -> ModelVersion:
    pipeline, store, window = run.pipeline, run.store, needed(run.record.validated).window
    transformed, balanced = needed(run.record.transformed), needed(run.record.balanced)
    assert transformed.transforms
    summary = window_summary(run, transformed)
    choices = Choices.model_validate_json(store.get(transformed.transforms)).columns
    model = fitting.fit(balanced_summary(run, balanced), choices, pipeline.recipe)

    if pipeline.dated:
        held_out = [day for day in window if day.day in transformed.held_out_days]
        tests, days = [(model, merged_days(run, held_out).sample)], float(len(held_out))
    else:
        tests, days = _fold_tests(run, window[0].summaries), 1 / FOLDS
    # These show the drift measure how much each column swings on ordinary days.
    recent = [day for day in window if day.class_rows and pipeline.dated][-SWING_DAYS:]
    reference = DriftReference.of(summary, model, [merged(run, day.summaries) for day in recent])
    quality = evaluate(tests, summary.class_rows, pipeline.decision, days)

    def put(data: bytes) -> str:
        return store.put(run.day, data, "json")

    learnt = {day.day: day.content for day in window if day.day in transformed.learnt_days}
    return ModelVersion(
        version=name,
        day=run.day,
        code_version=nbpipeline.__version__,
        settings=_lineage(pipeline),
        learnt=learnt,
        unlearnt=_unlearnt(run, learnt),
        held_out_days=transformed.held_out_days,
        class_rows=summary.class_rows,
        model=put(model.to_json()),
        probe=None if pipeline.dated else put(tests[0][0].to_json()),
        drift_reference=put(reference.to_json()),
        quality=quality,
        terms=model.describe(),
        dependence=independence.dependence(summary.sample, pipeline.recipe),
        objection=_objection(pipeline, quality),
    )


def _lineage(pipeline: Pipeline) -> dict[str, Any]:
    return pipeline.model_dump(mode="json", include=_LINEAGE, exclude_defaults=True)


def _unlearnt(run: Run, learnt: dict[date, str]) -> dict[date, str]:
    contents = {day.day: day.content for day in needed(run.record.validated).window}
    end, window = run.last_mature_day.toordinal() + 1, run.pipeline.window
    ordinals = range(end - window if window else min(contents).toordinal(), end)
    days = (date.fromordinal(ordinal) for ordinal in ordinals)
    return {day: contents.get(day, "") for day in days if day not in learnt}


def _fold_tests(run: Run, files: tuple[str, ...]) -> list[tuple[Model, WeightedSample]]:
    """For each tested fold of a snapshot, a model of the other folds."""
    folds = [merged(run, [file]) for file in files]
    tests = []
    for index in range(FOLDS if len(folds) == FOLDS else 1):
        rest = Summary.merge(folds[:index] + folds[index + 1 :])
        trainable = len(rest.class_rows) > 1 and run.pipeline.positive in (None, *rest.class_rows)
        if trainable and folds[index].class_rows:
            tests.append((fitting.train(rest, run.pipeline.recipe), folds[index].sample))
    if not tests:
        raise DataError("There are too few labelled rows to test a model on. Label more rows.")
    return tests


def _objection(pipeline: Pipeline, quality: Quality) -> str | None:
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
    # Only the default model claims calibrated probabilities; the others are judged by their ranks.
    calibrated = pipeline.model.method == "default" and not pipeline.model.priors
    if calibrated and quality.log_loss >= quality.base_log_loss:
        return (
            f"Its log loss of {quality.log_loss:.4f} on held-out rows is no better than the "
            f"base rate's {quality.base_log_loss:.4f}."
        )
    return None
