"""Dated sources: which files and row groups a day needs, and how a large one is split."""

import subprocess
import sys
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.errors import DataError, DataNotReadyError
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.reading import available_days, pieces, reading_settings
from tests.sources.tables import columns_of, pipeline_of, read, rows_of, saved

DAYS = [date(2024, 1, 30) + timedelta(days=n) for n in range(4)]
KEYS = {"features": {"x": "number"}, "classes": ("a", "b"), "positive": "b"}


def numbers(pipeline, days, **options):
    return columns_of(read(pipeline, days, features=True, labels=False, **options)).get("x", [])


def dated_parquet(file, times=DAYS, rows_a_group=10):
    times = [time for time in times for _ in range(10)]
    table = pa.table({"t": times, "x": range(len(times)), "y": ["a", "b"] * (len(times) // 2)})
    pq.write_table(table, file, row_group_size=rows_a_group)
    return file


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{day}.csv", "%Y-%m-%d.csv"),
        ("events_{day:%Y%m%d}_*.csv", "events_%Y%m%d_01.csv"),
        ("{day:%Y/%m/%d}", "%Y/%m/%d/part.csv"),
        ("year={day:%Y}/month={day:%m}/{day:%d}.csv", "year=%Y/month=%m/%d.csv"),
        ("{day:%Y}/{day:%d-%b-%Y}.csv", "%Y/%d-%b-%Y.csv"),
    ],
)
def test_a_day_pattern_finds_each_days_files(tmp_path, pattern, name):
    for n, day in enumerate(DAYS[:3]):
        saved(tmp_path, f"x,y\n{n},a\n", day.strftime(name))
    saved(tmp_path, "x,y\n9,a\n", "latest.csv")
    pipeline = pipeline_of(tmp_path / pattern, **KEYS)
    assert available_days(pipeline) == DAYS[:3]
    rows = columns_of(read(pipeline, DAYS[1:], features=True, labels=True))
    assert (rows["x"], rows["__day"]) == ([1, 2], DAYS[1:3])
    assert numbers(pipeline, None) == [0, 1, 2]
    assert numbers(pipeline, DAYS[3:]) == numbers(pipeline, []) == []


def test_partition_folders_are_columns_and_other_days_are_not_opened(tmp_path):
    saved(tmp_path, "x,y\n1,a\n2,b\n", f"t={DAYS[0]}/region=North%20East/0.csv")
    saved(tmp_path, "x,y\n3,a\n", f"t={DAYS[0]}/region=__HIVE_DEFAULT_PARTITION__/0.csv")
    saved(tmp_path, b"PAR1 damaged", f"t={DAYS[1]}/region=West/0.parquet")
    for litter in ("_SUCCESS", ".0.csv.crc", "_temporary/0.csv", "README.md", "~$0.xlsx"):
        saved(tmp_path, "not data", litter)
    keys = {**KEYS, "time": "t", "features": {"region": "category"}}
    assert rows_of(tmp_path, days=DAYS[:1], **keys)["region"] == ["North East", "North East", None]
    assert available_days(pipeline_of(tmp_path, **keys)) == DAYS[:2]


def test_a_glob_joins_files_of_different_shapes(tmp_path):
    saved(tmp_path, "X;Y;extra\n1,5;a;0\n", "in/a.csv")
    pq.write_table(pa.table({"y": ["b"], "x": [2]}), tmp_path / "in/b.parquet")
    assert rows_of(tmp_path / "in/*", features={"x": "number"})["x"] == [1.5, 2]
    assert rows_of(tmp_path / "**/*.*", features={"x": "number"})["__label"] == ["a", "b"]


def test_a_table_with_a_log_of_deletions_is_refused(tmp_path):
    dated_parquet(tmp_path / "part-0.parquet")
    saved(tmp_path, "{}", "_delta_log/0.json")
    with pytest.raises(DataError, match="include deleted rows"):
        rows_of(tmp_path)


def test_a_missing_snapshot_is_waited_for(tmp_path):
    with pytest.raises(DataNotReadyError, match=r"no data at .*absent.csv"):
        rows_of(tmp_path / "absent.csv")


@pytest.mark.parametrize("times", [DAYS, list(map(str, DAYS))], ids=["dates", "text"])
def test_row_groups_of_other_days_are_not_read(tmp_path, times):
    file = dated_parquet(tmp_path / "a.parquet", times)
    pipeline = pipeline_of(file, time="t", **KEYS)
    assert available_days(pipeline) == DAYS
    start = pq.read_metadata(file).row_group(0).column(0).dictionary_page_offset
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 30)
    assert numbers(pipeline, [DAYS[1], DAYS[3]]) == [*range(10, 20), *range(30, 40)]
    with pytest.raises(DataError, match="damaged"):
        numbers(pipeline, DAYS[:1])


