"""Everything about one run for one day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from nbpipeline.config import Pipeline
from nbpipeline.core.results import Drift, TermInfo
from nbpipeline.errors import DataError
from nbpipeline.report import diagnostics, health, trends
from nbpipeline.report.charts import Chart
from nbpipeline.report.waterfall import Waterfall, look_up
from nbpipeline.store import Store, history, models
from nbpipeline.store.records import ColumnTransform, Mode, ModelVersion, Publication, RunRecord

PLOTTED_COLUMNS = 6


@dataclass(frozen=True)
class Question:
    """What the reader asked to see: a row's reasons, and one more column's plots."""

    id: str = ""
    column: str = ""


@dataclass(frozen=True)
class Run:
    """`model` is the run's candidate, or else the model that scored the day."""

    pipeline: Pipeline
    record: RunRecord
    verdict: health.Verdict
    published: Publication | None
    drift: list[Drift]
    model: ModelVersion | None
    curves: list[Chart]
    choices: list[ColumnTransform]
    plots: list[tuple[ColumnTransform, Chart, Chart | None]]
    question: Question
    waterfall: Waterfall | None
    no_such_row: str | None


def run_of(pipeline: Pipeline, day: date, mode: Mode | None, question: Question) -> Run | None:
    """The day's run in that mode if there is one, or else any. None if the day was never run."""
    store = Store.open(pipeline)
    record = (history.run_record(store, day, mode) if mode else None) or health.day_record(
        store, day
    )
    if record is None:
        return None
    published = history.publication(store, day)
    version = (record.fitted and record.fitted.candidate) or (published and published.model)
    model = models.version(store, version) if version else None
    choices = _by_effect(
        record.transformed.choices if record.transformed else (), model.terms if model else ()
    )
    try:
        waterfall = look_up(pipeline, store, question.id, day) if question.id else None
        no_such_row = None
    except DataError as error:
        waterfall, no_such_row = None, str(error)
    return Run(
        pipeline,
        record,
        health.run_verdict(pipeline, store, record),
        published,
        sorted(published.drift if published else (), key=trends.severity, reverse=True),
        model,
        diagnostics.curve_charts(model.quality) if model else [],
        choices,
        _plots(choices, question.column),
        question,
        waterfall,
        no_such_row,
    )


def _by_effect(
    choices: Sequence[ColumnTransform], terms: Sequence[TermInfo]
) -> list[ColumnTransform]:
    effects = {column: term.effect for term in reversed(terms) for column in term.columns}
    return sorted(choices, key=lambda choice: -effects.get(choice.column, 0))


def _plots(
    choices: Sequence[ColumnTransform], first: str
) -> list[tuple[ColumnTransform, Chart, Chart | None]]:
    plots = []
    for choice in sorted(choices, key=lambda choice: choice.column != first):
        if before := diagnostics.probability_plot("Before", choice.before):
            plots.append((choice, before, diagnostics.probability_plot("After", choice.after)))
        if len(plots) == PLOTTED_COLUMNS:
            break
    return plots
