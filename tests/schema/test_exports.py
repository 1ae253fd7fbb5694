"""Amounts and times as shops, spreadsheets and databases export them."""

import random
from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from nbpipeline import NaiveBayes
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.schema.times import as_time
from nbpipeline.sources.drafting.completion import Survey
from tests.pipelines import command
from tests.sources.tables import cells_of, drafted, pipeline_of, rows_of, table

AMOUNTS = [round(random.Random(n).uniform(-900, 9000), 2) for n in range(200)]
LABELS = random.Random(0).choices("ab", k=200)
MOMENT = datetime(2026, 3, 1, 15, 4, 5)


def european(amount):
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))


MONEY = {
    "code after": "{:.2f} EUR".format,
    "code before": "USD {:,.2f}".format,
    "code attached": "CHF{:.2f}".format,
    "reais": lambda x: f"R$ {european(x)}",
    "sign first": lambda x: f"{'-' * (x < 0)}US${abs(x):,.2f}",
    "yuan": "{}元".format,
    "kroner": lambda x: f"{european(x)} kr.",
    "złoty": lambda x: f"{european(x).replace('.', chr(0xA0))}\xa0zł",
    "rupees": "Rs. {:,.2f}".format,
    "shekels": "\u200f{:.2f} ₪".format,
    "credit": lambda x: f"{abs(x):.2f}{' CR' * (x < 0)}",
    "debit and credit": lambda x: f"{abs(x):,.2f} {'Cr' if x < 0 else 'Dr'}",
    "accounting": lambda x: f" $ {x:,.2f} " if x > 0 else f" $ ({-x:,.2f})",
    "brackets outside": lambda x: f"{x:.2f} €" if x > 0 else f"({-x:.2f} €)",
    "minus last": lambda x: f"{european(abs(x))}{'-' * (x < 0)} EUR",
    "triangle": lambda x: f"{'▲' * (x < 0)}{abs(x)}",
    "apostrophe": "'{}".format,
    "formula": '="{}"'.format,
    "scientific": "{:.6E}".format,
    "scientific with a comma": lambda x: f"{x:.6E}".replace(".", ","),
    "arabic": lambda x: str(x).translate(str.maketrans("0123456789.", "٠١٢٣٤٥٦٧٨٩٫")),
    "padded": "{:+012.2f}".format,
}


@pytest.mark.parametrize("style", MONEY)
def test_money_is_inferred_and_read_as_the_number(tmp_path, style):
    file = table(tmp_path, x=map(MONEY[style], AMOUNTS), y=LABELS)
    assert drafted(file, "y", tmp_path).features["x"].type == "number"
    assert rows_of(file)["x"] == AMOUNTS


def test_zeros_whole_amounts_and_bounds(tmp_path):
    cells = {"1.5": 1.5, "$ -": 0, "12.-": 12, "<5000": 5000, ">= $10": 10, "65+": 65, "<7>": -7}
    assert cells_of(tmp_path, cells, "number")["x"] == list(cells.values())


def test_a_number_with_an_exponent_has_no_thousands(tmp_path):
    file = table(tmp_path, x=["3,062E+02", "1,500E+00"], z=[1.5, 2.5], y="ab")
    assert rows_of(file)["x"] == [306.2, 1.5]


def test_some_censored_cells_leave_a_column_of_numbers(tmp_path):
    incomes = [5000 + 37 * n for n in range(190)]
    rows = rows_of(table(tmp_path, x=[*incomes, *["<5000"] * 10], y=LABELS))
    assert (rows["x"], any(rows["__problem"])) == ([*incomes, *[5000] * 10], False)


def test_a_debit_beside_unmarked_amounts_is_not_given_a_sign(tmp_path):
    rows = cells_of(tmp_path, ["1.5", "2.5 DR"], "number")
    assert rows["__problem"][1].startswith("x: '2.5 DR' is not a number")


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n / 10}{'KM'[n % 2]}",
        lambda n: f"{n} {['g', 'kg'][n % 2]}",
        lambda n: f"{'~≈'[n % 2]}{n}.25",
        lambda n: f"{n} 1/{n % 3 + 2}",
        lambda n: f"about {n}" if n % 10 == 0 else n * 7,
    ],
)
def test_numbers_that_cannot_be_read_are_never_silently_another_type(tmp_path, spell):
    cells = [str(spell(n)) for n in range(10, 210)]
    file = table(tmp_path, x=cells, z=AMOUNTS, y=LABELS)
    with pytest.raises(DataError, match=f"'x' holds numbers, .* such as '{cells[0]}'.* types"):
        rows_of(file)
    out = tmp_path / "a.yaml"
    assert cells[0] in command("init", file, "--target", "y", "-o", out).text
    assert command("init", file, "--target", "y", "-o", out, "--type", "x=text").code == 0
    with pytest.warns(UserWarning, match=cells[0]):
        NaiveBayes().fit(pd.DataFrame({"x": cells}), LABELS)


