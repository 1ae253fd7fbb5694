"""Queries, connections, and which failures are worth a retry."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import date
from urllib.parse import urlencode

import pytest
import sqlalchemy

from nbpipeline.config.source import Database
from nbpipeline.errors import ConfigError, PassingError
from nbpipeline.sources import connections, database
from tests import services as servers
from tests.sources.tables import pipeline_of, rows_of

DAY = date(2024, 3, 31)
services = pytest.mark.services


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=services)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/a.db"
    return request.getfixturevalue("postgres_url")


def query(sql, **database_keys):
    pipeline = pipeline_of({"sql": sql, **database_keys})
    with database.open_query(pipeline.source, DAY, pipeline) as table:
        return [row for batch in table.batches(table.columns) for row in batch.to_pylist()]


def execute(url, *statements, pause=0):
    engine = database.engine(Database(url=url))
    with database.explained(engine, "The test"), engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
            time.sleep(pause)


@pytest.mark.parametrize(
    ("kind", "first", "last"),
    [
        ("date", "", ""),
        ("timestamp", " 00:00:00", " 23:59:59.5"),
        ("timestamp", "T00:00:00", "T23:59:59"),
    ],
)
def test_day_and_next_day_bound_one_day(url, kind, first, last):
    times = [f"2024-03-30{last}", f"2024-03-31{first}", f"2024-03-31{last}", f"2024-04-01{first}"]
    values = ", ".join(f"({number}, '{at}')" for number, at in enumerate(times))
    create = f"CREATE TABLE visits (n integer, at {kind})"
    execute(url, "DROP TABLE IF EXISTS visits", create, f"INSERT INTO visits VALUES {values}")
    sql = "SELECT n FROM visits WHERE at >= :day AND at < :next_day ORDER BY n"
    assert query(sql, url=url) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("bound", [":day + 1", "date(:day)+1", ":next_day - 7"])
def test_arithmetic_on_a_day_is_refused_where_it_would_count_years(bound):
    with pytest.raises(ConfigError, match="Use :next_day"):
        query(f"SELECT 1 WHERE '2030-01-01' < {bound}", url="sqlite://")
    assert query("SELECT date(:day, '+1 day') AS d", url="sqlite://") == [{"d": "2024-04-01"}]


@pytest.mark.parametrize("text", ['{"a":1}', "at :day", " :next_day", "5% :x", "a::b", "it's :x"])
def test_a_colon_in_text_a_name_or_a_comment_stays_as_it_is(url, text):
    literal = text.replace("'", "''")
    sql = f"""SELECT '{literal}' AS " :y" -- isn't :z\n /* :w */ WHERE :day < :next_day"""
    assert query(sql, url=url) == [{" :y": text}]


@services
def test_postgres_quoting_casts_and_slices(postgres_url):
    sql = r"""
        SELECT $q$' :day$q$ AS a, E'\' :day' AS b, :next_day::date - :day::date AS c,
               (ARRAY[1, 2, 3])[:2] AS d, '{"a":1}'::jsonb ->> 'a' AS e
    """
    expected = {"a": "' :day", "b": "' :day", "c": 1, "d": [1, 2], "e": "1"}
    assert query(sql, url=postgres_url) == [expected]


@services
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_times_that_python_cannot_hold_still_compare_rightly(postgres_url, kind):
    sql = f"""
        SELECT until::{kind}, until::{kind} AS unused, ARRAY[until::{kind}] AS list,
               '24:00'::time AS midnight, 'Infinity'::numeric AS endless, n % 2 = 0 AS y
        FROM unnest(ARRAY['infinity', '2030-01-01', '12000-01-01', '-infinity', '0044-03-15 BC'])
        WITH ORDINALITY AS t (until, n)
    """
    keys = {"derive": {"open": "until > DATE '2024-01-01'"}, "features": {"open": "number"}}
    rows = rows_of({"url": postgres_url, "sql": sql}, timezone="America/New_York", **keys)
    assert rows["open"] == [1, 1, 1, 0, 0]


def as_json(url, extra):
    fields = {"conn_type": "postgres", "login": url.username, "host": url.host, "port": url.port}
    return json.dumps(fields | {"schema": url.database, "extra": extra})


SPELLINGS = {
    "json": as_json,
    "json with text": lambda url, extra: as_json(url, json.dumps(extra)),
    "sqlalchemy_query": lambda url, extra: as_json(url, {"sqlalchemy_query": extra}),
    "uri": lambda url, extra: f"{url.set(drivername='postgres')}?{urlencode(extra)}",
    "uri with json": lambda url, extra: (
        f"{url.set(drivername='postgres')}?{urlencode({'__extra__': json.dumps(extra)})}"
    ),
}


@pytest.fixture(params=["command line", "airflow"])
def lookup(request, monkeypatch):
    monkeypatch.setattr(connections, "_lookup", connections._from_environment)
    if request.param == "airflow":
        from nbpipeline.airflow.connections import connect

        connect(pipeline_of({"connection": "db", "sql": "SELECT 1"}))


