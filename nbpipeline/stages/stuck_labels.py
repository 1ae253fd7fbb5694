"""Days whose labels are all one class because their feed had stopped.

A stuck list of chargebacks reads as days without fraud. Only the window's other days can tell,
so the verdict needs no day that the model may not see, and no earlier run.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import groupby

from nbpipeline.store.records import LABELS_COMPLETE, Finding, TrainingDay

FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 3, 5
# Where this many rows of other classes are due, chance gives none on one day in three million.
DUE_ROWS = 15
_WEEK = timedelta(days=7)


def without_stuck_days(window: Sequence[TrainingDay]) -> tuple[TrainingDay, ...]:
    """The window, with those days refused."""
    refused = {day.day: day for day in _stuck([day for day in window if day.class_rows])}
    return tuple(refused.get(day.day, day) for day in window)


def _stuck(days: list[TrainingDay]) -> Iterator[TrainingDay]:
    runs = [list(run) for _, run in groupby(days, _has_one_class)]
    alike = {day.day for day in days if _has_one_class(day)}
    for at, run in enumerate(runs):
        before = runs[at - 1][-MOST_NEIGHBOURS:] if at else []
        after = runs[at + 1][:MOST_NEIGHBOURS] if at + 1 < len(runs) else []
        neighbours = max(before, after, key=len)
        if not _has_one_class(run[0]) or len(neighbours) < FEWEST_NEIGHBOURS:
            continue
        in_other_runs = alike.difference(day.day for day in run)
        for day in run:
            ((label, rows),) = day.class_rows.items()
            due = rows * min(1 - _share(label, other) for other in neighbours)
            # What comes back every week, as on Sundays, is the data's nature.
            if due >= DUE_ROWS and in_other_runs.isdisjoint((day.day - _WEEK, day.day + _WEEK)):
                yield _refused(day, label, due)


def _has_one_class(day: TrainingDay) -> bool:
    return len(day.class_rows) == 1


def _share(label: str, day: TrainingDay) -> float:
    return day.class_rows.get(label, 0) / sum(day.class_rows.values())


def _refused(day: TrainingDay, label: str, due: float) -> TrainingDay:
    message = (
        f"All {day.class_rows[label]:,} labels are {label!r}, where the days beside it would have "
        f"{due:,.0f} or more of another class. Check their feed; they are read again each night."
    )
    finding = Finding(check=LABELS_COMPLETE, severity="warning", message=message)
    left_out = {"summaries": (), "class_rows": {}, "refusal": message}
    return day.model_copy(update={**left_out, "label_findings": (*day.label_findings, finding)})
