"""From a pipeline file's `url` or `connection` to a SQLAlchemy URL."""

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from sqlalchemy import URL, exc, make_url

from nbpipeline.config.source import Database
from nbpipeline.errors import ConfigError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TLS_OPTION = re.compile("ssl|tls|encrypt", re.IGNORECASE)
# Extras that configure Airflow's PostgreSQL hook or its cursors, and not the connection.
_HOOK_EXTRAS = {
    *("autocommit", "aws_conn_id", "azure_conn_id", "cluster-identifier", "cursor", "iam"),
    *("prepare_threshold", "redshift", "redshift-serverless", "sqlalchemy_query"),
    *("sqlalchemy_scheme", "workgroup-name"),
}


def url_of(settings: Database) -> URL:
    if not (settings.connection or settings.url):
        raise ConfigError("No database is named. Give either url or connection.")
    try:
        if settings.connection:
            url = make_url(_lookup(settings.connection))
        else:
            url = make_url(_VARIABLE.sub(_expanded, settings.url or ""))
    except ConfigError:
        raise
    except exc.ArgumentError, ValueError, TypeError:
        url = None
    # A second @ is part of a password, whose end would otherwise be shown as the host.
    if url is None or "@" in (url.host or ""):
        raise ConfigError(
            "The database's URL cannot be read. Write it like "
            "postgresql://user:${PASSWORD}@host/database."
        )
    bare = url.drivername in ("postgres", "postgresql")
    return url.set(drivername="postgresql+psycopg") if bare else url


def use_connections(lookup: Callable[[str], URL | str]) -> None:
    """From now on, `lookup` gives the URL of a connection's id."""
    global _lookup
    _lookup = lookup


def url_from_fields(fields: Mapping[str, Any]) -> URL:
    """The URL of an Airflow connection's fields, without its extras."""
    kind, host, port, schema = map(fields.get, ("conn_type", "host", "port", "schema"))
    if kind == "sqlite":
        # Airflow keeps the file's path as the host.
        return URL.create(kind, database=host or schema)
    login, password = fields.get("login") or None, fields.get("password") or None
    return URL.create(kind or "", login, password, host or None, port or None, schema or None)


def with_extras(url: URL, extras: Mapping[str, Any]) -> URL:
    """The URL with a connection's extras as the driver's options, as Airflow's hooks pass them."""
    options = {key: value for key, value in extras.items() if key not in _HOOK_EXTRAS}
    options |= extras.get("sqlalchemy_query") or {}
    # A URL can hold no nested option.
    query = {
        key: str(value)
        for key, value in options.items()
        if not isinstance(value, dict | list | None)
    }
    url = url.set(drivername=extras.get("sqlalchemy_scheme")).update_query_dict(query)
    return require_tls_options(url, extras)


def require_tls_options(url: URL, extras: Mapping[str, Any]) -> URL:
    """The URL, unless it lacks a TLS option of the connection and so might connect in the clear."""
    written = str(url.query).casefold()
    for key, value in extras.items():
        if value and _TLS_OPTION.search(key) and key.casefold() not in written:
            raise ConfigError(
                f"The connection's extra {key!r} cannot be passed on to {url.drivername}, so it "
                "was not opened. Give a url with the driver's own TLS options instead."
            )
    return url


def _from_environment(connection: str) -> URL:
    """A connection as Airflow reads it from the environment: a URI or a JSON object."""
    variable = f"AIRFLOW_CONN_{connection.upper()}"
    if not (given := os.environ.get(variable, "").strip()):
        raise ConfigError(
            f"The connection {connection!r} is unknown outside Airflow. Set {variable} to its URL."
        )
    if given.startswith("{"):
        fields = json.loads(given)
        url, extra = url_from_fields(fields), fields.get("extra") or {}
    else:
        url = make_url(given)
        extra = url.query.get("__extra__") or dict(url.query)
        url = url.set(host=url.host and unquote(url.host), query={})
        if url.drivername == "sqlite" and url.host:
            url = URL.create("sqlite", database=url.host)
    extras = json.loads(extra) if isinstance(extra, str) else extra
    if extras.get("iam"):
        raise ConfigError(f"{variable} logs in with IAM, which only Airflow can do. Run it there.")
    return with_extras(url, extras)


_lookup: Callable[[str], URL | str] = _from_environment


def _expanded(variable: re.Match[str]) -> str:
    value = os.environ.get(variable[1])
    if value is None:
        raise ConfigError(f"The database's URL uses ${{{variable[1]}}}, which is not set. Set it.")
    before, after = variable.string[: variable.start()], variable.string[variable.end() :]
    return quote(value, safe="") if "://" in before and "@" in after else value
