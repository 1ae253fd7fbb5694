"""The store's JSON records. Paths in them are relative to the pipeline's folder.

A field that format 1 lacks has a default, under which a record of that format keeps its meaning.
"""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field

from nbpipeline.checks.results import Account, Finding
from nbpipeline.core.results import (
    Dependence,
    Drift,
    GroupOutcome,
    GroupVolume,
    Normality,
    Persistence,
    Quality,
    QualityEstimate,
    Result,
    Savings,
    TermInfo,
)
from nbpipeline.schema.spelling import Spelling

Mode = Literal["live", "backfill"]
Stage = Literal["ingest", "validate", "transform", "balance", "fit", "score"]
AlertKind = Literal[
    "failed run",
    "missed deadline",
    "drift",
    "falling quality",
    "stale model",
    "withdrawn model",
    "missing column",
    "late rows",
    "repeated day",
    "unmatched keys",
    "stuck labels",
    "unusable labels",
    "too good",
    "failing segment",
]


class Part(Result):
    """One Parquet file of a source's cells, with the count and hash sums of its rows."""

    file: str
    # The file or query that its first row came from, for messages.
    origin: str = "The source"
    spelling: Spelling = Field(default_factory=Spelling)
    columns: tuple[str, ...] = ()
    has_ids: bool = False
    read: int
    # Rows that were read but are not in the file. Only format 1 applied the filter that early.
    filtered: int = 0
    # Rows whose time is unreadable, and that were counted to this day by their place in the file.
    undated: int = 0
    hash_sum: int
    ordered_hash_sum: int
    timed_hash_sum: int | None = None


class Unmatched(Result):
    """The labels whose id belongs to no row, out of all that were `listed`."""

    labels: int = 0
    listed: int = 0
    example: str = ""


class Revision(Result):
    """A day's rows or labels, as they were read once. A day without data has no parts."""

    day: date
    # A fingerprint of the settings that decide which rows the source gives, and their ids.
    settings: str
    # Names the rows. It stays the same when a later revision only adds columns to them.
    content: str
    parts: tuple[Part, ...]
    repeated_ids: str | None = None
    # The features that the source was asked for and could not give. It is not asked again.
    unavailable: tuple[str, ...] = ()
    # Changes when the source's files do. Empty if that cannot be told, as for a query.
    stamp: str = ""
    # The lines of notes and totals that closed the day's files, and were not read as rows.
    footer: int = 0

    # The first run day that may see this revision. None means as soon as the day is mature.
    known: date | None = None
    # Whether the day's earlier revisions are void from now on, as after a restatement.
    supersedes: bool = True
    unmatched: Unmatched = Field(default_factory=Unmatched)
    # Whether a user has said that the labels are whole, however few they are.
    complete: bool = False

    # Format 1 stored computed values. These are the definitions that they were computed by;
    # None until the revision is migrated. `aliases` gives such a column the user's name for it.
    derived: dict[str, str] | None = None
    aliases: dict[str, str] = Field(default_factory=dict)
    filtered_by: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The source columns that some part has."""
        return tuple(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def read(self) -> int:
        return sum(part.read for part in self.parts)

    @property
    def files(self) -> list[str]:
        return [file for file in (*(part.file for part in self.parts), self.repeated_ids) if file]


class Alert(Result):
    """A reason to doubt the scores, with what to do about it."""

    kind: AlertKind
    message: str
    # The alert is about this revision of a day's rows, and closes when the day is restated.
    rows: str | None = None


class LabelCounts(Result):
    """A day's accepted rows, and how many of them have each label."""

    day: date
    rows: int = 0
    class_rows: dict[str, int]


class TrainingDay(LabelCounts):
    """A day's labelled rows, summarised. A snapshot has one summary for each of its folds."""

    content: str
    summaries: tuple[str, ...]
    label_findings: tuple[Finding, ...]
    # Why the day is left out of training.
    refusal: str | None
    # The features that the day was stored without, and that count as missing in its rows.
    absent: tuple[str, ...] = ()
    complete: bool = False
    # Whether it is left out because it has far fewer labels than the days before it.
    short: bool = False


class Ingested(Result):
    """The revision files that a run works from."""

    rows: dict[date, str]
    labels: dict[date, str]
    notes: tuple[str, ...] = ()
    alerts: tuple[Alert, ...] = ()


