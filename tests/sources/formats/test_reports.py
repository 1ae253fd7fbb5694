"""Tables inside reports: notes above, footers below, repeated and merged headers."""

import io
import subprocess
import sys

import openpyxl
import pytest

from nbpipeline.errors import DataError
from nbpipeline.sources.formats import lines
from tests.sources.formats.test_saved_forms import CLEAN, workbook
from tests.sources.tables import COLUMNS, EXPECTED, ROLES, ROWS, rows_of, saved, text

NOTES = [f"Note {n}: churn is counted{', as agreed' * (n % 3)}" for n in range(22)]
FOOTER = ["", "Rows: 5", "Confidential", "Exported by finance, 3 March", "Page 1 of 1", "(c) 2024"]
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def padded(notes):
    return "".join(f'"{note}",,,,,,\n' for note in notes)


REPORTS = {
    "notes.csv": "\n".join([*NOTES, CLEAN]),
    "many-notes.csv": "\n".join([*NOTES * 6, CLEAN]),
    "notes-and-semicolons.csv": "\n".join([*NOTES, text(delimiter=";")]),
    "keys-and-values.csv": "Target,churn\nOwner,finance\n" * 11 + CLEAN,
    "footer.csv": CLEAN + "\n".join(FOOTER),
    "ruled.csv": f"```\n{HEADER}{'-' * 40}\n{''.join(LINES)}```\n",
    "row-count.csv": CLEAN + "\n(5 rows affected)\n",
    "totals.csv": CLEAN + "Total,,,,16214.375,1207,\n",
    "from-a-sheet.csv": padded(NOTES) + CLEAN + padded(FOOTER),
    "joined.csv": "".join([HEADER, *LINES[:2], HEADER, *LINES[2:4], "\ufeff" + HEADER, LINES[4]]),
    "report.xlsx": workbook(a=[*zip(NOTES), COLUMNS, *ROWS, *zip(FOOTER)]),
    "joined.xlsx": workbook(a=[COLUMNS, *ROWS[:2], COLUMNS, *ROWS[2:]]),
    "side-note.xlsx": workbook(a=[COLUMNS, *ROWS, *[[]] * 9, [*[None] * 12, "check this"]]),
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_reads_as_the_clean_table(tmp_path, name):
    assert rows_of(saved(tmp_path, REPORTS[name], name), **ROLES) == EXPECTED


@pytest.mark.parametrize("rows", range(300, 330, 3))
def test_a_footer_is_found_wherever_the_blocks_end(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(lines, "BLOCK", 256)
    table = "".join(f"c{n},{n % 7}.5,{'ab'[n % 2]}\n" for n in range(rows))
    read = rows_of(saved(tmp_path, "id,x,y\n" + table + "\n".join(FOOTER)))
    assert read["__problem"] == [None] * rows


@pytest.mark.parametrize("last", ["01", "012,2024-0", "012,,,,,,", "NA,,,,,5,"])
def test_a_last_row_that_is_thin_or_cut_short_is_kept(tmp_path, last):
    assert len(rows_of(saved(tmp_path, CLEAN + last), "churn")["calls"]) == 6


def test_unlabelled_messages_at_the_end_are_no_footer(tmp_path):
    content = "x,y\nsee you at the station,a\nwin a prize today now,b\nCall me: 555,\nok,\n"
    assert len(rows_of(saved(tmp_path, content), features={"x": "text"})["x"]) == 4


def test_joined_files_whose_columns_differ_in_order_are_refused(tmp_path):
    with pytest.raises(DataError, match="in another order"):
        rows_of(saved(tmp_path, "x,z,y\n1,2,a\nz,x,y\n3,4,b\n"))


@pytest.mark.parametrize(
    ("upper", "lower", "features"),
    [
        ("id Usage . . churn", ". calls texts data .", ["calls", "texts", "data"]),
        ("id Usage . age churn", ". calls texts . .", ["calls", "texts", "age"]),
        ("id Usage . . Outcome", ". calls texts data churn", ["calls", "texts", "data"]),
        (". Calls . Data .", "id Q1 Q2 Q1 churn", ["Calls Q1", "Q2", "Data Q1"]),
        ("id Calls . age churn", ". 2024 2025 . .", ["Calls 2024", "Calls 2025", "age"]),
    ],
)
def test_a_merged_header_of_two_rows_gives_the_real_names(tmp_path, upper, lower, features):
    header = [[None if cell == "." else cell for cell in row.split()] for row in (upper, lower)]
    rows = [[f"c{n}", n % 5, n % 3, n % 7, "ab"[n % 2]] for n in range(30)]
    read = rows_of(saved(tmp_path, workbook(a=[["Title"], *header, *rows]), "a.xlsx"), "churn")
    assert [name for name in read if not name.startswith("__")] == features
    assert read[features[0]] == [row[1] for row in rows]


def test_a_web_page_saved_as_a_workbook_is_called_what_it_is(tmp_path):
    page = "<html><body>\n<table><tr><th>x</th><th>y</th></tr></table></body></html>"
    with pytest.raises(DataError, match=r"a\.xls is a web page.*HTML.*save it as \.xlsx or CSV"):
        rows_of(saved(tmp_path, page, "a.xls"))


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_away_costs_no_memory(tmp_path, cell):
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[COLUMNS, *ROWS])))
    book.active[cell] = "x"
    book.save(file := tmp_path / "a.xlsx")
    program = f"""
import re
from tests.sources.tables import *
assert rows_of({str(file)!r}, **ROLES) == EXPECTED
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    peak_kilobytes = subprocess.check_output([sys.executable, "-c", program])
    assert int(peak_kilobytes) < 500_000
