"""Bringing stored days up to what a run needs, without losing any that the source has dropped."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from nbpipeline.days.feeds import Feed
from nbpipeline.days.parts import checksum_of
from nbpipeline.days.widening import widened
from nbpipeline.errors import DamagedFileError, DataError
from nbpipeline.store import history
from nbpipeline.store.records import Revision

# A query for each empty day is costly, so a database is not asked again about one this old.
SETTLED_AFTER = timedelta(days=7)


class Restated(NamedTuple):
    changed: set[date]
    # Stored days that the source no longer has, and that stay as they were.
    missing: set[date]


def catch_up(feed: Feed, days: Collection[date], known_by: date = date.max) -> dict[date, str]:
    """Reads what the store lacks of these days. Returns the revisions of those that have data.

    A day that is stored is read again only after an edit: whole if the file now reads the source
    in another way, and for the new columns if it needs more of them.
    """
    space, log, folder = feed.space, feed.log, feed.log.revisions.folder
    log.with_data(days, known_by)
    stored = {day: log.revision(day, known_by) for day in days}
    new = [day for day in days if not stored[day] and (folder, day) not in space.absent]
    read, faults = read_what_can_be(feed, new)
    for day in sorted(new):
        if day in read:
            # A live run may already have noted that these labels were late. That stays true.
            log.commit(read[day].model_copy(update={"supersedes": False}))
            continue
        space.absent[folder, day] = faults.get(day)
        if day in faults:
            feed.notes.append(f"Left out of training: {faults[day]}")
        elif feed.source.sql and log.paths and day < feed.new_day - SETTLED_AFTER:
            log.commit(feed.nothing(day).model_copy(update={"supersedes": False}))
    _follow_edits(feed, [one for one in stored.values() if one and one.content])
    return log.with_data(days, known_by)


def restate(feed: Feed, days: Collection[date], *, drop_missing: bool = False) -> Restated:
    """Takes the days as the source has them now. Their earlier revisions stay, but are void."""
    log, restated = feed.log, Restated(set(), set())
    before: dict[date, Revision | None] = dict.fromkeys(days)
    for day in days:
        with suppress(DamagedFileError):
            before[day] = log.revision(day)
    read = feed.with_stored_columns([day for day in days if before[day]]).read(days)
    for day, old in before.items():
        had_data, new = bool(old and old.content), read.get(day)
        if not new and had_data and not drop_missing:
            restated.missing.add(day)
        elif (new or had_data) and not (old and new and _stands(feed, old, new)):
            log.commit(new or feed.nothing(day))
            feed.space.store.files.remove(history.quality_path(day))
            feed.space.absent.pop((log.revisions.folder, day), None)
            restated.changed.add(day)
    return restated


def read_what_can_be(
    feed: Feed, days: list[date]
) -> tuple[dict[date, Revision], dict[date, DataError]]:
    """The days that could be read, and why the others could not. One bad file costs one day."""
    with suppress(DataError):
        return feed.read(days) if days else {}, {}
    read: dict[date, Revision] = {}
    faults: dict[date, DataError] = {}
    for day in sorted(days, reverse=True):
        try:
            read |= feed.read([day])
        except DataError as fault:
            if str(fault) in map(str, faults.values()):
                # The fault is in a file that the days share, so it would only come again.
                return read, {day: faults.get(day, fault) for day in days if day not in read}
            faults[day] = fault
    return read, faults


def _stands(feed: Feed, old: Revision, new: Revision) -> bool:
    """Whether the stored revision is whole, was never late, and holds what the source does."""
    same = (old.settings, checksum_of(old.parts), old.columns, old.unmatched, old.known) == (
        (new.settings, new.content, new.columns, new.unmatched, None)
    )
    return same and all(map(feed.space.store.files.size, old.files))


def _follow_edits(feed: Feed, stored: list[Revision]) -> None:
    due = {
        one.day: one
        for one in stored
        if one.settings != feed.settings(one.day) or set(feed.lacks(one)) - set(one.unavailable)
    }
    read, _ = read_what_can_be(feed.with_stored_columns(due), sorted(due))
    for day, old in due.items():
        new, same_rows = read.get(day), old.settings == feed.settings(day)
        if new and same_rows and feed.selection.features and not feed.maker:
            new = widened(feed.space, old, new)
        elif not new or (not feed.maker and _is_being_purged(old, new, due, read)):
            new = old.model_copy(update={"settings": feed.settings(day), "supersedes": False})
        feed.log.commit(new.model_copy(update={"unavailable": tuple(feed.lacks(new))}))


def _is_being_purged(
    old: Revision, new: Revision, stored: dict[date, Revision], read: dict[date, Revision]
) -> bool:
    """Whether the source has lost the day's rows, or has lost the day before and a part of it."""
    before = old.day - timedelta(days=1)
    edge = before in stored and not (before in read and read[before].read)
    return new.read < old.read and (edge or not new.read)
