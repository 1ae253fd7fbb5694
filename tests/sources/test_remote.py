"""Databases and object stores. No secret may show in an error."""

import io
import json
import traceback
from datetime import date, timedelta

import fsspec
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from nbpipeline.config.source import Database
from nbpipeline.errors import ConfigError, PassingError
from nbpipeline.sources import connections, database, files
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.reading import available_days
from tests.services import free_port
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
    text,
)

SECRET = "hun@ter/2"
LAST_DAY = ROWS[-1][1]
services = pytest.mark.services


def fill(url):
    with database.engine(Database(url=url)).begin() as connection:
        connection.exec_driver_sql("DROP TABLE IF EXISTS signups")
        connection.exec_driver_sql(
            "CREATE TABLE signups (customer_id text, signup date, plan text, country text, "
            "balance numeric, calls integer, churn text)"
        )
        insert = sqlalchemy.text(f"INSERT INTO signups VALUES (:{', :'.join(COLUMNS)})")
        rows = [dict(zip(COLUMNS, row, strict=True), signup=str(row[1])) for row in ROWS]
        connection.execute(insert, rows)
    return url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=services)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return fill(f"sqlite:///{tmp_path}/a.db")
    return fill(request.getfixturevalue("postgres_url"))


def told(refusal):
    return "".join(traceback.format_exception(refusal.value, limit=0))


def test_a_query_reads_as_the_file_does(url):
    assert rows_of({"url": url, "sql": "SELECT * FROM signups"}, **ROLES) == EXPECTED


def test_the_day_is_a_bound_parameter(url):
    sql = "SELECT * FROM signups WHERE signup = :day AND plan LIKE '%'"
    given = pipeline_of({"url": url, "sql": sql}, **ROLES)
    pipeline = complete(given, LAST_DAY)
    days = [LAST_DAY, LAST_DAY + timedelta(days=1), ROWS[0][1]]
    rows = columns_of(read(pipeline, days, features=True, labels=True))
    assert (rows["__id"], rows["__day"]) == (["007", "010", "011"], [ROWS[0][1], *[LAST_DAY] * 2])
    assert available_days(pipeline) is None
    with pytest.raises(ConfigError, match="Give the first one in start"):
        complete(given)


def test_a_wrong_query_is_not_worth_a_retry(url):
    with pytest.raises(ConfigError, match=r"The query failed: .*signupz"):
        rows_of({"url": url, "sql": "SELECT * FROM signupz"})


def test_a_connection_is_found_in_the_environment_or_by_the_lookup(url, monkeypatch):
    source = {"connection": "warehouse", "sql": "SELECT * FROM signups"}
    with pytest.raises(ConfigError, match="Set AIRFLOW_CONN_WAREHOUSE"):
        rows_of(source, **ROLES)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", url)
    assert rows_of(source, **ROLES) == EXPECTED
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "wrong")
    monkeypatch.setattr(connections, "_lookup", None)
    connections.use_connections({"warehouse": url}.get)
    assert rows_of(source, **ROLES) == EXPECTED


def test_a_sqlite_file_lies_beside_the_pipeline_file(tmp_path):
    fill(f"sqlite:///{tmp_path}/a.db")
    given = pipeline_of({"url": "sqlite:///a.db", "sql": "SELECT * FROM signups"}, **ROLES)
    assert list(complete(given.located_at(tmp_path / "a.yaml")).features) == list(FEATURES)


