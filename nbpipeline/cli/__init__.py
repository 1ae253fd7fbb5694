"""The `nbpipeline` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import sys

import typer

from nbpipeline.cli import airflow, comparing, drafting, models, running, scores
from nbpipeline.core.numeric.memory import share_one_heap
from nbpipeline.errors import PipelineError

app = typer.Typer(
    help="Nightly naive Bayes scoring, run by Apache Airflow. Start with `demo` or `init`.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks can show local values, which may be data or secrets.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(airflow.demo, drafting.init, running.run, airflow.up, running.backfill, running.restate),
    *(scores.score, scores.scores, scores.explain, scores.report),
    *(models.models, models.promote, models.rollback, comparing.compare),
    *(models.export, models.prune),
):
    app.command()(command)


def main() -> None:
    share_one_heap()
    # The large libraries make millions of objects as they load, and none of them is garbage.
    gc.set_threshold(200_000)
    # Searching them for cycles would also add a second to the exit.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a column's name must not end the run.
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except PipelineError as error:
        from nbpipeline.cli.terminal import complain

        complain("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
