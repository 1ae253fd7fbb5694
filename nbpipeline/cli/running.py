"""The commands that run a pipeline's days."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from nbpipeline.cli.arguments import (
    DryRun,
    File,
    Overwrite,
    day_option,
    now,
    opened,
)
from nbpipeline.errors import ConfigError, NoModelError

if TYPE_CHECKING:
    from nbpipeline.config import Pipeline
    from nbpipeline.store import Store
    from nbpipeline.store.records import Stage

First = Annotated[date, day_option("--from", "The first day.")]


def run(
    file: File,
    day: Annotated[
        date | None, day_option("--day", "The day to run; yesterday by default.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the six stages for one day, without Airflow."""
    from nbpipeline.cli.results import show_outcome, show_stage
    from nbpipeline.cli.terminal import console, say
    from nbpipeline.core.numeric.memory import release_free_memory
    from nbpipeline.lifecycle.running import start
    from nbpipeline.store import history

    pipeline, store = opened(file)
    day = day or newest_day(pipeline, store)
    current = start(pipeline, day, now=now(), overwrite=overwrite, keeps_intermediates=False)
    replay = "" if current.request.live else " (a replay, since a newer day has had its live run)"
    say(f"{pipeline.name}, {day}{replay}", "bold")
    if pipeline.dated and history.publication(store, day):
        say("The day's rows stay as first read. If they have changed, `restate` it first.", "dim")
    begun: list[Stage] = []

    def begin(stage: Stage) -> None:
        if begun:
            show_stage(current.record, begun[-1])
        begun.append(stage)
        if stage == "score":
            current.store.summaries.clear()
        release_free_memory()
        spinner.update(stage)

    with console.status("") as spinner:
        record = current.all_stages(begin)
    if record.scored and record.scored.outcome == "no model":
        raise NoModelError(f"No model could have scored {day}. {record.scored.reason}")
    show_stage(record, "score")
    show_outcome(pipeline, store, record)


def newest_day(pipeline: Pipeline, store: Store) -> date:
    """Yesterday, as in Airflow; or the last day of a source that ends before it."""
    from nbpipeline.cli.terminal import say
    from nbpipeline.days.inference import resolve
    from nbpipeline.sources.reading import available_days
    from nbpipeline.store import history

    yesterday = pipeline.calendar.last_ended(now())
    if not pipeline.dated:
        return max(yesterday, history.newest_live_day(store) or yesterday)
    days = available_days(resolve(pipeline, store, yesterday)) or ()
    newest = max((day for day in days if day <= yesterday), default=yesterday)
    # Once a pipeline runs nightly, a missing day is a fault and must not pass for a success.
    ran = history.newest_live_day(store)
    if newest == yesterday or (ran and (yesterday - ran).days <= 7):
        return yesterday
    say(f"The source has no rows for {yesterday}. Its newest day is {newest}.", "yellow")
    return newest


def backfill(
    file: File,
    first: First,
    last: Annotated[date, day_option("--to", "The last day, included.")],
    model: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Score every day with this one model.")
    ] = None,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
    airflow: Annotated[bool, typer.Option("--airflow", help="Submit it to Airflow.")] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="The most processes to use. Default: one a core.")
    ] = None,
) -> None:
    """Score past days, each with the model that could have been trained then."""
    from contextlib import closing
    from itertools import groupby

    import pyarrow as pa
    from rich.progress import track

    from nbpipeline.cli.results import show_backfill
    from nbpipeline.cli.terminal import errors, labelled, near, say
    from nbpipeline.lifecycle.backfill import Backfill, days_between
    from nbpipeline.lifecycle.headlines import span
    from nbpipeline.store import history

    pipeline, store = opened(file)
    days = days_between(first, last)
    job = Backfill(pipeline, days, now=now(), version=model, overwrite=overwrite)
    if airflow:
        from nbpipeline.airflow.backfills import submit

        if model:
            raise ConfigError("--model runs in this process only. Drop --airflow or --model.")
        say(submit(pipeline, first, last, overwrite=overwrite, dry_run=dry_run))
        return
    if dry_run:
        plan = job.plan()
        for action, group in groupby(plan, key=plan.__getitem__):
            say(f"{span(list(group))}: would {action}.")
        return
    with errors.status("Reading the source"):
        job.read_ahead()
    quiet = not errors.is_terminal
    with closing(job.replay(jobs or pa.cpu_count())) as replaying:
        replayed = list(track(replaying, pipeline.name, len(days), console=errors, disable=quiet))
    show_backfill(replayed, job.quality(), by_due_day=bool(pipeline.label_due))
    history.bundle(store)
    for note in dict.fromkeys(job.notes):
        labelled("Note", note, "yellow")
    labelled("Scores", near(store.location("scores")))
    if any(day.outcome == "failed" for day in replayed):
        raise typer.Exit(1)
    if all(day.outcome == "no rows" for day in replayed):
        raise ConfigError(f"There are no rows from {first} to {last}. Check the days.")


def restate(
    file: File,
    first: First,
    last: Annotated[date | None, day_option("--to", "The last day; --from by default.")] = None,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Stop using the days that the source has lost.")
    ] = False,
    complete: Annotated[
        bool, typer.Option("--complete", help="Take the days' labels as whole, however few.")
    ] = False,
) -> None:
    """Read late or corrected days again, and list the scores that this makes stale."""
    from itertools import groupby

    from nbpipeline.cli.terminal import labelled, say
    from nbpipeline.days.restating import confirm_labels, restate_days
    from nbpipeline.lifecycle.backfill import days_between
    from nbpipeline.lifecycle.headlines import span
    from nbpipeline.lifecycle.running import start
    from nbpipeline.store import history

    def runs(days: list[date]) -> list[list[date]]:
        adjacent = groupby(enumerate(days), key=lambda item: item[1].toordinal() - item[0])
        return [[day for _, day in group] for _, group in adjacent]

    def spans(days: list[date]) -> str:
        return ", ".join(map(span, runs(days)))

    pipeline, store = opened(file)
    if not pipeline.dated:
        raise ConfigError(f"{file} is a snapshot, which every run reads afresh. Use `run`.")
    days = days_between(first, last or first)
    space = start(pipeline, days[-1], now=now(), backfill=True).space
    changed, missing = map(sorted, restate_days(space, days, drop_missing=drop_missing))
    labelled("Restated", spans(changed) or "Nothing has changed.")
    if complete:
        confirm_labels(space, days)
        labelled("Complete", f"The labels of {span(days)} will be learnt from as they are.")
    if missing:
        kept = "What was stored stays in use, unless you pass --drop-missing."
        labelled("Missing", f"{spans(missing)}: no longer in the source. {kept}", "yellow")
    if stale := history.stale_days(store):
        labelled("Stale", spans(stale), "yellow")
        say("Those scores stay as published. To replace them:")
        for each in runs(stale):
            say(f"nbpipeline backfill {file} --from {each[0]} --to {each[-1]} --overwrite")