class Validated(Result):
    account: Account = Field(default_factory=Account)
    findings: tuple[Finding, ...] = ()
    quarantine: str | None = None
    # Why the day's rows may not be scored.
    refusal: str | None = None
    window: tuple[TrainingDay, ...] = ()
    # The sound days before a short one. They judge it again when they have left the window.
    label_baseline: tuple[LabelCounts, ...] = ()
    # Of the newest labelled day.
    normality: tuple[Normality, ...] = ()
    notes: tuple[str, ...] = ()
    alerts: tuple[Alert, ...] = ()


class ColumnTransform(Result):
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
    # The newest of the learnt days, on which a twin of the model that lacks them is tested.
    held_out_days: tuple[date, ...] = ()
    half_life: float | None = None
    persistence: Persistence | None = None
    summary: str | None = None
    transforms: str | None = None
    choices: tuple[ColumnTransform, ...] = ()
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
    # The same for the window's other days: only held out, refused, or empty ("").
    unlearnt: dict[date, str]
    held_out_days: tuple[date, ...]
    class_rows: dict[str, float]
    model: str
    # The same model without the held-out rows, which the gate compares.
    probe: str | None
    drift_reference: str
    quality: Quality
    terms: tuple[TermInfo, ...]
    dependence: tuple[Dependence, ...]
    # Why the model is not fit to score, whatever is live.
    objection: str | None
    # What each term does, as a `ModelProfile`.
    profile: str | None = None
    # The days after which a row counts half as much, and the prior's share of the newest rates.
    half_life: float | None = None
    persistence: Persistence | None = None

    @property
    def calibrated(self) -> bool:
        """Whether the method fits its probabilities to the rates that were seen."""
        model = self.settings.get("model", {})
        return model.get("method", "default") in ("default", "scorecard") and "priors" not in model

    @property
    def files(self) -> list[str]:
        return [
            file for file in (self.model, self.probe, self.drift_reference, self.profile) if file
        ]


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
    # For each part of the day, the file of the history columns that the model read.
    history: tuple[str, ...] = ()
    # The first day whose rows or events may have shaped these scores through history, and a
    # fingerprint of the restatements from then on.
    looks_back_to: date | None = None
    restatements: str = ""
    # The model's features that the source no longer has, and that it scored as missing.
    absent: tuple[str, ...] = ()
    # The lowest probability among the rows that were predicted to be positive.
    lowest_flagged: float | None = None
    # None unless the model claims calibrated probabilities.
    estimate: QualityEstimate | None = None
    # The same for segments, carried columns and costs, each with the key that names it.
    absent_extras: tuple[str, ...] = ()
    segments: dict[str, tuple[GroupVolume, ...]] = Field(default_factory=dict)
    # Summed over the flagged rows, if the decision has costs; and the rows whose cost is missing.
    expected_saving: float | None = None
    unknown_costs: int = 0


class Scored(Result):
    outcome: Literal["published", "kept", "no model"]
    model: str | None
    reason: str


class DayQuality(Result):
    """How a day's published scores did, once its labels matured.

    A snapshot's labelled rows trained its model, so there the figures are of `held_out` rows.
    """

    day: date
    fingerprint: str
    model: str
    in_sample: bool
    held_out: bool = False
    quality: Quality
    segments: dict[str, tuple[GroupOutcome, ...]] = Field(default_factory=dict)
    # None unless the decision has costs.
    savings: Savings | None = None
    # Hashes of a few ids, which tell whether the days hold the same customers.
    sampled_ids: tuple[int, ...] = ()


class Failure(Result):
    stage: Stage
    message: str


class Attempt(Result):
    """Who wrote a `RunRecord` last, and its troubles. A year of these is quick to read."""

    day: date
    mode: Mode
    # Airflow's run id. It is empty for the command line.
    run_id: str = ""
    at: datetime | None = None
    failure: Failure | None = None
    alerts: tuple[Alert, ...] = ()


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

    def attempt(self, run_id: str = "", at: datetime | None = None) -> Attempt:
        alerts = [alert for one in (self.ingested, self.validated) if one for alert in one.alerts]
        return Attempt(
            day=self.day, mode=self.mode, run_id=run_id, at=at, failure=self.failure, alerts=alerts
        )
