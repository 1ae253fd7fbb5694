"""Changing the live model by hand."""

from datetime import date, datetime, timedelta

from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import LedgerEntry, ModelVersion


def next_day(pipeline: Pipeline, store: Store, now: datetime) -> date:
    """The first day that a change made now will score."""
    newest = history.newest_live_day(store)
    return newest + timedelta(days=1) if newest else pipeline.calendar.last_ended(now)


def require_usable(store: Store, name: str) -> ModelVersion:
    """Refuses a version whose model file is damaged. Any other can score, with its own inputs."""
    version = models.version(store, name)
    models.load_file(store, version.model)
    return version


def promote(store: Store, version: str, *, day: date, now: datetime, by: str) -> None:
    """Puts the version live, whatever the gate said. It also ends a rollback's hold."""
    chosen = models.version(store, version)
    entry = LedgerEntry(
        action="promote",
        version=version,
        live=version,
        hold=False,
        day=day,
        at=now,
        by=by,
        reason=f"Promoted by {by}.",
    )
    ledger.append(
        store, lambda head: None if head and head.live == version and not head.hold else entry
    )
    _answer(store, chosen, "promoted", f"Approved by {by}.")


def decline(store: Store, version: str, *, now: datetime, reason: str) -> None:
    """Records that a candidate which awaited approval did not get it."""
    chosen = models.version(store, version)

    def next_entry(head: LedgerEntry | None) -> LedgerEntry | None:
        if head and head.live == version:
            return None
        return ledger.rejection(head, version, day=chosen.day, at=now, by="approval", reason=reason)

    ledger.append(store, next_entry)
    _answer(store, chosen, "rejected", reason)


def _answer(store: Store, version: ModelVersion, outcome: str, reason: str) -> None:
    """Completes the record of the run that asked for approval, if one did."""
    record = history.run_record(store, version.day, "live")
    asked = record.fitted if record else None
    if (
        record
        and asked
        and (asked.candidate, asked.outcome) == (version.version, "awaiting approval")
    ):
        fitted = asked.model_copy(update={"outcome": outcome, "reason": f"{asked.reason} {reason}"})
        store.write(
            history.run_path(version.day, "live"), record.model_copy(update={"fitted": fitted})
        )


def roll_back(store: Store, *, day: date, now: datetime, by: str) -> str:
    """Returns to the model that was live before this one, and holds it there."""

    def next_entry(head: LedgerEntry | None) -> LedgerEntry:
        succession = line_of_succession(ledger.entries(store))
        if len(succession) < 2:
            raise ConfigError(
                "No earlier model was live, so there is none to roll back to. "
                "List the versions with `nbpipeline models`, and `promote` one."
            )
        require_usable(store, succession[-2])
        return LedgerEntry(
            action="rollback",
            version=succession[-1],
            live=succession[-2],
            hold=True,
            day=day,
            at=now,
            by=by,
            reason=f"{by} rolled back from {succession[-1]} to {succession[-2]}.",
        )

    ledger.append(store, next_entry)
    return line_of_succession(ledger.entries(store))[-1]


def lift(store: Store, *, day: date, now: datetime, by: str) -> None:
    """Lets the gate promote again."""

    def next_entry(head: LedgerEntry | None) -> LedgerEntry:
        if not (head and head.hold and head.live):
            raise ConfigError("No rollback is holding, so there is nothing to lift.")
        return LedgerEntry(
            action="lift",
            version=head.live,
            live=head.live,
            hold=False,
            day=day,
            at=now,
            by=by,
            reason=f"{by} lifted the rollback's hold.",
        )

    ledger.append(store, next_entry)


def line_of_succession(entries: list[LedgerEntry]) -> list[str]:
    """The models that were live, oldest first, without those that were rolled back."""
    succession: list[str] = []
    for entry in entries:
        if entry.action == "rollback":
            succession.pop()
        elif entry.action == "promote" and succession[-1:] != [entry.version]:
            succession.append(entry.version)
    return succession
