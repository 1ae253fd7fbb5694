"""Carried columns and costs by row, from the pipeline file to every place that scores reach."""

import sqlite3
import uuid
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from nbpipeline.errors import ConfigError
from nbpipeline.store import history, ledger, models
from tests.pipelines import Project, day, payments

BY_AMOUNT = {"costs": {"false_positive": 12, "false_negative": "0.8 * balance"}}


def with_more_columns(frame):
    random = np.random.default_rng(1)
    return frame.assign(
        region=random.choice(["north", "south"], len(frame)),
        customer=random.integers(0, 10**12, len(frame)),
        balance=random.lognormal(3, 1, len(frame)).round(2),
        seen_at=pd.Timestamp("2026-01-01 09:30", tz="UTC"),
    )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, with_more_columns(payments(days=8, rows=300)))


def rows_of(project, number):
    return project.frame[project.frame["paid_on"] == day(number)].reset_index(drop=True)


@pytest.mark.parametrize("id", ["payment", None])
def test_adding_columns_loses_no_day_and_keeps_the_model(project, id):
    project.configure(id=id)
    project.run(7)
    live, before = ledger.live(project.store), project.scores(7)
    # The source has dropped its oldest days, so those can never gain the columns.
    project.save(project.frame[project.frame["paid_on"] > day(3)])
    project.configure(carry=["customer", "region"], segments="region")
    record = project.run(7)
    assert (record.fitted.candidate, record.validated.notes) == (live, ())
    after = project.scores(7)
    pd.testing.assert_frame_equal(after[before.columns], before)
    carried = ["customer", "region"]
    pd.testing.assert_frame_equal(after[carried], rows_of(project, 7)[carried])


def test_carried_columns_reach_files_and_the_output_table(project):
    project.configure(output={"url": f"sqlite:///{project.folder}/out.db", "table": "scores"})
    project.run(7)
    project.configure(carry=["customer", "seen_at", "large"], derive={"large": "amount > 40"})
    project.run(8)
    rows = rows_of(project, 8)

    assert project.command("scores", "-o", project.folder / "all.parquet").code == 0
    exported = pd.read_parquet(project.folder / "all.parquet")
    assert exported["customer"][:300].isna().all()
    assert exported["customer"][300:].tolist() == rows["customer"].tolist()
    assert exported["large"][300:].tolist() == (rows["amount"] > 40).tolist()

    with closing(sqlite3.connect(project.folder / "out.db")) as database:
        stored = database.execute("SELECT customer, seen_at FROM scores WHERE day = '2026-03-08'")
        customers, times = zip(*stored, strict=True)
    assert list(customers) == rows["customer"].tolist()
    assert pd.Timestamp(times[0]) == rows["seen_at"][0]

    rows.drop(columns="seen_at").to_parquet(project.folder / "new.parquet")
    out = project.folder / "new-scores.parquet"
    assert project.command("score", project.folder / "new.parquet", "-o", out).code == 0
    assert pd.read_parquet(out).columns[-2:].tolist() == ["customer", "large"]


@pytest.mark.services
def test_carried_columns_keep_their_types_in_postgresql(project, postgres_url):
    import sqlalchemy as sa

    table = f"scores_{uuid.uuid4().hex}"
    project.configure(output={"url": postgres_url, "table": table})
    project.run(7)
    project.configure(carry=["customer", "seen_at", "paid_on"], decision=BY_AMOUNT)
    project.run(8)
    query = f"SELECT customer, seen_at, paid_on FROM {table} WHERE expected_saving IS NOT NULL"
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as connection:
        stored = connection.exec_driver_sql(f"{query} ORDER BY payment").all()
    rows = rows_of(project, 8)[["customer", "seen_at", "paid_on"]]
    assert stored == list(rows.itertuples(index=False))


