"""What a run or a backfill ends with."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING, Any

from nbpipeline.cli.terminal import figure, labelled, near, say, table
from nbpipeline.config import Pipeline
from nbpipeline.core.results import Quality
from nbpipeline.lifecycle.headlines import by_class, headline, span
from nbpipeline.lifecycle.running import STAGES
from nbpipeline.report.health import run_verdict
from nbpipeline.store import Store, history, models
from nbpipeline.store.records import DayQuality, ModelVersion, RunRecord, Stage

if TYPE_CHECKING:
    from nbpipeline.lifecycle.backfill import Replayed

TERMS_SHOWN = 8


def show_run(pipeline: Pipeline, day: date) -> None:
    """A finished live run, from the store."""
    store = Store.open(pipeline)
    record = history.run_record(store, day, "live")
    assert record
    say(f"\n{pipeline.name}, {day}", "bold")
    for stage in STAGES:
        show_stage(record, stage)
    show_outcome(pipeline, store, record)


def show_stage(record: RunRecord, stage: Stage) -> None:
    for index, line in enumerate(headline(record, stage)):
        labelled("" if index else stage, line)


def show_outcome(pipeline: Pipeline, store: Store, record: RunRecord) -> None:
    if not (record.scored and record.scored.model):
        return
    version = models.version(store, record.scored.model)
    # An older model's own test says nothing about the snapshot that it has just scored.
    own = store.find(history.quality_path(record.day), DayQuality)
    _show_quality(own.quality if own and own.held_out else version.quality)
    _show_terms(version)
    published = history.publication(store, record.day)
    assert published
    say()
    labelled("Predicted", by_class(published.predictions, ","))
    show_oddities(published.oddities)
    for alert in run_verdict(pipeline, store, record).alerts:
        labelled("Alert", f"{alert.kind.capitalize()}: {alert.message}", "yellow")
    if record.validated and record.validated.quarantine:
        labelled("Bad rows", near(store.location(record.validated.quarantine)))
    labelled("Scores", near(store.location(history.scores_path(record.day))))


def _show_quality(quality: Quality) -> None:
    say(f"\nOn {quality.rows:,.0f} held-out rows", "bold")
    rows = [
        ("ROC AUC", figure(quality.auc), "0.500"),
        ("Average precision", figure(quality.average_precision), figure(quality.actual_rate)),
        ("Log loss", figure(quality.log_loss), figure(quality.base_log_loss)),
    ]
    table(("", "Model", "Base rate"), [row for row in rows if "-" not in row[1:]])


def _show_terms(version: ModelVersion) -> None:
    terms = [term for term in version.terms if term.effect > 0][:TERMS_SHOWN]
    say("\nColumns that matter", "bold")
    table(
        ("", "Mean pull on the log odds", ""),
        [
            (term.name, f"{term.effect:.2f}", "█" * round(20 * term.effect / terms[0].effect))
            for term in terms
        ],
    )
    for term in terms:
        if term.note:
            say(f"{term.name}: {term.note}", "dim")


def show_backfill(
    replayed: Sequence[Replayed], qualities: Sequence[DayQuality], *, by_due_day: bool
) -> None:
    outcomes = Counter(day.outcome for day in replayed)
    labelled("Days", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items()))
    for outcome, group in groupby(replayed, key=lambda day: day.outcome):
        if outcome not in ("published", "unchanged"):
            days = list(group)
            labelled(outcome, f"{span([day.day for day in days])}: {days[-1].reason}", "yellow")
    if not qualities:
        say("No scored day has mature labels yet, so there is no quality to show.")
        return
    period = (
        "%Y-%m-%d" if len(qualities) <= 21 else "%G week %V" if len(qualities) <= 92 else "%Y-%m"
    )
    periods = groupby(qualities, key=lambda one: one.day.strftime(period))
    rows = [_period(name, [one.quality for one in group]) for name, group in periods]
    say("\nQuality against the labels (means of the days, weighted by their rows)", "bold")
    table(
        ("", "Rows", "ROC AUC", "Avg prec.", "Log loss", "Base loss", "Predicted", "Actual"),
        [*rows, _period("All", [one.quality for one in qualities])],
    )
    if by_due_day:
        say("A row counts on the day that it fell due. Those due after --to are not shown.")
    if seen := sum(one.in_sample for one in qualities):
        say(f"The model learnt from {seen:,} of these days, so their figures flatter it.", "yellow")


def _period(name: str, days: Sequence[Quality]) -> list[str]:
    def mean(measure: str) -> float | None:
        known = [day for day in days if getattr(day, measure) is not None]
        total: float = sum(getattr(day, measure) * day.rows for day in known)
        return total / sum(day.rows for day in known) if known else None

    return [
        name,
        f"{sum(day.rows for day in days):,.0f}",
        *(figure(mean(measure)) for measure in ("auc", "average_precision")),
        *(figure(mean(measure)) for measure in ("log_loss", "base_log_loss")),
        *(figure(mean(measure), ".1%") for measure in ("predicted_rate", "actual_rate")),
    ]


def show_oddities(oddities: Mapping[str, Mapping[Any, int]]) -> None:
    """The values that were scored although the model has not met their like."""
    counts = [
        (count, f"{count:,} {kind} in {column}")
        for column, kinds in oddities.items()
        for kind, count in kinds.items()
        if kind != "missing"
    ]
    if counts:
        listed = [words for _, words in sorted(counts, reverse=True)]
        labelled("New values", ", ".join(listed[:5] + ["..."] * (len(listed) > 5)))
