"""The pages as one file that needs no server and no network."""

from datetime import datetime

from nbpipeline.config import Pipeline
from nbpipeline.report import health
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.status import history_of
from nbpipeline.store import Store


def render(pipeline: Pipeline, now: datetime) -> str:
    """The pipeline's verdict and history as of `now`, and its newest run that has ended."""
    newest = health.newest_ended_run(Store.open(pipeline))
    run = run_of(pipeline, newest.day, newest.mode, Question()) if newest else None
    return render_page("standalone", root=None, history=history_of(pipeline, now), run=run, now=now)
