"""The routes of the monitoring pages. Airflow guards no plugin route, so each guards itself."""

from datetime import UTC, date, datetime
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy import select

from nbpipeline.airflow.days import day_of_run
from nbpipeline.airflow.discovery import ListedPipeline, listed_pipelines, pipeline_of
from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError, PipelineError
from nbpipeline.report import status, wording
from nbpipeline.report.rendering import CONTENT_SECURITY_POLICY, render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.store.records import Mode

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

# Without a schema there are no documentation routes, which would need no login.
app = FastAPI(openapi_url=None, dependencies=[Depends(get_user)])


def _require_access(dag_id: str, request: Request, user: GetUserDep) -> None:
    requires_access_dag("GET", DagAccessEntity.RUN, param_dag_id=dag_id)(request, user)


def _may_see(listed: ListedPipeline, request: Request, user: GetUserDep) -> bool:
    if not listed.has_dag:
        # Airflow asks for the same right before it shows the import error of such a file.
        view = AccessView.IMPORT_ERRORS_ALL
        return get_auth_manager().authorize_view(access_view=view, user=user)
    try:
        _require_access(listed.name, request, user)
    except HTTPException:
        return False
    return True


def _readable_pipeline(dag_id: str, request: Request, user: GetUserDep) -> Pipeline:
    """The DAG's pipeline, if the user may read it. Every route gets its pipeline from here."""
    _require_access(dag_id, request, user)
    if pipeline := pipeline_of(dag_id):
        return pipeline
    for listed in listed_pipelines():
        if listed.name == dag_id and listed.problem and _may_see(listed, request, user):
            raise ConfigError(listed.problem)
    raise HTTPException(404, f"The DAG {dag_id!r} was not built from a pipeline file.")


ReadablePipeline = Annotated[Pipeline, Depends(_readable_pipeline)]


@app.get("/")
def overview(request: Request, user: GetUserDep) -> Response:
    statuses = []
    for listed in listed_pipelines():
        if not _may_see(listed, request, user):
            continue
        try:
            if listed.problem:
                raise ConfigError(listed.problem)
            pipeline = _readable_pipeline(listed.name, request, user)
            statuses.append(status.status_of(pipeline, datetime.now(UTC)))
        except PipelineError as error:
            # One broken file or store must not hide the other pipelines.
            statuses.append(status.unreadable(listed.name, error))
    return _page(request, "overview", statuses=statuses)


@app.get("/dags/{dag_id}")
def dag_page(request: Request, pipeline: ReadablePipeline) -> Response:
    return _page(request, "dag", history=status.history_of(pipeline, datetime.now(UTC)))


@app.get("/dags/{dag_id}/run")
def run_page(request: Request, pipeline: ReadablePipeline, dag_id: str, run_id: str) -> Response:
    with create_session() as session:
        run = session.scalar(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id))
        if run is None:
            raise HTTPException(404, f"The DAG {dag_id!r} has no run {run_id!r}.")
        day = day_of_run(pipeline, run.partition_key, run.logical_date, run.run_after)
        mode = "backfill" if run.run_type == "backfill" else "live"
    return RedirectResponse(f"days/{day}?mode={mode}")


@app.get("/dags/{dag_id}/days/{day}")
def day_page(
    request: Request,
    pipeline: ReadablePipeline,
    day: date,
    question: Annotated[Question, Depends()],
    mode: Mode | None = None,
) -> Response:
    if run := run_of(pipeline, day, mode, question):
        return _page(request, "day", run=run)
    raise HTTPException(404, f"No stage has run for {wording.day(day)} yet.")


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> Response:
    return _page(request, "message", error.status_code, message=error.detail)


@app.exception_handler(PipelineError)
def _unreadable(request: Request, error: PipelineError) -> Response:
    return _page(request, "message", 500, message=str(error))


def _page(request: Request, template: str, status_code: int = 200, **values: object) -> Response:
    html = render_page(template, root=request.scope["root_path"], **values)
    return HTMLResponse(html, status_code, HEADERS)
