"""Where rows and labels come from."""

from typing import Any, Self

from pydantic import model_validator

from nbpipeline.core.settings import Label, Settings


class Database(Settings):
    url: str | None = None
    connection: str | None = None


class Source(Database):
    path: str | None = None
    sql: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.sql is None):
            raise ValueError("Give either path or sql.")
        return self


class LabelSource(Source):
    """`default` labels the ids that the source does not list, such as payments never disputed."""

    default: Label | None = None


class Output(Database):
    table: str
