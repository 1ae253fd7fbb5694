"""A day's scores written to a SQL table, in place of whatever the table held for that day."""

import zlib
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from datetime import date
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from nbpipeline.config.pipeline import SCORE_COLUMNS, Pipeline
from nbpipeline.delivery.flat import flattened
from nbpipeline.delivery.quoting import table_name, table_parts
from nbpipeline.errors import ConfigError
from nbpipeline.schema.names import identifier
from nbpipeline.sources import database

_SQLITE_WAIT_MILLISECONDS = 600_000
_INSERTED_ROWS = 50_000
_MARK = "nb_scores_of_"


def replace_day(
    pipeline: Pipeline,
    day: date,
    batches: Iterable[pa.Table],
    versions: Callable[[], Collection[str]],
) -> None:
    """Delete the day's rows and insert the batches, in one transaction.

    Readers see the old rows or the new ones. Writers of the same day take turns. `versions` lists
    the pipeline's models, by which its rows are known in a table that has no mark.
    """
    output = pipeline.output
    tables = map(flattened, batches)
    first = next(tables, None)
    if output is None or first is None:
        return
    target = _table(output.table, first.schema)
    engine = database.engine(output, pipeline)
    doing = f"Writing the scores of {day} to {output.table}"
    with database.explained(engine, doing), engine.connect() as connection:
        # Changing the table takes locks that would block other days, so it is committed first.
        with connection.begin():
            _take_turn(connection, output.table)
            _create_or_check(connection, target)
            if not (claimed := _is_claimed(connection, target, pipeline.name)):
                _refuse_foreign_scores(connection, target, pipeline.name, versions)
        if not claimed:
            _claim(connection, target, pipeline.name)
        with connection.begin():
            _take_turn(connection, f"{output.table} {day}")
            connection.execute(target.delete().where(target.c.day == day))
            for table in chain([first], tables):
                _insert(connection, target, table)


def _table(name: str, columns: pa.Schema) -> sa.Table:
    *schema, table = table_parts(name)
    return sa.Table(
        table,
        sa.MetaData(schema=".".join(schema) or None),
        *(sa.Column(field.name, _sql_type(field.type)) for field in columns),
    )


def _sql_type(stored: pa.DataType) -> sa.types.TypeEngine[Any]:
    for matches, sql_type in (
        (pa.types.is_floating, sa.Double),
        (pa.types.is_integer, sa.BigInteger),
        (pa.types.is_boolean, sa.Boolean),
        (pa.types.is_date, sa.Date),
    ):
        if matches(stored):
            return sql_type()
    return sa.DateTime(timezone=bool(stored.tz)) if pa.types.is_timestamp(stored) else sa.Text()


def _take_turn(connection: sa.Connection, subject: str) -> None:
    """Wait for the other writers of `subject`, and keep them out until the transaction ends."""
    if connection.dialect.name == "postgresql":
        # At a stricter level, the delete would not see the rows of the writer that we waited for.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        key = sa.cast(zlib.crc32(subject.encode()), sa.BigInteger)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
    elif connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_SQLITE_WAIT_MILLISECONDS}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _create_or_check(connection: sa.Connection, target: sa.Table) -> None:
    """Create the table, or make sure that the one there is a table of scores."""
    longest = connection.dialect.max_identifier_length
    for name in (target.name, *target.columns.keys()):
        if len(name.encode()) > longest:
            raise ConfigError(
                f"output: the name {name!r} is longer than this database's {longest} bytes. "
                "Shorten it; derive can rename an id or a class."
            )
    inspector = sa.inspect(connection)
    if not inspector.has_table(target.name, target.schema):
        target.create(connection)
        return
    present = {column["name"] for column in inspector.get_columns(target.name, target.schema)}
    absent = [column for column in target.columns if column.name not in present]
    # All scores have these. The other columns come with a new class, or an edit of the file.
    always = (target.columns[0].name, *SCORE_COLUMNS)
    if foreign := [column.name for column in absent if column.name in always]:
        raise ConfigError(
            f"output: the table {target.fullname} has no column {', '.join(foreign)}, so it was "
            "left as it is. Add the columns, or name a new table in output.table."
        )
    for column in absent:
        table = connection.dialect.identifier_preparer.format_table(target)
        definition = sa.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD {definition}", ())


