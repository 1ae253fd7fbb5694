from datetime import UTC, date, datetime, timedelta
from zoneinfo import available_timezones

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
        assert [pipeline_in(zone).calendar.last_ended(run.run_after) for run in runs] == days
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


def form_days(browser, first, days, pipeline_zone="UTC", to_end_of_day=True):
    """The days run for a range as Airflow's Backfill form sends it."""
    start = pendulum.datetime(first.year, first.month, first.day, 12, tz=browser)
    end = start.add(days=days - 1)
    end = end.end_of("day").replace(microsecond=999_000) if to_end_of_day else end.start_of("day")
    bounds = start.start_of("day").in_tz("UTC"), end.in_tz("UTC")
    runs = backfill_runs(DailyPartitions(None, pipeline_zone), *bounds)
    return [(date.fromisoformat(run.partition_key) - first).days for run in runs]


# Among these ranges are the clock changes of America, Europe and the southern hemisphere.
@pytest.mark.parametrize("first", ["01-15", "03-09", "03-30", "04-06", "09-28", "10-26", "11-02"])
def test_the_backfill_form_runs_the_days_chosen_in_every_time_zone(first):
    first = date.fromisoformat(f"2024-{first}")
    # The clocks of this one research station change by two hours.
    for browser in available_timezones() & set(pendulum.timezones()) - {"Antarctica/Troll"}:
        assert form_days(browser, first, 3, browser) == [0, 1, 2], browser
        if -11 < pendulum.datetime(2024, 1, 1, tz=browser).offset_hours < 14:
            assert form_days(browser, first, 3) == [0, 1, 2], browser
            assert form_days(browser, first, 1, "Asia/Tokyo") == [0], browser
    for browser in ("Europe/Berlin", "America/New_York", "Asia/Kolkata", "Pacific/Auckland"):
        assert form_days(browser, first, 3, to_end_of_day=False) == [0, 1, 2], browser


@pytest.mark.parametrize(
    ("earliest", "latest"),
    [
        ("00:00Z", "00:00Z"),
        ("00:00Z", "23:00Z"),
        ("00:00Z", "23:59:59Z"),
        ("02:00Z", "02:00Z"),
        ("17:41Z", "17:41Z"),
        ("00:00+14:00", "00:00+14:00"),
        ("00:00-11:00", "23:59:59-11:00"),
    ],
)
def test_a_backfill_from_the_command_line_or_the_api_runs_its_dates(earliest, latest):
    bounds = pendulum.parse(f"2024-03-01T{earliest}"), pendulum.parse(f"2024-03-03T{latest}")
    runs = backfill_runs(DailyPartitions(None, "Europe/Berlin"), *bounds)
    assert [run.partition_key for run in runs] == ["2024-03-01", "2024-03-02", "2024-03-03"]


def test_a_logical_date_at_local_midnight_names_that_day():
    midnight, now = datetime(2024, 2, 29, 23, tzinfo=UTC), datetime.now(UTC)
    assert day_of_run(pipeline_in("Europe/Berlin"), None, midnight, now) == date(2024, 3, 1)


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
