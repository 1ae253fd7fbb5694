"""A pipeline and its store: what every piece of work on a day is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.config.calendar import days_from
from nbpipeline.days import inference
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.store import Store, fingerprint, models
from nbpipeline.store.revisions import LABELS, ROWS, DayLog

if TYPE_CHECKING:
    from nbpipeline.scoring.scorer import Scorer

T = TypeVar("T")

_CACHED_BYTES = 128 << 20


class TableCache:
    """The tables that were used last, up to a number of bytes. Threads may share it."""

    def __init__(self) -> None:
        self._tables: dict[Hashable, tuple[Any, int]] = {}
        self._bytes, self._lock = 0, Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if found := self._tables.pop(key, None):
                self._tables[key] = found
                return cast(T, found[0])
        table: Any = make()
        with self._lock:
            if key not in self._tables:
                self._tables[key] = table, table.get_total_buffer_size()
                self._bytes += self._tables[key][1]
            while self._bytes > _CACHED_BYTES:
                self._bytes -= self._tables.pop(next(iter(self._tables)))[1]
        return cast(T, table)


@dataclass(frozen=True)
class Workspace:
    """`file` is the pipeline as written, and `pipeline` the same with nothing left to guess.

    The days of one backfill share a workspace, and with it what has been looked up already.
    """

    file: Pipeline
    pipeline: ResolvedPipeline
    store: Store
    tables: TableCache = field(default_factory=TableCache)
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
        return DayLog(self.store, ROWS)

    @cached_property
    def labels(self) -> DayLog:
        return DayLog(self.store, LABELS)

    @property
    def labels_in_rows(self) -> bool:
        """Whether labels are read with the rows, as in a snapshot that is one table."""
        return not (self.pipeline.dated or self.pipeline.labels)

    @cached_property
    def checking(self) -> str:
        """A fingerprint of all in the file that turns stored cells into accepted, typed rows."""
        pipeline, listed = self.pipeline, self.pipeline.labels
        keys = {"id", "target", "weight", "classes", "positive", "derive", "filter", "checks"}
        return fingerprint(
            pipeline.model_dump(mode="json", include={*keys, "timezone"}),
            {name: feature.type for name, feature in pipeline.features.items()},
            [one and (one.types, one.missing, one.dates) for one in (pipeline.source, listed)],
            listed and listed.default,
        )

    def memo(self, key: Hashable, make: Callable[[], T]) -> T:
        """A small result that depends only on the pipeline file and on `key`."""
        if key not in self._memos:
            self._memos[key] = make()
        return cast(T, self._memos[key])

    def window(self, day: date) -> list[date]:
        """The days that the model for `day` may learn from, oldest first."""
        calendar = self.pipeline.calendar
        return days_from(calendar.window_start(day) or self._first(day), calendar.last_mature(day))

    def scorer(self, version: str) -> "Scorer":
        return scorer_of(self.pipeline, self.store, version)

    def _first(self, day: date) -> date:
        """Where an expanding window starts. A stored day counts, though the source has lost it."""
        source = self.pipeline.source
        if source.sql and source.by_day:
            raise ConfigError(
                f"{self.file.file}: a query by day cannot tell where its history begins. "
                "Add `window: 60d`, or `start:` with the first day."
            )
        firsts = [min(log.paths, default=day) for log in (self.rows, self.labels)]
        return min(self._first_in_source or day, *firsts)

    @cached_property
    def _first_in_source(self) -> date | None:
        return inference.first_day(self.pipeline, self.store)


def scorer_of(pipeline: ResolvedPipeline, store: Store, version: str) -> "Scorer":
    """A stored model version, ready to score with its own inputs."""
    from nbpipeline.scoring.scorer import Scorer

    stored = models.version(store, version)
    model = models.load_file(store, stored.model)
    return Scorer(pipeline.as_trained(stored.settings), model, version)
