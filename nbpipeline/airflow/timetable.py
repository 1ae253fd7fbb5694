"""A timetable whose partitions are calendar days, whatever the cron expression."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

import pendulum
from airflow.exceptions import InvalidPartitionKeyError
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.trigger import CronTriggerTimetable
from airflow.utils.types import DagRunType

from nbpipeline.airflow.days import chosen_days

_DAY = timedelta(days=1)


class DailyPartitions(Timetable):
    """Each tick works on the last day that has ended; a backfill covers every day in its range.

    Airflow's `CronPartitionTimetable` takes the ticks themselves as partitions. It would drop the
    last day of a backfill, give Monday's run Friday's rows on a weekday schedule, and leave a
    pipeline without a schedule with no backfills at all.
    """

    partitioned = True
    run_ordering = ("partition_date", "run_after")

    def __init__(self, cron: str | None, timezone: str) -> None:
        self.cron, self.timezone = cron, timezone
        self.can_be_scheduled = cron is not None
        self.description = self._ticks(cron).description if cron else "Triggered or backfilled"

    def serialize(self) -> dict[str, Any]:
        return {"cron": self.cron, "timezone": self.timezone}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data)

    @property
    def summary(self) -> str:
        return self.cron or "None"

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        # A partitioned run has no data interval, so the last tick is known only by its time.
        last = DataInterval.exact(last_dagrun_info.run_after) if last_dagrun_info else None
        return self.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        tick = self.cron and self._ticks(self.cron).next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        return self._run(self._ended_by(tick.run_after), tick.run_after) if tick else None

    def iter_partition_dagrun_infos(
        self, *, earliest: datetime, latest: datetime
    ) -> Iterator[DagRunInfo]:
        day, last = chosen_days(earliest, latest, ZoneInfo(self.timezone))
        last = min(last, self._ended_by(pendulum.now()))
        while day <= last:
            yield self._run(day, self._midnight(day + _DAY))
            day += _DAY

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def localize_partition_datetime(self, dt: datetime) -> pendulum.DateTime:
        # Where clocks skip midnight, zoneinfo moves into the day; pendulum would move out of it.
        return pendulum.instance(dt.replace(tzinfo=ZoneInfo(self.timezone)).astimezone(UTC))

    def generate_run_id(
        self,
        *,
        run_type: DagRunType,
        run_after: pendulum.DateTime,
        data_interval: DataInterval | None,
        **extra: Any,
    ) -> str:
        # A day can be backfilled many times, so only the moment of creation tells its runs apart.
        created = pendulum.now("UTC").format("YYYYMMDD[T]HHmmss.SSSSSS")
        day = extra.get("partition_key")
        return run_type.generate_run_id(suffix=f"{day}__{created}" if day else created)

    def _decode_partition_date(self, partition_key: str) -> datetime:
        try:
            return self._midnight(date.fromisoformat(partition_key))
        except ValueError:
            raise InvalidPartitionKeyError(
                f"The partition key {partition_key!r} is not a day. Write it like 2026-03-31."
            ) from None

    def _ticks(self, cron: str) -> CronTriggerTimetable:
        return CronTriggerTimetable(cron, timezone=self.timezone, run_immediately=True)

    def _ended_by(self, moment: pendulum.DateTime) -> date:
        return moment.in_timezone(self.timezone).date() - _DAY

    def _midnight(self, day: date) -> pendulum.DateTime:
        return self.localize_partition_datetime(datetime(day.year, day.month, day.day))

    def _run(self, day: date, run_after: pendulum.DateTime) -> DagRunInfo:
        return DagRunInfo(run_after, None, self._midnight(day), day.isoformat())
