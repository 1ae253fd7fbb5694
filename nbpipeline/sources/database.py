"""SQL databases. A password never leaves this module, not even in an error."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy
from sqlalchemy import exc

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Database, Source
from nbpipeline.errors import ConfigError, PassingError
from nbpipeline.sources.limits import batch_rows
from nbpipeline.sources.raw import RawTable, untyped_column

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)
_LASTING = re.compile(r"authentication|does not exist|access denied|no such|syntax", re.IGNORECASE)
_MOST_ROWS = 10_000


def _from_environment(connection: str) -> str:
    """A connection as Airflow reads it from the environment: a URI or a JSON object."""
    variable = f"AIRFLOW_CONN_{connection.upper()}"
    if not (given := os.environ.get(variable, "").strip()):
        raise ConfigError(
            f"The connection {connection!r} is unknown outside Airflow. Set {variable} to its URL."
        )
    if not given.startswith("{"):
        return given
    parts = json.loads(given)
    keys = ("conn_type", "login", "password", "host", "port", "schema")
    return sqlalchemy.URL.create(*map(parts.get, keys)).render_as_string(hide_password=False)


_lookup: Callable[[str], str] = _from_environment


def use_connections(lookup: Callable[[str], str]) -> None:
    """From now on, `lookup` gives the URL of a connection's id."""
    global _lookup
    _lookup = lookup


def engine(settings: Database, pipeline: Pipeline | None = None) -> sqlalchemy.Engine:
    """An engine that keeps no connection open, so it is safe to fork after and to drop.

    The path of a SQLite file is relative to `pipeline`'s file.
    """
    try:
        url = sqlalchemy.make_url(_url(settings))
    except ConfigError:
        raise
    except (exc.ArgumentError, ValueError, TypeError):
        url = None
    # A second @ is part of a password, whose end would otherwise be shown as the host.
    if url is None or "@" in (url.host or ""):
        raise ConfigError(
            "The database's URL cannot be read. Write it like "
            "postgresql://user:${PASSWORD}@host/database."
        )
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if pipeline and url.get_backend_name() == "sqlite" and url.database and not url.query:
        url = url.set(database=pipeline.locate(url.database))
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, hide_parameters=True)
    except (ImportError, exc.ArgumentError):
        raise ConfigError(
            f"No driver for {url.drivername} is installed. For PostgreSQL, install the "
            "postgres extra."
        ) from None


@contextmanager
def explained(database: sqlalchemy.Engine, doing: str) -> Iterator[None]:
    """Turns the database's errors into ours, without secrets. `doing` starts the sentence."""
    try:
        yield
    except exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        passing = isinstance(error, exc.OperationalError | exc.InterfaceError)
        kind = PassingError if passing and not _LASTING.search(cause) else ConfigError
        for secret in _secrets(database.url):
            cause = cause.replace(secret, "***")
        raise kind(f"{doing} failed: {cause.rstrip('.')}.") from None


@contextmanager
def open_query(source: Source, day: date | None, pipeline: Pipeline) -> Iterator[RawTable]:
    """The source's query with `:day` bound. It is streamed, and nothing is committed."""
    name = f"The query for {day}" if day else "The query"
    # SQLAlchemy does not see the parameter in `:day::date`.
    query = sqlalchemy.text((source.sql or "").replace(":day::", "(:day)::"))
    if day:
        query = query.bindparams(sqlalchemy.bindparam("day", day, sqlalchemy.Date))
    database = engine(source, pipeline)
    with explained(database, name), database.connect() as connection:
        if database.dialect.name == "postgresql":
            # The server's own zone would otherwise decide on which day a moment falls.
            zone = sqlalchemy.func.set_config("TimeZone", pipeline.timezone, True)
            connection.execute(sqlalchemy.select(zone))
        streaming = connection.execution_options(stream_results=True, max_row_buffer=_MOST_ROWS)
        with streaming.execute(query) as result:
            yield _QueryTable(name, result)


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
    except (pa.ArrowException, OverflowError, TypeError):
        return untyped_column(values)


def _url(settings: Database) -> str:
    if settings.connection:
        return _lookup(settings.connection)
    if not settings.url:
        raise ConfigError("No database is named. Give either url or connection.")
    return _VARIABLE.sub(_expanded, settings.url)


def _expanded(variable: re.Match[str]) -> str:
    value = os.environ.get(variable[1])
    if value is None:
        raise ConfigError(f"The database's URL uses ${{{variable[1]}}}, which is not set. Set it.")
    in_login = (
        "://" in variable.string[: variable.start()] and "@" in variable.string[variable.end() :]
    )
    return quote(value, safe="") if in_login else value


def _secrets(url: sqlalchemy.URL) -> list[str]:
    options = url.normalized_query.items()
    secrets = [value for key, values in options if _SECRET_OPTION.search(key) for value in values]
    return [secret for secret in (url.password, *secrets) if secret]
