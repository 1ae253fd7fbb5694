"""A feed of labels that stops must not teach the model that fraud has stopped."""

import pytest

from nbpipeline.report import health
from tests.pipelines import Project, day, payments


def with_chargebacks(folder, frame, until):
    labels = {"path": "chargebacks.csv", "default": "no"}
    project = Project(folder, frame.drop(columns="fraud"), labels=labels)
    listed = frame[(frame["fraud"] == "yes") & (frame["paid_on"] <= day(until))]
    listed[["payment", "fraud"]].to_csv(project.folder / "chargebacks.csv", index=False)
    return project


def with_column(folder, frame, until, **settings):
    fraud = frame["fraud"].where(frame["paid_on"] <= day(until), "no")
    return Project(folder, frame.assign(fraud=fraud), **settings)


def without_ids(folder, frame, until):
    return with_column(folder, frame, until, id=None)


def left_out(record):
    return [one.day for one in record.validated.window if one.refusal]


@pytest.mark.parametrize("make", [with_chargebacks, with_column, without_ids])
def test_stuck_days_are_left_out_and_taken_in_once_the_feed_catches_up(tmp_path, make):
    frame = payments(days=10)
    project = make(tmp_path / "stuck", frame, until=5)
    assert left_out(project.run(9)) == [day(6), day(7), day(8)]
    assert project.scores(9)["probability"].mean() == pytest.approx(0.25, abs=0.03)
    (alert,) = health.alerts(project.pipeline, day(9))
    assert alert.kind == "stuck labels"
    assert "8 Mar 2026 is left out. All 500 labels are 'no'" in alert.message

    make(project.folder, frame, until=10)
    undisturbed = make(tmp_path / "whole", frame, until=10)
    assert project.run(10).fitted.candidate == undisturbed.run(10).fitted.candidate
    assert health.alerts(project.pipeline, day(10)) == []


def test_days_that_were_never_mended_stay_out_when_the_window_begins_with_them(tmp_path):
    frame = payments(days=10)
    frame.loc[frame["paid_on"].between(day(3), day(5)), "fraud"] = "no"
    assert left_out(Project(tmp_path, frame, window="6d").run(10)) == [day(4), day(5)]


def test_a_day_without_a_rare_class_is_no_surprise(tmp_path):
    frame = payments()
    frame.loc[(frame.index % 20 > 0) | (frame["paid_on"] == day(6)), "fraud"] = "no"
    assert left_out(Project(tmp_path, frame, gate={"confidence": 0}).run(8)) == []


def test_a_weekday_that_never_has_the_class_is_learnt(tmp_path):
    frame = payments(days=14)
    frame.loc[frame["paid_on"].isin([day(5), day(12)]), "fraud"] = "no"
    assert left_out(Project(tmp_path, frame).run(14)) == []