def _is_claimed(connection: sa.Connection, target: sa.Table, pipeline_name: str) -> bool:
    """Whether the table is marked as this pipeline's. If it is another's, raise ConfigError.

    The mark is the name of its index on `day`. That adds no column or table, every user can read
    it, and it is dropped with the table.
    """
    marks = [name for name in _indexes(connection, target) if name.startswith(_MARK)]
    for mark in marks:
        if not mark.startswith(_mark_of(pipeline_name)):
            raise ConfigError(
                f"output: the table {target.fullname} holds the scores of the pipeline "
                f"{mark.removeprefix(_MARK).rsplit('_', 2)[0]!r}, which writing a day would "
                f"delete. Name another table. If you renamed the pipeline, drop the index {mark}."
            )
    return bool(marks)


def _refuse_foreign_scores(
    connection: sa.Connection,
    target: sa.Table,
    pipeline_name: str,
    versions: Callable[[], Collection[str]],
) -> None:
    """A table without a mark belongs to the pipeline whose model scored its newest day."""
    newest = sa.select(sa.func.max(target.c.day)).scalar_subquery()
    scored = sa.select(target.c.model).where(target.c.day == newest, target.c.model.is_not(None))
    model = connection.scalar(scored.limit(1))
    if model is not None and model not in versions():
        marking = sa.schema.CreateIndex(_mark(target, pipeline_name)).compile(connection)
        raise ConfigError(
            f"output: the table {target.fullname} holds scores by the model {model}, which "
            f"{pipeline_name} does not have, and writing a day could delete them. Name another "
            f"table. If they are from a store that this pipeline had before, first run: {marking}"
        )


def _claim(connection: sa.Connection, target: sa.Table, pipeline_name: str) -> None:
    # Only a table's owner may add an index. Other users write to it without the mark.
    with suppress(sa.exc.ProgrammingError, sa.exc.OperationalError), connection.begin():
        _take_turn(connection, target.fullname)
        if not _is_claimed(connection, target, pipeline_name):
            _mark(target, pipeline_name).create(connection)
            # Version 0.1.0 gave the same index this name.
            if (unmarked := f"scores_by_day_{_checksum(target.name)}") in _indexes(
                connection, target
            ):
                sa.Index(unmarked, target.c.day).drop(connection)


def _mark(target: sa.Table, pipeline_name: str) -> sa.Index:
    # An index's name must be unique in its schema, so it also has a checksum of the table's name.
    return sa.Index(_mark_of(pipeline_name) + _checksum(target.name), target.c.day)


def _checksum(name: str) -> str:
    return f"{zlib.crc32(name.encode()):08x}"


def _mark_of(pipeline_name: str) -> str:
    return f"{_MARK}{pipeline_name[:30]}_{_checksum(pipeline_name)}_"


def _indexes(connection: sa.Connection, target: sa.Table) -> list[str]:
    indexes = sa.inspect(connection).get_indexes(target.name, target.schema)
    return [index["name"] or "" for index in indexes]


def _insert(connection: sa.Connection, target: sa.Table, table: pa.Table) -> None:
    if connection.dialect.driver == "psycopg":
        _copy(connection, target, table)
        return
    for batch in table.to_batches(_INSERTED_ROWS):
        if not len(batch):
            continue
        if connection.dialect.name == "sqlite":
            # Tuples go straight to the driver, which is several times quicker. Its dates are text.
            columns = [
                (cells.cast(pa.string()) if pa.types.is_temporal(cells.type) else cells).to_pylist()
                for cells in batch.columns
            ]
            insert = str(target.insert().compile(connection))
            connection.exec_driver_sql(insert, list(zip(*columns, strict=True)))
        else:
            connection.execute(target.insert(), batch.to_pylist())


def _copy(connection: sa.Connection, target: sa.Table, table: pa.Table) -> None:
    # PostgreSQL's text cannot hold a NUL, which a reason may quote from a message.
    columns = [
        pc.replace_substring(column, "\0", "\ufffd") if pa.types.is_string(column.type) else column
        for column in table.columns
    ]
    text = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), text, options)
    names = ", ".join(map(identifier, table.column_names))
    statement = f"COPY {table_name(target.fullname)} ({names}) FROM STDIN (FORMAT csv)"
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        with closing(connection.connection.cursor()) as cursor, cursor.copy(statement) as copy:
            copy.write(memoryview(text.getvalue()))
    except driver_error as error:
        # COPY goes around SQLAlchemy, which would otherwise have sorted the error by its kind.
        raise sa.exc.DBAPIError.instance(None, None, error, driver_error) from None
