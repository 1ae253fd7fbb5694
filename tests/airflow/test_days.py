from datetime import UTC, date, datetime, timedelta

import pendulum
import pytest
from airflow.exceptions import InvalidPartitionKeyError
from airflow.timetables.base import TimeRestriction

from nbpipeline.airflow.days import day_of_run
from nbpipeline.airflow.timetable import DailyPartitions
from nbpipeline.config import Pipeline

ZONES = ["UTC", "America/New_York", "Asia/Shanghai", "America/Santiago"]


def pipeline_in(zone):
    return Pipeline(name="p", source="rows.csv", target="y", timezone=zone)


def scheduled_runs(timetable, start, count):
    runs, restriction = [None], TimeRestriction(start, None, catchup=True)
    for _ in range(count):
        runs.append(
            timetable.next_dagrun_info_v2(last_dagrun_info=runs[-1], restriction=restriction)
        )
    return runs[1:]


def backfill_runs(timetable, earliest, latest):
    return list(timetable.iter_partition_dagrun_infos(earliest=earliest, latest=latest))


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("cron", ["0 2 * * *", "@daily", "30 23 * * *"])
def test_a_year_of_nights_covers_the_days_of_its_backfill_through_clock_changes(zone, cron):
    timetable = DailyPartitions(cron, zone)
    nights = scheduled_runs(timetable, pendulum.datetime(2024, 1, 2, tz=zone), 366)
    replay = backfill_runs(
        timetable, pendulum.datetime(2024, 1, 1), pendulum.datetime(2024, 12, 31)
    )
    days = [date(2024, 1, 1) + timedelta(days) for days in range(366)]
    for runs in (nights, replay):
        assert [run.partition_key for run in runs] == [str(day) for day in days]
        assert [pipeline_in(zone).day_of(run.run_after) for run in runs] == days
        assert all(
            run.partition_date == timetable.resolve_partition_date(run.partition_key)
            for run in runs
        )


def test_monday_works_on_sunday_when_weekends_have_no_run():
    friday, monday = scheduled_runs(
        DailyPartitions("0 2 * * 1-5", "UTC"), pendulum.datetime(2024, 3, 1), 2
    )
    assert (friday.partition_key, monday.partition_key) == ("2024-02-29", "2024-03-03")


def test_without_a_schedule_nothing_is_due_but_days_can_be_backfilled():
    timetable = DailyPartitions(None, "UTC")
    assert scheduled_runs(timetable, pendulum.datetime(2024, 3, 1), 1) == [None]
    day = pendulum.datetime(2013, 3, 1)
    assert [run.partition_key for run in backfill_runs(timetable, day, day)] == ["2013-03-01"]


def test_a_backfill_stops_at_the_last_day_that_has_ended():
    now = pendulum.now("UTC")
    runs = backfill_runs(DailyPartitions(None, "UTC"), now.subtract(days=2), now.add(days=9))
    assert len(runs) == 2


def test_a_key_that_is_no_day_is_refused():
    with pytest.raises(InvalidPartitionKeyError, match="Write it like"):
        DailyPartitions(None, "UTC").resolve_partition_date("../31.03.2026")


@pytest.mark.parametrize(
    ("key", "logical_date", "expected"),
    [
        ("2013-05-06", None, date(2013, 5, 6)),
        (None, None, date(2024, 3, 8)),
        (None, datetime(2013, 5, 6, tzinfo=UTC), date(2013, 5, 6)),
        (None, datetime(2024, 3, 10, 1, tzinfo=UTC), date(2024, 3, 8)),
    ],
)
def test_the_day_of_a_run_on_a_new_york_evening(key, logical_date, expected):
    evening = datetime(2024, 3, 10, 1, tzinfo=UTC)
    assert day_of_run(pipeline_in("America/New_York"), key, logical_date, evening) == expected
