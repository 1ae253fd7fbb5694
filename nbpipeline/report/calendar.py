"""What became of each day."""

from calendar import Calendar
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal

from nbpipeline.config.calendar import days_from
from nbpipeline.report import health
from nbpipeline.report.alerts import AlertRules
from nbpipeline.store import history, models
from nbpipeline.store.records import ModelVersion, Publication

State = Literal["live", "backfilled", "alert", "failed", "unscored", "missing"]


def day_states(
    rules: AlertRules, publications: Sequence[Publication], due: date | None
) -> dict[date, State]:
    """Each day from `rules.since` on that was run, or that should have scores and has none.

    Scores are owed up to the `due` day. Without a schedule, only a gap between scores is missing.
    """
    store, since = rules.store, rules.since
    attempts = {(one.day, one.mode): one for one in history.attempts(store, since)}
    # On S3, fetching the versions together is far quicker than one for each day.
    store.read_many(sorted({models.path(one.model) for one in publications}), ModelVersion)
    states: dict[date, State] = {}
    for one in publications:
        attempt = attempts.get((one.day, one.mode))
        troubled = (attempt and attempt.failure) or rules.open_alerts(one, attempt)
        states[one.day] = "alert" if troubled else "live" if one.mode == "live" else "backfilled"
    run_days = {day for day, _ in history.runs(store)}
    ends = [*run_days, *states, due] if due and run_days else list(states)
    # Run records are large, so only those of days without scores are opened.
    for day in run_days - states.keys():
        if day >= since:
            record = health.day_record(store, day)
            states[day] = "failed" if record is None or record.failure else "unscored"
    owed = days_from(max(since, min(ends)), max(ends)) if ends else []
    return {day: states.get(day, "missing") for day in sorted({*owed, *states})}


def months(states: dict[date, State]) -> dict[date, list[date | None]]:
    """Each month's days in weeks from Monday, with None for the days of its neighbours.

    A long standstill is shown by its first and last month alone.
    """
    every = _months_of(states)
    active = set(_months_of(day for day, state in states.items() if state != "missing"))
    shown = (
        month
        for index, month in enumerate(every)
        if month == every[-1] or active.intersection(every[max(index - 1, 0) : index + 2])
    )
    return {
        month: [
            day if day.month == month.month else None
            for day in Calendar().itermonthdates(month.year, month.month)
        ]
        for month in shown
    }


def _months_of(days: Iterable[date]) -> list[date]:
    return sorted({day.replace(day=1) for day in days})