@pytest.mark.parametrize("form", ["{} kWh", "XOF {}", "${}/mo"])
def test_init_derives_the_number_beside_a_shared_unit(tmp_path, form):
    file = table(tmp_path, x=[form.format(european(each)) for each in AMOUNTS], y=LABELS)
    pipeline = drafted(file, "y", tmp_path)
    assert rows_of(file, derive=pipeline.derive, features=pipeline.features)["x"] == AMOUNTS


@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        ("C-{}".format, "id"),
        ("CAD{:05}".format, "id"),
        ("{}-VHVEG".format, "id"),
        ("user{}@example.com".format, "id"),
        ("10.0.{}.1".format, "id"),
        (lambda n: f"{n % 30}{'ABCDEF'[n % 6]}", "category"),
        (lambda n: f"E{n % 30 + 10}.{n % 3}", "category"),
        (lambda n: f"Room {n % 40}", "category"),
        (lambda n: ["<5", ">5"][n % 2], "category"),
        (lambda n: f"{n % 28 + 1}. März 2026", "time"),
    ],
)
def test_codes_with_digits_are_not_taken_for_numbers(tmp_path, spell, kind):
    file = table(tmp_path, x=map(spell, range(200)), y=LABELS)
    assert Survey(pipeline_of(file)).guesses["x"].kind == kind


TIMES = [
    "%d%b%Y:%H:%M:%S", "%d%b%y:%H:%M:%S.000", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000", "%Y%m%dT%H%M%SZ",
    "%Y%m%d %H:%M:%S", "%Y%m%d_%H%M%S", "%d-%b-%y %I.%M.%S.000000000 %p",
    "%Y-%m-%d-%H.%M.%S.000000",
    "%b %d %Y %I:%M:%S:000%p", "%d/%b/%Y:%H:%M:%S +0000", "%a %b %d %H:%M:%S UTC %Y",
    "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
    "%Y-%m-%d %H:%M:%S.0000000 +00:00",
    "%Y-%m-%d %H:%M:%S +0000 UTC", "%B %d, %Y at %I:%M:%S\u202f%p", "%Y-%m-%dT%H:%M:%SZ[UTC]",
]  # fmt: skip


@pytest.mark.parametrize("layout", TIMES)
def test_a_database_export_of_a_time_is_read_and_is_no_feature(tmp_path, layout):
    times = [MOMENT + timedelta(hours=5 * n) for n in range(200)]
    cells = [time.strftime(layout) for time in times]
    assert as_time(pa.array(cells), "UTC", lambda: None)[0].to_pylist() == times
    file = table(tmp_path, opened=cells, x=AMOUNTS, y=LABELS)
    assert list(drafted(file, "y", tmp_path).features) == ["x"]
    assert rows_of(file, time="opened")["__day"] == [time.date() for time in times]


def test_a_spreadsheets_day_numbers_are_no_feature(tmp_path):
    file = table(tmp_path, signup_date=[45292 + 3 * n for n in range(200)], x=AMOUNTS, y=LABELS)
    assert list(drafted(file, "y", tmp_path).features) == ["x"]


def test_zone_names_and_fine_unix_times():
    cells = ["Sun Mar 01 10:04:05 EST 2026", "2026-03-01 16:04:05 CET", "1772377445000000"]
    assert as_time(pa.array(cells), "UTC", lambda: None)[0].to_pylist() == [MOMENT] * 3


def test_any_other_layout_takes_a_format(tmp_path):
    cells = ["2026/060 15h04", "2026/061 09h00"]
    assert not any(cells_of(tmp_path, cells, "time")["__day"])
    days = cells_of(tmp_path, cells, "time", dates="%Y/%j %Hh%M")["__day"]
    assert days == [date(2026, 3, 1), date(2026, 3, 2)]
    with pytest.raises(ConfigError, match="Did you mean 'day-first'"):
        drafted("unread.csv", "y", tmp_path, dates="dayfirst")
