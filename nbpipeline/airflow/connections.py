"""Airflow's connections for SQL sources and outputs, and secrets kept out of its logs."""

from contextlib import suppress

from airflow.sdk import Connection
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException
from airflow.sdk.log import mask_secret

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Database
from nbpipeline.errors import ConfigError


def connect(pipeline: Pipeline) -> None:
    """Prepare a task's process for the pipeline's databases."""
    for settings in (pipeline.source, pipeline.labels, pipeline.output):
        if settings and settings.connection:
            from nbpipeline.sources.database import use_connections

            use_connections(_url_of)
        elif settings and settings.url:
            _mask_secrets(settings)


def masked(text: str) -> str:
    return str(redact(text))


def _url_of(connection_id: str) -> str:
    try:
        connection = Connection.get(connection_id)
    except AirflowNotFoundException:
        raise ConfigError(
            f"Airflow has no connection {connection_id!r}. Add it under Admin, Connections."
        ) from None
    if connection.conn_type == "sqlite":
        # Airflow keeps the file's path as the host.
        return f"sqlite:///{connection.host or connection.schema}"
    try:
        # A provider's hook knows the driver, and which of the extras are meant for it.
        return str(connection.get_hook().sqlalchemy_url.render_as_string(hide_password=False))
    except (AirflowException, AttributeError, NotImplementedError):
        return str(connection.get_uri())


def _mask_secrets(settings: Database) -> None:
    """Airflow masks the secrets of its own connections, but knows nothing of those in a URL."""
    from nbpipeline.sources.database import engine

    # A URL that cannot be used is reported by the stage that needs it.
    with suppress(ConfigError):
        url = engine(settings).url
        mask_secret(url.password)
        mask_secret({name: list(values) for name, values in url.normalized_query.items()})
