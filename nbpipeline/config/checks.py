"""What the rows must satisfy."""

import math
from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from nbpipeline.core.settings import Settings, Share
from nbpipeline.schema.names import loose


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

    @property
    def columns(self) -> set[str]:
        """The loose names of the columns that it judges."""
        given = [value for key, value in (self.model_extra or {}).items() if key[:6] == "column"]
        lists = (value if isinstance(value, list | tuple) else [value] for value in given)
        return {loose(str(name)) for names in lists for name in names}


class Checks(Settings):
    tolerance: Share = 0.01
    min_rows: int = Field(1, ge=1)
    expectations: tuple[Expectation, ...] = ()

    def allowed(self, rows: int) -> int:
        """How many of so many rows may be bad.

        One always may, unless the tolerance is 0: it is 2% of a 50-row day, yet no sign that the
        feed is broken.
        """
        return max(math.floor(round(self.tolerance * rows, 6)), 1) if self.tolerance else 0
