"""Reading days from a source into the store, as rows or as labels."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from nbpipeline.core.results import Result
from nbpipeline.errors import DamagedFileError
from nbpipeline.sources import reading as sources
from nbpipeline.sources.columns import DAY, ID, PROBLEM
from nbpipeline.stages.parts import id_keys, revision_of, split_by_day, stored_keys, write_parts
from nbpipeline.stages.run import Run
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Part, Revision
from nbpipeline.store.revisions import LABELS, ROWS, Revisions

# Raise it when the same source and settings would give other stored rows.
ALGORITHM = 1


class _Piece(Result):
    parts: tuple[Part, ...]


@dataclass
class Reading:
    """One of the two things that a source is read for."""

    run: Run
    log: Revisions[Revision]
    features: bool
    labels: bool
    # The day that is new tonight, which is read in pieces if it is large.
    new_day: date
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_rows(cls, run: Run) -> "Reading":
        # A dated row's label is not known on its day, so it is not even looked at then.
        with_labels = not (run.pipeline.dated or run.pipeline.labels)
        return cls(run, ROWS, features=True, labels=with_labels, new_day=run.day)

    @classmethod
    def of_labels(cls, run: Run) -> "Reading":
        # With no id to join them by, labels must come with their rows.
        new_day = run.last_mature_day if run.pipeline.dated else run.day
        return cls(run, LABELS, features=not run.pipeline.id, labels=True, new_day=new_day)

    @cached_property
    def settings(self) -> str:
        pipeline = self.run.pipeline
        deciding = sources.reading_settings(pipeline, features=self.features, labels=self.labels)
        apart = self.labels and pipeline.labels is not None
        return fingerprint(ALGORITHM, deciding, self.features, self.labels, apart)

    def settings_of(self, day: date) -> str:
        """Labels hold only for the rows that they were matched to, so new rows get them anew."""
        if self.features or not (path := self._row_paths.get(day)):
            return self.settings
        return f"{self.settings}:{self.run.store.read(path, Revision).content}"

    @cached_property
    def _row_paths(self) -> dict[date, str]:
        return ROWS.newest_paths(self.run.store)

    @cached_property
    def pieces(self) -> "list[sources.Piece]":
        """The new day's pieces; none unless it is large."""
        pipeline = self.run.pipeline
        if self.log is LABELS and pipeline.labels:
            return []
        pieces = sources.pieces(pipeline, self.new_day if pipeline.dated else None)
        return pieces if len(pieces) > 1 else []

    def stored(self, days: Iterable[date]) -> dict[date, str]:
        """The newest revisions of these days that were read with today's settings."""
        store, newest = self.run.store, self.log.newest_paths(self.run.store)
        paths = {day: newest[day] for day in days if day in newest}
        revisions = store.read_many(list(paths.values()), Revision)
        current = (one.day for one in revisions if one.settings == self.settings_of(one.day))
        return {day: paths[day] for day in current}

    def read(self, days: Collection[date]) -> dict[date, Revision]:
        """Reads the days, with one pass over the source. Those without data are left out."""
        parts: dict[date, list[Part]] = {}
        if self.new_day in days and self.pieces:
            pieces = map(self._take_piece, range(len(self.pieces)))
            parts[self.new_day] = [part for piece in pieces for part in piece]
        if rest := [day for day in days if day not in parts]:
            parts |= write_parts(self.run, self._batches(rest))
        return {
            day: self.revision(day, parts.get(day, []))
            for day in days
            if self._arrived(parts.get(day, []))
        }

    def keep_piece(self, index: int) -> None:
        """A shard's work: reads a piece, for the stage to take."""
        path = self._piece_path(index)
        self.run.store.files.remove(path)
        self.run.store.write(path, _Piece(parts=self._read_piece(index)))

    def _take_piece(self, index: int) -> tuple[Part, ...]:
        # It serves once. A later try may be waiting for the source to change.
        kept = self.run.store.find(self._piece_path(index), _Piece)
        self.run.store.files.remove(self._piece_path(index))
        return kept.parts if kept else self._read_piece(index)

    def _read_piece(self, index: int) -> tuple[Part, ...]:
        batches = self._batches([self.new_day], self.pieces[index])
        return tuple(write_parts(self.run, batches).get(self.new_day, ()))

    def _piece_path(self, index: int) -> str:
        inputs = fingerprint(self.run.attempt, self.settings, index, len(self.pieces))
        return f"steps/{self.new_day}/piece-{inputs}.json"

    def nothing(self, day: date) -> Revision:
        """The revision that says that the day has no data."""
        return Revision(day=day, settings=self.settings_of(day), content="", parts=())

    def revision(self, day: date, parts: list[Part]) -> Revision:
        return revision_of(
            self.run, day, self.settings_of(day), parts, labels_only=not self.features
        )

    def commit(self, revision: Revision, *, restate: bool) -> str:
        """Unless restating, the first reading of a day stays, even against a concurrent one."""

        def stays(path: str) -> bool:
            try:
                newest = self.run.store.read(path, Revision)
            except DamagedFileError:
                return False
            if not restate:
                return newest.settings == revision.settings
            sizes = (self.run.store.files.size(part.file) for part in newest.parts)
            return newest.content == revision.content and all(sizes)

        return self.log.append(self.run.store, revision.day, revision, unless=stays)

    def _arrived(self, parts: list[Part]) -> bool:
        if self.log is ROWS:
            return bool(parts)
        source = self.run.pipeline.labels
        # With a default label, a table that lists nobody is an answer. A missing file is not.
        if source and source.default is not None and "{day" not in (source.path or ""):
            return True
        return any(part.labelled for part in parts)

    def _batches(
        self, days: list[date], piece: "sources.Piece | None" = None
    ) -> Iterator[tuple[date, pa.Table]]:
        pipeline = self.run.pipeline
        wanted = days if pipeline.dated else None
        batches = sources.read(
            pipeline, wanted, features=self.features, labels=self.labels, piece=piece
        )
        if not pipeline.dated:
            yield from ((days[0], batch) for batch in batches)
            return
        dating, undated, example = _DaysById(self.run, days), 0, None
        for batch in batches:
            if DAY not in batch.column_names:
                batch = dating.date(batch)
            elif batch[DAY].null_count:
                undated += batch[DAY].null_count
                example = batch[PROBLEM].filter(batch[DAY].is_null())[0].as_py()
            yield from split_by_day(batch)
        if undated:
            self.notes.append(
                f"{undated:,} rows of the source belong to no day and were not used: {example}"
            )


@dataclass
class _DaysById:
    """Gives undated labels the day of each stored row with their id."""

    run: Run
    days: list[date]

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        store = self.run.store
        paths = Reading.of_rows(self.run).stored(self.days)
        keys = [stored_keys(store, store.read(path, Revision).parts) for path in paths.values()]
        keys = [np.unique(of_day) for of_day in keys]
        days = np.repeat(np.array(list(paths), "datetime64[D]"), [len(of_day) for of_day in keys])
        joined = np.concatenate([np.empty(0, np.uint64), *keys])
        order = np.argsort(joined, kind="stable")
        return joined[order], days[order]

    def date(self, labels: pa.Table) -> pa.Table:
        (keys, days), wanted = self._index, id_keys(labels[ID])
        first = np.searchsorted(keys, wanted)
        matches = np.searchsorted(keys, wanted, side="right") - first
        rows = np.repeat(np.arange(len(wanted)), matches)
        nth = np.arange(len(rows)) - np.repeat(np.cumsum(matches) - matches, matches)
        return labels.take(rows).append_column(DAY, pa.array(days[first[rows] + nth]))
