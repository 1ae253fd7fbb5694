"""One pipeline on one day: all that a stage is given."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar, cast

from nbpipeline.config import Pipeline
from nbpipeline.core.results import Result
from nbpipeline.errors import DataError
from nbpipeline.stages.inference import completed
from nbpipeline.store import Store
from nbpipeline.store.records import Fitted, Mode, RunRecord

if TYPE_CHECKING:
    from nbpipeline.core.summary import Summary

R = TypeVar("R", bound=Result)


@dataclass
class Memory:
    """What the days of one backfill need not look up again."""

    steps: dict[str, Result] = field(default_factory=dict)
    # The days whose rows or labels are not to be had, with the fault if there was one.
    absent: dict[tuple[str, date], DataError | None] = field(default_factory=dict)
    fitted: dict[date, Fitted] = field(default_factory=dict)


@dataclass
class Run:
    """`record` holds what the earlier stages returned. `now` only dates ledger entries."""

    given: Pipeline
    store: Store
    record: RunRecord
    now: datetime
    overwrite: bool = False
    restate: bool = False
    # Tells this attempt's shards from those of an earlier one, which may have read older data.
    attempt: str = ""
    # False when only the day's model is wanted.
    scores: bool = True
    # False where no other process will take over, so the window's summaries need not be written.
    hands_over: bool = True
    # The days to label, where they are not the pipeline's window.
    window: list[date] | None = None
    # The version that scores the day.
    version: str | None = None
    # The window's summary before and after balancing, by fingerprint, once this run has them.
    summaries: dict[str, "Summary"] = field(default_factory=dict, init=False)
    memory: Memory = field(default_factory=Memory)

    @cached_property
    def pipeline(self) -> Pipeline:
        return completed(self.given, self.store, self.day)

    @property
    def day(self) -> date:
        return self.record.day

    @property
    def mode(self) -> Mode:
        return self.record.mode

    @property
    def live(self) -> bool:
        return self.mode == "live"

    @property
    def last_mature_day(self) -> date:
        return self.day - timedelta(days=1 + self.given.label_delay)

    def replay(self, day: date, *, scores: bool = True, window: list[date] | None = None) -> Self:
        """A backfill run of another day, sharing this one's store and memory."""
        record = RunRecord(day=day, mode="backfill")
        other = replace(
            self, record=record, scores=scores, window=window, restate=False, version=None
        )
        other.pipeline = self.pipeline
        return other

    def recall(self, day: date, inputs: str, kind: type[R]) -> R | None:
        """The result of an earlier step with the same fingerprint of inputs."""
        path = _step_path(day, inputs, kind)
        if path not in self.memory.steps and (result := self.store.find(path, kind)):
            self.memory.steps[path] = result
        return cast(R | None, self.memory.steps.get(path))

    def step(self, day: date, inputs: str, kind: type[R], work: Callable[[], R]) -> R:
        """Does the work unless it was done before. Its record is committed after its files."""
        if (result := self.recall(day, inputs, kind)) is None:
            result = work()
            self.store.write(_step_path(day, inputs, kind), result)
        return result


def _step_path(day: date, inputs: str, kind: type[Result]) -> str:
    return f"steps/{day}/{kind.__name__.strip('_').lower()}-{inputs}.json"


def needed(result: R | None) -> R:
    """An earlier stage's result."""
    assert result is not None, "Stages run in order."
    return result
