"""Stage 4: give the rare class its share of the training rows. Held-out rows are never touched."""

from nbpipeline.stages.handover import balanced_summary, hand_over, window_summary
from nbpipeline.stages.run import Run, needed
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Balanced

ALGORITHM = 1


def balance(run: Run) -> Balanced:
    transformed, settings = needed(run.record.transformed), run.pipeline.balance
    inputs = fingerprint(ALGORITHM, transformed.fingerprint, settings)
    planned = Balanced(fingerprint=inputs, method=settings.method, before={}, after={})
    if transformed.obstacle:
        return planned

    def work() -> Balanced:
        before, after = window_summary(run, transformed), balanced_summary(run, planned)
        rows = {"before": before.class_rows, "after": after.class_rows}
        return planned.model_copy(update={**rows, "summary": hand_over(run, after)})

    return run.step(run.day, inputs, Balanced, work)
