"""SQL databases. A password never leaves this module, not even in an error."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy import exc

from nbpipeline.config import Pipeline
from nbpipeline.config.query import adds_to_a_day, day_parameters, for_sqlalchemy
from nbpipeline.config.source import Database, LabelSource, Source
from nbpipeline.errors import ConfigError, PassingError
from nbpipeline.sources.connections import url_of
from nbpipeline.sources.limits import batch_rows
from nbpipeline.sources.raw import RawTable, untyped_column

_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)
_MOST_ROWS = 10_000
_DATES_AS_TEXT = ("sqlite", "mysql", "mariadb")

# The errors that may pass, in each database's own codes: a lost or refused connection, a deadlock,
# a timeout, a lack of resources, a shutdown, and a server that is read-only after a failover.
_PASSING_SQLSTATES = ("08", "25006", "25P03", "25P04", "40", "53", "55006", "55P03", "57", "58")
_PASSING_SQLITE = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_LOCKED")
_PASSING_MYSQL = {
    *(1021, 1040, 1041, 1053, 1114, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226, 1290, 1317),
    *(1792, 1836, 1927, 1969, 2002, 2003, 2005, 2006, 2013, 2055, 3024, 4031),
}
# An error without a code, such as PostgreSQL's at login, is judged by its words.
_MISTAKE = re.compile(
    "authentication failed|access denied|permission denied|login failed|no password|pg_hba|"
    "certificate|not support SSL|does not exist|no such|invalid|syntax",
    re.IGNORECASE,
)


def engine(settings: Database, pipeline: Pipeline | None = None) -> sqlalchemy.Engine:
    """An engine that keeps no connection open, so it is safe to fork after and to drop.

    The path of a SQLite file is relative to `pipeline`'s file.
    """
    url = url_of(settings)
    if pipeline and url.get_backend_name() == "sqlite" and url.database and not url.query:
        url = url.set(database=pipeline.locate(url.database))
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, hide_parameters=True)
    except ImportError, exc.ArgumentError:
        raise ConfigError(
            f"No driver for {url.drivername} is installed. For PostgreSQL, install the "
            "postgres extra."
        ) from None


@contextmanager
def explained(database: sqlalchemy.Engine, doing: str) -> Iterator[None]:
    """Turn the database's errors into ours, without secrets. `doing` starts the message."""
    try:
        yield
    except exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        kind = PassingError if _may_pass(error, database.dialect.name) else ConfigError
        for secret in _secrets(database.url):
            cause = cause.replace(secret, "***")
        raise kind(f"{doing} failed: {cause.rstrip('.')}.") from None


def _may_pass(error: exc.SQLAlchemyError, dialect: str) -> bool:
    """Whether a retry may help. Drivers use OperationalError for mistakes too, so codes decide."""
    if not isinstance(error, exc.DBAPIError) or error.orig is None:
        return False
    cause = error.orig
    if error.connection_invalidated:
        return True
    if dialect == "sqlite":
        return getattr(cause, "sqlite_errorname", "").startswith(_PASSING_SQLITE)
    if dialect in ("mysql", "mariadb") and cause.args and cause.args[0]:
        return cause.args[0] in _PASSING_MYSQL
    if state := getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None):
        return str(state).startswith(_PASSING_SQLSTATES)
    operational = isinstance(error, exc.OperationalError | exc.InterfaceError)
    return operational and not _MISTAKE.search(str(cause))


@contextmanager
def open_query(source: Source, day: date | None, pipeline: Pipeline) -> Iterator[RawTable]:
    """The source's query, with `:day` and `:next_day` bound. It is streamed, never committed."""
    name, sql = f"The query for {day}" if day else "The query", source.sql or ""
    query = sqlalchemy.text(for_sqlalchemy(sql))
    if day:
        dates = {"day": day, "next_day": day + timedelta(days=1)}
        query = query.bindparams(
            *(sqlalchemy.bindparam(key, dates[key], sqlalchemy.Date) for key in day_parameters(sql))
        )
    database = engine(source, pipeline)
    # With a time column, rows of another day are noticed when they are read. Labels have none.
    unchecked = pipeline.time is None or isinstance(source, LabelSource)
    if unchecked and database.dialect.name in _DATES_AS_TEXT and adds_to_a_day(sql):
        raise ConfigError(
            f"{name} adds a number to a day, but in {database.dialect.name} '2026-03-01' + 1 is "
            "2027. Use :next_day, or the database's date functions."
        )
    with explained(database, name), database.connect() as connection:
        if database.dialect.name == "postgresql":
            # The server's own zone would otherwise decide on which day a moment falls.
            zone = sqlalchemy.func.set_config("TimeZone", pipeline.timezone, True)
            connection.execute(sqlalchemy.select(zone))
        if database.dialect.driver == "psycopg":
            _read_any_time(connection.connection.driver_connection)
        streaming = connection.execution_options(stream_results=True, max_row_buffer=_MOST_ROWS)
        with streaming.execute(query) as result:
            yield _QueryTable(name, result)


def _read_any_time(connection: Any) -> None:
    """Keep psycopg from failing a query over a time that Python cannot hold, such as 'infinity'.

    Such a date becomes the latest or earliest one, so that it still compares rightly.
    """
    import psycopg

    def register(kind: str, earliest: object, latest: object) -> None:
        oid = connection.adapters.types[kind].oid
        strict = connection.adapters.get_loader(oid, psycopg.pq.Format.TEXT)(oid, connection)

        class Clamping(psycopg.adapt.Loader):
            def load(self, data: Any) -> Any:
                try:
                    return strict.load(data)
                except psycopg.DataError:
                    text = bytes(data)
                    return earliest if text.startswith(b"-") or text.endswith(b"BC") else latest

        connection.adapters.register_loader(oid, Clamping)

    # A day's margin leaves room to convert them to any time zone.
    first, last = datetime(1, 1, 2), datetime(9999, 12, 31)
    register("date", first.date(), last.date())
    register("timestamp", first, last)
    register("timestamptz", first.replace(tzinfo=UTC), last.replace(tzinfo=UTC))
    register("interval", first - last, last - first)
    # PostgreSQL allows the time 24:00.
    register("time", None, datetime.max.time())
    register("timetz", None, datetime.max.time())


class _QueryTable(RawTable):
    def __init__(self, name: str, result: sqlalchemy.CursorResult[Any]) -> None:
        super().__init__(name, list(result.keys()))
        self._result = result

    def batches(
        self, columns: Collection[str], repetitive: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        while rows := self._result.fetchmany(min(_MOST_ROWS, batch_rows(len(self.columns)))):
            cells = dict(zip(self.columns, zip(*rows, strict=True), strict=True))
            yield pa.record_batch({name: _column(cells[name]) for name in columns})


def _column(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError, TypeError:
        return untyped_column(values)


def _secrets(url: sqlalchemy.URL) -> list[str]:
    options = url.normalized_query.items()
    secrets = [value for key, values in options if _SECRET_OPTION.search(key) for value in values]
    return [secret for secret in (url.password, *secrets) if secret]
