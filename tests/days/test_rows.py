"""Every row of a day is in its account, and rows that come late or twice are noticed."""

import pandas as pd
import pytest
from sqlalchemy import create_engine

from nbpipeline.errors import DataError
from nbpipeline.report import health
from nbpipeline.stages import ingest
from tests.pipelines import Project, day, payments


def alerts(project, number):
    return {one.kind: one.message for one in health.alerts(project.pipeline, day(number))}


@pytest.mark.parametrize("rows", [range(2000, 2200), range(2300, 2500), range(2000, 2400, 2)])
def test_unreadable_times_count_against_their_own_days_tolerance(tmp_path, rows):
    frame = payments().astype({"paid_on": str})
    frame.loc[list(rows), "paid_on"] = "soon"
    project = Project(tmp_path, frame)
    assert project.run(4).validated.account.read == 500
    with pytest.raises(DataError, match=r"200 of 500 rows were quarantined.*'soon' is not a date"):
        project.run(5)
    assert project.run(6).validated.account.read == 500


def test_a_few_unreadable_times_are_quarantined_and_a_filter_can_drop_more(tmp_path):
    frame = payments()
    frame.loc[[2010, 2020], "paid_on"] = None
    account = Project(tmp_path / "few", frame).run(5).validated.account
    assert (account.read, account.accepted, account.quarantined) == (500, 498, 2)
    frame.loc[2100:2199, "paid_on"] = None
    account = (
        Project(tmp_path / "many", frame, filter="paid_on IS NOT NULL").run(5).validated.account
    )
    assert (account.read, account.accepted, account.filtered) == (500, 398, 102)


@pytest.mark.parametrize("id", ["payment", None])
def test_late_rows_open_an_alert_that_its_remedy_closes(tmp_path, id):
    frame = payments()
    project = Project(tmp_path, frame.drop(range(2300, 2500)), id=id)
    project.run(5)
    project.save(frame)
    project.run(6)
    message = alerts(project, 6)["late rows"]
    assert f"{day(5)} was stored with 300 rows, and the source now has 500" in message
    assert project.command("restate", *message.split()[-2:]).code == 0
    assert alerts(project, 6) == {}
    assert project.run(7).validated.window[4].rows == 500


def test_a_day_that_repeats_the_day_before_opens_an_alert(tmp_path):
    project = Project(tmp_path, source="{day}.csv", time=None)
    for when, rows in project.frame.groupby("paid_on"):
        rows.to_csv(tmp_path / f"{when}.csv", index=False)
    project.run(4)
    copy = pd.read_csv(tmp_path / f"{day(4)}.csv").sample(frac=1, random_state=0)
    copy.to_csv(tmp_path / f"{day(5)}.csv", index=False)
    project.run(5)
    assert f"same as those of {day(4)}" in alerts(project, 5)["repeated day"]
    project.run(6)
    assert "repeated day" not in alerts(project, 6)


def test_a_query_that_returns_other_days_is_refused(tmp_path):
    project = Project(tmp_path, start=day(1), classes=["no", "yes"])
    project.frame.to_sql("payments", create_engine(f"sqlite:///{tmp_path}/shop.db"), index=False)
    query = "SELECT * FROM payments WHERE paid_on >= :day"
    project.configure(source={"url": "sqlite:///shop.db", "sql": query})
    with pytest.raises(DataError, match=f"returns rows of other days, such as {day(6)}"):
        project.run(5)
    project.configure(
        source={"url": "sqlite:///shop.db", "sql": f"{query} AND paid_on < :next_day"}
    )
    assert project.run(5).validated.account.read == 500


@pytest.mark.parametrize("make", [Project, Project.snapshot])
def test_clearing_a_failed_validate_reads_the_mended_source(tmp_path, make):
    frame = payments(days=5)
    project = make(
        tmp_path, frame.assign(amount=frame["amount"].mask(frame.index > 2100, float("inf")))
    )
    project.start(5).stage("ingest")
    with pytest.raises(DataError, match="not a finite number"):
        project.start(5).stage("validate")
    project.save(frame)
    assert project.start(5).stage("validate").validated.account.quarantined == 0


@pytest.mark.parametrize("files", ["one", "daily", "in pieces"])
def test_the_account_counts_the_closing_lines_that_are_no_rows(tmp_path, files):
    frame, footer = payments(days=3), "Total,,9876.5,,,\nExported by finance\n"
    path = "all.csv" if files == "one" else "{day}/*.csv"
    (tmp_path / "all.csv").write_text(frame.to_csv(index=False) + footer)
    for one, rows in frame.groupby("paid_on"):
        (tmp_path / str(one)).mkdir()
        for name, half in (("a", rows[:250]), ("b", rows[250:])):
            (tmp_path / f"{one}/{name}.csv").write_text(half.to_csv(index=False) + footer)
    project = Project(tmp_path, source={"path": path})
    if files == "in pieces":
        project.configure(shard_rows=10)
        run = project.start(3)
        assert len([share() for share in ingest.shares(run.space, run.request)]) > 1
    lines = 2 if files == "one" else 4
    told = "500 rows read = 500 accepted + 0 filtered + 0 quarantined. Not read as rows: {} closing"
    assert told.format(lines) in " ".join(project.command("run", "--day", day(3)).text.split())
    outside = project.command("score", tmp_path / "all.csv", "-o", tmp_path / "out.parquet")
    assert told.format(2).replace("500", "1,500") in " ".join(outside.text.split())
