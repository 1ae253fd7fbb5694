"""Whether a pipeline's scores can be trusted, in plain words, and the alerts behind the answer."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from croniter import croniter

from nbpipeline.config import Pipeline
from nbpipeline.report import wording
from nbpipeline.report.decline import find_decline
from nbpipeline.store import Store, history, models
from nbpipeline.store.records import DayQuality, Publication, RunRecord

Level = Literal["bad", "warning", "none", "good"]
Kind = Literal[
    "failed run",
    "missed deadline",
    "drift",
    "falling quality",
    "stale model",
    "stuck labels",
    "too good",
]

QUALITY_SPAN = timedelta(weeks=9)
NAMED_COLUMNS = 5
TOO_GOOD_AUC = 0.999


@dataclass(frozen=True)
class Alert:
    kind: Kind
    message: str


@dataclass(frozen=True)
class Verdict:
    """`notes` are worth knowing, but are no reason to doubt the scores."""

    level: Level
    headline: str
    alerts: tuple[Alert, ...] = ()
    notes: tuple[str, ...] = ()


def alerts(pipeline: Pipeline, day: date) -> list[Alert]:
    """The doubts about the scores that the day's live run published."""
    store = Store.open(pipeline)
    record, published = history.run_record(store, day, "live"), history.publication(store, day)
    return _doubts(pipeline, store, record, published) if record and published else []


def run_verdict(pipeline: Pipeline, store: Store, record: RunRecord) -> Verdict:
    """The verdict on the day's published scores, in the light of one run for that day."""
    day, published = wording.day(record.day), history.publication(store, record.day)
    found = _failure(record)
    notes = _notes(record)
    if published is None:
        if found:
            return Verdict("bad", f"There are no scores for {day}", found, notes)
        state = "had no model to score with" if record.scored else "has not finished"
        return Verdict("none", f"The run for {day} {state}", (), notes)
    found = (*found, *_doubts(pipeline, store, record, published))
    if record.failure and record.failure.stage == "score":
        return Verdict("bad", f"The scores for {day} may not have been delivered", found, notes)
    if found:
        return Verdict("warning", f"Check the scores for {day} before you use them", found, notes)
    return Verdict("good", f"The scores for {day} can be trusted", (), notes)


def current_verdict(pipeline: Pipeline, store: Store, now: datetime) -> Verdict:
    """The verdict on the newest run that has ended, unless later scores are overdue."""
    record = newest_ended_run(store)
    if record is None:
        verdict = Verdict("none", "No run has finished yet")
        waiting_since = min((day for day, _ in history.runs(store)), default=date.max)
    else:
        verdict = run_verdict(pipeline, store, record)
        waiting_since = record.day + timedelta(days=1)
    due = due_day(pipeline, now)
    if due is None or due < waiting_since:
        return verdict
    late = Alert(
        "missed deadline",
        f"No run for {wording.day(due)} finished by its deadline. "
        "See whether the DAG is paused, or a task is stuck or waiting for data.",
    )
    headline = f"The scores for {wording.day(due)} are overdue"
    return replace(verdict, level="bad", headline=headline, alerts=(late, *verdict.alerts))


def newest_ended_run(store: Store) -> RunRecord | None:
    """Of a day's live run and its backfill, the one that published has the last word."""
    for day in sorted({day for day, _ in history.runs(store)}, reverse=True):
        published = history.publication(store, day)
        record = day_record(store, day)
        if record and (published or record.failure or record.scored):
            return record
    return None


def day_record(store: Store, day: date) -> RunRecord | None:
    """The run that published the day's scores, or else its live run, or else its backfill."""
    published = history.publication(store, day)
    record = history.run_record(store, day, published.mode if published else "live")
    return record or history.run_record(store, day, "backfill")


def due_day(pipeline: Pipeline, now: datetime) -> date | None:
    """The day of the newest scheduled run whose deadline has passed."""
    if not pipeline.schedule or not croniter.is_valid(pipeline.schedule):
        return None
    latest_start = (now - pipeline.alerts.deadline).astimezone(ZoneInfo(pipeline.timezone))
    return pipeline.day_of(croniter(pipeline.schedule, latest_start).get_prev(datetime))


