"""Airflow's connections for SQL sources and outputs, and secrets kept out of its logs."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from airflow.sdk import Connection
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException
from airflow.sdk.log import mask_secret

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Database
from nbpipeline.errors import ConfigError, PassingError

if TYPE_CHECKING:
    from sqlalchemy import URL

_PASSWORD_IN_URL = re.compile(r"://[^/:]*:([^/]+)@")


def connect(pipeline: Pipeline) -> None:
    """Prepare a task's process for the pipeline's databases."""
    for settings in (pipeline.source, pipeline.labels, pipeline.output):
        if settings and settings.connection:
            from nbpipeline.sources.connections import use_connections

            use_connections(_url_of)
        elif settings and settings.url:
            _mask_secrets(settings)
    for source in (pipeline.source, pipeline.labels):
        if source and (login := _PASSWORD_IN_URL.search(source.path or "")):
            mask_secret([login[1], unquote(login[1])])


def masked(text: str) -> str:
    return str(redact(text))


def _url_of(connection_id: str) -> URL:
    from sqlalchemy import make_url

    from nbpipeline.sources.connections import require_tls_options, url_from_fields, with_extras

    connection = _connection(connection_id)
    extras = connection.extra_dejson
    try:
        hook = None if connection.conn_type == "sqlite" else connection.get_hook()
    except AirflowException:
        hook = None
    if hook is None or not hasattr(hook, "get_uri"):
        return with_extras(url_from_fields(connection.to_dict()), extras)
    # A provider's hook knows the driver, and how to log in.
    try:
        url = hook.sqlalchemy_url
    except AttributeError, NotImplementedError:
        url = make_url(hook.get_uri())
    # PostgreSQL's hook passes the extras to the driver when it connects, but not into its URL.
    add = with_extras if url.get_backend_name() == "postgresql" else require_tls_options
    return add(url, extras)


def _connection(connection_id: str) -> Connection:
    try:
        connection: Connection = Connection.get(connection_id)
    except PermissionError as error:
        raise ConfigError(f"Airflow denies the connection {connection_id!r}: {error}") from None
    except AirflowNotFoundException:
        # Airflow says the same when its secrets backend times out, so this is worth a retry.
        raise PassingError(
            f"Airflow has no connection {connection_id!r}, or its secrets backend did not answer. "
            "If it is missing, add it under Admin, Connections."
        ) from None
    return connection


def _mask_secrets(settings: Database) -> None:
    """Airflow masks the secrets of its own connections, but knows nothing of those in a URL."""
    from nbpipeline.sources.connections import url_of

    # A URL that cannot be used is reported by the stage that needs it.
    with suppress(ConfigError):
        url = url_of(settings)
        mask_secret(url.password)
        mask_secret({name: list(values) for name, values in url.normalized_query.items()})
