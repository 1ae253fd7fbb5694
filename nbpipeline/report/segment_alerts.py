"""The alerts about segments, costs and carried columns."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta

from nbpipeline.config import Pipeline
from nbpipeline.core.diagnostics.segments.counts import pooled
from nbpipeline.core.diagnostics.segments.failures import GroupFailure, group_failures, id_repeats
from nbpipeline.core.results import GroupOutcome
from nbpipeline.report import wording
from nbpipeline.report.decline import INDEPENDENT_DAYS
from nbpipeline.store import Store, models
from nbpipeline.store.records import Alert, DayQuality, Publication

# The chance that a night on which all segments are sound has an alert.
FALSE_ALARM = 0.001
# The newest labelled day finds a collapse at once, and the newest week one in a small group.
WEEK = timedelta(days=7)
# The days of this span show how much each group ordinarily swings.
USUAL = timedelta(weeks=9)
NAMED_GROUPS = 3


def doubts(
    pipeline: Pipeline, store: Store, published: Publication, qualities: Collection[DayQuality]
) -> list[Alert]:
    """`qualities` are of days that their model had not learnt, oldest first."""
    found = (
        _absent_columns(published) or _unknown_costs(pipeline, published),
        _failing_segments(pipeline, store, published.day, qualities),
    )
    return [alert for alert in found if alert]


def _absent_columns(published: Publication) -> Alert | None:
    if not published.absent_extras:
        return None
    return Alert(
        kind="missing column",
        message=f"The source did not have {', '.join(published.absent_extras)} for this day, so "
        "that is missing in every row. Check the spelling, or restore it and restate the day.",
    )


def _unknown_costs(pipeline: Pipeline, published: Publication) -> Alert | None:
    if published.unknown_costs <= pipeline.checks.allowed(published.rows):
        return None
    return Alert(
        kind="missing column",
        message=f"{wording.count(published.unknown_costs)} of "
        f"{wording.counted(published.rows, 'row')} have no cost, so their probability alone "
        "decided. Check the source, or give decision.costs a default, as in coalesce(amount, 50).",
    )


def _failing_segments(
    pipeline: Pipeline, store: Store, day: date, qualities: Collection[DayQuality]
) -> Alert | None:
    if not pipeline.segments:
        return None
    matured = pipeline.calendar.last_mature(day)
    known = [one for one in qualities if matured - USUAL < one.day <= matured and one.segments]
    days = [one for one in known if one.day > matured - WEEK]
    # A snapshot's days hold the same rows, so there is nothing to gain from pooling them.
    spans = [days, days[-1:]] if pipeline.dated and len(days) > 1 else [days[-1:]]
    for span in spans if days else ():
        chance = FALSE_ALARM / (len(spans) * len(pipeline.segments))
        if failures := _failures(store, pipeline.segments, span, known[: -len(span)], chance):
            return Alert(kind="failing segment", message=_message(failures, span))
    return None


def _failures(
    store: Store,
    columns: Sequence[str],
    days: Sequence[DayQuality],
    earlier: Sequence[DayQuality],
    chance: float,
) -> list[tuple[str, GroupFailure]]:
    """Each failing group's clearest failure, with its column, the clearest of all first."""
    calibrated = all(models.version(store, model).calibrated for model in {d.model for d in days})
    repeats = id_repeats([day.sampled_ids for day in days])
    found = {}
    for column in columns:
        groups = pooled((day.segments.get(column, ()) for day in days), GroupOutcome.total)
        failures = group_failures(
            groups,
            chance,
            calibrated=calibrated,
            repeats=repeats,
            earlier=[day.segments.get(column, ()) for day in earlier],
            independent_days=max(1, len(days) * INDEPENDENT_DAYS / 7),
        )
        for failure in sorted(failures, key=lambda failure: failure.z):
            found[column, failure.name] = column, failure
    return sorted(found.values(), key=lambda pair: -pair[1].z)


def _message(failures: Sequence[tuple[str, GroupFailure]], days: Sequence[DayQuality]) -> str:
    last = wording.day(days[-1].day)
    when = last if len(days) == 1 else f"the {len(days)} labelled days to {last}"
    sentences = [f"On {when}, the scores did not hold for all segments."]
    for column, failure in failures[:NAMED_GROUPS]:
        written = wording.decimal if failure.measure == "AUC" else wording.percent
        sentences.append(
            f"Where {column} is {failure.name} ({wording.counted(failure.rows, 'row')}), the "
            f"{'AUC' if failure.measure == 'AUC' else 'actual rate'} was "
            f"{written(failure.actual)}, and the scores promised {written(failure.promised)}."
        )
    if rest := len(failures[NAMED_GROUPS:]):
        sentences.append(f"{wording.counted(rest, 'more group')} failed too.")
    sentences.append("Check those rows' columns and labels. If they are right, add a feature.")
    return " ".join(sentences)
