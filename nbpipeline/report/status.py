"""A pipeline as it stands: its card on the overview, and its history."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from nbpipeline.config import Pipeline
from nbpipeline.errors import PipelineError
from nbpipeline.report import calendar, health, trends
from nbpipeline.report.alerts import AlertRules
from nbpipeline.report.charts import Chart
from nbpipeline.report.estimates import EstimatedFigure, estimated_figures
from nbpipeline.report.segments import MoneySaved, SegmentTable, money_saved, segment_tables
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import DayQuality, LedgerEntry, ModelVersion, Publication

RECENT = timedelta(days=27)
YEAR = timedelta(days=365)


@dataclass(frozen=True)
class Status:
    name: str
    verdict: health.Health
    published: Publication | None = None
    # Whole days by which the newest scores trail the last day that has ended.
    days_behind: int = 0
    live: ModelVersion | None = None
    # The newest labelled days that have an AUC.
    measured: list[DayQuality] = field(default_factory=list)
    recent_days: dict[date, calendar.State] = field(default_factory=dict)


@dataclass(frozen=True)
class History:
    """The year up to the newest scores."""

    status: Status
    quality_charts: list[Chart]
    estimates: list[EstimatedFigure]
    money: MoneySaved | None
    segments: list[SegmentTable]
    score_charts: list[Chart]
    days: dict[date, calendar.State]
    months: dict[date, list[date | None]]
    ledger: list[LedgerEntry]


def status_of(
    pipeline: Pipeline, now: datetime, newest_run: health.AirflowRun | None = None
) -> Status:
    return _status(pipeline, Store.open(pipeline), now, newest_run)


def unreadable(name: str, error: PipelineError) -> Status:
    return Status(name, health.Health("bad", "The pipeline cannot be read", notes=(str(error),)))


def history_of(
    pipeline: Pipeline, now: datetime, newest_run: health.AirflowRun | None = None
) -> History:
    store = Store.open(pipeline)
    status = _status(pipeline, store, now, newest_run)
    since = _newest_day(store) - YEAR
    rules, publications = AlertRules(pipeline, store, since), history.publications(store, since)
    entries = ledger.entries(store)
    days = calendar.day_states(rules, publications, health.due_day(pipeline, now))
    qualities = [one for day, one in rules.qualities.items() if day >= since]
    estimates = estimated_figures(pipeline.calendar, publications, qualities)
    score_charts = (trends.volume_chart, trends.drift_chart) if publications else ()
    return History(
        status,
        trends.quality_charts(qualities, entries, estimates),
        [figure for figure in estimates if figure.ahead],
        money_saved(publications, qualities),
        segment_tables(publications, qualities),
        [chart(publications) for chart in score_charts],
        days,
        calendar.months(days),
        [entry for entry in reversed(entries) if entry.day >= since],
    )


def _status(
    pipeline: Pipeline, store: Store, now: datetime, newest_run: health.AirflowRun | None
) -> Status:
    verdict = health.current_verdict(pipeline, store, now, newest_run)
    if not history.runs(store):
        return Status(pipeline.name, verdict)
    newest, due = _newest_day(store), health.due_day(pipeline, now)
    rules = AlertRules(pipeline, store, max(newest, due or newest) - RECENT)
    days = calendar.day_states(rules, history.publications(store, rules.since), due)
    assessed = max(history.assessed_days(store), default=date.max)
    qualities = history.qualities(store, assessed - RECENT)
    live = ledger.live(store)
    return Status(
        pipeline.name,
        verdict,
        history.publication(store, newest),
        (pipeline.calendar.last_ended(now) - newest).days,
        models.version(store, live) if live else None,
        [one for one in qualities if one.quality.auc is not None and not one.in_sample],
        days,
    )


def _newest_day(store: Store) -> date:
    """The newest day with scores, or else with a run."""
    days = history.published_days(store) or [day for day, _ in history.runs(store)]
    return max(days, default=date.max)
