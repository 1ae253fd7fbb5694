"""Stage 3: merge the window, and choose the transform that makes each column most normal."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.learners.fitting import choose_transforms
from nbpipeline.days import window
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import fingerprint
from nbpipeline.store.records import ColumnTransform, TrainingDay, Transformed, Validated

# The newest days are held out until they hold this many rows of the scarcer class,
HELD_OUT_ROWS = 300
# but never more than this many days, nor more than a fifth of the window.
HELD_OUT_DAYS = 14


def transform(space: Workspace, request: RunRequest, validated: Validated) -> Transformed:
    pipeline = space.pipeline
    usable = [day for day in validated.window if day.class_rows]
    # A snapshot is tested by folds instead.
    held_out = _held_out(pipeline, usable) if pipeline.dated else []
    learnt = usable[: len(usable) - len(held_out)]
    # Files are named by their content, so an unchanged snapshot gives the same model on any day.
    rows = [
        (pipeline.dated and day.day, day.content, [Path(file).name for file in day.summaries])
        for day in validated.window
    ]
    planned = Transformed(
        fingerprint=fingerprint(pipeline.recipe.model_dump(exclude={"balance"}), rows),
        learnt_days=tuple(day.day for day in learnt),
        held_out_days=tuple(day.day for day in held_out),
        obstacle=_obstacle(pipeline, request, validated.window, learnt),
    )
    if planned.obstacle:
        return planned

    def choose() -> Transformed:
        summary = window.learnt_summary(space, validated, planned)
        choices = choose_transforms(summary, pipeline.recipe)
        transforms = window.TransformChoices(columns=choices).model_dump_json().encode()
        shown = (
            ColumnTransform(
                column=column,
                transform=choice.transform.name,
                power=choice.transform.power,
                reason=choice.reason,
                before=choice.before,
                after=choice.after,
            )
            for column, choice in choices.items()
        )
        return planned.model_copy(
            update={
                "summary": window.hand_on(space, request, summary),
                "transforms": space.store.put(request.day, transforms, "json"),
                "choices": tuple(shown),
            }
        )

    return space.store.steps.compute(request.day, planned.fingerprint, Transformed, choose)


def _class_rows(days: Sequence[TrainingDay]) -> Counter[str]:
    return sum((Counter(day.class_rows) for day in days), Counter())


def _scarcer_class_rows(pipeline: ResolvedPipeline, days: Sequence[TrainingDay]) -> int:
    """The rows of the second largest class, or of the positive class if it has fewer."""
    rows = _class_rows(days)
    second = sorted([0, 0, *rows.values()])[-2]
    return min(second, rows[pipeline.positive]) if pipeline.positive else second


def _held_out(pipeline: ResolvedPipeline, days: Sequence[TrainingDay]) -> Sequence[TrainingDay]:
    most = max(1, min(HELD_OUT_DAYS, len(days) // 5))
    enough = (
        n for n in range(1, most) if _scarcer_class_rows(pipeline, days[-n:]) >= HELD_OUT_ROWS
    )
    return days[-next(enough, most) :]


def _obstacle(
    pipeline: ResolvedPipeline,
    request: RunRequest,
    days: Sequence[TrainingDay],
    learnt: Sequence[TrainingDay],
) -> str | None:
    """Why no model can be trained."""
    refused = [day for day in days if day.refusal]
    cause = f" {refused[-1].day} is left out: {refused[-1].refusal}" if refused else ""
    if pipeline.dated and not learnt:
        delay = f" (label_delay is {pipeline.label_delay}d)" if pipeline.label_delay else ""
        return (
            f"Fewer than two days up to {pipeline.calendar.last_mature(request.day)}{delay} have "
            f"labelled rows. A model needs one to learn from and one to be tested on.{cause}"
        )
    if _scarcer_class_rows(pipeline, learnt) >= pipeline.gate.min_rows:
        return None
    rows = _class_rows(learnt)
    found = ", ".join(f"{rows[label]:,} of {label!r}" for label in pipeline.classes[:10])
    return (
        f"The training rows hold {found}. "
        f"A model needs {pipeline.gate.min_rows} of each class (gate.min_rows).{cause}"
    )
