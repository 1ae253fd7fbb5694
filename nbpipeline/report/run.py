"""Everything about one run for one day."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from nbpipeline.config import Pipeline
from nbpipeline.errors import DataError
from nbpipeline.report import health
from nbpipeline.report.model import ModelView
from nbpipeline.report.segments import SegmentTable, segment_tables
from nbpipeline.store import Store, history, models
from nbpipeline.store.records import Attempt, DayQuality, Mode, Publication, RunRecord

if TYPE_CHECKING:
    from nbpipeline.report.lookup import RowStory


@dataclass(frozen=True)
class Question:
    """What the reader asked to see: a row, one more column, a class, and the run's candidate."""

    id: str = ""
    column: str = ""
    label: str = ""
    candidate: bool = False


@dataclass(frozen=True)
class RunPage:
    """`model` scored the day. `candidate` is the model that the run trained, if that is another."""

    pipeline: Pipeline
    record: RunRecord
    # Whether the run's record is gone, and a blank one stands in for it.
    pruned: bool
    attempt: Attempt | None
    verdict: health.Health
    published: Publication | None
    measured: DayQuality | None
    model: ModelView | None
    candidate: ModelView | None
    question: Question
    story: RowStory | None
    no_such_row: str | None

    @property
    def segments(self) -> list[SegmentTable]:
        measured = [self.measured] if self.measured and not self.measured.in_sample else []
        return segment_tables([self.published], measured) if self.published else []


def run_of(pipeline: Pipeline, day: date, mode: Mode | None, question: Question) -> RunPage | None:
    """The day's run in that mode if there is one, or else any. None if the day was never run."""
    store = Store.open(pipeline)
    record = (mode and history.run_record(store, day, mode)) or health.day_record(store, day)
    published, pruned = history.publication(store, day), record is None
    if record is None:
        if published is None:
            return None
        record = RunRecord(day=day, mode=published.mode)
    scorer = published.model if published else None
    trained = record.fitted.candidate if record.fitted else None
    story, no_such_row = None, None
    if question.id:
        from nbpipeline.report.lookup import look_up

        try:
            story = look_up(pipeline, store, question.id, day)
        except DataError as error:
            no_such_row = str(error)
    return RunPage(
        pipeline,
        record,
        pruned,
        store.find(history.attempt_path(day, record.mode), Attempt),
        health.run_verdict(pipeline, store, record),
        published,
        store.find(history.quality_path(day), DayQuality),
        ModelView(store, models.version(store, scorer), published) if scorer else None,
        ModelView(store, models.version(store, trained)) if trained and trained != scorer else None,
        question,
        story,
        no_such_row,
    )
