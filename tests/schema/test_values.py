"""Numbers, dates, categories and labels, as people write them."""

import random
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.errors import DataError
from nbpipeline.sources.formats import lines
from tests.sources.tables import cells_of, rows_of, saved


def test_spellings_of_a_number(tmp_path):
    spellings = {
        "1.5": 1.5, "+2": 2, ".5": 0.5, "1e3": 1000, "1,234,567.5": 1234567.5, "1,234": 1234,
        "12,34,567": 1234567, "1'234.5": 1234.5, "−3": -3, "(20.5)": -20.5, "20.5-": -20.5,
        "$1,200": 1200, "-$5": -5, "7 €": 7, "12.5%": 0.125, "１２": 12, "TRUE": 1,
        "": None, "?": None, "NA": None, "n/a": None, "-": None, "NULL": None,
    }  # fmt: skip
    rows = cells_of(tmp_path, spellings, "number")
    assert rows["x"] == list(spellings.values())
    assert not any(rows["__problem"])


@pytest.mark.parametrize(
    "cell", ["12,5", "1,23,4", "1.2.3", "1 2", "10²", "0x1F", "5kg", "#DIV/0!"]
)
def test_what_is_not_a_number_is_a_problem(tmp_path, cell):
    rows = cells_of(tmp_path, ["1.5", "2.25", cell], "number")
    assert rows["x"] == [1.5, 2.25, None]
    assert rows["__problem"][2].startswith(f"x: '{cell}' is not a number")


@pytest.mark.parametrize(("thousands", "decimal"), [(",", "."), (".", ","), (" ", ","), ("", ",")])
def test_any_amount_survives_any_notation(tmp_path, thousands, decimal):
    rng, marks = random.Random(0), str.maketrans({",": thousands, ".": decimal})
    amounts = [
        round(rng.uniform(-1, 1) * 10 ** rng.randrange(9), rng.randrange(5)) for _ in range(500)
    ]
    cells = [f"{amount:,}".removesuffix(".0").translate(marks) for amount in amounts]
    assert cells_of(tmp_path, cells, "number")["x"] == amounts


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1,234", "\t", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_an_ambiguous_number_names_the_key(tmp_path, cell, separator, point, comma):
    with pytest.raises(DataError, match=rf"column 'x': {cell} is .* Set decimal"):
        cells_of(tmp_path, ["7", cell], "number", separator)
    assert cells_of(tmp_path, ["7", cell], "number", separator, decimal=".")["x"] == [7, point]
    assert cells_of(tmp_path, ["7", cell], "number", separator, decimal=",")["x"] == [7, comma]


def test_a_file_that_contradicts_the_decimal_key_is_not_misread(tmp_path):
    assert cells_of(tmp_path, ["1.5", "2.25"], "number", decimal=",")["x"] == [1.5, 2.25]
    with pytest.raises(DataError, match="Set decimal"):
        cells_of(tmp_path, ["1.5", "2.125"], "number", decimal=",")


def test_missing_lists_words_and_sentinels(tmp_path):
    cells, missing = ["1.5", "unknown", "-999", "-999.0"], ["unknown", -999]
    assert cells_of(tmp_path, cells, "number", missing=missing)["x"] == [1.5, None, None, None]


def test_categories_stay_as_typed(tmp_path):
    kept = ["NA", "None", "null", "007", "7", "1.10", "a", "A", "n/a", "-"]
    assert cells_of(tmp_path, kept, "category")["x"] == kept
    tidied = {" Pro ": "Pro", "415.0": "415", "TRUE": "true", "a\xa0b": "a b", "?": None}
    assert cells_of(tmp_path, tidied, "category")["x"] == list(tidied.values())


