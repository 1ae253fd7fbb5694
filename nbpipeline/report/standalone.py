"""The model document: one file that needs no server and no network, and that prints whole."""

from datetime import datetime

from nbpipeline.config import Pipeline
from nbpipeline.report import health
from nbpipeline.report.model import ModelView
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.status import history_of
from nbpipeline.store import Store, ledger


def render(pipeline: Pipeline, now: datetime) -> str:
    """The document of the live model as of `now`, or else of the newest run's model."""
    store, history = Store.open(pipeline), history_of(pipeline, now)
    newest = health.newest_ended_run(pipeline, store)
    run = run_of(pipeline, newest.day, newest.mode, Question()) if newest else None
    model = run and (run.model or run.candidate)
    if (live := history.status.live) and not (model and model.version == live):
        model = ModelView(store, live)
    name = model.version.version if model else None
    approvals = [entry for entry in ledger.entries(store) if name in (entry.version, entry.live)]
    return render_page(
        "standalone",
        root=None,
        pipeline=pipeline,
        history=history,
        run=run,
        model=model,
        approvals=approvals if model else [],
        now=now,
    )
