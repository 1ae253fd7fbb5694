"""The two things that a source is read for: a day's rows, and later its labels."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain
from typing import Self

import pyarrow as pa

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.config.source import Source
from nbpipeline.core.results import Result
from nbpipeline.days.checked import lacking, lacking_extras, typed_part
from nbpipeline.days.due import by_due_day, row_days_of
from nbpipeline.days.generated import ActiveRows, OutcomeLabels
from nbpipeline.days.matching import LabelMatcher
from nbpipeline.days.parts import DayCells, revision_of, split_by_day, write_parts
from nbpipeline.days.workspace import Workspace
from nbpipeline.sources import reading
from nbpipeline.sources.columns import LABEL, UNDATED
from nbpipeline.sources.source_cells import Selection, read_cells
from nbpipeline.store import fingerprint
from nbpipeline.store.records import Part, Revision, Unmatched
from nbpipeline.store.revisions import DayLog


class ReadPiece(Result):
    parts: tuple[Part, ...]
    footer: int


@dataclass(frozen=True)
class Feed:
    """Reads days from a source into the store's files. Committing them is left to the caller."""

    space: Workspace
    log: DayLog
    selection: Selection
    # The day that is new tonight, which is read in pieces if it is large.
    new_day: date
    # Tells this attempt's pieces from those of an earlier one, which may have read older data.
    attempt: str = ""
    notes: list[str] = field(default_factory=list)
    unmatched: dict[date, Unmatched] = field(default_factory=dict)
    # The closing lines that the last reading of each day left out.
    footers: dict[date, int] = field(default_factory=dict)

    @cached_property
    def maker(self) -> ActiveRows | OutcomeLabels | None:
        """What makes the days from stored events, if no source holds them."""
        pipeline = self.space.pipeline
        if self.log is self.space.rows:
            return ActiveRows(self.space) if pipeline.source.active else None
        return OutcomeLabels(self.space, pipeline.outcome) if pipeline.outcome else None

    @classmethod
    def of_rows(
        cls, space: Workspace, day: date, attempt: str = "", model: ResolvedPipeline | None = None
    ) -> Self:
        """`model` is the version that will score them, whose columns the file may have dropped."""
        # A dated row's label is not known on its day, so it is not even looked at then.
        return cls(space, space.rows, Selection(True, space.labels_in_rows, model), day, attempt)

    @classmethod
    def of_labels(
        cls, space: Workspace, day: date, attempt: str = "", model: ResolvedPipeline | None = None
    ) -> Self:
        # With no id to join them by, labels must come with their rows.
        selection = Selection(False, True) if space.pipeline.id else Selection(True, True, model)
        return cls(
            space, space.labels, selection, space.pipeline.calendar.last_mature(day), attempt
        )

    @property
    def source(self) -> Source:
        selection = self.selection
        return reading.source_of(self.space.pipeline, selection.features, selection.labels)

    def with_stored_columns(self, days: Collection[date]) -> Self:
        """The feed for reading stored days again, so that they lose none of their columns."""
        stored = filter(None, map(self.log.revision, days))
        columns = dict.fromkeys(name for revision in stored for name in revision.columns)
        return replace(self, selection=replace(self.selection, columns=list(columns)))

    def settings(self, day: date) -> str:
        """A stored day with other settings is read again, if the source still has it."""
        inputs = [self.maker.inputs(day)] if self.maker else []
        if self.log is self.space.labels and self.space.pipeline.id:
            # Labels hold only for the rows that they were matched to, so new rows get them anew.
            rows = filter(None, map(self.space.rows.revision, row_days_of(self.space, day)))
            inputs += [revision.content for revision in rows]
        return f"{self._settings}:{fingerprint(inputs)}" if inputs else self._settings

    def lacks(self, revision: Revision) -> list[str]:
        """What the file, or the model that scores, needs and the stored day cannot give."""
        selection = self.selection
        key = (
            "lacks",
            self.space.checking,
            revision.columns,
            str(revision.derived),
            selection.features,
            selection.labels,
        )

        def of(pipeline: ResolvedPipeline, *, features: bool, labels: bool) -> list[str]:
            extras = lacking_extras(revision, pipeline) if features else []
            return lacking(revision, pipeline, features=features, labels=labels) + extras

        content = {"features": selection.features, "labels": selection.labels}
        absent = self.space.memo(key, lambda: of(self.space.pipeline, **content))
        if selection.model:
            absent = absent + of(selection.model, features=True, labels=False)
        return absent

    def nothing(self, day: date) -> Revision:
        """The revision that says that the day has no data."""
        return Revision(day=day, settings=self.settings(day), content="", parts=(), derived={})

    def read(self, days: Collection[date]) -> dict[date, Revision]:
        """Reads the days, with one pass over the source. Those without data are left out."""
        stamps, parts = self.stamps(days), dict[date, list[Part]]()
        if self.new_day in days and self.pieces:
            pieces = list(map(self._take_piece, range(len(self.pieces))))
            parts[self.new_day] = [part for piece in pieces for part in piece.parts]
            self.footers[self.new_day] = sum(piece.footer for piece in pieces)
        if rest := [day for day in days if day not in parts]:
            parts |= write_parts(self.space, self.batches(rest))
        read = (self.revision(day, parts.get(day, []), stamps.get(day, "")) for day in days)
        return {revision.day: revision for revision in read if self.has_arrived(revision)}

    def revision(self, day: date, parts: list[Part], stamp: str) -> Revision:
        revision = revision_of(self.space.store, day, self.settings(day), parts)
        found = {"stamp": stamp, "unmatched": self.unmatched.get(day, Unmatched())}
        return revision.model_copy(update={**found, "footer": self.footers.get(day, 0)})

    def has_arrived(self, revision: Revision) -> bool:
        if self.log is self.space.rows:
            return bool(revision.parts)
        listed = self.space.pipeline.labels
        # With a default label, a table that lists nobody is an answer. A missing file is not.
        has_file = listed and ("{day" not in (listed.path or "") or revision.stamp)
        if revision.unmatched.labels or (listed and listed.default is not None and has_file):
            return True
        parts = (self.labels_in(revision, index) for index in range(len(revision.parts)))
        return any(part[LABEL].null_count < len(part) for part in parts)

    def labels_in(self, revision: Revision, index: int) -> pa.Table:
        space = self.space
        return typed_part(space.store, revision, index, space.pipeline, features=False, labels=True)

    def stamps(self, days: Collection[date]) -> dict[date, str]:
        """For each day whose files can tell, something that changes when they do."""
        if self.maker:
            return {day: self.maker.inputs(day) for day in days}
        if self._by_due_day or (self._known_at and self.source.by_day):
            return {}
        found = reading.stamps(self.space.pipeline, self.source, days)
        return {day: fingerprint(stamps) for day, stamps in found.items()}

    def batches(self, days: list[date], piece: reading.Piece | None = None) -> Iterator[DayCells]:
        """The cells of these days, in the source's order."""
        if self.maker:
            yield from self.maker.batches(days, self.notes)
        elif self._by_due_day:
            read = {day: row_days_of(self.space, day) for day in days}
            row_days = sorted({one for own in read.values() for one in own})
            yield from by_due_day(self.space, self._read(row_days) if row_days else (), days)
            unmatched = dict(self.unmatched)
            self.unmatched.clear()
            for day, own in read.items():
                if found := [unmatched[one] for one in own if one in unmatched]:
                    self.unmatched[day] = max(found, key=lambda one: one.labels / one.listed)
        else:
            yield from self._read(days, piece)

    def _read(self, days: list[date], piece: reading.Piece | None = None) -> Iterator[DayCells]:
        pipeline = self.space.pipeline
        asked: list[date] | None = days if pipeline.dated else None
        if self._known_at and self.source.by_day:
            asked = days_from(min(days), max(*days, self.new_day) + pipeline.label_delay * ONE_DAY)
        footers = Counter[date | None]()
        batches = read_cells(pipeline, asked, self.selection, piece, footers)
        if self.source is pipeline.labels:
            matcher = LabelMatcher(self.space, days)
            yield from (one for cells in batches for one in split_by_day(matcher.match(cells)))
            self.unmatched.update(matcher.unmatched())
            if matcher.too_late:
                self.notes.append(
                    f"{matcher.too_late:,} labels became known more than label_delay after their "
                    "row, and do not count. To learn from them, lengthen the delay."
                )
        elif not pipeline.dated:
            yield from ((days[0], cells) for cells in batches)
        else:
            wanted, undated, example = set(days), 0, None
            for day, cells in chain.from_iterable(map(split_by_day, batches)):
                if day in wanted:
                    yield day, cells
                else:
                    undated, example = undated + len(cells.table), cells.table[UNDATED][0]
            if undated:
                self.notes.append(f"{undated:,} rows among other days have no day: {example}.")
        self.footers.update({day: footers[day] + footers[None] for day in days})

    @cached_property
    def pieces(self) -> list[reading.Piece]:
        """The new day's pieces; none unless it is large."""
        pipeline = self.space.pipeline
        if self.source is pipeline.labels or self.maker or self._by_due_day:
            return []
        pieces = reading.pieces(pipeline, self.new_day if pipeline.dated else None)
        return pieces if len(pieces) > 1 else []

    def keep_piece(self, index: int) -> None:
        """A shard's work: reads a piece, for the stage to take."""
        path = self._piece_path(index)
        self.space.store.files.remove(path)
        self.space.store.write(path, self._read_piece(index))

    def _take_piece(self, index: int) -> ReadPiece:
        # It serves once. A later try may be waiting for the source to change.
        kept = self.space.store.find(self._piece_path(index), ReadPiece)
        self.space.store.files.remove(self._piece_path(index))
        return kept or self._read_piece(index)

    def _read_piece(self, index: int) -> ReadPiece:
        batches = self.batches([self.new_day], self.pieces[index])
        parts = write_parts(self.space, batches).get(self.new_day, ())
        return ReadPiece(parts=tuple(parts), footer=self.footers[self.new_day])

    def _piece_path(self, index: int) -> str:
        what = self.log.revisions.folder, self.space.checking, self._settings
        inputs = fingerprint(self.attempt, what, index, len(self.pieces))
        return f"steps/{self.new_day}/piece-{inputs}.json"

    @property
    def _by_due_day(self) -> bool:
        return self.log is self.space.labels and bool(self.space.pipeline.label_due)

    @property
    def _known_at(self) -> str | None:
        listed = self.space.pipeline.labels
        return listed.known_at if listed and self.source is listed else None

    @cached_property
    def _settings(self) -> str:
        file, selection = self.space.file, self.selection
        source = reading.source_of(file, selection.features, selection.labels)
        # Labels that were read before they were final must be read again for a longer delay.
        delay = (file.label_delay, file.label_due) if self.log is self.space.labels else None
        return fingerprint(reading.reading_settings(file, source), source is file.labels, delay)
