"""Stage 3: merge the window, and choose the transform that makes each column most normal."""

from collections import Counter
from collections.abc import Sequence

from nbpipeline.core.learners.fitting import choose_transforms
from nbpipeline.stages.handover import Choices, hand_over, window_summary
from nbpipeline.stages.labelled import training_settings
from nbpipeline.stages.run import Run, needed
from nbpipeline.store import fingerprint
from nbpipeline.store.records import TrainingDay, TransformChoice, Transformed

ALGORITHM = 1
# The newest days are held out until they hold this many rows of the scarcer class,
HELD_OUT_ROWS = 300
# but never more than this many days, nor more than a fifth of the window.
HELD_OUT_DAYS = 14


def transform(run: Run) -> Transformed:
    pipeline, window = run.pipeline, needed(run.record.validated).window
    usable = [day for day in window if day.class_rows]
    held_out = _held_out(run, usable) if pipeline.dated else []
    learnt = usable[: len(usable) - len(held_out)]
    contents = [(day.day if pipeline.dated else None, day.content) for day in window]
    recipe = pipeline.recipe.model_dump(exclude={"balance"})
    planned = Transformed(
        fingerprint=fingerprint(ALGORITHM, training_settings(run), recipe, contents),
        learnt_days=tuple(day.day for day in learnt),
        held_out_days=tuple(day.day for day in held_out),
        obstacle=_obstacle(run, learnt),
    )
    if planned.obstacle:
        return planned
    return run.step(run.day, planned.fingerprint, Transformed, lambda: _choose(run, planned))


def _choose(run: Run, planned: Transformed) -> Transformed:
    summary = window_summary(run, planned)
    choices = choose_transforms(summary, run.pipeline.recipe)
    shown = tuple(
        TransformChoice(
            column=column,
            transform=choice.transform.name,
            power=choice.transform.power,
            reason=choice.reason,
            before=choice.before,
            after=choice.after,
        )
        for column, choice in choices.items()
    )
    transforms = Choices(columns=choices).model_dump_json().encode()
    return planned.model_copy(
        update={
            "summary": hand_over(run, summary),
            "transforms": run.store.put(run.day, transforms, "json"),
            "choices": shown,
        }
    )


def _class_rows(days: Sequence[TrainingDay]) -> Counter[str]:
    return sum((Counter(day.class_rows) for day in days), Counter())


def _scarcer_class_rows(run: Run, days: Sequence[TrainingDay]) -> int:
    """The rows of the second largest class, or of the positive class if it has fewer."""
    rows = _class_rows(days)
    second = sorted([0, 0, *rows.values()])[-2]
    return min(second, rows[run.pipeline.positive]) if run.pipeline.positive else second


def _held_out(run: Run, days: Sequence[TrainingDay]) -> Sequence[TrainingDay]:
    most = max(1, min(HELD_OUT_DAYS, len(days) // 5))
    enough = (n for n in range(1, most) if _scarcer_class_rows(run, days[-n:]) >= HELD_OUT_ROWS)
    return days[-next(enough, most) :]


def _obstacle(run: Run, learnt: Sequence[TrainingDay]) -> str | None:
    pipeline = run.pipeline
    if pipeline.dated and not learnt:
        delay = f" (label_delay is {pipeline.label_delay}d)" if pipeline.label_delay else ""
        return (
            f"Fewer than two days up to {run.last_mature_day}{delay} have labelled rows. "
            "A model needs one to learn from and one to be tested on."
        )
    if _scarcer_class_rows(run, learnt) >= pipeline.gate.min_rows:
        return None
    rows = _class_rows(learnt)
    found = ", ".join(f"{rows[label]:,} of {label!r}" for label in (pipeline.classes or ())[:10])
    unmatched = pipeline.labels and len(rows) < 2
    hint = " Check that the ids in labels are spelt as in the source." if unmatched else ""
    return (
        f"The training rows hold {found}. "
        f"A model needs {pipeline.gate.min_rows} of each class (gate.min_rows).{hint}"
    )