@services
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_connection_keeps_its_tls_and_its_options(
    postgres_url, lookup, spelling, monkeypatch, tmp_path
):
    import trustme

    def session(**extra):
        given = SPELLINGS[spelling](sqlalchemy.make_url(postgres_url), extra)
        monkeypatch.setenv("AIRFLOW_CONN_DB", given)
        sql = "SELECT ssl, current_schema AS schema FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        return query(sql, connection="db")

    execute(postgres_url, "CREATE SCHEMA IF NOT EXISTS risk")
    [server] = query("SELECT current_setting('data_directory') AS folder", url=postgres_url)
    # Without this, the driver would choose TLS by itself.
    monkeypatch.setenv("PGSSLMODE", "disable")
    assert session() == [{"ssl": False, "schema": "public"}]
    extra = {"sslmode": "verify-full", "options": "-c search_path=risk"}
    if spelling != "sqlalchemy_query":
        extra |= {"cursor": "dictcursor", "keepalives": 1}
    trusted = f"{server['folder']}/ca.crt"
    assert session(**extra, sslrootcert=trusted) == [{"ssl": True, "schema": "risk"}]
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.crt")
    with pytest.raises(ConfigError, match="certificate verify failed"):
        session(**extra, sslrootcert=str(tmp_path / "other.crt"))


def test_tls_options_that_cannot_be_passed_on_are_refused(lookup, monkeypatch):
    fields = {"conn_type": "mysql", "host": "127.0.0.1", "extra": {"ssl": {"ca": "ca.pem"}}}
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps(fields))
    with pytest.raises(ConfigError, match="extra 'ssl' cannot be passed on"):
        query("SELECT 1", connection="db")


def test_a_sqlite_connection_has_its_path_as_the_host(lookup, monkeypatch, tmp_path):
    execute(f"sqlite:///{tmp_path}/a.db", "CREATE TABLE t AS SELECT 7 AS n")
    fields = {"conn_type": "sqlite", "host": f"{tmp_path}/a.db"}
    for given in (json.dumps(fields), f"sqlite:///{tmp_path}/a.db"):
        monkeypatch.setenv("AIRFLOW_CONN_DB", given)
        assert query("SELECT n FROM t", connection="db") == [{"n": 7}]


def test_a_secrets_backend_that_times_out_is_worth_a_retry(monkeypatch):
    from airflow.secrets.environment_variables import EnvironmentVariablesBackend

    from nbpipeline.airflow.connections import connect

    def time_out(*arguments, **options):
        raise TimeoutError

    monkeypatch.setenv("AIRFLOW_CONN_DB", "sqlite://")
    monkeypatch.setattr(EnvironmentVariablesBackend, "get_conn_value", time_out)
    monkeypatch.setattr(connections, "_lookup", None)
    connect(pipeline_of({"connection": "db", "sql": "SELECT 1"}))
    with pytest.raises(PassingError, match="secrets backend did not answer"):
        query("SELECT 1", connection="db")


@services
@pytest.mark.parametrize(
    ("error", "statements"),
    [
        (PassingError, ["SET idle_in_transaction_session_timeout = 10", "SELECT 1"]),
        (PassingError, ["SET TRANSACTION READ ONLY", "CREATE TABLE replica ()"]),
        (PassingError, ["SET statement_timeout = 10", "SELECT pg_sleep(1)"]),
        (ConfigError, ["SELECT nothing"]),
        (ConfigError, ["SELECT 1 / 0"]),
        (ConfigError, [f"SELECT {', '.join('1' * 2000)}"]),
    ],
)
def test_postgres_faults_are_retried_and_mistakes_are_not(postgres_url, error, statements):
    with pytest.raises(error):
        execute(postgres_url, *statements, pause=0.1)


def test_sqlite_faults_are_retried_and_mistakes_are_not(tmp_path):
    url = f"sqlite:///{tmp_path}/a.db?timeout=0"
    execute(url, "CREATE TABLE t (n)")
    for mistake in ("SELECT n FROM t, t", "SELECT abs(1, 2)", "SELECT 'open"):
        with pytest.raises(ConfigError):
            execute(url, mistake)
    with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(PassingError, match="locked"):
            execute(url, "SELECT n FROM t")


@services
def test_mysql_faults_are_retried_and_mistakes_are_not():
    with servers.mysql() as url:
        assert query("SELECT 1 AS n WHERE :day < :next_day", url=url) == [{"n": 1}]
        with pytest.raises(ConfigError, match="Unknown column"):
            query("SELECT nothing", url=url)
        with pytest.raises(ConfigError, match="Unknown database"):
            query("SELECT 1", url=f"{url}_elsewhere")
        with pytest.raises(PassingError, match="read-only"):
            execute(url, "SET GLOBAL super_read_only = ON", "CREATE DATABASE replica")
        with pytest.raises(PassingError):
            execute(url, "KILL CONNECTION_ID()")
    with pytest.raises(PassingError):
        query("SELECT 1", url=url)
