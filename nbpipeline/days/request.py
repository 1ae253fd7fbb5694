"""What a run is asked to do."""

from dataclasses import dataclass
from datetime import date, datetime

from nbpipeline.store.records import Mode


@dataclass(frozen=True)
class RunRequest:
    day: date
    mode: Mode
    # Only dates ledger entries. No result depends on the clock.
    now: datetime
    # Whether a backfill may replace scores that a live run published.
    overwrite: bool = False
    # Whether the day is read from the source again.
    restate: bool = False
    # Tells this attempt's shards from those of an earlier one, which may have read older data.
    attempt: str = ""
    # The version that scores the day. Nothing is trained then.
    version: str | None = None
    # False when only the day's model is wanted, and not its scores.
    scores: bool = True
    # False where no other process will take over, so the window's summaries need not be written.
    keeps_intermediates: bool = True

    @property
    def live(self) -> bool:
        """Only a live run may move the live model, take in late labels, or send alerts."""
        return self.mode == "live"
