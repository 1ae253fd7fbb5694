"""The keys of a pipeline file."""

import os
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Self, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    TypeAdapter,
    field_validator,
    model_validator,
)

from nbpipeline.config.alerts import Alerts
from nbpipeline.config.calendar import Calendar, SnapshotCalendar
from nbpipeline.config.checks import Checks
from nbpipeline.config.extras import ExtraColumn, extra_columns
from nbpipeline.config.history import Aggregate, HistoryColumn, Outcome
from nbpipeline.config.source import EventSource, LabelSource, Output, Source
from nbpipeline.config.spans import Days, Span
from nbpipeline.core.settings import (
    Balance,
    Decision,
    Feature,
    Label,
    ModelSettings,
    Recipe,
    Settings,
    Share,
    Wording,
)
from nbpipeline.errors import suggest
from nbpipeline.schema.names import loose

STORE_VARIABLE = "NBPIPELINE_STORE"
SCORE_COLUMNS = ("day", "prediction", "probability", "log_odds", "reasons", "model", "in_sample")
REASON_DATA = ("reason_codes", "reason_contributions")
# The name of a target that is written as an aggregate.
OUTCOME = "outcome"
# The columns that only some decisions, and only a scorecard, give.
EXPECTED_SAVING, POINTS = "expected_saving", "points"
MOST_SEGMENT_COLUMNS = 20

