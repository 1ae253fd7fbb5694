"""Finding the pipelines, sound or broken, and their runs, from within Airflow's API server."""

from pathlib import Path
from typing import NamedTuple

from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import ColumnElement, select

from nbpipeline.airflow import TAG
from nbpipeline.airflow.alerts import CAUSE
from nbpipeline.airflow.broken_files import problems_in
from nbpipeline.airflow.days import day_of_run
from nbpipeline.config import Pipeline, load_pipeline
from nbpipeline.errors import ConfigError
from nbpipeline.report.health import AirflowRun, TaskName
from nbpipeline.store.records import Mode


class ListedPipeline(NamedTuple):
    # The DAG's id, or the file's name if Airflow has never built a DAG from it.
    name: str
    has_dag: bool
    # Why Airflow cannot run it, if it cannot.
    problem: str | None


def listed_pipelines() -> list[ListedPipeline]:
    """Every pipeline that has an active DAG, or that lacks one because something is broken.

    Airflow marks a DAG as stale both when its file breaks and when it is removed on purpose.
    Only the second kind is left out.
    """
    with create_session() as session:
        dags = session.scalars(select(DagModel).join(DagTag).where(DagTag.name == TAG)).all()
        errors = session.scalars(select(ParseImportError)).all()
        failed_imports = {(error.bundle_name, error.filename) for error in errors}
        broken = {
            file: problem
            for error in errors
            for file, problem in problems_in(error.stacktrace or "").items()
        }
    listed, claimed = [], set()
    # A file whose pipeline was renamed has a stale DAG too. Its newest DAG stands for it.
    for dag in sorted(dags, key=lambda dag: (dag.is_stale, -_parsed_at(dag))):
        file = _file_of(dag.dag_id)
        if file is None or (dag.is_stale and file in claimed):
            continue
        claimed.add(file)
        problem = broken.get(file)
        if dag.is_stale and not problem and Path(file).exists():
            if (dag.bundle_name, dag.relative_fileloc) in failed_imports:
                problem = f"Its DAG file {dag.relative_fileloc} has an import error. Correct that."
            elif dag.fileloc and Path(dag.fileloc).exists():
                problem = _loading_problem(file)
        if problem or not dag.is_stale:
            listed.append(ListedPipeline(dag.dag_id, True, problem))
    never_sound = broken.keys() - claimed
    listed += [ListedPipeline(Path(file).name, False, broken[file]) for file in never_sound]
    return sorted(listed, key=lambda pipeline: pipeline.name)


def pipeline_of(dag_id: str) -> Pipeline | None:
    """The DAG's pipeline, or None for any other DAG. A file that is broken raises ConfigError."""
    file = _file_of(dag_id)
    return load_pipeline(file) if file else None


def named_run(pipeline: Pipeline, run_id: str) -> AirflowRun | None:
    return _newest_of(pipeline, DagRun.run_id == run_id)


def newest_run(pipeline: Pipeline) -> AirflowRun | None:
    """The run that ended last, other than a backfill's."""
    return _newest_of(pipeline, DagRun.run_type != "backfill", DagRun.end_date.is_not(None))


def _newest_of(pipeline: Pipeline, *conditions: ColumnElement[bool]) -> AirflowRun | None:
    with create_session() as session:
        runs = select(DagRun).where(DagRun.dag_id == pipeline.name, *conditions)
        if (run := session.scalar(runs.order_by(DagRun.end_date.desc()).limit(1))) is None:
            return None
        day = day_of_run(pipeline, run.partition_key, run.logical_date, run.run_after)
        mode: Mode = "backfill" if run.run_type == "backfill" else "live"
        if run.state != "failed":
            return AirflowRun(TaskName(run.run_id, None), day, mode)
        own = {"dag_id": run.dag_id, "run_id": run.run_id}
        failed = select(TaskInstance.task_id).filter_by(**own, state="failed")
        task = session.scalar(failed.order_by(TaskInstance.start_date).limit(1))
        cause = session.scalar(select(XComModel.value).filter_by(**own, task_id=task, key=CAUSE))
        ended = run.end_date or run.run_after
        return AirflowRun(TaskName(run.run_id, task), day, mode, ended, str(cause or ""))


def _file_of(dag_id: str) -> str | None:
    with create_session() as session:
        serialized = SerializedDagModel.get(dag_id, session=session)
        return serialized.dag.default_args.get("pipeline_file") if serialized else None


def _parsed_at(dag: DagModel) -> float:
    return dag.last_parsed_time.timestamp() if dag.last_parsed_time else 0


def _loading_problem(file: str) -> str | None:
    try:
        load_pipeline(file)
    except ConfigError as error:
        return str(error)
    return None
