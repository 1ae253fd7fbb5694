"""The window's summary before and after balancing, as the training stages hand it on."""

from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary, balancing
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.days import summaries
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.store.records import Balanced, Transformed, Validated


class TransformChoices(Result):
    columns: dict[str, TransformChoice]


def learnt_summary(space: Workspace, validated: Validated, transformed: Transformed) -> Summary:
    """The rows that the model learns from."""
    if transformed.summary:
        return summaries.merged(space.store, [transformed.summary])
    learnt = set(transformed.learnt_days)
    days = [one for one in validated.window if one.day in learnt]
    return summaries.weighted_days(space.store, days, transformed.half_life)


def balanced_summary(space: Workspace, learnt: Summary, balanced: Balanced) -> Summary:
    if balanced.summary:
        return summaries.merged(space.store, [balanced.summary])
    recipe = space.pipeline.recipe
    return space.store.summaries.get(
        balanced.fingerprint, lambda: balancing.balance(learnt, recipe)
    )


def hand_on(space: Workspace, request: RunRequest, summary: Summary) -> str | None:
    """Stores the summary for the next stage, unless that will run in this process."""
    return summaries.put(space.store, request.day, summary) if request.keeps_intermediates else None
