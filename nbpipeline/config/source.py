"""Where rows and labels come from."""

import codecs
import re
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nbpipeline.config.calendar import WEEKDAYS
from nbpipeline.config.query import day_parameters
from nbpipeline.config.spans import Days
from nbpipeline.core.settings import Label, Settings
from nbpipeline.errors import suggest
from nbpipeline.schema.types import DATE_ORDERS, ColumnType, DateOrder

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Database(Settings):
    """A SQLAlchemy URL, in which `${NAME}` is an environment variable, or an Airflow connection."""

    url: str | None = Field(None, repr=False)
    connection: str | None = None


class ReadOptions(Settings):
    """How a file is written. A key that is left out is worked out from the file itself."""

    separator: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    sheet: Label | None = None
    skip: int = Field(0, ge=0, le=1000)
    header: bool | None = None
    columns: tuple[Label, ...] | None = None
    decimal: Literal[".", ","] | None = None
    dates: DateOrder | None = None
    missing: tuple[Label, ...] = ()
    types: dict[Label, ColumnType] = Field(default_factory=dict)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        separator = given and _SEPARATOR_NAMES.get(given, given)
        if separator is not None and not re.fullmatch(r"[\x01-\t\x1f !#-~]", separator):
            raise ValueError(f"{given!r} cannot be a separator. Give one character, tab or space.")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            # `lookup` alone would accept codecs that are not for text, such as base64.
            "".encode(encoding or "ascii")
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(
                f"{encoding!r} is not an encoding. Try utf-8, windows-1252 or gbk."
            ) from None

    @field_validator("dates")
    @classmethod
    def _order_or_format(cls, dates: str | None) -> str | None:
        if dates is not None and dates not in DATE_ORDERS and not re.search("%[Yy]", dates):
            raise ValueError(
                f"{dates!r} is no order of dates, nor a format with a year, such as '%d%m%Y'. "
                f"{suggest(dates, DATE_ORDERS)}"
            )
        return dates

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        # YAML reads a bare null as no value; here it is the word.
        words = given if isinstance(given, list | tuple) else [given]
        return ["null" if word is None else word for word in words]


class Source(ReadOptions, Database):
    path: str | None = None
    sql: str | None = None
    # With no table: a row each day for every `by` with an event of `active` in the `last` days.
    active: Label | None = None
    by: Label | None = None
    last: Days | None = Field(None, ge=1)
    # The days, or days of the week, on which it is no fault that nothing happened.
    empty_days: tuple[date | str, ...] = ()

    @field_validator("empty_days", mode="before")
    @classmethod
    def _days_or_weekdays(cls, given: Any) -> Any:
        def day(one: object) -> date | str:
            if (name := str(one).capitalize()) in WEEKDAYS:
                return name
            try:
                return date.fromisoformat(str(one))
            except ValueError:
                raise ValueError(
                    f"{one!r} is no day. Write it like 2026-12-25 or Sunday."
                ) from None

        return tuple(map(day, given if isinstance(given, list | tuple) else [given]))

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [self.path, self.sql, self.active].count(None) != 2:
            raise ValueError("Give either path or sql, or for rows made from events, active.")
        if len({self.active is None, self.by is None, self.last is None}) > 1:
            raise ValueError("These go together, as in {active: orders, by: customer, last: 90d}.")
        if self.active and type(self) is not Source:
            raise ValueError("Only the pipeline's source can be made from events.")
        if self.sql is not None and (self.url is None) == (self.connection is None):
            raise ValueError("sql needs a database. Give either url or connection.")
        if self.path is not None and (self.url or self.connection):
            raise ValueError("url and connection go with sql. Put a file's URL in path.")
        return self

    @property
    def by_day(self) -> bool:
        """Whether each day has its own files, or its own run of the query."""
        return "{day" in (self.path or "") or bool(day_parameters(self.sql or ""))

    def is_empty_on(self, day: date) -> bool:
        return day in self.empty_days or WEEKDAYS[day.weekday()] in self.empty_days


class EventSource(Source):
    time: Label | None = None
    # Names each event, so that one which is delivered twice counts once.
    id: Label | None = None
    filter: str | None = None

    @model_validator(mode="after")
    def _dated(self) -> Self:
        if not (self.time or self.by_day):
            raise ValueError("Events need days. Name the column that dates them in time.")
        return self


class LabelSource(Source):
    # The label of the ids that the source does not list, such as payments never disputed.
    default: Label | None = None
    # The column that says when each label became known.
    known_at: Label | None = None


class Output(Database):
    table: str
