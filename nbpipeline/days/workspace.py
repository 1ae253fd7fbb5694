"""A pipeline and its store: what every piece of work on a day is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Self, cast

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.config.calendar import days_from
from nbpipeline.days import inference
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.store import Store, fingerprint, models
from nbpipeline.store.cache import MemoryCache
from nbpipeline.store.records import Revision
from nbpipeline.store.revisions import LABELS, ROWS, DayLog, Revisions

if TYPE_CHECKING:
    from nbpipeline.scoring.scorer import Scorer


_CACHED_BYTES = 128 << 20


@dataclass(frozen=True)
class Workspace:
    """`file` is the pipeline as written, and `pipeline` the same with nothing left to guess.

    The days of one backfill share a workspace, and with it what has been looked up already.
    """

    file: Pipeline
    pipeline: ResolvedPipeline
    store: Store
    # Where the source's rows are stored. A table of events has a workspace and a folder of its own.
    folder: str = ROWS.folder
    tables: MemoryCache = field(
        default_factory=lambda: MemoryCache(_CACHED_BYTES, methodcaller("get_total_buffer_size"))
    )
    # The sorted events that one day's history reads. Only the latest day's are kept.
    look_backs: MemoryCache = field(default_factory=lambda: MemoryCache(1, lambda _: 1))
    # The days that a source was asked for in vain, by folder, with the fault if there was one.
    absent: dict[tuple[str, date], DataError | None] = field(default_factory=dict)
    _memos: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, file: Pipeline, store: Store, day: date | None = None) -> Self:
        """`day` is needed only on a first run, to have something to ask a query with `:day`."""
        space = cls(file, inference.resolve(file, store, day), store)
        if store.needs_migration:
            from nbpipeline.days.migration import migrate

            migrate(space)
        return space

    @cached_property
    def rows(self) -> DayLog:
        return self.memo(self.folder, lambda: DayLog(self.store, Revisions(self.folder, Revision)))

    @cached_property
    def labels(self) -> DayLog:
        return self.memo(LABELS.folder, lambda: DayLog(self.store, LABELS))

    @property
    def labels_in_rows(self) -> bool:
        """Whether labels are read with the rows, as in a snapshot that is one table."""
        return not (self.pipeline.dated or self.pipeline.labels)

    @property
    def checking(self) -> str:
        return self.key_of(self.pipeline)

    def key_of(self, pipeline: ResolvedPipeline) -> str:
        """A fingerprint of all in a pipeline that turns stored cells into accepted, typed rows."""

        def of_settings() -> tuple[ResolvedPipeline, str]:
            listed = pipeline.labels
            keys = {"id", "target", "weight", "classes", "positive", "derive", "filter", "checks"}
            # The pipeline is kept too, so that no other object can come to have its `id`.
            return pipeline, fingerprint(
                pipeline.model_dump(mode="json", include={*keys, "timezone", "label_due"}),
                {name: feature.type for name, feature in pipeline.features.items()},
                [one and (one.types, one.missing, one.dates) for one in (pipeline.source, listed)],
                listed and listed.default,
                pipeline.history_settings(),
                pipeline.decision.cost_expressions,
            )

        return self.memo(("key", id(pipeline)), of_settings)[1]

    def memo[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """A small result that depends only on `key`."""
        if key not in self._memos:
            self._memos[key] = make()
        return cast(T, self._memos[key])

    def window(self, day: date) -> list[date]:
        """The days that the model for `day` may learn from, oldest first."""
        calendar = self.pipeline.calendar
        return days_from(
            calendar.window_start(day) or self.first_day(day), calendar.last_mature(day)
        )

    def scorer(self, version: str) -> Scorer:
        return scorer_of(self.pipeline, self.store, version)

    def first_day(self, day: date) -> date:
        """Where an expanding window starts. A stored day counts, though the source has lost it."""
        source = self.pipeline.events.get(self.pipeline.source.active or "", self.pipeline.source)
        if self.pipeline.start:
            return self.pipeline.start
        if source.sql and source.by_day:
            raise ConfigError(
                f"{self.file.file}: a query by day cannot tell where its history begins. "
                "Add `window: 60d`, or `start:` with the first day."
            )
        firsts = [min(log.paths, default=day) for log in (self.rows, self.labels)]
        return min(self.first_in_source() or day, *firsts)

    def first_in_source(self) -> date | None:
        find = partial(inference.first_day, self.pipeline, self.store, self.file)
        return self.memo(("first day", self.folder), find)


def scorer_of(pipeline: ResolvedPipeline, store: Store, version: str) -> Scorer:
    """A stored model version, ready to score with its own inputs."""
    from nbpipeline.scoring.scorer import Scorer

    stored = models.version(store, version)
    model = models.load_file(store, stored.model)
    return Scorer(pipeline.as_trained(stored.settings), model, version)