def test_a_password_from_the_environment_may_hold_any_character(monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    login = {"conn_type": "postgres", "login": "me", "password": SECRET, "host": "127.0.0.1"}
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps(login))
    for settings in (
        Database(url="postgres://me:${PASSWORD}@127.0.0.1"),
        Database(connection="db"),
    ):
        url = database.engine(settings).url
        assert (url.password, url.host) == (SECRET, "127.0.0.1")
    with pytest.raises(ConfigError, match=r"\$\{UNSET\}, which is not set"):
        database.engine(Database(url="${UNSET}"))


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", PassingError),
        ("postgresql://me@127.0.0.1:{port}/db?password=hunter2", PassingError),
        ("postgresql://me:x@hunter2@127.0.0.1:{port}/db", ConfigError),
        ("postgresql://me:hunter2", ConfigError),
        ("me:hunter2@127.0.0.1", ConfigError),
        ("nodriver://me:hunter2@127.0.0.1:{port}/db", ConfigError),
    ],
)
def test_no_error_shows_the_password(url, error):
    source = {"url": url.format(port=free_port()), "sql": "SELECT 1"}
    with pytest.raises(error) as refusal:
        rows_of(source)
    assert "hunter2" not in told(refusal) + repr(pipeline_of(source))


@services
def test_postgres_types_zones_and_streaming(postgres_url):
    sql = """
        SELECT n, md5(n::text)::uuid AS token, n / 4.0 AS share, n % 2 = 0 AS y,
               CASE WHEN n > 20000 THEN n END AS late, ARRAY[n] AS list, interval '90 s' AS wait
        FROM generate_series(1, 25000) n
        WHERE '2024-03-05 02:00Z'::timestamptz BETWEEN :day::date AND :day + 1
    """
    keys = {"id": "token", "timezone": "America/New_York"}
    pipeline = complete(pipeline_of({"url": postgres_url, "sql": sql}, **keys), date(2024, 3, 5))
    batches = list(read(pipeline, [date(2024, 3, 4)], features=True, labels=True))
    rows = columns_of(batches)
    assert (len(batches), list(pipeline.features)) == (3, ["share", "wait"])
    assert rows["__id"][0] == "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
    assert (rows["share"][:2], rows["wait"][0]) == ([0.25, 0.5], 90)
    assert rows["__label"][:2] == ["false", "true"]


@services
def test_a_connection_dropped_midway_is_worth_a_retry(postgres_url):
    sql = """
        SELECT n AS x, CASE WHEN n > 15000 THEN pg_terminate_backend(pg_backend_pid()) END AS y
        FROM generate_series(1, 30000) n
    """
    with pytest.raises(PassingError):
        rows_of({"url": postgres_url, "sql": sql}, features={"x": "number"})


@services
def test_files_on_s3(s3_url):
    root, parquet = f"{s3_url}/sources", io.BytesIO()
    pq.write_table(arrow_table(), parquet)
    with fsspec.open(f"{root}/folder/a.parquet", "wb") as file:
        file.write(parquet.getvalue())
    for path in ("folder", "folder/", "folder/a.parquet", "*/*.parquet"):
        assert rows_of(f"{root}/{path}", **ROLES) == EXPECTED

    daily = pipeline_of(f"{root}/days/{{day}}.csv.gz", "churn", features=FEATURES)
    assert available_days(daily) == []
    with fsspec.open(f"{root}/days/{LAST_DAY}.csv.gz", "wb", compression="gzip") as file:
        file.write(text().encode())
    assert available_days(daily) == [LAST_DAY]
    rows = columns_of(read(daily, [LAST_DAY, ROWS[0][1]], features=True, labels=False))
    assert rows["balance"] == EXPECTED["balance"]

    stamps = set()
    for content in (b"x\n1\n", b"x\n2\n"):
        fsspec.filesystem("s3").pipe_file(f"{root}/stamped/a.csv", content)
        found = [files.find(f"{root}/stamped/{path}") for path in ("", "a.csv", "*.csv")]
        stamps |= {(file.name, file.stamp) for [file] in found}
    assert [name for name, _ in stamps] == [f"{root}/stamped/a.csv"] * 2


@services
@pytest.mark.parametrize("path", ["a.csv", "*.csv", "{day}.csv"])
def test_a_refused_login_is_not_taken_for_missing_data(s3_url, monkeypatch, path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setattr(fsspec.get_filesystem_class("s3"), "cachable", False)
    with pytest.raises(ConfigError, match="cannot be read") as refusal:
        rows_of(f"{s3_url}/{path}")
    assert "hunter2" not in told(refusal)
