import threading
import time
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa

from nbpipeline.config.pipeline import Pipeline
from nbpipeline.delivery.database import replace_day
from nbpipeline.errors import ConfigError, PipelineError
from tests.delivery.scores import DAY, scores

NEXT_DAY = DAY + timedelta(days=1)
POSTGRES = pytest.param("postgres", marks=pytest.mark.services)


class Destination:
    def __init__(self, url, table, schema=None, name="churn", versions=("v1",)):
        self.versions = lambda: versions
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self.table, self.schema = table, schema
        output = {"url": url, "table": f"{schema}.{table}" if schema else table}
        self.pipeline = Pipeline(name=name, source="churn.csv", target="y", output=output)

    def write(self, *batches, day=DAY):
        replace_day(self.pipeline, day, batches, self.versions)

    def rows(self):
        table = sa.Table(self.table, sa.MetaData(schema=self.schema), autoload_with=self.engine)
        with self.engine.connect() as connection:
            return [dict(row) for row in connection.execute(table.select()).mappings()]

    def ids(self):
        return sorted(row["customer"] for row in self.rows())

    def run(self, statement):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statement)


@pytest.fixture(params=["sqlite", POSTGRES])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/scores.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def destination(url):
    return Destination(url, f"scores_{uuid.uuid4().hex}")


def test_values_arrive_with_their_types(destination):
    destination.write(scores([2**60]))
    assert destination.rows() == [
        {
            "customer": 2**60,
            "day": DAY,
            "prediction": "-1",
            "probability": 0.1 + 0.2,
            "log_odds": -0.85,
            "reasons": "plan is basic; age is 30",
            "model": "v1",
            "in_sample": False,
        }
    ]


def test_a_rerun_replaces_its_own_day_only(destination):
    destination.write(scores(["a", "b"]), scores(["c"]))
    destination.write(scores(["z"], NEXT_DAY), day=NEXT_DAY)
    destination.write(scores(["a", "d"]))
    assert destination.ids() == ["a", "d", "z"]


def test_readers_see_the_old_day_during_and_after_a_failed_write(destination):
    destination.write(scores(["old"]))
    seen = []

    def batches():
        yield scores(["new"])
        seen.append(destination.ids())
        raise KeyError("interrupted")

    with pytest.raises(KeyError):
        replace_day(destination.pipeline, DAY, batches(), destination.versions)
    assert seen == [destination.ids()] == [["old"]]


def test_runs_that_write_one_day_at_once_leave_one_copy(destination):
    together = threading.Barrier(4)

    def batches(run):
        together.wait()
        yield scores([f"{run}a"])
        time.sleep(0.05)
        yield scores([f"{run}b"])

    with ThreadPoolExecutor(4) as pool:
        write = partial(replace_day, destination.pipeline, DAY, versions=destination.versions)
        list(pool.map(write, map(batches, "wxyz")))
    first, second = destination.ids()
    assert first[0] == second[0]


def test_awkward_names_and_values_stay_as_they_are(url):
    destination = Destination(url, f'Sco"res; 100% :x {uuid.uuid4().hex}')
    column, added = 'the "id" %s :y?', "probability_it's 5% :z"
    ids = ["'); DROP TABLE x; --", 'a,"b"\n\\.\n', "\\N", "", "發票"]
    destination.write(scores(ids, id_column=column))
    destination.write(scores(["x"], NEXT_DAY, column, **{added: [0.5]}), day=NEXT_DAY)
    found = {row[column]: row[added] for row in destination.rows()}
    assert found == dict.fromkeys(ids) | {"x": 0.5}


def test_a_nul_in_a_reason_does_not_stop_the_day(destination):
    destination.write(scores(["a"], reasons=[["note has a\0b"]]))
    assert destination.ids() == ["a"]


def test_a_table_that_is_not_for_scores_is_left_alone(destination):
    destination.run(f"CREATE TABLE {destination.table} (customer text, day date)")
    destination.run(f"INSERT INTO {destination.table} VALUES ('kept', '{DAY}')")
    with pytest.raises(ConfigError, match="has no column prediction"):
        destination.write(scores(["a"]))
    assert destination.ids() == ["kept"]


@pytest.mark.parametrize("other", ["fraud", "churn_2", "x" * 60])
def test_a_second_pipeline_cannot_delete_the_first_ones_rows(url, destination, other):
    destination.write(scores(["kept"]))
    second = Destination(url, destination.table, name=other)
    with pytest.raises(ConfigError, match="scores of the pipeline 'churn'") as refusal:
        second.write(scores(["a"]))
    assert destination.ids() == ["kept"]
    destination.run(f"DROP INDEX {str(refusal.value).split()[-1].rstrip('.')}")
    second.write(scores(["renamed"]))
    second.write(scores(["again"]))
    assert destination.ids() == ["again"]


def test_a_table_of_the_first_release_is_claimed_and_keeps_one_index(url, destination):
    table = destination.table
    destination.write(scores(["old"]))
    [index] = sa.inspect(destination.engine).get_indexes(table)
    destination.run(f"DROP INDEX {index['name']}")
    destination.run(f"CREATE INDEX scores_by_day_{zlib.crc32(table.encode()):08x} ON {table} (day)")
    destination.write(scores(["new"], NEXT_DAY), day=NEXT_DAY)
    assert sa.inspect(destination.engine).get_indexes(table) == [index]
    assert destination.ids() == ["new", "old"]


@pytest.mark.services
def test_a_user_who_may_only_write_rows_can_still_do_so(postgres_url):
    owner = Destination(postgres_url, f"scores_{uuid.uuid4().hex}")
    owner.write(scores(["a"]))
    owner.run(f"DROP INDEX {sa.inspect(owner.engine).get_indexes(owner.table)[0]['name']}")
    owner.run(f"CREATE USER writer; GRANT SELECT, INSERT, DELETE ON {owner.table} TO writer")
    Destination(postgres_url.replace("tester@", "writer@"), owner.table).write(scores(["b"]))
    assert owner.ids() == ["b"]


@pytest.mark.services
def test_postgresql_schemas_limits_and_refusals(postgres_url):
    schema = f"risk_{uuid.uuid4().hex}"
    destination = Destination(postgres_url, "scores", schema)
    with pytest.raises(PipelineError, match="does not exist"):
        destination.write(scores([1]))
    destination.run(f"CREATE SCHEMA {schema}")
    destination.write(scores([1]))
    with pytest.raises(PipelineError, match="bigint"):
        destination.write(scores(["text"]))
    with pytest.raises(ConfigError, match="longer than this database's 63 bytes"):
        destination.write(scores([2], id_column="é" * 40))
    assert destination.ids() == [1]


def test_an_unmarked_table_is_not_taken_from_the_pipeline_that_filled_it(url, destination):
    destination.write(scores(["kept"]))
    [index] = sa.inspect(destination.engine).get_indexes(destination.table)
    destination.run(f"DROP INDEX {index['name']}")
    copy = Destination(url, destination.table, name="copy", versions=["v2"])
    with pytest.raises(ConfigError, match="scores by the model v1") as refusal:
        copy.write(scores(["a"], model=["v2"]))
    assert destination.ids() == ["kept"]
    destination.run(str(refusal.value).partition("first run: ")[2])
    copy.write(scores(["a"], model=["v2"]))
    assert destination.ids() == ["a"]
