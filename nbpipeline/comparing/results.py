"""What a comparison found. The candidate is the file on trial; the baseline is its `--against`."""

from datetime import date
from typing import Literal

from nbpipeline.core.results import Quality, Result

Outcome = Literal["better", "worse", "mixed", "no clear difference"]


class Difference(Result):
    """One measure of both files. `low` and `high` bound `difference`, candidate less baseline."""

    measure: str
    candidate: float
    baseline: float
    difference: float
    low: float
    high: float
    outcome: Outcome
    # Where neither file says what a mistake costs, the cost is shown but decides nothing.
    in_verdict: bool = True


class ChangedDecisions(Result):
    """The rows that went from one prediction to another."""

    baseline: str
    candidate: str
    rows: int
    # Of those rows, how many have a label, and for how many the candidate is right.
    labelled: int
    right: int


class DayFigures(Result):
    day: date
    rows: int
    changed: int
    # The candidate's and the baseline's; None where the day's labels cannot tell.
    auc: tuple[float | None, float | None]
    log_loss: tuple[float | None, float | None]


class FileComparison(Result):
    candidate: str
    baseline: str
    outcome: Outcome
    verdict: str
    # Which rows were compared, in words.
    basis: str
    rows: int
    labelled_rows: int
    differences: tuple[Difference, ...]
    changed: int
    changes: tuple[ChangedDecisions, ...]
    days: tuple[DayFigures, ...]
    qualities: tuple[Quality, Quality]
    notes: tuple[str, ...]

    @property
    def decisions(self) -> str:
        return (
            f"{self.changed:,} of {self.rows:,} decisions change ({self.changed / self.rows:.1%})."
        )
