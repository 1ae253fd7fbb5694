"""When an alert goes out, and what it says. A backfill never sends one."""

import asyncio
from collections.abc import Sequence
from typing import Any, cast

from airflow.sdk import Context

from nbpipeline.airflow.connections import masked
from nbpipeline.airflow.links import run_link
from nbpipeline.airflow.notifiers import Message, send
from nbpipeline.airflow.runs import PipelineRun
from nbpipeline.errors import PipelineError

# The XCom in which a failing task leaves its cause for the DAG's callback.
CAUSE = "cause"
_LONGEST_CAUSE = 2000
_NO_CAUSE = "It left no message: its process was killed, or its worker was lost."


def cause_of(error: BaseException | str) -> str:
    plain = isinstance(error, PipelineError | str)
    return masked(str(error) if plain else f"{type(error).__name__}: {error}")[:_LONGEST_CAUSE]


def alert(run: PipelineRun, kind: str, causes: Sequence[str]) -> None:
    if not run.backfill:
        name = run.pipeline.name
        link = run_link(name, run.run_id)
        message = Message(f"{name}, {run.day}: {kind}", tuple(map(masked, causes)), link)
        send(run.pipeline.alerts.notify, message)


def alert_on_health(run: PipelineRun) -> None:
    """One message with everything that the monitoring pages flag for the day."""
    from nbpipeline.report import health

    if found := health.alerts(run.pipeline, run.day):
        kinds = dict.fromkeys(each.kind for each in found)
        alert(run, ", ".join(kinds), [each.message for each in found])


def on_failed_run(context: Context) -> None:
    """This is the DAG's callback and not a task's, so that many failed shards make one alert."""
    task = context["ti"]
    try:
        cause = task.xcom_pull(task.task_id, key=CAUSE, map_indexes=task.map_index) or _NO_CAUSE
    except Exception:
        # XCom is out of reach under `airflow dags test`, and when the API server is down.
        cause = "Its log has the cause."
    alert(_run_of(context), "run failed", [f"{task.task_id} failed. {cause}"])


def on_failed_training(context: Context) -> None:
    """This is a task's callback, because the run succeeds if the live model scores the day."""
    error = context.get("exception")
    cause = f"{context['ti'].task_id} failed. {cause_of(error) if error else _NO_CAUSE}"
    outlook = "No new model was trained. The live model, if there is one, scores the day."
    alert(_run_of(context), "training failed", [cause, outlook])


async def on_missed_deadline(pipeline_file: str, context: dict[str, Any]) -> None:
    """Runs in the triggerer. The work goes to a thread, so that other triggers are not blocked."""
    await asyncio.to_thread(_alert_if_late, pipeline_file, context)


def _alert_if_late(pipeline_file: str, context: dict[str, Any]) -> None:
    from nbpipeline.store import Store, history

    run, state = PipelineRun.of(pipeline_file, cast(Context, context)), context["dag_run"]["state"]
    # A failed run has sent its own alert. A run that only awaits approval is not late.
    if run.backfill or state in ("success", "failed"):
        return
    if run.pipeline.gate.approval and history.publication(Store.open(run.pipeline), run.day):
        return
    cause = (
        f"The run is still {state}, {run.pipeline.alerts.deadline} after it was queued. "
        "Its data may be late, or the workers busy or down."
    )
    alert(run, "missed deadline", [cause])


def _run_of(context: Context) -> PipelineRun:
    return PipelineRun.of(context["dag"].default_args["pipeline_file"], context)
