"""Columns and outcomes that are computed from events."""

import re
from datetime import timedelta
from math import ceil
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from nbpipeline.config.spans import Days, Span
from nbpipeline.core.settings import Label, Settings


def _one_or_many(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


class Aggregate(Settings):
    """A DuckDB aggregate over the events that share a row's values in the columns `by`."""

    model_config = ConfigDict(validate_by_name=True)

    value: Label
    # The table of events. Without one, the source's own rows are the events.
    table: Label | None = Field(None, alias="from")
    by: Annotated[tuple[Label, ...], BeforeValidator(_one_or_many)] = Field(min_length=1)
    where: Label | None = None

    @property
    def expressions(self) -> list[str]:
        return [self.value, *filter(None, [self.where])]


class HistoryColumn(Aggregate):
    """It looks back over `last`, or else to the first event."""

    last: Span | None = Field(None, gt=timedelta(0), le=timedelta(days=36_500))

    @property
    def days(self) -> int | None:
        """How many days before a row's own the look-back may reach."""
        return ceil(self.last / timedelta(days=1)) if self.last else None

    def label(self, name: str, target: str) -> str:
        """The column as a reason words it, such as "visits in the last 30 days:"."""
        seconds = int(self.last.total_seconds()) if self.last else 0
        units = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
        count, unit = next((seconds // size, unit) for size, unit in units if not seconds % size)
        if not self.table and target.casefold() in re.findall(r"\w+", self.value.casefold()):
            unit = f"labelled {unit}"
        words = re.sub(rf"_{count}[dhms]$", "", name).replace("_", " ")
        return f"{words} in the last {unit if count == 1 else f'{count} {unit}s'}:"


class Outcome(Aggregate):
    """A target that the events of the `next` days decide."""

    next: Days = Field(ge=1)
