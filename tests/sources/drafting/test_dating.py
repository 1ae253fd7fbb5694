"""Dating rows whose day is spread over several columns, as in hotel bookings."""

import random
from datetime import date, timedelta

import pytest
import yaml

from nbpipeline.sources.drafting.draft import draft
from tests.sources.tables import drafted, rows_of, table

DAYS = [date(2017, 6, 1) + timedelta(days=n // 4) for n in range(200)]
PARTS = "arrival_date_year,arrival_date_month,arrival_date_day_of_month"


@pytest.fixture
def bookings(tmp_path):
    rng = random.Random(0)
    return table(
        tmp_path,
        is_canceled=rng.choices([0, 1], k=200),
        arrival_date_year=[day.year for day in DAYS],
        arrival_date_month=[f"{day:%B}" for day in DAYS],
        arrival_date_day_of_month=[day.day for day in DAYS],
        agent=rng.choices([9, 240, 14, "NULL"], k=200),
        company=rng.choices([40, 223, "NULL"], k=200),
        years_at_company=rng.choices(range(9), k=200),
        reservation_status_date=[day - timedelta(days=rng.randrange(9)) for day in DAYS],
    )


@pytest.mark.parametrize(
    "time",
    [
        PARTS,
        f"strptime(concat_ws(' ', {PARTS}), '%Y %B %d')",
        "arrival_date_day_of_month || ' ' || arrival_date_month || ' ' || arrival_date_year",
    ],
)
def test_the_time_may_be_made_of_several_columns(bookings, tmp_path, time):
    pipeline = drafted(bookings, "is_canceled", tmp_path, time=time)
    keys = pipeline.model_dump(include={"time", "derive"})
    assert rows_of(bookings, "is_canceled", **keys)["__day"] == DAYS


def test_the_suggested_time_is_not_the_outcomes_date(bookings, tmp_path):
    text = draft(bookings, "is_canceled", out=tmp_path / "a.yaml")
    hint = text[text.index("# time:") :].partition("\n\n")[0]
    keys = yaml.safe_load("\n".join(line[2:] for line in hint.splitlines()))
    assert rows_of(bookings, "is_canceled", **keys)["__day"] == DAYS


def test_agents_and_companies_are_codes(bookings, tmp_path):
    features = drafted(bookings, "is_canceled", tmp_path).features
    kinds = [features[name].type for name in ("agent", "company", "years_at_company")]
    assert kinds == ["category", "category", "number"]