def honest_qualities(store: Store, since: date) -> list[DayQuality]:
    """The days' qualities, without those measured on rows that the model had learnt."""
    return [day for day in history.qualities(store, since) if not day.in_sample]


def _failure(record: RunRecord) -> tuple[Alert, ...]:
    if not record.failure:
        return ()
    return (Alert("failed run", f"{record.failure.stage} failed: {record.failure.message}"),)


def _notes(record: RunRecord) -> tuple[str, ...]:
    notes = []
    validated = record.validated
    if validated and not validated.refusal and (account := validated.account).quarantined:
        notes.append(
            f"Quarantined: {wording.count(account.quarantined)} of "
            f"{wording.counted(account.read, 'row')}."
        )
    if record.fitted and record.fitted.outcome not in ("promoted", "unchanged", "replayed"):
        notes.append(f"No new model ({record.fitted.outcome}). {record.fitted.reason}")
    if record.scored and record.scored.outcome != "published":
        notes.append(record.scored.reason)
    return tuple(notes)


def _doubts(
    pipeline: Pipeline, store: Store, record: RunRecord, published: Publication
) -> list[Alert]:
    found = (
        _drift(published),
        _falling_quality(pipeline, store, record.day),
        _stale_model(pipeline, store, record, published),
        _stuck_labels(record),
        _too_good(pipeline, store, published),
    )
    return [alert for alert in found if alert]


def _drift(published: Publication) -> Alert | None:
    drifted = [drift for drift in published.drift if drift.alert]
    if not drifted:
        return None
    # A column is a cause and the score a symptom, so columns come first.
    drifted.sort(key=lambda drift: (drift.column is None, drift.threshold / drift.distance))
    sentences = [drift.description for drift in drifted[:NAMED_COLUMNS]]
    if rest := len(drifted[NAMED_COLUMNS:]):
        sentences.append(f"The run's page lists {rest} more.")
    return Alert("drift", " ".join(sentences))


def _falling_quality(pipeline: Pipeline, store: Store, day: date) -> Alert | None:
    # A dated day's labels arrive with a later run; a snapshot is tested by its own.
    matured = day - timedelta(days=1 + pipeline.label_delay if pipeline.dated else 0)
    days = [one for one in honest_qualities(store, matured - QUALITY_SPAN) if one.day <= matured]
    if not (decline := find_decline([one.quality for one in days])):
        return None
    last = wording.day(days[-1].day)
    when = f"on {last}" if decline.days == 1 else f"over the {decline.days} labelled days to {last}"
    return Alert(
        "falling quality",
        f"{decline.measure} was {wording.decimal(decline.recent)} {when}, against a usual "
        f"{wording.decimal(decline.usual)}. The fall is beyond the usual swing from day to day.",
    )


def _stale_model(
    pipeline: Pipeline, store: Store, record: RunRecord, published: Publication
) -> Alert | None:
    age = (record.day - models.version(store, published.model).day).days
    if age <= pipeline.alerts.stale_after:
        return None
    why = f" {record.fitted.reason}" if record.fitted else ""
    return Alert(
        "stale model",
        f"Model {published.model} is {wording.counted(age, 'day')} old; "
        f"alerts.stale_after allows {pipeline.alerts.stale_after}.{why}",
    )


def _stuck_labels(record: RunRecord) -> Alert | None:
    window = record.validated.window if record.validated else ()
    if not (window and window[-1].labels_stuck):
        return None
    newest = window[-1]
    return Alert("stuck labels", f"{wording.day(newest.day)} is left out. {newest.refusal}")


def _too_good(pipeline: Pipeline, store: Store, published: Publication) -> Alert | None:
    """Without `features`, nobody has said that the columns are known when a row is scored."""
    version = models.version(store, published.model)
    if pipeline.features or (version.quality.auc or 0) < TOO_GOOD_AUC:
        return None
    return Alert(
        "too good",
        f"The AUC is {wording.decimal(version.quality.auc)}, so {version.terms[0].name} may give "
        "the target away. List the columns that are known in advance under features.",
    )
