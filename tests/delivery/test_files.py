import csv

import pyarrow.parquet as pq
import pytest

from nbpipeline.delivery.files import write_table
from nbpipeline.errors import ConfigError, DataError
from tests.delivery.scores import scores


def written(tmp_path, *batches):
    write_table(batches, tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_parquet_keeps_every_value(tmp_path):
    batches = [scores(["=a", "007"]), scores(["c"])]
    assert write_table(batches, tmp_path / "new" / "scores.parquet") == 3
    rows = pq.read_table(tmp_path / "new" / "scores.parquet").to_pylist()
    assert rows == batches[0].to_pylist() + batches[1].to_pylist()


def test_csv_joins_reasons_and_keeps_numbers_exact(tmp_path):
    assert written(tmp_path, scores(['007, "x"\ny'])) == [
        {
            "customer": '007, "x"\ny',
            "day": "2024-03-01",
            "prediction": "-1",
            "probability": "0.30000000000000004",
            "log_odds": "-0.85",
            "reasons": "plan is basic; age is 30",
            "model": "v1",
            "in_sample": "false",
        }
    ]


def test_csv_keeps_formulas_as_text(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", "\r=1", "  =1", "＝1", "-1\n=1", "-"]
    plain = ["-3", "+49301234", "-1.5e-3", "a=b", "'quoted", ""]
    rows = written(tmp_path, scores(plain), scores(formulas))
    assert [row["customer"] for row in rows] == plain + [f"'{text}" for text in formulas]


def test_csv_keeps_headers_and_reasons_as_text(tmp_path):
    (row,) = written(tmp_path, scores([-7], id_column="=id", reasons=[["=x is 1", "y is 2"]]))
    assert (row["'=id"], row["reasons"]) == ("-7", "'=x is 1; y is 2")


def test_a_table_without_rows_leaves_its_header(tmp_path):
    assert write_table([scores(["a"]).slice(0, 0)], tmp_path / "scores.csv") == 0
    assert (tmp_path / "scores.csv").read_text().startswith('"customer","day"')


def test_a_class_that_later_days_lack_is_left_blank(tmp_path):
    rows = written(tmp_path, scores(["a"], probability_x=[0.5]), scores(["b"]))
    assert [row["probability_x"] for row in rows] == ["0.5", ""]


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_failed_write_leaves_the_old_file(tmp_path, name):
    out = tmp_path / name
    out.write_text("old")
    with pytest.raises(DataError, match="only the later rows have probability_x"):
        write_table([scores(["a"]), scores(["b"], probability_x=[0.5])], out)
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


def test_a_place_that_cannot_take_the_file_is_named(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    for name, message in {
        "scores.xlsx": "must end in .parquet or .csv",
        "folder.csv": "is a folder",
        "file/scores.csv": "cannot be written",
    }.items():
        with pytest.raises(ConfigError, match=message):
            write_table([scores(["a"])], tmp_path / name)
