"""What a run for one day may see. Training, the gate, backfills and the pages all ask here."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def days_from(first: date, last: date) -> list[date]:
    """The days from `first` to `last`, both included."""
    return [first + n * ONE_DAY for n in range((last - first).days + 1)]


@dataclass(frozen=True)
class Calendar:
    """The days of a source whose rows are dated.

    The labels of day d are final when day d + `label_delay` has ended. The model for day D must
    have been trainable before D began, so it may use the days up to D - 1 - `label_delay`.
    """

    timezone: str
    label_delay: int = 0
    window_length: int | None = None
    start: date | None = None

    def last_ended(self, moment: datetime) -> date:
        """The day that a run started at `moment` works on."""
        return moment.astimezone(ZoneInfo(self.timezone)).date() - ONE_DAY

    def last_runnable(self, moment: datetime) -> date:
        """A day is kept as first read, so reading one that is still going on would lose rows."""
        return self.last_ended(moment)

    def last_mature(self, day: date) -> date:
        """The newest day whose labels the run for `day` may use."""
        return day - (1 + self.label_delay) * ONE_DAY

    def immature(self, day: date) -> list[date]:
        """The days up to `day` whose rows exist, but whose labels may not be used yet."""
        return days_from(self.last_mature(day) + ONE_DAY, day)

    def window_start(self, day: date) -> date | None:
        """The first day that the model for `day` may use; None if only the data can tell."""
        if self.window_length is None:
            return self.start
        first = self.last_mature(day) - (self.window_length - 1) * ONE_DAY
        return max(first, self.start or first)


class SnapshotCalendar(Calendar):
    """The days of a source without dates. Each run learns from the rows that it has just read."""

    def last_runnable(self, moment: datetime) -> date:
        return self.last_ended(moment) + ONE_DAY

    def last_mature(self, day: date) -> date:
        return day

    def window_start(self, day: date) -> date:
        return day
