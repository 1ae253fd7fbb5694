"""The same table, however it was saved, reads the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
import zipfile
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.config import load_pipeline
from nbpipeline.errors import DataError
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.drafting.draft import draft
from nbpipeline.sources.reading import read_table
from tests.sources.tables import (
    COLUMNS,
    EXPECTED,
    FEATURES,
    ROLES,
    ROWS,
    arrow_table,
    columns_of,
    pipeline_of,
    read,
    rows_of,
    saved,
    text,
)

CLEAN = text()


def numbers(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return lambda cell: f"{cell:,}".translate(marks) if isinstance(cell, int | float) else cell


def dates(spelling):
    return lambda cell: cell.strftime(spelling) if isinstance(cell, date) else cell


def parquet(table):
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def zipped(*names):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return out.getvalue()


def json_lines():
    objects = ({k: v for k, v in zip(COLUMNS, row, strict=True) if v is not None} for row in ROWS)
    return "".join(json.dumps(each, default=str) + "\n" for each in objects)


FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": text(delimiter=";"),
    "tabs.tsv": text(delimiter="\t"),
    "bars.txt": text(delimiter="|"),
    "spaces.data": text(lambda cell: "?" if cell is None else cell, delimiter=" "),
    "all-quoted.csv": text(quoting=csv.QUOTE_ALL),
    "windows.csv": text(lineterminator="\r\n"),
    "old-mac.csv": text(lineterminator="\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.txt": text(delimiter="\t").encode("utf-16"),
    "windows-1252.csv": CLEAN.encode("cp1252"),
    "accents-apart.csv": unicodedata.normalize("NFD", CLEAN),
    "decimal-comma.csv": text(numbers("", ","), delimiter=";"),
    "quoted-decimal-comma.csv": text(numbers("", ",")),
    "thousands-commas.csv": text(numbers(",", ".")),
    "thousands-points.csv": text(numbers(".", ","), delimiter=";"),
    "thousands-spaces.csv": text(numbers("\u202f", ","), delimiter=";"),
    "title.csv": "Churn report\nExported by,finance\n\n" + CLEAN,
    "title-from-a-sheet.csv": "churn,,,,,,\n,,,,,,\n" + CLEAN,
    "separator-hint.csv": "sep=;\n" + text(delimiter=";"),
    "empty-rows.csv": CLEAN.replace("\n009", "\n\n,,,,,,\n   \n-,-,,,--,,\n009") + ",,,,,,\n\n",
    "trailing-separator.csv": CLEAN.replace("\n", ",\n"),
    "stray-spaces.csv": text(lambda cell: f" {cell or ''} " if cell != 0 else 0),
    "spaces-around-quotes.csv": CLEAN.replace(',"', ', "').replace('",', '" ,'),
    "nul-padding.csv": CLEAN.replace("Plus", "Plus\0\0"),
    "question-marks.csv": text(lambda cell: "?" if cell is None else cell),
    "label-case.csv": CLEAN.replace("3,no", "3, NO"),
    "day-first.csv": text(dates("%d/%m/%Y")),
    "month-first.csv": text(dates("%m/%d/%Y")),
    "dotted-dates.csv": text(dates("%d.%m.%Y")),
    "month-names.csv": text(dates("%b %d, %Y")),
    "compact-dates.csv": text(dates("%Y%m%d")),
    "data.csv.gz": gzip.compress(CLEAN.encode()),
    "data.csv.bz2": bz2.compress(CLEAN.encode()),
    "data.csv.xz": lzma.compress(CLEAN.encode()),
    "data.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "data.zip": zipped("data.csv", "__MACOSX/._data.csv"),
    "data.parquet": parquet(arrow_table()),
    "part-0000": parquet(arrow_table()),
    "data.jsonl": json_lines(),
    "commented.jsonl": f"```\n// Churn\n{json_lines()}```\n",
    "array.json": json.dumps([json.loads(line) for line in json_lines().splitlines()], indent=2),
    "data.jsonl.gz": gzip.compress(json_lines().encode()),
    "data.xlsx": workbook(data=[COLUMNS, *ROWS]),
    "report.xlsx": workbook(notes=[["Read me"]], data=[["Churn"], [], COLUMNS, [], *ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_reads_as_the_clean_table(tmp_path, name):
    file = saved(tmp_path, FORMS[name], name)
    assert rows_of(file, **ROLES) == EXPECTED
    assert rows_of(file, features=FEATURES, classes=("no", "yes"), **ROLES) == EXPECTED


@pytest.mark.parametrize("name", FORMS)
def test_a_draft_of_a_form_reads_it_and_the_clean_file(tmp_path, name):
    file, out = saved(tmp_path, FORMS[name], name), tmp_path / "churn.yaml"
    out.write_text(draft(file, **ROLES, out=out), encoding="utf-8")
    pipeline = complete(load_pipeline(out))
    assert columns_of(read(pipeline, None, features=True, labels=True)) == EXPECTED
    other = columns_of(read_table(pipeline, saved(tmp_path, FORMS["data.parquet"], "other")))
    assert [other[name] for name in FEATURES] == [EXPECTED[name] for name in FEATURES]


def test_headers_match_whatever_their_case_spacing_and_order(tmp_path):
    header = [f" {name.replace('_', ' ').title()} " for name in COLUMNS]
    reversed_table = parquet(arrow_table().select(COLUMNS[::-1]))
    for content in (text(header=header), reversed_table):
        assert rows_of(saved(tmp_path, content), features=FEATURES, **ROLES) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        ("gbk", ["北京", "上海", "广州"]),
        ("gbk", ["很快，好吃，味道足，量大", "送餐太慢了"]),
        ("cp1252", ["España", "Köln", "Besançon"]),
        ("gbk", ["是", "否"]),
        ("cp1252", ["café", "Fernández"]),
        ("cp1252", ["Müller", "Basic"]),
        ("cp1252", ["£10 plan", "it’s €5"]),
        ("cp1251", ["Москва", "Казань", "Новосибирск"]),
        ("cp932", ["東京です", "おおさか", "サービス"]),
        ("cp949", ["서울특별시", "부산광역시"]),
    ],
)
def test_a_common_encoding_needs_no_key(tmp_path, encoding, levels):
    content = "x,y\n" + "".join(f"{level},{y}\n" for y in "ab" for level in levels)
    rows = rows_of(saved(tmp_path, content.encode(encoding)), features={"x": "category"})
    assert rows["x"] == levels * 2


@pytest.mark.parametrize(("encoding", "level"), [("cp1250", "Łódź"), ("gbk", "12元")])
def test_a_declared_encoding_is_obeyed(tmp_path, encoding, level):
    # In GBK, 元 happens to be valid UTF-8 too.
    file = saved(tmp_path, f"x,y\n{level},a\n{level},b\n".encode(encoding))
    rows = rows_of({"path": file, "encoding": encoding}, features={"x": "category"})
    assert rows["x"] == [level] * 2


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-16"])
def test_another_file_has_the_sources_encoding_unless_it_is_unicode(tmp_path, encoding):
    source = {"path": "unread.csv", "encoding": "cp1250"}
    pipeline = pipeline_of(source, features={"x": "category"}, classes=("a", "b"))
    other = saved(tmp_path, "x\nŁódź\n".encode(encoding))
    assert columns_of(read_table(pipeline, other))["x"] == ["Łódź"]


def test_sheets_that_fit_equally_must_be_chosen_between(tmp_path):
    file = saved(tmp_path, workbook(May=[COLUMNS, *ROWS[:2]], June=[COLUMNS, *ROWS]), "a.xlsx")
    with pytest.raises(DataError, match="Set sheet to one of: May, June"):
        rows_of(file, **ROLES)
    assert rows_of({"path": file, "sheet": "June"}, **ROLES) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", CLEAN.partition("\n")[0], "has no rows"),
        ("a.csv.gz", FORMS["data.csv.gz"][:-20], "damaged or incomplete"),
        ("a.csv.gz", CLEAN, "damaged or incomplete"),
        ("a.parquet", FORMS["data.parquet"][:-20], "damaged or incomplete"),
        ("a.xlsx", FORMS["data.xlsx"][:-200], "cannot be read as a workbook"),
        ("a.zip", zipped("a.csv", "b.csv"), "holds 2 files"),
        ("a.json", '[\n{"churn": "yes"},\n{"churn": "no"},\n{"churn": "no"}\n', "not a valid JSON"),
        ("a.json", '{\n"churn": "yes"\n}', "not JSON Lines"),
        ("a.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not Parquet, Excel or text"),
        ("a.csv", CLEAN.replace("plan", "churn"), "2 columns that could be 'churn'"),
        ("a.csv", CLEAN.replace("churn", "churned"), "Did you mean 'churned'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unusable_file_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message) as refusal:
        rows_of(saved(tmp_path, content, name), "churn")
    assert name in str(refusal.value)


def test_nested_columns_are_skipped_or_refused_by_name(tmp_path):
    table = pa.table(
        {"x": [1.5, 2.5], "tags": [["a"], []], "raw": [b"\xff", b"a"], "y": ["a", "b"]}
    )
    lines = '{"x": 1.5, "tags": {"a": 1}, "y": "a"}\n{"x": 2.5, "y": "b"}\n'
    for file in (saved(tmp_path, parquet(table), "a.parquet"), saved(tmp_path, lines, "a.jsonl")):
        assert list(complete(pipeline_of(file)).features) == ["x"]
        with pytest.raises(DataError, match="'tags' holds nested"):
            rows_of(file, features={"tags": "category"})


def test_a_broken_json_line_is_a_row_with_a_problem(tmp_path):
    lines = '{"x": 1, "y": "a"}\n\n{"x": 2, "y": \n{"x": "3", "y": "b"}\n'
    rows = rows_of(saved(tmp_path, lines, "a.jsonl"))
    assert rows["x"] == [1, None, 3]
    assert rows["__problem"] == [None, 'line 3 is not a JSON object: {"x": 2, "y":', None]


def test_half_an_emoji_in_json_is_left_out(tmp_path):
    lines = '{"x": "\\ud83d\\ude00 cut \\ud83d", "y": "a"}\n{"x": "whole", "y": "b"}\n'
    assert rows_of(saved(tmp_path, lines), features={"x": "text"})["x"] == ["😀 cut", "whole"]
