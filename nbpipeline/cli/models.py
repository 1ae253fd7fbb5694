"""The commands that list, change, export and prune models."""

import getpass
import json
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nbpipeline.cli.arguments import DryRun, File, day_option, now, opened, write_text
from nbpipeline.errors import ConfigError, NoModelError

if TYPE_CHECKING:
    from nbpipeline.scoring.scorer import Scorer


def models(
    file: File,
    as_json: Annotated[bool, typer.Option("--json", help="Print lineage as JSON.")] = False,
    on: Annotated[date | None, day_option("--on", "Only the model that was live then.")] = None,
) -> None:
    """List the model versions, and the ledger of which was live when."""
    from nbpipeline.cli.terminal import figure, say, table
    from nbpipeline.lifecycle.headlines import span
    from nbpipeline.store import ledger
    from nbpipeline.store import models as stored

    _, store = opened(file)
    names, entries = stored.versions(store), ledger.entries(store)
    if on:
        if not (then := ledger.live_on(store, on)):
            raise NoModelError(f"No model was live on {on}.")
        names = [then]
    versions = [stored.version(store, name) for name in names]
    past = {
        "promote": "retired",
        "reject": "rejected",
        "rollback": "rolled back",
        "lift": "retired",
    }
    status = {entry.version: past[entry.action] for entry in entries}
    if entries and (live := entries[-1].live):
        status[live] = "live, held" if entries[-1].hold else "live"
    if as_json:
        bulky = {"quality": {"curves"}, "dependence": True, "unlearnt": True}
        listed = [
            {
                **version.model_dump(mode="json", exclude=bulky),  # type: ignore[arg-type]
                "status": status.get(version.version, "never live"),
                "live": version.version == (entries[-1].live if entries else None),
                "ledger": [
                    e.model_dump(mode="json") for e in entries if e.version == version.version
                ],
            }
            for version in versions
        ]
        print(json.dumps(listed, indent=2, ensure_ascii=False))
        return
    if not versions:
        say("No model has been trained yet. Run the pipeline.")
        return
    table(
        ("Version", "Status", "Learnt from", "Rows", "ROC AUC", "Log loss"),
        [
            (
                version.version,
                status.get(version.version, "never live"),
                span(list(version.learnt)),
                f"{sum(version.class_rows.values()):,.0f}",
                figure(version.quality.auc),
                figure(version.quality.log_loss),
            )
            for version in versions
        ],
    )
    if entries and not on:
        say("\nThe ledger's newest entries", "bold")
        table(
            ("From day", "Action", "Version", "Why"),
            [(entry.day, entry.action, entry.version, entry.reason) for entry in entries[-10:]],
        )


def promote(
    file: File, version: Annotated[str, typer.Argument(help="As `models` lists it.")]
) -> None:
    """Put a model version live."""
    from nbpipeline.cli.terminal import say
    from nbpipeline.lifecycle import promotion
    from nbpipeline.store import models as stored

    pipeline, store = opened(file)
    chosen = promotion.require_usable(store, stored.known(store, version))
    day = promotion.next_day(pipeline, store, now())
    promotion.promote(store, version, day=day, now=now(), by=getpass.getuser())
    say(f"{version} is live from {day}.")
    if chosen.objection:
        say(f"The gate would have rejected it. {chosen.objection}", "yellow")


def rollback(
    file: File,
    lift: Annotated[bool, typer.Option("--lift", help="Let new models go live again.")] = False,
) -> None:
    """Return to the model that was live before, and hold it."""
    from nbpipeline.cli.terminal import say
    from nbpipeline.lifecycle import promotion

    pipeline, store = opened(file)
    day, user = promotion.next_day(pipeline, store, now()), getpass.getuser()
    if lift:
        promotion.lift(store, day=day, now=now(), by=user)
        say("The hold is lifted. The next candidate that passes the gate goes live.")
        return
    version = promotion.roll_back(store, day=day, now=now(), by=user)
    say(f"{version} is live from {day}, and stays until: nbpipeline rollback {file} --lift")


def export(
    file: File,
    sql: Annotated[
        str | None, typer.Option(metavar="DIALECT", help="As one SELECT, for duckdb or postgres.")
    ] = None,
    model: Annotated[
        bool, typer.Option("--model", help="As a JSON file for `nbpipeline.load`.")
    ] = False,
    scorecard: Annotated[
        bool,
        typer.Option("--scorecard", help="A scorecard's bins and points, as .csv or .parquet."),
    ] = False,
    table: Annotated[
        str | None, typer.Option(help="The table that --sql scores; the name by default.")
    ] = None,
    out: Annotated[Path | None, typer.Option("-o", "--out", help="Write it to a file.")] = None,
) -> None:
    """Export the live model, to score without the pipeline."""
    from nbpipeline.cli.terminal import errors, plain
    from nbpipeline.delivery.sql import export_sql
    from nbpipeline.lifecycle.on_demand import live_version
    from nbpipeline.serving.exported import ExportedModel
    from nbpipeline.serving.stored import served_version

    if bool(sql) + model + scorecard != 1:
        raise ConfigError("Give one of --model, --scorecard and --sql DIALECT.")
    pipeline, store = opened(file, out)
    served = served_version(pipeline, store, live_version(pipeline, store))
    if scorecard:
        return _export_scorecard(served.scorer, out)
    if sql:
        text = export_sql(served.scorer.model, served.scorer.pipeline, sql, table or pipeline.name)
    else:
        exported = ExportedModel.of(served)
        text = exported.text()
        for check in exported.skipped_checks:
            left_out = f"{check} needs Great Expectations, so the exported model does not check it."
            errors.print(plain(left_out, "yellow"), soft_wrap=True)
    return write_text(out, text) if out else print(text)


def _export_scorecard(scorer: Scorer, out: Path | None) -> None:
    from nbpipeline.delivery.files import write_table

    if not (card := scorer.model.scorecard):
        raise ConfigError(
            f"The live model, {scorer.version}, is not a scorecard. Set model.method to scorecard "
            "and run the pipeline. If the gate keeps this model, promote the new one."
        )
    if out is None:
        raise ConfigError("Name a .csv or .parquet file for the scorecard with -o.")
    write_table([card.table()], out)


def prune(
    file: File,
    rows: Annotated[
        bool, typer.Option("--rows", help="Also remove old input rows, which `explain` needs.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Remove what is older than `retention` and no longer needed."""
    from rich.filesize import decimal

    from nbpipeline.cli.terminal import say
    from nbpipeline.lifecycle import retention
    from nbpipeline.report.wording import counted

    pipeline, store = opened(file)
    pruning = retention.plan(pipeline, store, rows=rows)
    if not dry_run:
        pruning.carry_out(store, now())
    if not pruning.paths:
        say("Nothing is both past the retention and unneeded.")
        return
    files = f"{counted(len(pruning.paths), 'file')} ({decimal(pruning.size)})"
    say(f"{'Would remove' if dry_run else 'Removed'} {files} from before {pruning.before}.")
