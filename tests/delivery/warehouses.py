"""Runs exported SQL on a real database, and scores the same file as the pipeline does."""

import uuid

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.config.pipeline import Pipeline
from nbpipeline.core.learners.fitting import train
from nbpipeline.core.model.decision import decide
from nbpipeline.core.summary import Summary
from nbpipeline.delivery.sql import export_sql
from nbpipeline.schema.names import identifier
from nbpipeline.scoring.extras import row_costs
from nbpipeline.sources.columns import FILTERED, ID, LABEL, PROBLEM
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.reading import read_table
from tests.sources.tables import read

DIALECTS = ["duckdb", pytest.param("postgresql", marks=pytest.mark.services)]
POSTGRESQL_TYPES = {
    "double": "float8",
    "int64": "bigint",
    "string": "text",
    "bool": "boolean",
    "date32[day]": "date",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
    "decimal128(38, 18)": "numeric",
}


class Warehouse:
    def __init__(self, request, folder):
        self.dialect, self.folder = request.param, folder
        self.url = self.dialect != "duckdb" and request.getfixturevalue("postgres_url")

    def trained(self, table, **keys):
        pq.write_table(table, self.folder / "train.parquet")
        given = {"name": "lab", "source": "train.parquet", "target": "y", "id": "id"} | keys
        pipeline = complete(Pipeline(**given).located_at(self.folder / "lab.yaml"))
        rows = usable(read(pipeline, None, features=True, labels=True))
        return pipeline, train(Summary.of(rows, rows[LABEL], pipeline.recipe), pipeline.recipe)

    def scores(self, pipeline, model, table):
        name = f'the "rows" {uuid.uuid4().hex}'
        query = export_sql(model, pipeline, self.dialect, name)
        if self.url:
            return self._on_postgresql(query, identifier(name), table)
        with duckdb.connect() as connection:
            connection.register("given", table)
            connection.sql(f"CREATE TABLE {identifier(name)} AS FROM given")
            return connection.sql(query).to_arrow_table()

    def assert_agrees(self, pipeline, model, table, *, stored=None):
        """The warehouse holds `stored` if that is given, and otherwise the same table."""
        pq.write_table(table, self.folder / "today.parquet")
        batches = list(read_table(pipeline, self.folder / "today.parquet"))
        rows = usable(batches)
        found = self.scores(pipeline, model, table if stored is None else stored)
        assert len(found) == len(table) - sum(batch[FILTERED].to_numpy().sum() for batch in batches)
        assert len(rows) > len(found) / 2
        place = {str(key): at for at, key in enumerate(found[pipeline.id].to_pylist())}
        found = found.take([place[str(key)] for key in rows[ID].to_pylist()])

        scores = model.score(rows)
        expected = {"probability": scores.probability, "log_odds": scores.log_odds}
        if len(model.classes) > 2:
            names = [f"probability_{label}" for label in model.classes]
            expected |= dict(zip(names, scores.probabilities.T, strict=True))
        for name, values in expected.items():
            assert found[name].type == pa.float64()
            np.testing.assert_allclose(found[name], values, rtol=1e-12, atol=1e-9, err_msg=name)
        costs = row_costs(pipeline.decision, rows)
        decided = decide(model, scores.probabilities, pipeline.decision, costs)
        predicted = np.array(model.classes)[decided]
        # A row without evidence is an exact tie at balanced rates, which rounding settles.
        balanced = np.sort(scores.probabilities * model.decision_weights)
        clear = ~np.isclose(balanced[:, -1], balanced[:, -2], rtol=1e-9, atol=0)
        assert (np.array(found["prediction"])[clear] == predicted[clear]).all()

    def _on_postgresql(self, query, name, table):
        import psycopg

        columns = [f"{identifier(f.name)} {POSTGRESQL_TYPES[str(f.type)]}" for f in table.schema]
        with psycopg.connect(self.url.replace("+psycopg", "")) as connection:
            connection.execute("SET TimeZone = 'Pacific/Auckland'")
            connection.execute(f"CREATE TEMP TABLE {name} ({', '.join(columns)})")
            with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in table.to_pylist():
                    copy.write_row(list(row.values()))
            result = connection.execute(query)
            values = list(zip(*result.fetchall(), strict=True))
            return pa.table(values, [column.name for column in result.description])


def usable(batches):
    rows = pa.concat_tables(batches)
    return rows.filter(rows[PROBLEM].is_null().to_numpy() & ~rows[FILTERED].to_numpy())


def with_columns(table, **columns):
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
