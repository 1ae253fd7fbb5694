"""A DAG for each pipeline file. Building one reads no data and loads no heavy library."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, AsyncCallback, DeadlineAlert, DeadlineReference, Param, TriggerRule
from croniter import CroniterError, croniter

from nbpipeline.airflow import TAG, alerts
from nbpipeline.airflow.assets import model_asset, scores_asset
from nbpipeline.airflow.broken_alerts import alerting_dag
from nbpipeline.airflow.broken_files import import_error
from nbpipeline.airflow.notifiers import build_notifier
from nbpipeline.airflow.operators import (
    PipelineOperator,
    PlanOperator,
    PromotionOperator,
    RetryPassingFaults,
    ShardOperator,
    StageOperator,
)
from nbpipeline.airflow.timetable import DailyPartitions
from nbpipeline.config import Pipeline, load_pipeline
from nbpipeline.errors import ConfigError
from nbpipeline.store.records import Stage

log = logging.getLogger(__name__)

RETRIES = 3
_SWITCHES = {
    "overwrite": "Let a backfill replace scores that a live run published. The old ones are kept.",
    "restate": "Read the day's data again, after it was corrected. The old revision is kept.",
}


def pipeline_dag(file: str | Path) -> DAG:
    """The DAG of one pipeline file. If the file is broken, so is the DAG file that calls this."""
    pipelines, problems = _load_all([Path(file)])
    if problems:
        raise import_error(problems)
    return _build(pipelines[0])


def register_dags(*paths: str | Path) -> list[DAG]:
    """A DAG for each sound pipeline file among these files and folders.

    Airflow deactivates every DAG of a DAG file that has an import error. So the broken files are
    skipped here, and a second DAG file reports them with `raise_for_broken_files`. One that
    names notifiers gets a DAG that alerts them.
    """
    pipelines, problems = _load_all(_pipeline_files(paths))
    for file, problem in problems.items():
        log.error("%s", problem)
        alerting_dag(Path(file), problem)
    return [_build(pipeline) for pipeline in pipelines]


def raise_for_broken_files(*paths: str | Path) -> None:
    """Raise one error that names every file that `register_dags` skips."""
    if problems := _load_all(_pipeline_files(paths))[1]:
        raise import_error(problems)


def _load_all(pipeline_files: Iterable[Path]) -> tuple[list[Pipeline], dict[str, str]]:
    """The sound pipelines, and the problem of each other file by its path."""
    loaded, problems = [], {}
    for file in dict.fromkeys(file.absolute() for file in pipeline_files):
        try:
            loaded.append(_load(file))
        except Exception as error:
            known = isinstance(error, ConfigError)
            problems[str(file)] = str(error) if known else f"{file}: {error!r}"
    by_name: dict[str, Pipeline] = {}
    # The file that is named after the pipeline wins, so that a stray copy displaces nothing.
    for pipeline in sorted(loaded, key=lambda each: each.file.stem != each.name):
        first = by_name.setdefault(pipeline.name.casefold(), pipeline)
        if first is not pipeline:
            problems[str(pipeline.file)] = (
                f"{pipeline.file}: {first.file} already has the name {first.name!r}. Rename one."
            )
    return list(by_name.values()), problems


def _pipeline_files(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_dir():
            visible = sorted(path.glob("[!.]*"))
            yield from (file for file in visible if file.suffix.lower() in (".yaml", ".yml"))
        else:
            yield path


def _load(file: Path) -> Pipeline:
    """The pipeline, once everything that Airflow could refuse about it has been checked."""
    pipeline = load_pipeline(file)
    try:
        for notifier in pipeline.alerts.notify:
            build_notifier(notifier)
        if pipeline.schedule is not None:
            _check_cron(pipeline.schedule)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    return pipeline


def _check_cron(cron: str) -> None:
    try:
        # Asking for a tick also catches a date that never comes, such as 30 February.
        croniter(cron, datetime.now(UTC)).get_next()
    except CroniterError:
        raise ConfigError(
            f"schedule: {cron!r} is not a cron expression that ever comes due. "
            'Write it like "0 2 * * *", or null for none.'
        ) from None


def _build(pipeline: Pipeline) -> DAG:
    file = str(pipeline.file)
    runbook = files(__package__).joinpath("runbook.md").read_text(encoding="utf-8")
    with DAG(
        pipeline.name,
        description=f"Naive Bayes scores from {pipeline.file.name}",
        doc_md=runbook.format(**dict(pipeline), retries=RETRIES),
        tags=[TAG],
        schedule=DailyPartitions(pipeline.schedule, pipeline.timezone),
        catchup=False,
        # One run may be waiting for its data and another for approval. A third must still start.
        max_active_runs=3,
        max_active_tasks=max(16, pipeline.shards),
        params={
            name: Param(False, type="boolean", description=description)
            for name, description in _SWITCHES.items()
        },
        default_args={
            "pipeline_file": file,
            "retries": RETRIES,
            "retry_policy": RetryPassingFaults(),
        },
        on_failure_callback=alerts.on_failed_run,
        deadline=DeadlineAlert(
            DeadlineReference.DAGRUN_QUEUED_AT,
            pipeline.alerts.deadline,
            # The triggerer runs this. A SyncCallback would wait for a free worker.
            AsyncCallback(alerts.on_missed_deadline, {"pipeline_file": file}),
        ),
    ) as dag:
        _add_tasks(pipeline)
    return dag


def _add_tasks(pipeline: Pipeline) -> None:
    training = {"on_failure_callback": alerts.on_failed_training}
    model, scores = [model_asset(pipeline.name)], [scores_asset(pipeline.name)]
    ingest = _add_sharded(pipeline, "ingest", [])
    validate = _add_sharded(pipeline, "validate", [ingest])
    transform = _add_stage("transform", [validate], **training)
    balance = _add_stage("balance", [transform], **training)
    fit = _add_stage("fit", [balance], outlets=model, **training)
    # If validate fails, fit never runs. So if either succeeded, the rows are sound.
    rule = TriggerRule.ALL_DONE_MIN_ONE_SUCCESS
    _add_sharded(pipeline, "score", [validate, fit], rule, outlets=scores)
    if pipeline.gate.approval:
        # After a failed training it runs and skips itself. Left as upstream-failed, it would fail
        # the whole run.
        approve = PromotionOperator(task_id="approve", outlets=model, trigger_rule=rule)
        approve.set_upstream([validate, fit])


def _add_stage(stage: Stage, after: list[Any], **arguments: Any) -> PipelineOperator:
    task = StageOperator(task_id=stage, stage=stage, **arguments)
    task.set_upstream(after)
    return task


def _add_sharded(
    pipeline: Pipeline,
    stage: Stage,
    after: list[PipelineOperator],
    rule: TriggerRule = TriggerRule.ALL_SUCCESS,
    **arguments: Any,
) -> PipelineOperator:
    """The stage, behind a plan and its shards if the file allows more than one."""
    if pipeline.shards == 1:
        return _add_stage(stage, after, trigger_rule=rule, **arguments)
    plan = PlanOperator(task_id=f"plan_{stage}", stage=stage, trigger_rule=rule)
    plan.set_upstream(after)
    shards = ShardOperator.partial(task_id=f"{stage}_shard", stage=stage).expand_kwargs(plan.output)
    # A small day has no shards, which Airflow shows as skipped.
    return _add_stage(stage, [shards], trigger_rule=TriggerRule.NONE_FAILED, **arguments)
