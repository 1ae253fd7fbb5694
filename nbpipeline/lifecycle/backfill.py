"""Replaying past days, on as many cores as there is work for."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from math import inf
from typing import Literal

from nbpipeline.config import Pipeline
from nbpipeline.config.calendar import days_from
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.days.due import row_days_of
from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import Intake
from nbpipeline.days.labelled import LabelledDay
from nbpipeline.days.quality import assess
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import ConfigError, DataError, NoModelError, NoRowsError, PipelineError
from nbpipeline.lifecycle.running import start
from nbpipeline.lifecycle.workers import workers
from nbpipeline.stages.validate import validate
from nbpipeline.store import Store, history, models
from nbpipeline.store.records import DayQuality, Ingested, Revision

LONGEST = 36_500
# A worker takes seconds to start, so it is worth having only for this many days.
_DAYS_A_WORKER = 16
# Neighbouring days share most of their window, so a worker takes several in a row.
_DAYS_A_TASK = 8
# A larger day keeps the cores busy by itself, and several at once would need too much memory.
_MOST_ROWS_A_DAY = 250_000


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
    return days_from(first, last)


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
        store: Store | None = None,
    ) -> None:
        self.days = days
        # What reading the source has met that bears on the figures, such as labels that were slow.
        self.notes: list[str] = []
        self._again = partial(
            Backfill, pipeline, days, now=now, version=version, overwrite=overwrite
        )
        self._ahead = Ingested(rows={}, labels={})
        self._run = start(
            pipeline, max(days), now=now, backfill=True, overwrite=overwrite, store=store
        )
        self.store = self._run.store
        self._request = replace(
            self._run.request,
            version=version and models.known(self.store, version),
            keeps_intermediates=False,
        )
        calendar = pipeline.calendar
        # The days whose labels are final by now, and against which the scores can be judged.
        self._mature = [
            day for day in days if day <= calendar.last_mature(calendar.last_ended(now))
        ]

    @property
    def space(self) -> Workspace:
        return self._run.space

    def plan(self) -> dict[date, str]:
        """What would happen to each day. It reads no data and writes nothing."""
        modes = {one.day: one.mode for one in history.publications(self.store, min(self.days))}
        live = f"{'replace' if self._request.overwrite else 'keep'} the live run's scores"
        actions = {None: "score", "backfill": "score again if anything changed", "live": live}
        return {day: actions[modes.get(day)] for day in self.days}

    def read_ahead(self) -> None:
        """Stores every day that the replay will want, with one pass for rows and one for labels."""
        space, last = self._run.space, self._request.day
        if not space.pipeline.dated:
            return
        labelled = set(self._mature)
        if not self._request.version:
            first = min([*space.window(min(self.days)), *self.days])
            labelled.update(days_from(first, space.pipeline.calendar.last_mature(last)))
        self._ahead = self._read(sorted(labelled), self.days)

    def replay(self, jobs: int = 1) -> Generator[Replayed]:
        """Up to `jobs` processes share the days. No day's scores depend on which one does it."""
        days = self.store.read_many(list(self._ahead.rows.values()), Revision)
        count = min(jobs, len(self.days) // _DAYS_A_WORKER)
        if count < 2 or max((day.read for day in days), default=inf) > _MOST_ROWS_A_DAY:
            yield from map(self._replay, self.days)
            return
        labelled = [] if self._request.version else list(self._ahead.labels)
        with workers(count, partial(_prepare, self._again, self.space.absent)) as pool:
            # Every window needs these summaries, so they are made first, and each only once.
            list(pool.map(_summarise, labelled, chunksize=_DAYS_A_TASK))
            yield from pool.map(_replay, self.days, chunksize=_DAYS_A_TASK)

    def quality(self) -> list[DayQuality]:
        """How the scores did, on those of the days whose labels are mature by now."""
        return self._run.with_repairs(lambda _: self._quality())

    def mature_days(self) -> Ingested:
        """The rows and the newest labels of those days whose labels are final by now."""
        return self._read(self._mature, [])

    def outcomes(self) -> Ingested:
        """As `mature_days`, but with `label_due` for the days on which these days' rows fall due.

        Due days after the source's last are left out, as it may show only their early outcomes.
        """
        space, calendar = self.space, self.space.pipeline.calendar
        if not space.pipeline.label_due:
            return self.mature_days()
        final = calendar.last_mature(calendar.last_ended(self._request.now))
        later, scored = days_from(min(self.days), final), set(self.days)
        found = self._read([day for day in later if scored & {*row_days_of(space, day)}], [])
        newest = max(space.rows.with_data(space.rows.paths), default=date.min)
        labels = {day: path for day, path in found.labels.items() if day <= newest}
        return found.model_copy(update={"labels": labels})

    def model_for(self, day: date) -> str:
        """Trains the model that a replay of the day would score with, and publishes nothing."""
        run = self._run.replay(replace(self._request, day=day))
        run.stage("validate")
        if not (version := run.scoring_version()):
            raise NoModelError(run.candidate_of(day).reason)
        return version

    def _read(self, labelled: list[date], scored: list[date]) -> Ingested:
        space, last = self._run.space, self._request.day
        intake = Intake(Feed.of_rows(space, last), Feed.of_labels(space, last), scored, labelled)
        intake.store_events(live=False)
        ingested = Ingested(rows=intake.store_rows(), labels=intake.store_labels())
        self.notes += intake.notes
        return ingested

    def _quality(self) -> list[DayQuality]:
        space = self._run.space
        if not space.pipeline.dated:
            return [one for one in history.qualities(self.store) if one.day in self.days]
        ingested = self.mature_days()
        window = validate(space, replace(self._request, scores=False), ingested).window
        return [quality for day in window if (quality := assess(space, ingested, day))]

    def _summarise(self, day: date) -> None:
        space = self.space
        ingested = Ingested(rows=space.rows.with_data([day]), labels=space.labels.with_data([day]))
        # The replay meets the same fault again, and then mends or reports it.
        with suppress(PipelineError), one_blas_thread():
            LabelledDay.ingested(space, ingested, day).summarised()

    def _replay(self, day: date) -> Replayed:
        before = history.publication(self.store, day)
        delivered = self.store.files.size(history.scores_path(day))
        if before and before.mode == "live" and delivered and not self._request.overwrite:
            return Replayed(day, "kept", "A live run published them; --overwrite replaces them.")
        try:
            scored = self._run.replay(replace(self._request, day=day)).all_stages().scored
            assert scored
        except NoRowsError as error:
            return Replayed(day, "no rows", str(error))
        except DataError as error:
            return Replayed(day, "failed", str(error))
        if scored.outcome != "no model" and history.publication(self.store, day) == before:
            return Replayed(day, "unchanged", "The same scores were already published.")
        return Replayed(day, scored.outcome, scored.reason)


# In a worker process, the backfill that it helps with.
_own: Backfill


def _prepare(
    backfill: Callable[[], Backfill], absent: dict[tuple[str, date], DataError | None]
) -> None:
    global _own
    _own = backfill()
    _own.space.absent.update(absent)


def _summarise(day: date) -> None:
    _own._summarise(day)


def _replay(day: date) -> Replayed:
    return _own._replay(day)
