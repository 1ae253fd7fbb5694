"""The JSON records of store format 1. Paths in them are relative to the pipeline's folder."""

from datetime import date, datetime
from typing import Any, Literal

from nbpipeline.core.results import Dependence, Drift, Normality, Quality, Result, TermInfo

Mode = Literal["live", "backfill"]
Stage = Literal["ingest", "validate", "transform", "balance", "fit", "score"]


class Part(Result):
    """One Parquet file of ingested rows, with the count and hash sums of the rows read for it."""

    file: str
    read: int
    filtered: int
    labelled: int
    hash_sum: int
    ordered_hash_sum: int


class Revision(Result):
    """A day's rows or labels, as they were read once."""

    day: date
    settings: str
    content: str
    parts: tuple[Part, ...]
    repeated_ids: str | None = None

    @property
    def read(self) -> int:
        return sum(part.read for part in self.parts)


LABELS_COMPLETE = "labels are complete"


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


class TrainingDay(Result):
    """A day's labelled rows, summarised. A snapshot has one summary for each of its folds."""

    day: date
    content: str
    summaries: tuple[str, ...]
    class_rows: dict[str, int]
    label_findings: tuple[Finding, ...]
    # Why the day is left out of training.
    refusal: str | None

    @property
    def labels_stuck(self) -> bool:
        return any(finding.check == LABELS_COMPLETE for finding in self.label_findings)


class Ingested(Result):
    """The revision files that a run works from."""

    rows: dict[date, str]
    labels: dict[date, str]
    notes: tuple[str, ...] = ()


class Validated(Result):
    account: Account
    findings: tuple[Finding, ...]
    quarantine: str | None
    # Why the day's rows may not be scored.
    refusal: str | None
    window: tuple[TrainingDay, ...]
    # Of the newest labelled day.
    normality: tuple[Normality, ...] = ()
    notes: tuple[str, ...] = ()


class TransformChoice(Result):
    column: str
    transform: str
    power: float | None
    reason: str
    before: tuple[Normality, ...]
    after: tuple[Normality, ...]


class Transformed(Result):
    """`obstacle` says why no model can be trained. A one-process backfill keeps no `summary`."""

    fingerprint: str
    learnt_days: tuple[date, ...] = ()
    held_out_days: tuple[date, ...] = ()
    summary: str | None = None
    transforms: str | None = None
    choices: tuple[TransformChoice, ...] = ()
    obstacle: str | None = None


class Balanced(Result):
    fingerprint: str
    method: str
    before: dict[str, float]
    after: dict[str, float]
    summary: str | None = None


class ModelVersion(Result):
    """An immutable model with its lineage."""

    version: str
    day: date
    code_version: str
    settings: dict[str, Any]
    # Day to the content fingerprint of its labelled rows.
    learnt: dict[date, str]
    # The same for the window's other days: held out, refused, or empty ("").
    unlearnt: dict[date, str]
    held_out_days: tuple[date, ...]
    class_rows: dict[str, float]
    model: str
    # For a snapshot: the same model without the held-out rows, which the gate compares.
    probe: str | None
    drift_reference: str
    quality: Quality
    terms: tuple[TermInfo, ...]
    dependence: tuple[Dependence, ...]
    # Why the model is not fit to score, whatever is live.
    objection: str | None

    @property
    def files(self) -> list[str]:
        return [file for file in (self.model, self.probe, self.drift_reference) if file]


class Fitted(Result):
    candidate: str | None
    outcome: Literal[
        "promoted", "unchanged", "rejected", "held", "awaiting approval", "not trained", "replayed"
    ]
    reason: str


class LedgerEntry(Result):
    """After this entry `live` scores `day` and later days. While `hold`, no run replaces it."""

    action: Literal["promote", "reject", "rollback", "lift"]
    version: str
    live: str | None
    hold: bool
    day: date
    at: datetime
    by: str
    reason: str


class Publication(Result):
    """One revision of a day's scores."""

    day: date
    mode: Mode
    fingerprint: str
    model: str
    rows_content: str
    file: str
    rows: int
    in_sample: int
    predictions: dict[str, int]
    mean_probability: float
    drift: tuple[Drift, ...]
    oddities: dict[str, dict[Literal["missing", "unseen", "out of range"], int]]


class Scored(Result):
    outcome: Literal["published", "kept", "no model"]
    model: str | None
    reason: str


class DayQuality(Result):
    """How a day's published scores did, once its labels matured."""

    day: date
    fingerprint: str
    model: str
    in_sample: bool
    quality: Quality


class Failure(Result):
    stage: Stage
    message: str


class RunRecord(Result):
    """What each stage of a day's latest live run, or latest backfill, left behind."""

    day: date
    mode: Mode
    ingested: Ingested | None = None
    validated: Validated | None = None
    transformed: Transformed | None = None
    balanced: Balanced | None = None
    fitted: Fitted | None = None
    scored: Scored | None = None
    failure: Failure | None = None
