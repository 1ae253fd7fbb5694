"""No line of a text file is lost, merged or shifted without a word."""

import csv
import io
import random

import pytest

from nbpipeline.errors import DataError
from nbpipeline.sources import limits
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.formats import lines
from nbpipeline.sources.reading import read_table
from tests.sources.tables import columns_of, pipeline_of, rows_of, saved

TEXT = {"features": {"x": "text"}, "classes": ("a", "b")}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 256)


@pytest.mark.parametrize("seed", range(8))
def test_what_csv_writes_is_read_back_across_blocks(tmp_path, small_blocks, seed):
    rng = random.Random(seed)
    separator = ",;\t|"[seed % 4]
    alphabet = ["word"] * 30 + [" ", ",", ";", '"', "\n", "\r\n", "é", "'", "\\", "|"]
    cells = [f"<{''.join(rng.choices(alphabet, k=rng.randrange(5)))}>" for _ in range(600)]
    out = io.StringIO()
    rows = [(cell, rng.choice("ab"), n) for n, cell in enumerate(cells)]
    csv.writer(out, delimiter=separator).writerows([("x", "y", "n"), *rows])
    read = rows_of(saved(tmp_path, out.getvalue()), **TEXT)
    assert read["x"] == cells
    assert not any(read["__problem"])


def test_a_ragged_line_keeps_its_place_and_names_itself(tmp_path, small_blocks):
    good = "".join(f"m{n},a\n" for n in range(400))
    rows = rows_of(
        saved(tmp_path, f'Title\nx,y\n"two\nlines",b\n{good}1,5,b\nalone\nend,b\n'), **TEXT
    )
    assert rows["__problem"][-3:] == [
        "line 405 should have 2 cells but has 3: 1,5,b",
        "line 406 should have 2 cells but has 1: alone",
        None,
    ]
    assert len(rows["x"]) == 404


@pytest.mark.parametrize("before", [0, 300], ids=["at the top", "further down"])
def test_bare_quotes_in_messages_swallow_no_row(tmp_path, before):
    messages = ["hi"] * before + [
        '"Never closed',
        "plain",
        '"Hello" she said',
        '"open',
        'shut"',
        '5" nail',
    ]
    content = "y\tx\n" + "".join(f"{'ab'[n % 2]}\t{text}\n" for n, text in enumerate(messages))
    rows = rows_of(saved(tmp_path, content), **TEXT)
    assert rows["x"] == messages
    assert not any(rows["__problem"])


def test_a_quote_that_hides_a_separator_is_a_problem_on_its_own_line(tmp_path):
    rows = rows_of(saved(tmp_path, 'x,y\n"one, two",a\n"three, four,b\nfive,a\n"six",b\n'), **TEXT)
    assert [rows["x"][n] for n in (0, 2, 3)] == ["one, two", "five", "six"]
    assert rows["__problem"][1].startswith("line 3 has a quote that is not closed")


def test_a_closing_row_of_totals_is_no_row(tmp_path):
    assert rows_of(saved(tmp_path, "name,x,y\nAnn,1,a\nTotal,2,b\nTotal,3,\n"))["x"] == [1, 2]


@pytest.mark.parametrize("target", ["last", "3", "column_3"])
def test_without_a_header_the_target_goes_by_position(tmp_path, target):
    rows = rows_of(saved(tmp_path, "39, State-gov, low\n50, ?, high\n38, Private, low\n"), target)
    assert rows["column_1"] == [39, 50, 38]
    assert rows["column_2"] == ["State-gov", None, "Private"]
    assert rows["__label"] == ["low", "high", "low"]


@pytest.mark.parametrize("target", ["label", "spam"])
def test_a_name_for_a_file_without_a_header_explains_positions(tmp_path, target):
    file = saved(tmp_path, "ham\thello there\nspam\twin now\nham\tok\nspam\tfree\n")
    with pytest.raises(DataError, match=r"no header row. Name the target by its position: first"):
        rows_of(file, target)


def test_a_header_of_numbers_can_be_declared(tmp_path):
    file = saved(tmp_path, "0,1\n5,1\n6,0\n")
    assert rows_of({"path": file, "header": True}, "last")["0"] == [5, 6]


def test_skip_passes_a_title_above_rows_without_a_header(tmp_path):
    source = {"path": saved(tmp_path, "A title\n1,a\n2,b\n"), "skip": 1, "columns": ["x", "y"]}
    assert rows_of(source)["x"] == [1, 2]


@pytest.mark.parametrize("other", ["a,7,p\nb,8,p\n", "7,p\n8,p\n", "z,x\np,7\np,8\n"])
def test_another_file_may_lack_the_target_or_have_a_header(tmp_path, other):
    source = {"path": saved(tmp_path, "a,1,p\nb,2,q\na,3,p\n"), "columns": ["y", "x", "z"]}
    rows = columns_of(read_table(complete(pipeline_of(source)), saved(tmp_path, other, "new.csv")))
    assert (rows["x"], rows["z"]) == ([7, 8], ["p", "p"])


def test_a_file_of_messages_alone_is_one_column(tmp_path):
    pipeline = pipeline_of("unused.csv", **TEXT)
    file = saved(tmp_path, 'x\nsee you soon\n"well, then"\ncall me now\n')
    assert columns_of(read_table(pipeline, file))["x"] == [
        "see you soon",
        "well, then",
        "call me now",
    ]


def test_a_late_change_of_encoding_names_the_key(tmp_path, small_blocks):
    file = saved(tmp_path, b"x,y\n" + b"plain,a\n" * 3000 + "café,b\n".encode("cp1252"))
    with pytest.raises(DataError, match="Set encoding"):
        rows_of(file, **TEXT)
    assert rows_of({"path": file, "encoding": "cp1252"}, **TEXT)["x"][-1] == "café"


def test_an_overlong_cell_is_a_problem_and_an_overlong_line_a_refusal(tmp_path):
    longest = "w" * limits.MOST_CELL_BYTES
    rows = rows_of(saved(tmp_path, f"x,y\n{longest},a\n{longest}w,b\n"), **TEXT)
    assert rows["x"] == [longest, None]
    assert rows["__problem"] == [None, "x is longer than the limit of 1,048,576 bytes for a cell"]
    with pytest.raises(DataError, match="a line of over 16,777,216 characters"):
        rows_of(saved(tmp_path, "x,y\n" + "w" * limits.MOST_LINE_CHARACTERS), **TEXT)


def test_too_many_columns_are_refused(tmp_path):
    header = ",".join(f"c{n}" for n in range(limits.MOST_COLUMNS))
    with pytest.raises(DataError, match="10,001 columns; the limit is 10,000"):
        rows_of(saved(tmp_path, f"{header},y\n{'1,' * limits.MOST_COLUMNS}a\n"))


def test_a_class_given_as_the_target_does_not_make_its_row_the_header(tmp_path):
    file = saved(tmp_path, "label,text\nham,a\nspam,b\nspam,c\n")
    with pytest.raises(DataError, match="Choose from: label, text"):
        rows_of(file, "spam")
