"""Stage 3: weight and merge the window's days, and choose each column's transform."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.learners import recency
from nbpipeline.core.learners.fitting import choose_transforms
from nbpipeline.days import summaries, window
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import fingerprint
from nbpipeline.store.records import ColumnTransform, TrainingDay, Transformed, Validated

# The newest days are held out until they hold this many rows of the scarcer class,
HELD_OUT_ROWS = 300
# and are enough days that one odd day does not decide, but never over a fifth of the window.
FEWEST_HELD_OUT_DAYS, MOST_HELD_OUT_DAYS = 5, 14


def transform(space: Workspace, request: RunRequest, validated: Validated) -> Transformed:
    pipeline = space.pipeline
    usable = [day for day in validated.window if day.class_rows]
    # A snapshot is tested by folds instead.
    held_out = _held_out(pipeline, usable) if pipeline.dated else []
    earlier = usable[: len(usable) - len(held_out)]
    # The other methods are formulas over the whole window, so only the default one forgets.
    forgets = pipeline.dated and pipeline.model.method == "default" and bool(earlier)
    persistence = None
    if forgets and not pipeline.model.priors:
        rates = {day.day.toordinal(): day.class_rows for day in usable}
        persistence = recency.persistence(rates, request.day.toordinal())
    # Files are named by their content, so an unchanged snapshot gives the same model on any day.
    rows = [
        (pipeline.dated and day.day, day.content, [Path(file).name for file in day.summaries])
        for day in validated.window
    ]
    planned = Transformed(
        fingerprint=fingerprint(
            pipeline.recipe.model_dump(exclude={"balance"}), rows, persistence, pipeline.label_delay
        ),
        learnt_days=tuple(day.day for day in usable if earlier),
        persistence=persistence,
        held_out_days=tuple(day.day for day in held_out),
        obstacle=_obstacle(pipeline, request, validated.window, earlier),
    )
    if planned.obstacle:
        return planned

    def choose() -> Transformed:
        half_life = None
        if forgets:
            periods = summaries.periods(space.store, usable)
            half_life = recency.choose_half_life(periods, lag=pipeline.label_delay + 1)
        weighted = planned.model_copy(update={"half_life": half_life})
        summary = window.learnt_summary(space, validated, weighted)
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
        return weighted.model_copy(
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
    most = max(1, min(MOST_HELD_OUT_DAYS, len(days) // 5))
    enough = (
        n
        for n in range(FEWEST_HELD_OUT_DAYS, most)
        if _scarcer_class_rows(pipeline, days[-n:]) >= HELD_OUT_ROWS
    )
    return days[-next(enough, most) :]


def _obstacle(
    pipeline: ResolvedPipeline,
    request: RunRequest,
    days: Sequence[TrainingDay],
    learnt: Sequence[TrainingDay],
) -> str | None:
    """Why no model can be trained on the `learnt` days, which are those not held out."""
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
