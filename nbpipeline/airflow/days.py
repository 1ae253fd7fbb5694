"""Which days Airflow's moments stand for: the day of a run, and the days of a backfill."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

if TYPE_CHECKING:
    from nbpipeline.config import Pipeline

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
# Zones 24 hours apart share their midnights. This limit picks New Zealand over American Samoa,
# and Hawaii over Kiritimati.
_MOST_AHEAD = timedelta(hours=13, minutes=45)


def day_of_run(
    pipeline: Pipeline,
    partition_key: str | None,
    logical_date: datetime | None,
    run_after: datetime,
) -> date:
    """The day that the run names, or else the last day that had ended when it was due.

    Scheduled and backfill runs always carry a partition key. `airflow dags trigger` and
    `airflow dags test` cannot give one, so there a past logical date names the day.
    """
    from airflow.sdk import timezone

    if partition_key:
        return date.fromisoformat(partition_key)
    latest = pipeline.calendar.last_ended(run_after)
    if logical_date is None:
        return latest
    # Airflow turns a bare date into midnight in its own zone, and stores that in UTC.
    airflows_zone = timezone.parse("2000-01-01").tzinfo
    for zone in (airflows_zone, ZoneInfo(pipeline.timezone)):
        if (local := logical_date.astimezone(zone)).time() == time():
            return min(local.date(), latest)
    return min(logical_date.astimezone(UTC).date(), latest)


def chosen_days(earliest: datetime, latest: datetime, zone: tzinfo) -> tuple[date, date]:
    """The first and the last day that were chosen for a backfill of a pipeline in `zone`.

    Airflow's form sends the first day's midnight and the last day's final second in the
    browser's zone, both converted to UTC. That zone is not sent, so it is inferred from the hour.
    """
    if earliest.utcoffset() or latest.utcoffset():
        return earliest.date(), latest.date()
    after_latest = latest.replace(microsecond=0) + timedelta(seconds=1)
    for midnight in (after_latest, earliest):
        if (offset := _offset_with_midnight_at(midnight, zone)) is not None:
            first, last = earliest + offset, latest + offset
            # If the clocks changed within the range, the other end may be an hour early.
            if midnight is after_latest:
                return (first + _HOUR).date(), last.date()
            return first.date(), (
                last + _HOUR if offset and last.time() == time(23) else last
            ).date()
    return earliest.date(), latest.date()


def _offset_with_midnight_at(moment: datetime, preferred: tzinfo) -> timedelta | None:
    """The offset from UTC of a zone where it is midnight at `moment`, if there can be one."""
    if moment.minute % 15 or moment.second or moment.microsecond:
        return None
    if (local := moment.astimezone(preferred)).time() == time():
        return local.utcoffset()
    ahead = _DAY - timedelta(hours=moment.hour, minutes=moment.minute)
    return ahead if ahead <= _MOST_AHEAD else ahead - _DAY
