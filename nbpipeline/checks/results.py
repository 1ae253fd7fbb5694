"""What the checks report. Run records keep both."""

from typing import Literal

from nbpipeline.core.results import Result


class Finding(Result):
    """One expectation that did not hold. An error quarantines its rows, or stops the run."""

    check: str
    column: str | None = None
    severity: Literal["error", "warning"]
    rows: int = 0
    message: str


class Account(Result):
    """Where every row went: read = accepted + filtered + quarantined."""

    read: int = 0
    accepted: int = 0
    filtered: int = 0
    quarantined: int = 0
    # The closing lines of notes and totals, which are no rows and so are not among those read.
    footer: int = 0
