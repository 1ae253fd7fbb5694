"""The tasks. Each calls the same functions as the command line, and passes on no data."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import BaseOperator, Context, RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowSkipException
from pydantic import JsonValue

from nbpipeline.airflow import alerts
from nbpipeline.airflow.connections import connect
from nbpipeline.airflow.links import RunReportLink, run_link
from nbpipeline.airflow.runs import PipelineRun
from nbpipeline.errors import DataError, DataNotReadyError, NoRowsError, PassingError, PipelineError
from nbpipeline.store.records import Stage

if TYPE_CHECKING:
    from nbpipeline.lifecycle.running import Run

# A request lapses before the next night's run brings a newer candidate.
APPROVAL_TIME = timedelta(hours=20)
_LONGEST_PAUSE = timedelta(minutes=5)


class _WaitingError(PassingError):
    def __init__(self, message: str, pause: timedelta) -> None:
        super().__init__(message)
        self.pause = pause


class RetryPassingFaults(RetryPolicy):
    """Bad data fails at once. Late data is waited for without using a retry or a worker."""

    def evaluate(
        self,
        exception: BaseException,
        try_number: int,
        max_tries: int,
        context: Context | None = None,
    ) -> RetryDecision:
        reason = alerts.cause_of(exception)
        if isinstance(exception, _WaitingError):
            # Airflow requires a bound; the task itself knows when to stop waiting.
            return RetryDecision.reschedule(exception.pause, max_reschedules=10**6, reason=reason)
        if isinstance(exception, PipelineError) and not isinstance(exception, PassingError):
            return RetryDecision.fail(reason)
        return RetryDecision.retry(reason=reason)


class PipelineOperator(BaseOperator):
    operator_extra_links = (RunReportLink(),)

    def __init__(self, *, pipeline_file: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.pipeline_file = pipeline_file

    @contextmanager
    def started(self, context: Context) -> Iterator[tuple[PipelineRun, Run]]:
        from nbpipeline.lifecycle.running import start

        # Its import alone would put hundreds of lines in the task's log.
        logging.getLogger("great_expectations").setLevel(logging.WARNING)
        try:
            dag_run = PipelineRun.of(self.pipeline_file, context)
            connect(dag_run.pipeline)
            with _waiting_for_data(dag_run):
                run = start(
                    dag_run.pipeline,
                    dag_run.day,
                    now=datetime.now(UTC),
                    backfill=dag_run.backfill,
                    overwrite=bool(context["params"].get("overwrite")),
                    restate=bool(context["params"].get("restate")),
                    attempt=dag_run.run_id,
                )
                self.log.info("%s, %s: %s run", self.dag_id, run.day, run.request.mode)
                yield dag_run, run
        except Exception as error:
            context["ti"].xcom_push(alerts.CAUSE, alerts.cause_of(error))
            raise


class StageOperator(PipelineOperator):
    """Runs the stage that its task id names."""

    def __init__(self, *, stage: Stage, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.stage = stage

    def execute(self, context: Context) -> None:
        from nbpipeline.lifecycle.headlines import headline

        with self.started(context) as (dag_run, run):
            if self.stage == "score":
                _wait_for_first_model(run, context)
            record = run.stage(self.stage)
            for line in (*headline(record, self.stage), *_figures(run, self.stage)):
                self.log.info("%s", line)
            if self.stage == "fit" and record.fitted:
                promoted = record.fitted.outcome == "promoted"
                _announce(self, context, run, record.fitted.candidate if promoted else None)
            if self.stage == "score" and record.scored:
                published = record.scored.outcome == "published"
                _announce(self, context, run, record.scored.model if published else None)
                if run.request.live:
                    alerts.alert_on_health(dag_run)


class PlanOperator(PipelineOperator):
    """Lists a stage's shards: none on a small day."""

    def __init__(self, *, stage: Stage, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.stage = stage

    def execute(self, context: Context) -> list[dict[str, int]]:
        from nbpipeline.lifecycle.shards import plan

        with self.started(context) as (_, run):
            if self.stage == "score":
                _wait_for_first_model(run, context)
            shards = plan(run, self.stage)
        self.log.info("Shards for %s: %d", self.stage, len(shards))
        return [{"shard": shard, "of": len(shards)} for shard in shards]


class ShardOperator(PipelineOperator):
    def __init__(self, *, stage: Stage, shard: int, of: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.stage, self.shard, self.of = stage, shard, of

    def execute(self, context: Context) -> None:
        from nbpipeline.lifecycle.shards import work

        with self.started(context) as (_, run):
            work(run, self.stage, self.shard, self.of)
        self.log.info("Shard %d of %d is done", self.shard + 1, self.of)


class PromotionOperator(PipelineOperator, ApprovalOperator):
    """Asks whether a candidate that passed the gate may go live. Scoring does not wait for it."""

    # The question quotes the gate, whose words may come from the data.
    template_fields = ()

    def __init__(self, **arguments: Any) -> None:
        super().__init__(
            subject="", defaults=self.REJECT, response_timeout=APPROVAL_TIME, **arguments
        )

    def execute(self, context: Context) -> None:
        with self.started(context) as (dag_run, run):
            fitted = run.record.fitted
        if not (run.request.live and fitted and fitted.outcome == "awaiting approval"):
            raise AirflowSkipException("No candidate awaits approval.")
        context["ti"].xcom_push("candidate", fitted.candidate)
        self.subject = f"Make {fitted.candidate} the live model of {self.dag_id}?"
        report = run_link(self.dag_id, dag_run.run_id)
        self.body = f"    {' '.join(fitted.reason.split())}\n\n[Run report]({report})"
        alerts.alert(dag_run, "approval needed", [self.subject, fitted.reason])
        super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        from nbpipeline.lifecycle.promotion import decline, promote
        from nbpipeline.store import history

        # The version that was asked about: a rerun of the day may have fitted another since.
        version = context["ti"].xcom_pull(self.task_id, key="candidate")
        if event.get("chosen_options") != [self.APPROVE]:
            user = event.get("responded_by_user")
            reason = f"Declined by {user['name']}." if user else "Nobody approved it in time."
            with self.started(context) as (_, run):
                decline(run.store, version, now=datetime.now(UTC), reason=reason)
            raise AirflowSkipException(f"{version}: {reason} The live model stays.")
        with self.started(context) as (_, run):
            scored = history.publication(run.store, run.day)
            first_day = run.day + timedelta(days=1) if scored else run.day
            approver = event["responded_by_user"]["name"]
            promote(run.store, version, day=first_day, now=datetime.now(UTC), by=approver)
            self.log.info("%s approved %s, which scores from %s", approver, version, first_day)
            _announce(self, context, run, version)


@contextmanager
def _waiting_for_data(run: PipelineRun) -> Iterator[None]:
    try:
        yield
    except (DataNotReadyError, NoRowsError) as error:
        if run.backfill and isinstance(error, NoRowsError):
            raise AirflowSkipException(str(error)) from None
        if run.wait_until is None or not isinstance(error, DataNotReadyError):
            raise DataError(str(error)) from None
        left = run.wait_until - datetime.now(UTC)
        if left > timedelta(0):
            pause = min(left, run.pipeline.wait / 4, _LONGEST_PAUSE)
            until = f"{run.wait_until.astimezone(UTC):%H:%M} UTC"
            raise _WaitingError(f"{error} Waiting until {until}.", pause) from None
        raise DataError(
            f"{error} It did not arrive within wait, which is {run.pipeline.wait}. "
            "Clear this task once it is there."
        ) from None


def _wait_for_first_model(run: Run, context: Context) -> None:
    """With no live model to fall back on, scoring has to wait for an open approval."""
    from nbpipeline.store import ledger

    fitted = run.record.fitted
    if fitted and fitted.outcome == "awaiting approval":
        task = context["ti"]
        answered = task.get_ti_count(
            task.dag_id,
            task_ids=["approve"],
            run_ids=[task.run_id],
            states=["success", "skipped", "failed", "upstream_failed"],
        )
        if not answered and not ledger.live(run.store):
            raise _WaitingError("The first model awaits approval.", timedelta(seconds=15))


def _figures(run: Run, stage: Stage) -> Iterator[str]:
    """How good the candidate is, or what was predicted."""
    from nbpipeline.store import history, models

    fitted = run.record.fitted
    if stage == "fit" and fitted and fitted.candidate:
        quality = models.version(run.store, fitted.candidate).quality
        auc = "unknown" if quality.auc is None else f"{quality.auc:.3f}"
        yield (
            f"On {quality.rows:,.0f} held-out rows: AUC {auc}, log loss {quality.log_loss:.4f} "
            f"against the base rate's {quality.base_log_loss:.4f}."
        )
    if stage == "score" and (published := history.publication(run.store, run.day)):
        predicted = ", ".join(f"{rows:,} {label}" for label, rows in published.predictions.items())
        yield f"Predicted {predicted}. The mean probability is {published.mean_probability:.1%}."


def _announce(task: BaseOperator, context: Context, run: Run, model: str | None) -> None:
    """Describe the event of the task's asset. Without a model nothing changed, so send none."""
    if model is None:
        task.outlets = []
    for asset in task.outlets:
        event = context["outlet_events"][asset]
        extra: dict[str, JsonValue] = {
            "day": str(run.day),
            "mode": run.request.mode,
            "model": model,
        }
        event.extra = extra
        event.add_partitions(str(run.day))
