"""What has reached the source since a day was stored: labels are taken in, rows are reported."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.days.catching_up import read_what_can_be
from nbpipeline.days.feeds import Feed
from nbpipeline.days.parts import cell_keys, id_keys, stored_cells, unordered_checksum, write_parts
from nbpipeline.errors import DataError
from nbpipeline.scoring.inputs import typed
from nbpipeline.sources.columns import ID, KEY, KNOWN, LABEL, ROW, UNDATED, WEIGHT
from nbpipeline.sources.source_cells import Cells, Selection
from nbpipeline.store import history
from nbpipeline.store.records import Alert, Revision

# A night looks again at the newest days whose files have changed, until it has this many stored
# rows or days, so that its cost does not grow with the window. One older day takes its turn too.
RECHECKED_ROWS = 5_000_000
RECHECKED_DAYS = 90
# The same where each day costs a query of its own, and for rows.
RECHECKED_QUERIES = RECHECKED_ROW_DAYS = 14
# Fewer rows than this may equal the day before by chance.
_FEWEST_REPEATED_ROWS = 10


def take_late_labels(
    feed: Feed, window: Collection[date], night: date, suspect: Collection[date]
) -> None:
    """Commits, as known from `night` on, the labels that are new or have changed at the source.

    The `suspect` days are those that the last run left out. They are always looked at.
    """
    log, by_query = feed.log, bool(feed.source.sql and feed.source.by_day)
    stored = {day: one for day in window if (one := log.revision(day, night))}
    most = RECHECKED_QUERIES if by_query else RECHECKED_DAYS
    days = _worth_reading(feed, stored, night, most, suspect)
    waiting = [day for day in days if not stored[day].content]
    with suppress(DataError):
        revised = dict(_revised(feed, [stored[day] for day in days if day not in waiting]))
        for day, revision in (revised | read_what_can_be(feed, waiting)[0]).items():
            log.commit(revision.model_copy(update={"known": night, "supersedes": False}))
            feed.space.store.files.remove(history.quality_path(day))


def note_absent_labels(feed: Feed, window: Collection[date], night: date) -> None:
    """Records the days that have no labels tonight, so that a replay of tonight has none either."""
    for day in window:
        if not feed.log.revision(day, night):
            feed.log.commit(
                feed.nothing(day).model_copy(update={"known": night, "supersedes": False})
            )


def late_rows(feed: Feed, night: date, just_read: Collection[date]) -> Iterator[Alert]:
    """An alert for each recent stored day of which the source now has more rows."""
    log, pipeline = feed.log, feed.space.pipeline
    recent = days_from(night - RECHECKED_ROW_DAYS * ONE_DAY, night)
    paths = {day: path for day in recent if day not in just_read and (path := log.path(day))}
    stored = {day: feed.space.store.read(path, Revision) for day, path in paths.items()}
    counting = replace(feed, selection=Selection(features=not pipeline.id, labels=False), notes=[])
    rows: Counter[date] = Counter()
    with suppress(DataError):
        days = _worth_reading(feed, stored, night, RECHECKED_ROW_DAYS, ())
        for day, cells in counting.batches(days) if days else ():
            table = cells.table
            rows[day] += table[UNDATED].null_count if UNDATED in table.column_names else len(table)
    for day, now in sorted(rows.items()):
        then = stored[day].read - sum(part.undated for part in stored[day].parts)
        if now - then > (pipeline.checks.allowed(now) if then else 0):
            message = (
                f"{_table_of(feed)}{day} was stored with {then:,} rows, and the source now has "
                f"{now:,}. The late ones are not scored or learnt from. To take them in: "
                f"nbpipeline restate {pipeline.file.name} --from {day}"
            )
            yield Alert(kind="late rows", message=message, rows=paths[day])


def repeated_day(feed: Feed, day: date) -> Iterator[Alert]:
    """An alert if the day's rows are those of the day before, unless no day's ever differ."""
    log = feed.log
    paths = log.with_data(days_from(day - RECHECKED_DAYS * ONE_DAY, day))
    revisions = feed.space.store.read_many(list(paths.values()), Revision)
    checksums = list(map(unordered_checksum, revisions))
    same = day in paths and len(paths) > 1 and checksums[-1] == checksums[-2]
    never_change = len(checksums) > 3 and len(set(checksums)) == 1
    if same and not never_change and revisions[-1].read >= _FEWEST_REPEATED_ROWS:
        message = (
            f"{_table_of(feed)}The {revisions[-1].read:,} rows of {day} are the same as those of "
            f"{revisions[-2].day}. If the export is stuck, mend it and then: "
            f"nbpipeline restate {feed.space.pipeline.file.name} --from {day}"
        )
        yield Alert(kind="repeated day", message=message, rows=paths[day])


def _table_of(feed: Feed) -> str:
    folder = feed.log.revisions.folder
    return f"{folder.replace('/', '.')}: " if "/" in folder else ""


def _worth_reading(
    feed: Feed, stored: dict[date, Revision], night: date, most: int, always: Collection[date]
) -> list[date]:
    newest_first = sorted(stored, reverse=True)
    older = newest_first[most:]
    in_turn = [older[night.toordinal() % len(older)]] if older else []
    days = list(dict.fromkeys([*(day for day in always if day in stored), *newest_first[:most]]))
    stamps, chosen, rows = feed.stamps([*days, *in_turn]), [], 0
    for day in (*days, *in_turn):
        # Labels that matched no row may find one in rows that have come since.
        if stored[day].stamp == stamps.get(day) and not stored[day].unmatched.labels:
            continue
        if rows < RECHECKED_ROWS or day in always or day in in_turn:
            chosen.append(day)
            rows += stored[day].read
    return sorted(set(chosen))


def _revised(feed: Feed, stored: list[Revision]) -> Iterator[tuple[date, Revision]]:
    """New revisions for the days whose labels have changed.

    A label that the source no longer has stays as it was stored, since many sources keep only
    their recent entries. Only a restatement removes one.
    """
    days, space = [one.day for one in stored], feed.space
    feed = feed.with_stored_columns(days)
    stamps, fresh = feed.stamps(days), defaultdict[date, list[Cells]](list)
    for day, cells in feed.batches(days) if days else ():
        fresh[day].append(cells)
    for old in stored:
        now = [
            typed(cells, space.pipeline, features=False, labels=True) for cells in fresh[old.day]
        ]
        then = [feed.labels_in(old, index) for index in range(len(old.parts))]
        by_id = not feed.selection.features
        kept = _with_kept_labels(feed, old, fresh[old.day], now) if by_id else fresh[old.day]
        unmatched = feed.unmatched.get(old.day)
        refused = [
            bool(one and one.labels > space.pipeline.checks.allowed(one.listed))
            for one in (old.unmatched, unmatched)
        ]
        changed = _has_new_labels(then, now) if by_id else _has_other_counts(then, now)
        if not refused[1] and (changed or refused[0]):
            parts = write_parts(space, ((old.day, cells) for cells in kept))
            yield old.day, feed.revision(old.day, parts.get(old.day, []), stamps.get(old.day, ""))


def _with_kept_labels(
    feed: Feed, old: Revision, fresh: list[Cells], labels: list[pa.Table]
) -> Iterator[Cells]:
    """The fresh labels, and the stored ones of the ids that the fresh ones leave without."""
    labelled = np.concatenate([np.empty(0, np.uint64), *map(_labelled_keys, labels)])
    kept = [np.empty(0, np.uint64)]
    for index in range(len(old.parts)):
        cells, stored = stored_cells(feed.space.store, old, index), feed.labels_in(old, index)
        lost = np.asarray(stored[LABEL].is_valid()) & ~np.isin(_id_keys(stored), labelled)
        kept.append(_id_keys(stored)[lost])
        yield cells._replace(table=cells.table.filter(lost).drop_columns([ROW]))
    for cells in fresh:
        replaced = np.isin(_id_keys(cells.table), np.concatenate(kept))
        yield cells._replace(table=cells.table.filter(~replaced))


def _id_keys(table: pa.Table) -> Keys:
    return np.asarray(table[KEY]) if KEY in table.column_names else id_keys(table[ID])


def _labelled_keys(table: pa.Table) -> Keys:
    return _id_keys(table.filter(table[LABEL].is_valid()))


def _has_new_labels(then: list[pa.Table], now: list[pa.Table]) -> bool:
    def hashes(tables: list[pa.Table]) -> Keys:
        found = [np.empty(0, np.uint64)]
        for table in tables:
            table = table.filter(table[LABEL].is_valid())
            names = [name for name in (LABEL, WEIGHT, KNOWN) if name in table.column_names]
            found.append(cell_keys(table, names) ^ _id_keys(table))
        return np.concatenate(found)

    return not np.isin(hashes(now), hashes(then)).all()


def _has_other_counts(then: list[pa.Table], now: list[pa.Table]) -> bool:
    """Without ids, a day is replaced whole, and only if the source has lost none of it."""

    def counts(tables: list[pa.Table]) -> Counter[str | None]:
        found = (pc.value_counts(table[LABEL].cast(pa.string())).to_pylist() for table in tables)
        return sum((Counter({x["values"]: x["counts"] for x in one}) for one in found), Counter())

    old, new = counts(then), counts(now)
    whole = new.total() >= old.total() and new.total() - new[None] >= old.total() - old[None]
    return whole and new != old
