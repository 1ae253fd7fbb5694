"""The routes of the monitoring pages. Airflow guards no plugin route, so each guards itself."""

from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Annotated
from urllib.parse import urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from nbpipeline.airflow.discovery import (
    ListedPipeline,
    listed_pipelines,
    named_run,
    newest_run,
    pipeline_of,
)
from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError, PipelineError
from nbpipeline.report import status, wording
from nbpipeline.report.health import AirflowRun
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
            newest = _shown_to(user, request, pipeline, newest_run(pipeline))
            statuses.append(status.status_of(pipeline, datetime.now(UTC), newest))
        except PipelineError as error:
            # One broken file or store must not hide the other pipelines.
            statuses.append(status.unreadable(listed.name, error))
    return _page(request, "overview", statuses=statuses)


@app.get("/dags/{dag_id}")
def dag_page(request: Request, pipeline: ReadablePipeline, user: GetUserDep) -> Response:
    newest = _shown_to(user, request, pipeline, newest_run(pipeline))
    return _page(request, "dag", history=status.history_of(pipeline, datetime.now(UTC), newest))


@app.get("/dags/{dag_id}/run")
def run_page(pipeline: ReadablePipeline, dag_id: str, run_id: str) -> Response:
    if (run := named_run(pipeline, run_id)) is None:
        raise HTTPException(404, f"The DAG {dag_id!r} has no run {run_id!r}.")
    return RedirectResponse(f"days/{run.day}?{urlencode({'mode': run.mode, 'run_id': run_id})}")


@app.get("/dags/{dag_id}/days/{day}")
def day_page(
    request: Request,
    pipeline: ReadablePipeline,
    user: GetUserDep,
    day: date,
    question: Annotated[Question, Depends()],
    mode: Mode | None = None,
    run_id: str = "",
) -> Response:
    """With a `run_id`, the page is that Airflow run's tab."""
    tab = _shown_to(user, request, pipeline, named_run(pipeline, run_id)) if run_id else None
    run = run_of(pipeline, day, mode, question)
    if not (run or (tab and tab.failed_at)):
        raise HTTPException(404, f"No stage has run for {wording.day(day)} yet.")
    return _page(request, "day", name=pipeline.name, day=day, run=run, tab=tab)


def _shown_to(
    user: GetUserDep, request: Request, pipeline: Pipeline, run: AirflowRun | None
) -> AirflowRun | None:
    """A failure's cause comes from an XCom, so it needs Airflow's right to read those."""
    if run and run.cause:
        try:
            requires_access_dag("GET", DagAccessEntity.XCOM, pipeline.name)(request, user)
        except HTTPException:
            return replace(run, cause="")
    return run


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> Response:
    # Airflow answers 403 to a token that it cannot verify, and 401 to an expired or absent one.
    signed_out = error.status_code == 401 or error.detail == "Invalid JWT token"
    message = "You are not signed in, or your session has expired." if signed_out else error.detail
    return _page(request, "message", error.status_code, message=message, signed_out=signed_out)


@app.exception_handler(RequestValidationError)
def _mistyped(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    message = f"The address has a wrong or missing {problem['loc'][-1]}. {problem['msg']}."
    if problem["loc"][-1] == "day":
        message = f"{problem['input']!r} is not a day. Write it like 2026-03-31."
    return _page(request, "message", 422, message=message)


@app.exception_handler(PipelineError)
def _unreadable(request: Request, error: PipelineError) -> Response:
    return _page(request, "message", 500, message=str(error))


def _page(request: Request, template: str, status_code: int = 200, **values: object) -> Response:
    html = render_page(template, root=request.scope["root_path"], **values)
    return HTMLResponse(html, status_code, HEADERS)
