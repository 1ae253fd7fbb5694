"""What the rows must satisfy."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from nbpipeline.core.settings import Settings, Share


class Expectation(Settings):
    """A built-in expectation of Great Expectations. Every further key is one of its arguments.

    The arguments are checked when the rows are, because loading the library takes seconds.
    """

    model_config = ConfigDict(extra="allow")

    type: str
    severity: Literal["error", "warning"] = "error"

    @model_validator(mode="before")
    @classmethod
    def _lift_kwargs(cls, given: Any) -> Any:
        # Suites saved by Great Expectations keep the arguments under `kwargs`.
        if isinstance(given, dict) and isinstance(given.get("kwargs"), dict):
            return {key: given[key] for key in given if key != "kwargs"} | given["kwargs"]
        return given


class Checks(Settings):
    tolerance: Share = 0.01
    min_rows: int = Field(1, ge=1)
    expectations: tuple[Expectation, ...] = ()
