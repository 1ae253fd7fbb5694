"""Names and values in SQL text, in the forms that PostgreSQL, DuckDB and SQLite share."""

from nbpipeline.errors import ConfigError
from nbpipeline.schema.names import identifier


def table_parts(table: str) -> list[str]:
    """The names in `scores` or `analytics.scores`."""
    parts = table.split(".")
    if not all(parts):
        raise ConfigError(f"{table!r} is not a table's name. Write it as table or schema.table.")
    return parts


def table_name(table: str) -> str:
    return ".".join(map(identifier, table_parts(table)))