def test_skipping_follows_the_time_zone_and_keeps_rows_without_a_day(tmp_path):
    times = pa.array([3600, 90_000, None, 900_000], pa.timestamp("s", "UTC"))
    table = pa.table({"t": times, "x": range(4), "y": ["a"] * 4})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1)
    pipeline = pipeline_of(tmp_path / "a.parquet", time="t", timezone="America/New_York", **KEYS)
    assert numbers(pipeline, [date(1970, 1, 1)]) == [1, 2]


@pytest.mark.parametrize("day", [None, DAYS[1]])
def test_pieces_in_order_are_the_whole(tmp_path, day):
    for name in "abc":
        dated_parquet(tmp_path / f"{name}.parquet", rows_a_group=3)
    saved(tmp_path, f"t,x,y\n{DAYS[1]},99,a\n", "d.csv")
    pipeline = pipeline_of(tmp_path, time="t", shard_rows=8, **KEYS)
    days = day and [day]
    parts = [numbers(pipeline, days, piece=piece) for piece in pieces(pipeline, day)]
    assert [x for part in parts for x in part] == numbers(pipeline, days)
    assert max(map(len, parts)) <= 11 < len(numbers(pipeline, days))
    assert len(pieces(pipeline_of(tmp_path, time="t", **KEYS), day)) == 1


def test_features_are_read_without_the_target(tmp_path):
    pipeline = pipeline_of(saved(tmp_path, "x,z\n1,2\n"), **KEYS)
    assert numbers(pipeline, None) == [1]


def test_labels_come_from_their_own_source(tmp_path):
    rows = saved(tmp_path, f"id,t,x,y\n1,{DAYS[0]},5,stale\n2,{DAYS[1]},6,stale\n")
    saved(tmp_path, "id;y\n2;fraud\n", "all.csv")
    saved(tmp_path, f"id,t,y\n1,{DAYS[0]},fraud\n2,{DAYS[1]},fraud\n", "timed.csv")
    saved(tmp_path, "id,y\n2,fraud\n", f"{DAYS[1]}.csv")
    for name, days in (("all.csv", None), ("timed.csv", DAYS[1:2]), ("{day}.csv", DAYS[1:2])):
        labels = {"path": str(tmp_path / name), "default": "fine"}
        pipeline = complete(pipeline_of(rows, id="id", time="t", labels=labels, filter="x > 5"))
        assert (list(pipeline.features), pipeline.classes) == (["x"], ("fine", "fraud"))
        found = columns_of(read(pipeline, DAYS[1:2], features=False, labels=True))
        assert (found["__id"], found["__label"], found.get("__day")) == (["2"], ["fraud"], days)


def test_settings_hold_what_decides_the_stored_cells_and_nothing_else():
    def settings(source, **keys):
        pipeline = pipeline_of(source, **KEYS | keys)
        return reading_settings(pipeline, pipeline.source)

    assert settings("/here/a.csv") == settings("s3://there/b.csv", classes=("b", "c"))
    assert settings("a.csv") == settings("a.csv", filter="x > 0", derive={"z": "x + 1"})
    assert settings("a.csv") != settings({"path": "a.csv", "decimal": ","})
    assert settings("a.csv", id="z", derive={"z": "x"}) != settings(
        "a.csv", id="z", derive={"z": "x + 1"}
    )
    assert "hunter2" not in str(settings({"sql": "SELECT 1", "url": "postgresql://u:hunter2@h/d"}))


def test_clean_parquet_loads_neither_pandas_nor_duckdb(tmp_path):
    script = f"""
import datetime, sys
from nbpipeline.config import Pipeline
from nbpipeline.sources.source_cells import Selection, read_cells
file = {str(dated_parquet(tmp_path / "a.parquet", rows_a_group=15))!r}
pipeline = Pipeline(name="a", source=file, target="y", time="t", id="x", **{KEYS!r})
read = read_cells(pipeline, [datetime.date(2024, 1, 31)], Selection(True, True))
rows = sum(len(cells.table) for cells in read)
print(rows, sorted({{"pandas", "duckdb", "sqlalchemy"}} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "10 []\n"
