import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics

from nbpipeline.comparing.files import compare_files
from nbpipeline.config import load_pipeline
from tests.days.events import LAPSE, lapse_project
from tests.days.test_due import as_known_on, bookings
from tests.pipelines import NOW, Project, command, day, payments

WEAK = {"age": "number", "channel": "category"}
STRONG = {"amount": "number", **WEAK}


def copy_of(project, file="copy.yaml", **edits):
    settings = {
        key: value for key, value in (project.settings | edits).items() if value is not None
    }
    (project.folder / file).write_text(yaml.safe_dump(settings, sort_keys=False))
    return project.folder / file


def compared(project, copy, first=5, last=12):
    days = [day(number) for number in range(first, last + 1)]
    return compare_files(load_pipeline(copy), project.pipeline, days, NOW)


def everything(project):
    files = (path for path in project.folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A pipeline that lacks its best column, with two nights behind it and an output table."""
    folder = tmp_path_factory.mktemp("live")
    output = {"url": f"sqlite:///{folder}/scores.db", "table": "scores"}
    project = Project(folder, payments(12, 300), features=WEAK, output=output)
    project.run(11)
    project.run(12)
    return project


@pytest.mark.parametrize("name", ["fraud", "trial"])
def test_a_copy_with_a_better_column_wins_and_changes_nothing(live, name):
    copy = copy_of(live, name=name, features=STRONG)
    before = everything(live)
    found = compared(live, copy)
    assert found.outcome == "better"
    assert found.verdict.startswith("copy.yaml is better than fraud.yaml in AUC")
    assert found.rows == found.labelled_rows == 8 * 300
    assert everything(live) == before
    assert sqlite3.connect(live.folder / "scores.db").execute(
        "SELECT count(*) FROM scores"
    ).fetchall() == [(600,)]


def test_the_figures_are_those_of_two_backfills(tmp_path):
    costs = {"costs": {"false_positive": 1, "false_negative": "amount / 10"}}
    old = Project(tmp_path / "old", payments(12, 300), features=WEAK, decision=costs)
    new = Project(tmp_path / "new", old.frame, decision={"top_k": 60})
    found = compared(old, new.file)
    assert not old.root.exists()
    actual, expected, flagged = (old.frame["fraud"] == "yes")[4 * 300 :].to_numpy(), [], []
    for project in (new, old):
        project.backfill(range(5, 13))
        scores = pd.concat(map(project.scores, range(5, 13)))
        flagged.append((scores["prediction"] == "yes").to_numpy())
        measures = metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss
        cost = np.mean(
            (flagged[-1] & ~actual) + old.frame["amount"][4 * 300 :] / 10 * (actual & ~flagged[-1])
        )
        expected.append([*(measure(actual, scores["probability"]) for measure in measures), cost])
    assert [one.candidate for one in found.differences] == pytest.approx(expected[0])
    assert [one.baseline for one in found.differences] == pytest.approx(expected[1])
    assert (
        found.changed == sum(one.rows for one in found.changes) == (flagged[0] != flagged[1]).sum()
    )
    cleared = next(one for one in found.changes if one.candidate == "no")
    assert cleared.right == (flagged[1] & ~flagged[0] & ~actual).sum()


def test_an_unedited_copy_does_not_differ(live):
    found = compared(live, copy_of(live))
    assert (found.outcome, found.changed) == ("no clear difference", 0)
    assert {(one.low, one.high) for one in found.differences} == {(0, 0)}


@pytest.mark.parametrize("name", ["fraud", "trial"])
def test_stored_days_serve_when_the_source_has_lost_them(tmp_path, name):
    project = Project(tmp_path, payments(12, 300))
    project.run(12)
    copy = copy_of(project, name=name, features=WEAK)
    whole = compared(project, copy)
    project.save(project.frame[project.frame["paid_on"] == day(12)])
    assert whole.outcome == "worse"
    assert compared(project, copy).rows == whole.rows
    assert compared(project, copy, last=11).differences[0].outcome == "worse"


def test_a_copy_with_another_source_reads_that_source(tmp_path):
    project = Project(tmp_path, payments(12, 300))
    project.run(12)
    project.frame.assign(amount=1.0).to_parquet(tmp_path / "flat.parquet")
    assert compared(project, copy_of(project, source="flat.parquet")).outcome == "worse"


def test_labels_that_came_late_train_no_earlier_model(tmp_path):
    frame = payments(12, 300)
    project = Project(
        tmp_path, frame.assign(fraud=frame["fraud"].where(frame["paid_on"] != day(3)))
    )
    project.run(6)
    project.save(frame)
    project.run(12)
    actual = (frame["fraud"] == "yes")[frame["paid_on"] == day(6)]
    published = metrics.log_loss(actual, project.scores(6)["probability"])
    found = compared(project, copy_of(project, name="trial"), 6, 6)
    assert found.days[0].log_loss == pytest.approx((published, published))


def test_rows_that_only_one_file_scores_are_counted(live):
    found = compared(live, copy_of(live, filter="age >= 40"))
    dropped = (live.frame["age"][4 * 300 :] < 40).sum()
    assert found.rows == 8 * 300 - dropped
    assert f"{dropped:,} rows are left out, because only fraud.yaml scores them." in found.notes


@pytest.mark.parametrize("name", ["fraud", "trial"])
def test_a_new_history_column_is_tried_on_stored_events(tmp_path, name):
    spent = {"spent": LAPSE["history"]["spent"]}
    project = lapse_project(tmp_path, history=spent)
    project.run(20)
    before = project.files()
    long_run = {"ever": {"value": "count(*)", "from": "orders", "by": "customer"}}
    found = compared(project, copy_of(project, name=name, history=spent | long_run), 12, 20)
    assert found.differences[0].difference > 0
    assert 0 < found.labelled_rows < found.rows
    assert project.files() == before
    project.backfill([14])
    scores = project.scores(14)
    later = project.orders[project.orders["at"].dt.date.between(day(15), day(17))]
    lapsed = ~scores["customer"].astype(int).isin(later["customer"])
    figures = next(one for one in found.days if one.day == day(14))
    assert figures.log_loss[1] == pytest.approx(metrics.log_loss(lapsed, scores["probability"]))


@pytest.mark.parametrize("id", ["payment", None])
def test_rows_count_on_their_own_day_once_they_have_fallen_due(tmp_path, id):
    frame = bookings()
    project = Project(tmp_path, as_known_on(frame, 16), id=id, label_due="arrival")
    found = compared(project, copy_of(project, reasons=1), 12, 14)
    scored = frame[frame["paid_on"].between(day(12), day(14))]
    assert (found.rows, found.labelled_rows) == (len(scored), (scored["arrival"] <= day(16)).sum())
    project.backfill(range(12, 15))
    scored = scored.assign(
        p=pd.concat(map(project.scores, range(12, 15)))["probability"].to_numpy()
    )
    due = scored[scored["arrival"] <= day(16)]
    assert found.differences[2].baseline == pytest.approx(
        metrics.log_loss(due["fraud"] == "yes", due["p"])
    )


def test_rows_without_an_id_and_three_classes(tmp_path):
    frame = payments(12, 300)
    frame["fraud"] = np.where(frame["amount"] > 45, "maybe", frame["fraud"])
    project = Project(tmp_path, frame, id=None, positive=None, features=WEAK)
    found = compared(project, copy_of(project, features=STRONG))
    assert (found.outcome, found.rows) == ("better", 8 * 300)
    assert found.differences[0].candidate == pytest.approx(found.qualities[0].auc)


@pytest.mark.parametrize("id", ["payment", None])
def test_a_snapshot_is_cross_validated(tmp_path, id):
    project = Project.snapshot(tmp_path, id=id, features=WEAK)
    project.run(5)
    same = compared(project, copy_of(project))
    assert (same.changed, same.rows) == (0, 2000)
    assert f"the snapshot of {day(5)}" in same.basis
    before = project.files()
    result = command("compare", copy_of(project, features=STRONG), "--against", project.file)
    assert "the source as it is now" in result.text
    assert "copy.yaml is better than fraud.yaml" in result.text
    assert project.files() == before


def test_a_snapshot_gives_no_credit_for_remembering_rows(tmp_path):
    frame = payments(1, 2000).assign(code=[f"c{number % 700}" for number in range(2000)])
    project = Project.snapshot(tmp_path, frame, features=WEAK, model={"method": "textbook"})
    found = compared(project, copy_of(project, features={**WEAK, "code": "category"}))
    assert found.differences[0].difference < 0


def test_the_command_prints_json_and_writes_a_page(live, tmp_path):
    copy, page = copy_of(live, "<b>.yaml", features=STRONG), tmp_path / "page.html"
    options = "--against", copy, "--from", day(5), "--to", day(12), "-o", page
    found = json.loads(live.command("compare", *options, "--json").text)
    assert (found["outcome"], len(found["days"])) == ("worse", 8)
    html = page.read_text()
    assert "fraud.yaml is worse than &lt;b&gt;.yaml" in html
    assert html.count("<figure") == 6


@pytest.mark.parametrize(
    ("edits", "days", "message"),
    [
        ({}, (), "Name the days"),
        ({}, (20, 21), "has no rows for them"),
        ({}, (1, 2), "Fewer than two days"),
        ({"time": None}, (5, 6), "Only one of"),
        ({"positive": "no"}, (5, 6), "same classes and positive"),
        (
            {
                "derive": {"late": "if(amount > 30, 'yes', 'no')"},
                "target": "late",
                "gate": {"confidence": 0},
            },
            (5, 6),
            "different labels",
        ),
    ],
)
def test_what_cannot_be_compared_is_refused(live, edits, days, message):
    options = ("--from", day(days[0]), "--to", day(days[1])) if days else ()
    result = command("compare", copy_of(live, **edits), "--against", live.file, *options)
    assert result.code == 1
    assert message in result.text