DaysOrAll = Annotated[Days | None, BeforeValidator(lambda days: None if days == "all" else days)]
Columns = Annotated[
    tuple[Label, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class Gate(Settings):
    """What a candidate must show before it may score."""

    min_rows: int = Field(10, ge=1)
    confidence: Annotated[Share, Field(lt=1)] = 0.999
    tolerance: Share = 0.01
    approval: bool = False


class Pipeline(Settings):
    """A pipeline file as it is written. `ResolvedPipeline` has what it leaves out."""

    name: Label
    source: Source
    target: Label
    positive: Label | None = None
    classes: tuple[Label, ...] | None = None
    id: Label | None = None
    weight: Label | None = None
    features: dict[Label, Feature] | None = Field(None, min_length=1)
    derive: dict[Label, Label] = Field(default_factory=dict)
    filter: str | None = None

    time: Label | None = None
    timezone: str = "UTC"
    start: date | None = None
    window: DaysOrAll = None
    label_delay: Days = 0
    label_due: Label | None = None
    labels: LabelSource | None = None

    events: dict[str, EventSource] = Field(default_factory=dict)
    history: dict[Label, HistoryColumn] = Field(default_factory=dict)
    # A `target` that is written as an aggregate of events.
    outcome: Outcome | None = None

    checks: Checks = Field(default_factory=Checks)
    model: ModelSettings = Field(default_factory=ModelSettings)
    balance: Balance = Field(default_factory=Balance)
    decision: Decision = Field(default_factory=Decision)
    reasons: int = Field(3, ge=0, le=20)
    carry: Columns = ()
    segments: Annotated[Columns, Field(max_length=MOST_SEGMENT_COLUMNS)] = ()
    gate: Gate = Field(default_factory=Gate)

    schedule: str | None = "0 2 * * *"
    wait: Span = timedelta(hours=2)
    shards: int = Field(1, ge=1, le=1024)
    shard_rows: int = Field(2_000_000, ge=1)
    alerts: Alerts = Field(default_factory=Alerts)
    output: Output | None = None
    store: str | None = None
    retention: DaysOrAll = 90

    _file: Path = PrivateAttr(default_factory=lambda: Path.cwd() / "pipeline.yaml")

    @model_validator(mode="before")
    @classmethod
    def _what_events_imply(cls, given: Any) -> Any:
        """Rows made from events are named by their key. An outcome sets its delay and classes."""
        if not isinstance(given, dict):
            return given
        if isinstance(source := given.get("source"), dict) and source.get("active"):
            given = {"id": source.get("by"), **given}
        if isinstance(outcome := given.get("target"), dict):
            given = {**given, "target": OUTCOME, "outcome": outcome}
            if "classes" not in given:
                given = {"classes": ("false", "true"), "positive": "true", **given}
            # A wrong length of time is reported with its own key.
            with suppress(ValueError):
                spans = (given.get("label_delay", 0), outcome.get("next"))
                given["label_delay"] = max(map(TypeAdapter(Days).validate_python, spans))
        return given

    @field_validator("name")
    @classmethod
    def _safe_name(cls, name: str) -> str:
        # The name is a folder in the store and a DAG id.
        plain = name.replace("_", "a").replace("-", "a")
        if not (plain.isascii() and plain.isalnum() and name[0].isalnum() and len(name) <= 100):
            raise ValueError(
                f"{name!r} cannot be a name. Use up to 100 letters, digits, - and _, "
                "starting with a letter or digit."
            )
        return name

    @field_validator("events")
    @classmethod
    def _safe_table_names(cls, events: dict[str, EventSource]) -> dict[str, EventSource]:
        for name in events:
            cls._safe_name(name)
        return events

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            hint = suggest(zone, sorted(available_timezones()))
            raise ValueError(f"{zone!r} is not a time zone. {hint}") from None
        return zone

    @field_validator("store")
    @classmethod
    def _no_secret(cls, store: str | None) -> str | None:
        if store and "://" in store and "@" in store:
            raise ValueError("The URL is shown in logs. Give the keys through the environment.")
        return store

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("window", "label_delay", "label_due", "start", "history", "outcome"):
            if getattr(self, key) and not self.dated:
                raise ValueError(f"{key} needs days. Name the date column in time, or drop {key}.")
        if self.window is not None and self.window < 2:
            raise ValueError("window needs at least 2d: a day to learn from and one to test on.")
        if self.labels and self.labels.known_at and not self.dated:
            raise ValueError("labels.known_at needs days. Name the rows' date column in time.")
        if self.labels and not self.id:
            raise ValueError("labels are joined by id. Name the id column in id.")
        if self.target.casefold() in {name.casefold() for name in self.features or ()}:
            raise ValueError(f"The target {self.target!r} cannot be one of the features.")
        if self.id and self.id.casefold() == self.target.casefold():
            raise ValueError(f"The target {self.target!r} cannot also be the id.")
        if self.features:
            self.recipe.joints()
            self.recipe.wording()
        if self.id and self.id.casefold() in (*SCORE_COLUMNS, *REASON_DATA):
            raise ValueError(
                f"The scores have their own column {self.id!r}. Give the id another name in derive."
            )
        return self

    @model_validator(mode="after")
    def _events_fit(self) -> Self:
        for name in self.tables_in_use:
            if name not in self.events:
                hint = suggest(name, self.events) if self.events else "Describe it under events."
                raise ValueError(f"There is no table of events called {name!r}. {hint}")
        if self.source.active:
            if self.time or self.label_due or self.id != self.source.by:
                raise ValueError(
                    "Rows made from events have no time, label_due or id of their own."
                )
            if not (self.history and (self.outcome or self.labels)):
                raise ValueError(
                    "Rows made from events need history columns, and either labels or a target "
                    "such as {value: count(*) = 0, from: orders, by: customer, next: 30d}."
                )
        if self.outcome and (self.labels or self.label_due or self.weight or not self.id):
            raise ValueError(
                "A target made from events needs an id, and no labels, label_due or weight."
            )
        if self.label_due and self.history and not self.id:
            raise ValueError("label_due and history together need an id. Name its column in id.")
        for name in self.history:
            if loose(name) in map(loose, (*self.derive, self.target)):
                raise ValueError(f"history.{name} has the name of a derived column or the target.")
        return self

    @property
    def aggregates(self) -> list[Aggregate]:
        return [*self.history.values(), *filter(None, [self.outcome])]

    @property
    def own_aggregates(self) -> list[Aggregate]:
        """Those whose events are the source's own rows."""
        return [one for one in self.aggregates if one.table is None]

    @property
    def tables_in_use(self) -> list[str]:
        names = (self.source.active, *(one.table for one in self.aggregates))
        return list(dict.fromkeys(filter(None, names)))

    def event_table(self, name: str) -> Self:
        """A pipeline whose source is this table of events, with all that is asked of the table."""
        table = self.events[name]
        asked = [one for one in self.aggregates if one.table == name]
        if self.source.active == name:
            asked.append(Aggregate(value="count(*)", by=(self.source.by or "",)))
        own = {
            f"__{number}": HistoryColumn(value=one.value, by=one.by, where=one.where)
            for number, one in enumerate(asked)
        }
        kept = {key: getattr(self, key) for key in ("name", "timezone", "classes", "shard_rows")}
        keys: dict[str, Any] = {
            "features": {},
            "source": table,
            "time": table.time,
            "id": table.id,
            "filter": table.filter,
        }
        checks = Checks(tolerance=self.checks.tolerance)
        view = type(self).model_construct(
            **kept, **keys, target="__none", history=own, checks=checks
        )
        return cast(Self, view).located_at(self.file)

    @model_validator(mode="after")
    def _carried_names_are_free(self) -> Self:
        taken = {*SCORE_COLUMNS, *REASON_DATA, EXPECTED_SAVING, (self.id or "row").casefold()}
        if self.model.method == "scorecard":
            if POINTS in taken:
                raise ValueError(
                    f"A scorecard has its own column {POINTS!r}. Rename the id in derive."
                )
            taken.add(POINTS)
        for name in self.carry:
            if name.casefold() in taken or name.casefold().startswith("probability_"):
                raise ValueError(
                    f"carry: the scores have a column {name!r} already. Leave it out, or give it "
                    "another name in derive."
                )
            taken.add(name.casefold())
        return self

    @property
    def extra_columns(self) -> dict[str, ExtraColumn]:
        return extra_columns(self.segments, self.carry, self.decision)

    @property
    def file(self) -> Path:
        return self._file

    def located_at(self, file: Path) -> Self:
        """This pipeline, with its relative paths taken from `file`."""
        located = self.model_copy()
        located._file = file.absolute()
        return located

    def locate(self, path: str) -> str:
        """A URL as it is; a path relative to the pipeline file, made absolute."""
        if "://" in path:
            return path
        return os.path.normpath(self.file.parent / Path(path).expanduser())

    @property
    def dated(self) -> bool:
        """Whether rows belong to days. Otherwise the source is a snapshot."""
        return bool(self.time or self.source.active) or self.source.by_day

    @property
    def store_url(self) -> str:
        """This pipeline's own folder in the store."""
        root = self.locate(self.store) if self.store else os.environ.get(STORE_VARIABLE)
        return f"{(root or self._default_store()).rstrip('/')}/{self.name}"

    def _default_store(self) -> str:
        # Airflow scans its DAG folder all day, and a deployment may replace it whole.
        beside = Path(self.locate("store"))
        dags = next((folder for folder in beside.parents if folder.name == "dags"), None)
        return str(dags.parent / ".nbpipeline" / "store" if dags else beside)

    @property
    def recipe(self) -> Recipe:
        features, wording = self.features or {}, dict(self.model.wording)
        for name, column in self.history.items():
            own = wording.get(name, Wording())
            if name in features and column.last and not own.label:
                wording[name] = own.model_copy(update={"label": column.label(name, self.target)})
        return Recipe(
            features=features,
            positive=self.positive,
            model=self.model.model_copy(update={"wording": wording}),
            balance=self.balance,
        )

    @property
    def calendar(self) -> Calendar:
        if not self.dated:
            return SnapshotCalendar(self.timezone)
        return Calendar(self.timezone, self.label_delay, self.window, self.start)
