"""Every label is matched or counted, and none comes from after its row's day."""

import numpy as np
import pandas as pd
import pytest

from nbpipeline.errors import ConfigError, NoModelError
from nbpipeline.report import health
from tests.pipelines import Project, day, payments

LIST = {"path": "frauds.csv", "default": "no"}


def listed(folder, frame, spell=str, make=Project, **settings):
    project = make(folder, frame.drop(columns="fraud"), **{"labels": LIST, **settings})
    frauds = frame[frame["fraud"] == "yes"][["payment", "fraud"]]
    frauds.iloc[::2, 0] = frauds.iloc[::2, 0].map(spell)
    frauds.to_csv(project.folder / "frauds.csv", index=False)
    return project


def numbered(days=8):
    frame = payments(days=days)
    return frame.assign(payment=[f"{number + 1001:07}" for number in frame.index])


def learnt(record):
    return {one.day: one.class_rows for one in record.validated.window}


def actual(frame, *numbers):
    return {
        day(n): dict(frame[frame["paid_on"] == day(n)]["fraud"].value_counts()) for n in numbers
    }


@pytest.mark.parametrize("make", [Project, Project.snapshot])
@pytest.mark.parametrize("spell", ["{}", "{}.0", "{:,}", "'{:07}"])
def test_ids_match_as_spreadsheets_rewrite_them(tmp_path, make, spell):
    clean = listed(tmp_path / "clean", numbered(), make=make)
    rewritten = listed(tmp_path / "other", numbered(), lambda id: spell.format(int(id)), make)
    assert learnt(rewritten.run(5)) == learnt(clean.run(5))
    assert rewritten.scores(5)["probability"].equals(clean.scores(5)["probability"])


def test_an_id_that_could_be_two_rows_is_counted_and_not_guessed(tmp_path):
    frame = numbered(days=1)
    frame.loc[:1, ["payment", "fraud"]] = [["07", "yes"], ["007", "no"]]
    project = listed(tmp_path, frame, lambda id: id.lstrip("0"), Project.snapshot)
    (finding,) = project.run(1).validated.findings
    assert finding.message.startswith("1 of ")
    assert "such as '7'" in finding.message


@pytest.mark.parametrize("make", [Project, Project.snapshot])
@pytest.mark.parametrize("spell", ["X-{}", "1.{}E+6", "9{}"])
def test_labels_that_match_no_row_stop_training_until_they_are_mended(tmp_path, make, spell):
    project = listed(tmp_path, numbered(), spell.format, make)
    with pytest.raises(NoModelError, match=r"of [\d,]+ labels have an id that no row has"):
        project.run(5)
    listed(tmp_path, numbered(), make=make)
    project.run(6)
    assert project.scores(6)["probability"].mean() == pytest.approx(0.25, abs=0.03)


def test_a_list_may_reach_before_and_after_the_days_that_the_source_has(tmp_path):
    frame = numbered(days=12)
    project = listed(tmp_path, frame)
    project.save(project.frame[project.frame["paid_on"].between(day(4), day(8))])
    record = project.run(8)
    assert learnt(record) == actual(frame, 4, 5, 6, 7)
    assert record.validated.findings == ()


def test_a_list_that_forgets_old_entries_takes_no_label_back(tmp_path):
    frame = numbered()
    project = listed(tmp_path, frame)
    project.run(5)
    late = frame.index[(frame["paid_on"] == day(2)) & (frame["fraud"] == "no")][:3]
    frame.loc[late, "fraud"] = "yes"
    recent = frame[(frame["fraud"] == "yes") & ((frame.index > 1700) | frame.index.isin(late))]
    recent[["payment", "fraud"]].to_csv(tmp_path / "frauds.csv", index=False)
    assert learnt(project.run(6)) == actual(frame, 1, 2, 3, 4, 5)


def daily_customers(folder, **labels):
    """The same customers on each day. Those who pay by web leave on day 20, others any time."""
    random = np.random.default_rng(0)
    customers = payments(days=1, rows=600).drop(columns=["paid_on", "fraud"])
    frame = pd.concat(customers.assign(paid_on=day(number)) for number in range(1, 9))
    left = np.where(customers["channel"] == "web", 20, random.integers(1, 30, 600))
    leavers = pd.DataFrame(
        {"payment": customers["payment"], "left_on": list(map(day, left.tolist()))}
    )
    settings = {"label_delay": "2d", "gate": {"confidence": 0}, "labels": LIST | labels}
    project = Project(folder, frame, **settings)
    leavers.assign(fraud="yes").to_csv(project.folder / "frauds.csv", index=False)
    return project, left


def test_recurring_ids_are_not_joined_without_a_date(tmp_path):
    with pytest.raises(ConfigError, match=r"occur on several days.*labels\.known_at"):
        daily_customers(tmp_path)[0].run(8)


def test_a_dated_label_counts_from_the_rows_day_to_the_end_of_its_delay(tmp_path):
    project, left = daily_customers(tmp_path, known_at="left_on")
    found = {when: rows["yes"] for when, rows in learnt(project.run(8)).items()}
    assert found == {day(n): ((left >= n) & (left <= n + 2)).sum() for n in range(1, 6)}
    web = (project.frame["channel"][:600] == "web").to_numpy()
    assert project.scores(8)["probability"][web].mean() < 0.02


def test_the_latest_of_an_ids_dated_labels_counts(tmp_path):
    project, _ = daily_customers(tmp_path, known_at="left_on")
    before = learnt(project.run(8, backfill=True))
    leavers = pd.read_csv(tmp_path / "frauds.csv")
    returned = leavers[leavers["left_on"] == str(day(3))].assign(left_on=day(4), fraud="no")
    pd.concat([returned, leavers]).to_csv(tmp_path / "frauds.csv", index=False)
    after = learnt(project.run(8))
    assert [before[day(n)]["yes"] - after[day(n)]["yes"] for n in (1, 2, 3)] == [
        *(0, len(returned), len(returned))
    ]


def test_a_new_class_is_named_in_an_alert_and_learnt_once_it_is_listed(tmp_path):
    frame = payments()
    project = Project(tmp_path, frame)
    project.run(4)
    frame.loc[(frame.index >= 1500) & (frame.index % 8 == 0), "fraud"] = "disputed"
    project.save(frame)
    project.run(5)
    (alert,) = health.alerts(project.pipeline, day(5))
    assert alert.kind == "unusable labels"
    assert "'disputed', not one of the classes" in alert.message
    project.configure(classes=["no", "yes", "disputed"])
    assert learnt(project.run(6)) == actual(frame, 1, 2, 3, 4, 5)


def test_labels_that_have_not_come_open_an_alert(tmp_path):
    frame = payments()
    project = Project(tmp_path, frame.assign(fraud=frame["fraud"].where(frame.index < 1500)))
    project.run(5)
    (alert,) = health.alerts(project.pipeline, day(5))
    assert f"The labels of {day(4)} have not arrived" in alert.message


def test_a_row_keeps_its_label_when_its_outcome_changes_what_the_filter_reads(tmp_path):
    frame = payments().assign(status="open")
    project = Project(tmp_path, frame, filter="status = 'open'")
    project.run(4)
    closed = (frame["paid_on"] == day(4)) & (frame["fraud"] == "yes")
    project.save(frame.assign(status=frame["status"].mask(closed, "blocked")))
    assert learnt(project.run(5)) == actual(frame, 1, 2, 3, 4)
