"""Stage 4: give the rare class its share of the training rows. Held-out rows are never touched."""

from nbpipeline.core.summary.balancing import balance_method
from nbpipeline.days import window
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Balanced, Transformed, Validated


def balance(
    space: Workspace, request: RunRequest, validated: Validated, transformed: Transformed
) -> Balanced:
    pipeline = space.pipeline
    inputs = fingerprint(transformed.fingerprint, pipeline.balance)
    method = balance_method(pipeline.classes, pipeline.recipe)
    planned = Balanced(fingerprint=inputs, method=method, before={}, after={})
    if transformed.obstacle:
        return planned

    def work() -> Balanced:
        before = window.learnt_summary(space, validated, transformed)
        after = window.balanced_summary(space, before, planned)
        rows = {"before": before.class_rows, "after": after.class_rows}
        return planned.model_copy(update={**rows, "summary": window.hand_on(space, request, after)})

    return space.store.steps.compute(request.day, inputs, Balanced, work)
