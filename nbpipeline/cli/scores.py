"""The commands that hand over scores and explain them."""

import math
from datetime import date
from functools import partial
from itertools import chain
from typing import Annotated, Literal

import typer

from nbpipeline.cli.arguments import File, Out, day_option, now, opened, write_text
from nbpipeline.errors import ConfigError, DataError


def score(
    file: File,
    data: Annotated[str, typer.Argument(help="Any table with the model's columns.")],
    out: Out,
) -> None:
    """Score any table with the live model, into .parquet or .csv."""
    from nbpipeline.cli.results import show_oddities
    from nbpipeline.cli.terminal import labelled, say
    from nbpipeline.core.model import sum_odd_values
    from nbpipeline.days.outside import history_from_store
    from nbpipeline.days.workspace import Workspace
    from nbpipeline.delivery.files import write_table
    from nbpipeline.lifecycle.headlines import account_line
    from nbpipeline.lifecycle.on_demand import live_scorer
    from nbpipeline.scoring.tables import TableScoring
    from nbpipeline.sources.files import File as SourceFile
    from nbpipeline.sources.files import would_find
    from nbpipeline.sources.reading import read_table

    if would_find(data, out):
        raise ConfigError(
            f"The scores would be written into {data} itself. Name another file with -o."
        )
    quarantine = out.with_name(f"{out.stem}.quarantine.csv")
    pipeline, store = opened(file, out)
    scorer = live_scorer(pipeline, store)
    history = partial(history_from_store, Workspace(pipeline, scorer.pipeline, store))
    footers: dict[SourceFile, int] = {}
    batches = partial(read_table, scorer.pipeline, data, history, footers)
    scoring = TableScoring(scorer, batches, data)
    try:
        write_table(scoring.scores(), out)
        say(account_line(scoring.account.model_copy(update={"footer": sum(footers.values())})))
    finally:
        if scoring.rejected:
            write_table(scoring.rejected, quarantine)
            labelled("Bad rows", str(quarantine), "yellow")
    show_oddities(sum_odd_values(scoring.odd_values))
    labelled("Scores", str(out))


def scores(
    file: File,
    out: Out,
    first: Annotated[date | None, day_option("--from", "The first day.")] = None,
    last: Annotated[date | None, day_option("--to", "The last day, included.")] = None,
) -> None:
    """Export published scores to .parquet or .csv."""
    from nbpipeline.cli.terminal import say
    from nbpipeline.delivery.files import write_table
    from nbpipeline.lifecycle.headlines import span
    from nbpipeline.store import history
    from nbpipeline.store.tables import common_schema, published_schema, published_scores

    _, store = opened(file, out)
    published = [one for one in history.publications(store, first) if one.day <= (last or one.day)]
    if not published:
        days = history.published_days(store)
        hint = f"There are scores for {span(days)}." if days else "Run the pipeline first."
        raise DataError(f"No scores are published{' for those days' if days else ''}. {hint}")
    # Days may differ in their carried columns, so an empty first batch names them all.
    header = common_schema(published_schema(store, one) for one in published).empty_table()
    batches = (batch for one in published for batch in published_scores(store, one))
    rows = write_table(chain([header], batches), out)
    say(f"Wrote {rows:,} scores of {span([one.day for one in published])} to {out}.")


def explain(
    file: File,
    id: Annotated[str, typer.Option(help="The row's id, or its number where there are no ids.")],
    day: Annotated[date | None, day_option("--day", "The newest that has it by default.")] = None,
    base: Annotated[Literal["e", "10"], typer.Option(help="The base of the logarithms.")] = "e",
) -> None:
    """Show the terms that add up to one row's score."""
    from nbpipeline.cli.terminal import say, table
    from nbpipeline.days.lookup import scored_row

    row = scored_row(*opened(file), id, day)
    explanation = row.model.explain(row.features)
    lines = [
        ("Before any evidence", explanation.prior[0]),
        *row.model.steps(row.features),
        ("Total", explanation.log_odds[0]),
    ]
    unit = math.log(10) if base == "10" else 1
    say(f"{row.id} on {row.day}, by {row.version}", "bold")
    say(
        f"The probability of {explanation.labels[0]!r} is {row.score['probability']:.2%}, "
        f"and the prediction is {row.score['prediction']!r}.\n"
    )
    table(
        ("", "Log odds" if base == "e" else "Log10 odds", "Odds"),
        [(words, f"{pull / unit:+.6f}", _factor(pull)) for words, pull in lines],
    )


def _factor(log_odds: float) -> str:
    size = "over a million" if abs(log_odds) > math.log(1e6) else f"{math.exp(abs(log_odds)):,.2f}"
    return f"{'×' if log_odds >= 0 else '÷'}{size}"


def report(file: File, out: Out) -> None:
    """Write the model document as one HTML file, which prints whole."""
    import mimetypes

    from nbpipeline.cli.terminal import say
    from nbpipeline.report.standalone import render

    pipeline, _ = opened(file, out)
    if mimetypes.guess_file_type(out)[0] not in (None, "text/html"):
        raise ConfigError(
            f"The report is HTML, so {out.name} would not open. Write {out.stem}.html; for a PDF, "
            "print that from a browser."
        )
    write_text(out, render(pipeline, now()))
    say(f"Wrote {out}.")
