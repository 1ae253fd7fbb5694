"""Stage 4: give the rare class its share of the training rows. Held-out rows are never touched."""

from nbpipeline.core import balancing
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.summaries import merged
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Balanced

ALGORITHM = 1


def balance(run: Run) -> Balanced:
    transformed, settings = needed(run.record.transformed), run.pipeline.balance
    inputs = fingerprint(ALGORITHM, transformed.fingerprint, settings)
    if (file := transformed.summary) is None:
        return Balanced(fingerprint=inputs, method=settings.method, before={}, after={})

    def work() -> Balanced:
        summary = merged(run, [file])
        balanced = balancing.balance(summary, run.pipeline.recipe)
        return Balanced(
            fingerprint=inputs,
            method=settings.method,
            before=summary.class_rows,
            after=balanced.class_rows,
            summary=run.store.put(run.day, balanced.to_parquet()),
        )

    return run.step(run.day, inputs, Balanced, work)
