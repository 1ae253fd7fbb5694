"""The `compare` command: two pipeline files against each other, or the methods on one."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nbpipeline.cli.arguments import File, day_option, now, opened, spare_inputs, write_text
from nbpipeline.errors import ConfigError

if TYPE_CHECKING:
    from nbpipeline.comparing.results import FileComparison

# Enough to rank the methods, and few enough for 35 fits to take seconds.
COMPARED_ROWS = 200_000
SHOWN_CHANGES = 10


def compare(
    file: File,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="The pipeline file to compare it with.")
    ] = None,
    first: Annotated[date | None, day_option("--from", "The first day.")] = None,
    last: Annotated[date | None, day_option("--to", "The last day, included.")] = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", help="Also write an HTML page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Replay two pipeline files on the same days, and say which is better. Publishes nothing.

    Without --against, cross-validate the five families, the textbook model and the default.
    """
    if not against:
        if first or last or out or as_json:
            raise ConfigError("--from, --to, -o and --json go with --against. Name the other file.")
        _compare_methods(file)
        return
    found = _compare_files(file, against, first, last, out)
    print(found.model_dump_json(indent=2, exclude={"qualities"})) if as_json else _show(found)
    if out:
        from nbpipeline.cli.terminal import labelled
        from nbpipeline.comparing.page import render

        write_text(out, render(found))
        if not as_json:
            labelled("Page", str(out))


def _compare_files(
    file: Path, against: Path, first: date | None, last: date | None, out: Path | None
) -> FileComparison:
    from rich.progress import Progress

    from nbpipeline.cli.terminal import errors
    from nbpipeline.comparing.files import compare_files
    from nbpipeline.config import load_pipeline
    from nbpipeline.days.labelled import FOLDS
    from nbpipeline.lifecycle.backfill import days_between

    candidate, baseline = load_pipeline(file), load_pipeline(against)
    if out:
        spare_inputs(candidate, out)
        spare_inputs(baseline, out)
    if baseline.dated and not (first and last):
        raise ConfigError("Name the days to compare on with --from and --to.")
    last = last or baseline.calendar.last_runnable(now())
    days = days_between(first or last, last)
    with Progress(console=errors, disable=not errors.is_terminal, transient=True) as progress:
        task = progress.add_task("Comparing", total=2 * (len(days) if baseline.dated else FOLDS))
        return compare_files(candidate, baseline, days, now(), lambda: progress.advance(task))


def _show(found: FileComparison) -> None:
    from nbpipeline.cli.terminal import say, table

    say(f"{found.basis}\n")
    table(
        ("", found.candidate, found.baseline, "Difference", "95% interval", ""),
        [
            (
                one.measure[0].upper() + one.measure[1:],
                f"{one.candidate:.4f}",
                f"{one.baseline:.4f}",
                f"{one.difference:+z.4f}",
                f"{one.low:+z.4f} to {one.high:+z.4f}",
                one.outcome if one.in_verdict else "",
            )
            for one in found.differences
        ],
    )
    say(f"\n{found.decisions}")
    for one in found.changes[:SHOWN_CHANGES]:
        right = f", rightly for {one.right:,} of {one.labelled:,} labelled" if one.labelled else ""
        say(f"  {one.rows:,} from {one.baseline!r} to {one.candidate!r}{right}")
    for note in found.notes:
        say(note, "dim")
    say(f"\n{found.verdict}", "bold")


def _compare_methods(file: File) -> None:
    """Cross-validate the five families, the textbook model and the default on your data."""
    from nbpipeline.cli.running import newest_day
    from nbpipeline.cli.terminal import errors, figure, say, table
    from nbpipeline.estimators.compare import compare as cross_validate
    from nbpipeline.lifecycle.on_demand import labelled_rows
    from nbpipeline.lifecycle.running import start
    from nbpipeline.sources.columns import DAY, LABEL, WEIGHT

    pipeline, store = opened(file)
    run = start(pipeline, newest_day(pipeline, store), now=now())
    with errors.status("Comparing"):
        rows = labelled_rows(run.space, run.request, COMPARED_ROWS)
        order = rows[DAY].to_numpy() if pipeline.dated else None
        weights = rows[WEIGHT].to_numpy() if pipeline.weight else None
        recipe = run.space.pipeline.recipe
        results = cross_validate(rows, rows[LABEL], recipe, order, weights=weights)
    say(f"{len(rows):,} rows, in {'time-ordered' if pipeline.dated else 'shuffled'} folds", "bold")
    table(
        ("Method", "ROC AUC", "Log loss", "Accuracy", ""),
        [
            (
                one.method,
                figure(one.auc),
                figure(one.log_loss),
                figure(one.accuracy),
                one.note or "",
            )
            for one in results
        ],
    )
