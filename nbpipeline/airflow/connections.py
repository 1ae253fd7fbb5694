"""Airflow's connections for SQL sources and outputs, and secrets kept out of its logs."""

import os
import re
from urllib.parse import unquote

from airflow.sdk import Connection
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD = re.compile(r"://[^/:@]*:(.+)@|password=([^&]+)", re.IGNORECASE)


def connect(pipeline: Pipeline) -> None:
    """Prepare a task's process for the pipeline's databases."""
    for settings in filter(None, (pipeline.source, pipeline.labels, pipeline.output)):
        if settings.url:
            _mask_passwords(settings.url)
        if settings.connection:
            from nbpipeline.sources.database import use_connections

            use_connections(_url_of)


def masked(text: str) -> str:
    return str(redact(text))


def _url_of(connection_id: str) -> str:
    try:
        connection = Connection.get(connection_id)
    except AirflowNotFoundException:
        raise ConfigError(
            f"Airflow has no connection {connection_id!r}. Add it under Admin, Connections."
        ) from None
    return connection.get_uri()


def _mask_passwords(url: str) -> None:
    """Airflow masks its own connections' passwords, but knows nothing of one in a URL."""
    expanded = _VARIABLE.sub(lambda name: os.environ.get(name[1], ""), url)
    for match in _PASSWORD.finditer(expanded):
        password = match[1] or match[2]
        mask_secret([password, unquote(password)])
