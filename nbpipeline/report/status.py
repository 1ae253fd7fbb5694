"""A pipeline as it stands: its card on the overview, and its history."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from nbpipeline.config import Pipeline
from nbpipeline.errors import PipelineError
from nbpipeline.report import calendar, health, trends
from nbpipeline.report.charts import Chart
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import LedgerEntry, ModelVersion, Publication

RECENT = timedelta(days=27)
YEAR = timedelta(days=365)


@dataclass(frozen=True)
class Status:
    name: str
    verdict: health.Verdict
    published: Publication | None = None
    # Whole days by which the newest scores trail the last day that has ended.
    days_behind: int = 0
    live: ModelVersion | None = None
    # The newest labelled days that have an AUC.
    aucs: dict[date, float] = field(default_factory=dict)
    recent_days: dict[date, calendar.State] = field(default_factory=dict)


@dataclass(frozen=True)
class History:
    """The year up to the newest scores."""

    status: Status
    quality_charts: list[Chart]
    score_charts: list[Chart]
    days: dict[date, calendar.State]
    months: dict[date, list[date | None]]
    ledger: list[LedgerEntry]


def status_of(pipeline: Pipeline, now: datetime) -> Status:
    return _status(pipeline, Store.open(pipeline), now)


def unreadable(name: str, error: PipelineError) -> Status:
    return Status(name, health.Verdict("bad", "The pipeline cannot be read", notes=(str(error),)))


def history_of(pipeline: Pipeline, now: datetime) -> History:
    store = Store.open(pipeline)
    status = _status(pipeline, store, now)
    since = status.published.day - YEAR if status.published else date.min
    publications = history.publications(store, since)
    entries = ledger.entries(store)
    days = calendar.day_states(store, publications, since, health.due_day(pipeline, now))
    return History(
        status,
        trends.quality_charts(health.honest_qualities(store, since), entries),
        [
            chart(publications)
            for chart in (trends.volume_chart, trends.drift_chart)
            if publications
        ],
        days,
        calendar.months(days),
        [entry for entry in reversed(entries) if entry.day >= since],
    )


def _status(pipeline: Pipeline, store: Store, now: datetime) -> Status:
    verdict = health.current_verdict(pipeline, store, now)
    runs = history.runs(store)
    if not runs:
        return Status(pipeline.name, verdict)
    since = max(day for day, _ in runs) - RECENT
    publications = history.publications(store, since)
    days = calendar.day_states(store, publications, since, None)
    newest = max(history.published_days(store), default=None)
    assessed = max(history.assessed_days(store), default=date.max)
    qualities = health.honest_qualities(store, assessed - RECENT)
    live = ledger.live(store)
    return Status(
        pipeline.name,
        verdict,
        history.publication(store, newest) if newest else None,
        (pipeline.calendar.last_ended(now) - newest).days if newest else 0,
        models.version(store, live) if live else None,
        {one.day: one.quality.auc for one in qualities if one.quality.auc is not None},
        days,
    )
