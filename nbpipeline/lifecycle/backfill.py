"""Replaying past days in one process."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError, DataError, NoRowsError
from nbpipeline.lifecycle.days import run_day, start, with_repairs
from nbpipeline.stages import ingest, validate
from nbpipeline.stages.assessment import assess
from nbpipeline.stages.readings import Reading
from nbpipeline.stages.run import needed
from nbpipeline.store import history, models
from nbpipeline.store.records import DayQuality

LONGEST = 36_500


@dataclass(frozen=True)
class Replayed:
    day: date
    outcome: Literal["published", "unchanged", "kept", "no model", "no rows", "failed"]
    reason: str


def days_between(first: date, last: date) -> list[date]:
    if last < first:
        raise ConfigError(f"--from {first} is after --to {last}. Swap them.")
    if (last - first).days >= LONGEST:
        raise ConfigError(f"{first} to {last} is over {LONGEST:,} days. Check the years.")
    return [first + timedelta(days=n) for n in range((last - first).days + 1)]


class Backfill:
    """Each day is replayed as an Airflow backfill would replay it, but the source is read once."""

    def __init__(
        self,
        pipeline: Pipeline,
        days: list[date],
        *,
        now: datetime,
        version: str | None = None,
        overwrite: bool = False,
    ) -> None:
        self.days = days
        self._run = start(pipeline, max(days), now=now, backfill=True, overwrite=overwrite)
        self._run.hands_over = False
        self.store = self._run.store
        self._version = version and models.known(self.store, version)
        self._last_mature_day = pipeline.day_of(now) - timedelta(days=1 + pipeline.label_delay)

    def plan(self) -> dict[date, str]:
        """What would happen to each day. It reads no data and writes nothing."""
        modes = {one.day: one.mode for one in history.publications(self.store, min(self.days))}
        live = (
            "replace the live run's scores" if self._run.overwrite else "keep the live run's scores"
        )
        actions = {None: "score", "backfill": "score again if anything changed", "live": live}
        return {day: actions[modes.get(day)] for day in self.days}

    def read_ahead(self) -> None:
        """Stores every day that the replay will want, with one pass for rows and one for labels."""
        if not self._run.pipeline.dated:
            return
        wanted = {day for day in self.days if day <= self._last_mature_day}
        if not self._version:
            window = ingest.window_days(self._run.replay(min(self.days)))
            first = min([*window, *self.days])
            count = (self._run.last_mature_day - first).days + 1
            wanted |= {first + timedelta(days=n) for n in range(count)}
        joined_by_id = wanted if self._run.pipeline.id else set()
        ingest.catch_up(Reading.of_rows(self._run), sorted({*self.days, *joined_by_id}))
        ingest.ingest(self._run.replay(self._run.day, scores=False, window=sorted(wanted)))

    def replay(self) -> Iterator[Replayed]:
        return map(self._replay, self.days)

    def quality(self) -> list[DayQuality]:
        """How the scores did, on those of the days whose labels are mature by now."""
        return with_repairs(self._run, lambda _: self._quality())

    def _quality(self) -> list[DayQuality]:
        if not self._run.pipeline.dated:
            return [one for one in history.qualities(self.store) if one.day in self.days]
        mature = sorted(day for day in self.days if day <= self._last_mature_day)
        run = self._run.replay(self._run.day, scores=False, window=mature)
        run.record = run.record.model_copy(update={"ingested": ingest.ingest(run)})
        assessed = (assess(run, day) for day in validate.validate(run).window)
        return [quality for quality in assessed if quality]

    def _replay(self, day: date) -> Replayed:
        before = history.publication(self.store, day)
        delivered = self.store.files.size(history.scores_path(day))
        if before and before.mode == "live" and delivered and not self._run.overwrite:
            return Replayed(day, "kept", "A live run published them; --overwrite replaces them.")
        run = self._run.replay(day, window=[] if self._version else None)
        run.version = self._version
        try:
            scored = needed(run_day(run).scored)
        except NoRowsError as error:
            return Replayed(day, "no rows", str(error))
        except DataError as error:
            return Replayed(day, "failed", str(error))
        if scored.outcome != "no model" and history.publication(self.store, day) == before:
            return Replayed(day, "unchanged", "The same scores were already published.")
        return Replayed(day, scored.outcome, scored.reason)
