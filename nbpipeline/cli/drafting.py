"""The command that drafts a pipeline file."""

from typing import Annotated, Literal

import typer
from typer import Option

from nbpipeline.cli.arguments import Out, write_text
from nbpipeline.errors import ConfigError


def init(
    context: typer.Context,
    data: Annotated[str, typer.Argument(help="A file, glob, folder or URL.")],
    out: Out,
    target: Annotated[
        str | None,
        Option(help="What to predict: a column, its place (first, last, 3) or a SQL condition."),
    ] = None,
    id: Annotated[str | None, Option(help="The column that names each row.")] = None,
    time: Annotated[
        str | None, Option(help="What dates each row: a column, YEAR,MONTH,DAY columns or SQL.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(help="A key, such as the customer, to draft history for; repeatable."),
    ] = None,
    lapse: Annotated[
        str | None, Option(help="DATA is events: predict that a key has none for so long, as 30d.")
    ] = None,
    label_delay: Annotated[
        str | None, Option(help="How long until a label is final, as 7d.")
    ] = None,
    label_due: Annotated[str | None, Option(help="The column that says when it is final.")] = None,
    positive: Annotated[str | None, Option(help="The target's value of interest.")] = None,
    classes: Annotated[list[str] | None, Option("--class", help="A class; repeatable.")] = None,
    timezone: Annotated[str | None, Option(help="Where days begin, as Europe/Paris.")] = None,
    force: Annotated[bool, Option("--force", help="Replace an existing file.")] = False,
    separator: Annotated[str | None, Option(help="One character, tab or space.")] = None,
    encoding: Annotated[str | None, Option(help="Such as windows-1252 or gbk.")] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None,
    dates: Annotated[
        str | None, Option(help="day-first, month-first or a format, as %d%m%Y.")
    ] = None,
    header: Annotated[bool | None, Option(help="Whether a row names the columns.")] = None,
    skip: Annotated[int | None, Option(help="Lines to pass over at the top.")] = None,
    missing: Annotated[list[str] | None, Option(help="A word for no value; repeatable.")] = None,
    types: Annotated[list[str] | None, Option("--type", help="As zip=text; repeatable.")] = None,
) -> None:
    """Draft a pipeline file from your data.

    The options from --separator on are needed only where a message asks for one.
    """
    from nbpipeline.cli.terminal import say
    from nbpipeline.sources.drafting.draft import draft, given_pipeline, only_time_column
    from nbpipeline.sources.drafting.history_draft import DraftWithHistory, draft_lapse
    from nbpipeline.sources.files import would_find

    if would_find(data, out):
        raise ConfigError(f"{out} is the data itself. Name the pipeline file with -o.")
    if out.exists() and not force:
        raise ConfigError(f"{out} exists already. Name another file, or pass --force.")
    # Every other option has the name of the key that it sets.
    keys = {key: value for key, value in context.params.items() if value != () and key != "force"}
    for key in ("data", "out", "target", "by", "lapse"):
        keys.pop(key, None)
    keys["types"] = dict(each.rpartition("=")[::2] for each in types or ())
    if bool(target) == bool(lapse):
        raise ConfigError("Say what to predict: --target, or for events --lapse, but not both.")
    if (by or label_delay or label_due) and not (time or "{day" in data):
        keys["time"] = only_time_column(data, out, keys)
    if lapse:
        text = draft_lapse(data, lapse, by or (), out=out, **keys)
    elif by:
        text = DraftWithHistory(given_pipeline(data, target or "", out, keys), by).text()
    else:
        text = draft(data, target or "", out=out, **keys)
    write_text(out, text)
    say(text)
    say(f"Wrote {out}. Check it, then: nbpipeline run {out}", "bold")
