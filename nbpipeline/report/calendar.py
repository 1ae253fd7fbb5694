"""What became of each day."""

from calendar import Calendar
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal

from nbpipeline.config.calendar import days_from
from nbpipeline.report import health
from nbpipeline.store import Store, history
from nbpipeline.store.records import Publication

State = Literal["live", "backfilled", "failed", "unscored", "missing"]


def day_states(
    store: Store, publications: Sequence[Publication], since: date, due: date | None
) -> dict[date, State]:
    """Each day from `since` on that was run, or that lies between a run and the `due` day."""
    states: dict[date, State] = {
        one.day: "live" if one.mode == "live" else "backfilled" for one in publications
    }
    run_days = {day for day, _ in history.runs(store)}
    # Run records are large, so only those of days without scores are opened.
    for day in run_days - states.keys():
        if day >= since:
            record = health.day_record(store, day)
            states[day] = "failed" if record is None or record.failure else "unscored"
    if not states:
        return {}
    days = days_from(max(since, min(run_days | states.keys())), max(*states, due or since))
    return {day: states.get(day, "missing") for day in days}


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