def test_a_days_files_may_disagree_on_a_carried_columns_type(project):
    (project.folder / "parts").mkdir()
    project.frame[::2].to_parquet(project.folder / "parts/a.parquet")
    project.frame[1::2].assign(customer="none").to_parquet(project.folder / "parts/b.parquet")
    project.configure(source={"path": "parts/*.parquet"}, carry="customer")
    project.run(8)
    expected = [*map(str, rows_of(project, 8)["customer"][::2]), *["none"] * 150]
    assert project.scores(8)["customer"].tolist() == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"carry": ["probability"]}, "have a column 'probability' already"),
        ({"carry": ["Payment"]}, "have a column 'Payment' already"),
        ({"segments": ["regoin"]}, "region"),
        ({"decision": {"costs": {"false_positive": 0, "false_negative": 1}}}, "above 0"),
        ({"decision": {"costs": {"false_positive": 1, "false_negative": "amont"}}}, "amount"),
        (
            {"decision": {"costs": {"false_positive": 1, "false_negative": "length(fraud)"}}},
            "what the target is made of",
        ),
    ],
)
def test_mistakes_are_named(project, settings, words):
    project.configure(**settings)
    output = project.command("run", "--day", day(8))
    assert output.code == 1
    assert words in " ".join(output.text.split())


@pytest.mark.parametrize("capacity", [None, 20, 290])
def test_the_rows_that_save_most_are_flagged(project, capacity):
    project.configure(decision=BY_AMOUNT | {"top_k": capacity}, carry="region")
    project.run(8)
    scores, rows = project.scores(8), rows_of(project, 8)
    saving = scores["probability"] * 0.8 * rows["balance"] - (1 - scores["probability"]) * 12
    np.testing.assert_allclose(scores["expected_saving"], saving)
    best = saving[saving >= 0].nlargest(capacity or len(saving))
    assert 20 <= len(best) < 290
    assert set(scores.index[scores["prediction"] == "yes"]) == set(best.index)

    rows.to_parquet(project.folder / "new.parquet")
    out = project.folder / "new-scores.parquet"
    project.command("score", project.folder / "new.parquet", "-o", out)
    query = project.command("export", "--sql", "duckdb", "--table", "rows").text
    for found in (pd.read_parquet(out), duckdb.connect().register("rows", rows).sql(query).df()):
        found = found.sort_values("payment", ignore_index=True)
        assert found["prediction"].tolist() == scores["prediction"].tolist()
        assert found["region"].tolist() == rows["region"].tolist()
        np.testing.assert_allclose(found["expected_saving"], saving)

    # The version's held-out figures are of this decision too.
    tested = models.version(project.store, ledger.live(project.store)).quality
    assert np.sum(tested.confusion, axis=0)[1] == pytest.approx(len(best), rel=0.3)


def test_a_row_of_unknown_cost_is_judged_by_its_probability(project):
    frame = project.frame.astype({"balance": str})
    frame.loc[2100:2199, "balance"] = [None, "unknown"] * 50
    project.save(frame)
    project.configure(source={"path": "payments.parquet", "types": {"balance": "number"}})
    project.run(8)
    plain = project.scores(8)
    project.configure(decision=BY_AMOUNT)
    assert project.run(8).validated.account.quarantined == 0
    scores = project.scores(8)
    assert scores["expected_saving"].isna().tolist() == [True] * 100 + [False] * 200
    assert scores["prediction"][:100].tolist() == plain["prediction"][:100].tolist()


def test_the_live_version_keeps_its_own_costs(project):
    costs = {"costs": {"false_positive": 12, "false_negative": "loss"}}
    project.configure(decision=costs, derive={"loss": "2 * balance"})
    project.run(7)
    project.configure(decision=None, derive={"loss": "age"}, gate={"approval": True})
    project.run(8)
    scores, rows = project.scores(8), rows_of(project, 8)
    saving = scores["probability"] * 2 * rows["balance"] - (1 - scores["probability"]) * 12
    np.testing.assert_allclose(scores["expected_saving"], saving)
    assert history.publication(project.store, day(8)).absent_extras == ()

    rows.drop(columns="balance").to_parquet(project.folder / "new.parquet")
    output = project.command(
        "score", project.folder / "new.parquet", "-o", project.folder / "s.csv"
    )
    assert "decision.costs.false_negative" in output.text


def test_an_estimator_refuses_a_cost_that_needs_other_columns():
    from nbpipeline import NaiveBayes

    with pytest.raises(ConfigError, match="must be numbers"):
        NaiveBayes(decision=BY_AMOUNT).fit([[0], [1]], [0, 1])
