"""Whether a pipeline's scores can be trusted, in plain words, and the alerts behind the answer."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from croniter import croniter

from nbpipeline.config import Pipeline
from nbpipeline.report import segment_alerts, wording
from nbpipeline.report.decline import FEWEST_EARLIER_DAYS, find_decline, has_collapsed
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import Alert, DayQuality, Publication, Revision, RunRecord
from nbpipeline.store.revisions import ROWS

Level = Literal["bad", "warning", "none", "good"]

QUALITY_SPAN = timedelta(weeks=9)
NAMED_COLUMNS = 5
TOO_GOOD_AUC = 0.999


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
    notes = _notes(store, record)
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
        kind="missed deadline",
        message=f"No run for {wording.day(due)} finished by its deadline. "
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
    return pipeline.calendar.last_ended(
        croniter(pipeline.schedule, latest_start).get_prev(datetime)
    )


def honest_qualities(store: Store, since: date) -> list[DayQuality]:
    """The days' qualities, without those measured on rows that the model had learnt."""
    return [day for day in history.qualities(store, since) if not day.in_sample]


def _failure(record: RunRecord) -> tuple[Alert, ...]:
    if not record.failure:
        return ()
    return (
        Alert(
            kind="failed run", message=f"{record.failure.stage} failed: {record.failure.message}"
        ),
    )


def _notes(store: Store, record: RunRecord) -> tuple[str, ...]:
    notes = []
    validated = record.validated
    if validated and not validated.refusal and (account := validated.account).quarantined:
        notes.append(
            f"Quarantined: {wording.count(account.quarantined)} of "
            f"{wording.counted(account.read, 'row')}."
        )
    fitted, head = record.fitted, ledger.newest(store)
    if fitted and fitted.outcome not in ("promoted", "unchanged", "replayed"):
        # What the gate said may have been overtaken by a promotion or a lift since.
        overtaken = head and head.by != ledger.BY_THE_GATE and head.action in ("promote", "lift")
        if head and overtaken and head.day > record.day:
            notes.append(f"No new model that night ({fitted.outcome}). Since then: {head.reason}")
        else:
            notes.append(f"No new model ({fitted.outcome}). {fitted.reason}")
    if record.scored and record.scored.outcome != "published":
        notes.append(record.scored.reason)
    return tuple(notes)


def _doubts(
    pipeline: Pipeline, store: Store, record: RunRecord, published: Publication
) -> list[Alert]:
    found = (
        _withdrawn(pipeline, store, published),
        _missing_columns(published),
        _drift(published),
        _own_quality(store, published) or _falling_quality(pipeline, store, record.day),
        _stale_model(pipeline, store, record, published),
        *_of_the_inputs(store, record),
        _too_good(pipeline, store, published),
        *segment_alerts.doubts(pipeline, store, published),
    )
    return [alert for alert in found if alert]


def _withdrawn(pipeline: Pipeline, store: Store, published: Publication) -> Alert | None:
    """The ledger is asked each time, so a rollback shows at once, and so does its undoing."""
    if not (entry := ledger.withdrawal(store, published.model)):
        return None
    day = published.day
    rescore = f"nbpipeline run {pipeline.file.name} --day {day}"
    if day != history.newest_live_day(store):
        rescore = (
            f"nbpipeline backfill {pipeline.file.name} --from {day} --to {day} "
            f"--model {entry.live} --overwrite"
        )
    message = f"These scores are by {published.model}, and {entry.reason} To score anew: {rescore}"
    return Alert(kind="withdrawn model", message=message)


def _missing_columns(published: Publication) -> Alert | None:
    if not published.absent:
        return None
    return Alert(
        kind="missing column",
        message=f"Model {published.model} reads {', '.join(published.absent)}, which the source "
        "did not have for this day, so it scored without. Restore that and restate the day, or "
        "promote a model that does not need it.",
    )


def _of_the_inputs(store: Store, record: RunRecord) -> list[Alert]:
    """What `ingest` and `validate` found, unless the rows in question have been restated since."""
    found = [alert for one in (record.ingested, record.validated) if one for alert in one.alerts]

    def restated(path: str) -> bool:
        then = store.read(path, Revision)
        now = ROWS.newest(store, then.day)
        return now is None or now.content != then.content

    return [alert for alert in found if not (alert.rows and restated(alert.rows))]


def _own_quality(store: Store, published: Publication) -> Alert | None:
    """The day's own figure, once it has one, against what the model showed in its test."""
    own = store.find(history.quality_path(published.day), DayQuality)
    if not own or own.in_sample or own.model != published.model:
        return None
    return _collapse(store, own)


def _collapse(store: Store, day: DayQuality) -> Alert | None:
    tested = models.version(store, day.model).quality
    if not has_collapsed(day.quality, tested):
        return None
    return Alert(
        kind="falling quality",
        message=f"AUC was {wording.decimal(day.quality.auc)} on the labelled rows of "
        f"{wording.day(day.day)}, against {wording.decimal(tested.auc)} when the model was "
        "tested. Check that the columns and the labels still belong to the same rows.",
    )


def _drift(published: Publication) -> Alert | None:
    drifted = [drift for drift in published.drift if drift.alert]
    if not drifted:
        return None
    # A column is a cause and the score a symptom, so columns come first.
    drifted.sort(key=lambda drift: (drift.column is None, drift.threshold / drift.distance))
    sentences = [drift.description for drift in drifted[:NAMED_COLUMNS]]
    if rest := len(drifted[NAMED_COLUMNS:]):
        sentences.append(f"The run's page lists {rest} more.")
    return Alert(kind="drift", message=" ".join(sentences))


def _falling_quality(pipeline: Pipeline, store: Store, day: date) -> Alert | None:
    matured = pipeline.calendar.last_mature(day)
    days = [one for one in honest_qualities(store, matured - QUALITY_SPAN) if one.day <= matured]
    if days and len(days) <= FEWEST_EARLIER_DAYS and days[-1].day == matured:
        return _collapse(store, days[-1])
    if not (decline := find_decline([one.quality for one in days])):
        return None
    last = wording.day(days[-1].day)
    when = f"on {last}" if decline.days == 1 else f"over the {decline.days} labelled days to {last}"
    return Alert(
        kind="falling quality",
        message=f"{decline.measure} was {wording.decimal(decline.recent)} {when}, against a usual "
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
        kind="stale model",
        message=f"Model {published.model} is {wording.counted(age, 'day')} old; "
        f"alerts.stale_after allows {pipeline.alerts.stale_after}.{why}",
    )


def _too_good(pipeline: Pipeline, store: Store, published: Publication) -> Alert | None:
    """Without `features`, nobody has said that the columns are known when a row is scored."""
    version = models.version(store, published.model)
    if pipeline.features or (version.quality.auc or 0) < TOO_GOOD_AUC:
        return None
    return Alert(
        kind="too good",
        message=f"The AUC is {wording.decimal(version.quality.auc)}, so {version.terms[0].name} "
        "may give the target away. List the columns that are known in advance under features.",
    )
