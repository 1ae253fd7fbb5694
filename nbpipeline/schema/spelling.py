"""How one file writes its values. It is stored with the file's cells, to read them later."""

from pydantic import Field

from nbpipeline.core.results import Result
from nbpipeline.schema.types import DateOrder


class Spelling(Result):
    """A day's cells alone may not show their decimal mark or date order, but their file did."""

    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimals: dict[str, str] = Field(default_factory=dict)
    dates: dict[str, DateOrder] = Field(default_factory=dict)
