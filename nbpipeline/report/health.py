"""Whether a pipeline's scores can be trusted, in plain words."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from croniter import croniter

from nbpipeline.config import Pipeline
from nbpipeline.report import wording
from nbpipeline.report.alerts import AlertRules
from nbpipeline.store import Store, history, ledger
from nbpipeline.store.records import Alert, Attempt, Mode, RunRecord

Level = Literal["bad", "warning", "none", "good"]

_REMEDIES = {
    "ingest": "See that the source can be reached and has this day's rows",
    "validate": "Mend the source's rows, or the checks in the pipeline file",
    "score": "Remove the cause named above",
}
_TRAINING_REMEDY = "Correct the pipeline file or the labels"


class TaskName(NamedTuple):
    """A task of an Airflow run. Without a `task_id`, the run as a whole."""

    run_id: str
    task_id: str | None


@dataclass(frozen=True)
class Health:
    """`notes` are worth knowing, but are no reason to doubt the scores."""

    level: Level
    headline: str
    alerts: tuple[Alert, ...] = ()
    notes: tuple[str, ...] = ()
    next_step: str = ""
    failed_task: TaskName | None = None


@dataclass(frozen=True)
class AirflowRun:
    """What Airflow knows of a run. It may have failed before it wrote anything to the store."""

    task: TaskName
    day: date
    mode: Mode
    failed_at: datetime | None = None
    cause: str = ""

    def is_failure_in(self, attempt: Attempt | None) -> bool:
        return bool(attempt and attempt.failure and attempt.run_id == self.task.run_id)

    def failure(self, headline: str) -> Health:
        message = f"{self.task.task_id or 'The run'} failed. {self.cause}".strip()
        return Health(
            "bad",
            headline,
            (Alert(kind="failed run", message=message),),
            next_step="Read the task's log and remove the cause. Then clear the task.",
            failed_task=self.task,
        )


def alerts(pipeline: Pipeline, day: date) -> list[Alert]:
    """The doubts about the scores that the day's live run published."""
    store = Store.open(pipeline)
    record = history.run_record(store, day, "live")
    return _doubts(pipeline, store, record) if record else []


def run_verdict(pipeline: Pipeline, store: Store, record: RunRecord) -> Health:
    """The verdict on the day's published scores, in the light of one run for that day."""
    day, published = wording.day(record.day), history.publication(store, record.day)
    found, notes = tuple(_doubts(pipeline, store, record)), _notes(store, record)
    check = f"Check the scores for {day} before you use them"
    if not (failure := record.failure):
        if published is None:
            state = "had no model to score with" if record.scored else "has not finished"
            return Health("none", f"The run for {day} {state}", (), notes)
        if found:
            return Health("warning", check, found, notes)
        return Health("good", f"The scores for {day} can be trusted", (), notes)

    level: Level = "bad"
    if published is None:
        headline = f"There are no scores for {day}"
    elif failure.stage == "score":
        headline = f"The scores for {day} may not have been delivered"
    elif record.scored:
        level, headline = "warning", check
    else:
        level, headline = "warning", f"A rerun of {day} failed, so its earlier scores stand"
    attempt = store.find(history.attempt_path(record.day, record.mode), Attempt)
    task = TaskName(attempt.run_id, failure.stage) if attempt and attempt.run_id else None
    command = f"run {pipeline.file.name} --day {record.day}"
    if record.mode == "backfill":
        command = f"backfill {pipeline.file.name} --from {record.day} --to {record.day}"
    again = "clear the task, or run" if task else "run"
    return Health(
        level,
        headline,
        (Alert(kind="failed run", message=f"{failure.stage} failed: {failure.message}"), *found),
        notes,
        f"{_REMEDIES.get(failure.stage, _TRAINING_REMEDY)}. Then {again}: nbpipeline {command}",
        task,
    )


def current_verdict(
    pipeline: Pipeline, store: Store, now: datetime, newest_run: AirflowRun | None = None
) -> Health:
    """The verdict on the newest run that has ended, unless later scores are overdue."""
    if newest_run and _left_no_trace(store, newest_run):
        return newest_run.failure(f"The run for {wording.day(newest_run.day)} failed")
    record = newest_ended_run(pipeline, store)
    if record is None:
        verdict = Health("none", "No run has finished yet")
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


def newest_ended_run(pipeline: Pipeline, store: Store) -> RunRecord | None:
    """Of a day's live run and its backfill, the one that published has the last word."""
    for day in sorted({day for day, _ in history.runs(store)}, reverse=True):
        published, record = history.publication(store, day), day_record(store, day)
        if record and (published or record.scored):
            return record
        if record and record.failure and (pipeline.schedule or not _moved_on(store, record)):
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


def _moved_on(store: Store, failed: RunRecord) -> bool:
    """Whether another day has been run since. Without a schedule, nobody is owed this day."""
    times = {(one.day, one.mode): one.at for one in history.attempts(store) if one.at}
    failed_at = times.pop((failed.day, failed.mode), None)
    return any(failed_at is None or at > failed_at for at in times.values())


def _left_no_trace(store: Store, run: AirflowRun) -> bool:
    """Whether the run failed, and the store knows neither of that nor of a later attempt."""
    if run.failed_at is None:
        return False
    return not any(
        run.is_failure_in(one) or (one.at and one.at > run.failed_at)
        for one in history.attempts(store, run.day)
    )


def _doubts(pipeline: Pipeline, store: Store, record: RunRecord) -> list[Alert]:
    if not (published := history.publication(store, record.day)):
        return []
    reason = record.fitted.reason if record.fitted else ""
    return AlertRules(pipeline, store, record.day).open_alerts(published, record.attempt(), reason)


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