@pytest.mark.parametrize(
    ("cells", "number", "category"),
    [
        (pa.array([415, None], pa.int16()), 415, "415"),
        (pa.array([415.0, float("nan")]), 415, "415"),
        (pa.array([5e15, None]), 5e15, "5000000000000000"),
        (pa.array([0.5, None], pa.float16()), 0.5, "0.5"),
        (pa.array([2**63, None], pa.uint64()), 2.0**63, str(2**63)),
        (pa.array([Decimal("0.1"), None]), 0.1, "0.1"),
        (pa.array([True, None]), 1, "true"),
        (pa.array([b"12", None]), 12, "12"),
        (pa.array(["12", None], pa.large_string()), 12, "12"),
        (pa.array(["12", None], pa.string_view()), 12, "12"),
        (pa.array(["12", None], pa.dictionary(pa.int8(), pa.string())), 12, "12"),
        (pa.nulls(2), None, None),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_every_parquet_type_becomes_a_number_or_a_category(tmp_path, cells, number, category):
    pq.write_table(pa.table({"n": cells, "c": cells, "y": [1, 0]}), tmp_path / "a.parquet")
    rows = rows_of(tmp_path / "a.parquet", features={"n": "number", "c": "category"})
    assert (rows["n"][0], rows["c"], rows["__label"]) == (number, [category, None], ["1", "0"])


def test_ids_keep_every_digit(tmp_path):
    token = uuid.UUID(int=5)
    for ids, read in (([2**62 + 1], 2**62 + 1), (pa.array([token.bytes], pa.uuid()), str(token))):
        pq.write_table(pa.table({"id": ids, "x": [1], "y": ["a"]}), tmp_path / "a.parquet")
        assert rows_of(tmp_path / "a.parquet", id="id", classes=("a", "b"))["__id"] == [read]


def test_labels_are_spelt_as_their_classes(tmp_path):
    file = saved(tmp_path, "x,y\n1,Yes\n2, NO \n3,yes.\n4,TRUE\n5,0.0\n6,maybe\n7,\n8,?\n")
    labels = rows_of(file, classes=("No", "Yes"))["__label"]
    assert labels == ["Yes", "No", "Yes", "Yes", "No", "maybe", None, None]


def test_spellings_of_a_day(tmp_path):
    cells = [
        "2024-03-04", "2024/3/4", "20240304", "04.03.2024", "4 Mar 2024", "04-MAR-24",
        "March 4th, 2024", "Mon, 04 Mar 2024 10:00:00 GMT", "2024年3月4日", "2024-03-04 23:59:59.5",
        "2024-03-04T12:00:00.123456789", "2024-03-04 12:30 AM", "2024-03-04 11:30 pm",
        "2024-03-05T00:30:00+01:00", "2024-03-03T22:00:00-0500", "1709550000", "1709550000000",
    ]  # fmt: skip
    assert cells_of(tmp_path, cells, "time")["__day"] == [date(2024, 3, 4)] * len(cells)


@pytest.mark.parametrize(
    "cell", ["2024-02-30", "2024-03-04 25:00", "soon", "", "9999-12-31", "45355"]
)
def test_a_row_without_a_readable_time_has_no_day_and_says_why(tmp_path, cell):
    rows = cells_of(tmp_path, ["2024-03-04", cell], "time")
    assert rows["__day"] == [date(2024, 3, 4), None]
    assert rows["__problem"][1].startswith(f"x: '{cell}'" if cell else "x is missing")


def test_an_ambiguous_date_names_the_key(tmp_path):
    cells = ["01/01/2024", "03/04/2024"]
    with pytest.raises(
        DataError, match="day-first for 2024-04-03 or dates: month-first for 2024-03-04"
    ):
        cells_of(tmp_path, cells, "time")
    assert cells_of(tmp_path, cells, "time", dates="day-first")["__day"][1] == date(2024, 4, 3)
    assert cells_of(tmp_path, cells, "time", dates="month-first")["__day"][1] == date(2024, 3, 4)
    with pytest.raises(DataError, match="day-first for 2024-01-31 or dates: year-first"):
        cells_of(tmp_path, ["31/01/24"], "time")
    with pytest.raises(DataError, match=r"not day-first. Set dates: month-first"):
        cells_of(tmp_path, [*cells, "03/13/2024"], "time", dates="day-first")
    assert cells_of(tmp_path, ["45355.9"], "time", dates="spreadsheet")["__day"] == [
        date(2024, 3, 4)
    ]


def test_a_date_in_a_later_block_settles_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 256)
    days = cells_of(tmp_path, ["03/04/2024"] * 500 + ["13/04/2024"], "time")["__day"]
    assert days == [date(2024, 4, 3)] * 500 + [date(2024, 4, 13)]


def test_a_moment_falls_on_the_day_of_the_pipelines_zone(tmp_path):
    # New York is five hours behind before 10 March 2024 and four after it.
    moments = [datetime(2024, 3, day, 4, 30, tzinfo=UTC) for day in (9, 12)]
    for times, days in (
        (moments, [8, 12]),
        ([each.isoformat() for each in moments], [8, 12]),
        ([int(each.timestamp()) for each in moments], [8, 12]),
        ([each.replace(tzinfo=None) for each in moments], [9, 12]),
    ):
        pq.write_table(pa.table({"t": times, "x": [1, 2], "y": ["a", "b"]}), tmp_path / "a.parquet")
        rows = rows_of(tmp_path / "a.parquet", time="t", timezone="America/New_York")
        assert [day.day for day in rows["__day"]] == days


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary()])
@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_strings_are_read_however_parquet_holds_them(tmp_path, kind, encoding):
    long = "w" * 600_000
    cells = {"t": ["2024-03-04", "2024-03-05"], "n": ["1,5", "2"], "c": ["p", "q"], "y": ["a", "b"]}
    cells["m"] = [long, long]
    table = pa.table({name: pa.array(values).cast(kind) for name, values in cells.items()})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False, column_encoding=encoding)
    features = {"n": "number", "c": "category", "m": "text"}
    rows = rows_of(tmp_path / "a.parquet", days=[date(2024, 3, 4)], time="t", features=features)
    assert (rows["n"], rows["c"], rows["m"], rows["__label"]) == ([1.5], ["p"], [long], ["a"])
