"""The append-only record of which model was live, from which day, and why."""

import re
from collections.abc import Callable
from datetime import date, datetime

from nbpipeline.store.records import LedgerEntry
from nbpipeline.store.revisions import PUBLISHED
from nbpipeline.store.store import Store

BY_THE_GATE = "gate"
_NAME = re.compile(r"(\d{6})\.json")


def _path(number: int) -> str:
    return f"ledger/{number:06}.json"


def _length(store: Store) -> int:
    matches = filter(None, map(_NAME.fullmatch, store.files.names("ledger")))
    return max((int(match[1]) for match in matches), default=0)


def entries(store: Store) -> list[LedgerEntry]:
    paths = [_path(number + 1) for number in range(_length(store))]
    return store.read_many(paths, LedgerEntry)


def newest(store: Store) -> LedgerEntry | None:
    length = _length(store)
    return store.read(_path(length), LedgerEntry) if length else None


def live(store: Store) -> str | None:
    entry = newest(store)
    return entry.live if entry else None


def ever_live(store: Store) -> set[str]:
    return {entry.live for entry in entries(store) if entry.live}


def withdrawal(store: Store, version: str) -> LedgerEntry | None:
    """The rollback that withdrew the version, unless it has been put live again since."""
    about = (entry for entry in reversed(entries(store)) if version in (entry.version, entry.live))
    last = next((entry for entry in about if entry.action in ("promote", "rollback")), None)
    return last if last and last.action == "rollback" and last.version == version else None


def live_for(store: Store, day: date) -> str | None:
    """The model for a live run of `day`: the live one, unless a later day's run chose that."""
    for number in range(_length(store), 0, -1):
        entry = store.read(_path(number), LedgerEntry)
        if entry.by != BY_THE_GATE or entry.day <= day:
            return entry.live
    return None


def live_on(store: Store, day: date) -> str | None:
    """The model that was live on a past day. A day that was run again names its latest."""
    published = [one.model for one in PUBLISHED.every(store, day) if one.mode == "live"]
    if published:
        return published[-1]
    return next((entry.live for entry in reversed(entries(store)) if entry.day <= day), None)


def append(store: Store, decide: Callable[[LedgerEntry | None], LedgerEntry | None]) -> None:
    """Adds the entry that `decide` makes from the newest one, if it makes any.

    When another writer gets there first, `decide` is asked again, so that no decision rests on
    an outdated live model.
    """
    while True:
        length = _length(store)
        entry = decide(store.read(_path(length), LedgerEntry) if length else None)
        if entry is None or store.create(_path(length + 1), entry):
            return


def rejection(
    head: LedgerEntry | None, version: str, *, day: date, at: datetime, by: str, reason: str
) -> LedgerEntry:
    """The entry that refuses a version and leaves all else as `head` has it."""
    return LedgerEntry(
        action="reject",
        version=version,
        live=head.live if head else None,
        hold=bool(head and head.hold),
        day=max(day, head.day) if head else day,
        at=at,
        by=by,
        reason=reason,
    )
