"""How a day's published scores did, now that its labels are known."""

from nbpipeline.stages.evaluation import evaluate
from nbpipeline.stages.gate import mismatch
from nbpipeline.stages.run import Run
from nbpipeline.stages.summaries import merged
from nbpipeline.store import fingerprint, history, models
from nbpipeline.store.records import DayQuality, TrainingDay


def assess(run: Run, day: TrainingDay) -> DayQuality | None:
    """Scores the day's sample again with the model that was published, so no join is needed."""
    store, pipeline = run.store, run.pipeline
    if not (day.class_rows and (published := history.publication(store, day.day))):
        return None
    inputs = fingerprint(published.fingerprint, day.summaries)
    known = store.find(history.quality_path(day.day), DayQuality)
    version = models.version(store, published.model)
    if (known and known.fingerprint == inputs) or mismatch(pipeline, version):
        return known
    # A snapshot's labelled rows trained its model, so only the held-out figures are honest.
    quality = version.quality
    if pipeline.dated:
        test = models.load_file(store, version.model), merged(run, day.summaries).sample
        quality = evaluate([test], version.class_rows, pipeline.decision, days=1)
    assessed = DayQuality(
        day=day.day,
        fingerprint=inputs,
        model=version.version,
        in_sample=pipeline.dated and day.day in version.learnt,
        quality=quality,
    )
    store.write(history.quality_path(day.day), assessed)
    return assessed
