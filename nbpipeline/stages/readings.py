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
        deciding = sources.reading_settings(
            self.run.pipeline, features=self.features, labels=self.labels
        )
        return fingerprint(ALGORITHM, deciding, self.features, self.labels)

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
        return {one.day: paths[one.day] for one in revisions if one.settings == self.settings}

    def read(self, days: Collection[date]) -> dict[date, Revision]:
        """Reads the days, with one pass over the source. Those without data are left out."""
        parts: dict[date, list[Part]] = {}
        if self.new_day in days and self.pieces:
            pieces = map(self.read_piece, range(len(self.pieces)))
            parts[self.new_day] = [part for piece in pieces for part in piece]
        if rest := [day for day in days if day not in parts]:
            parts |= write_parts(self.run, self._batches(rest))
        return {
            day: self.revision(day, parts.get(day, []))
            for day in days
            if self._arrived(parts.get(day, []))
        }

    def read_piece(self, index: int) -> tuple[Part, ...]:
        def work() -> _Piece:
            batches = self._batches([self.new_day], self.pieces[index])
            return _Piece(parts=tuple(write_parts(self.run, batches).get(self.new_day, ())))

        if not self.run.attempt:
            return work().parts
        inputs = fingerprint(self.run.attempt, self.settings, index, len(self.pieces))
        return self.run.step(self.new_day, inputs, _Piece, work).parts

    def revision(self, day: date, parts: list[Part]) -> Revision:
        return revision_of(self.run, day, self.settings, parts, labels_only=not self.features)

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
