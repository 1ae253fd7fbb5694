"""A feed of labels that stops must not teach the model that fraud has stopped."""

import numpy as np
import pytest

from nbpipeline.config import ResolvedPipeline
from nbpipeline.days.short_labels import find_short_days
from nbpipeline.report import health
from nbpipeline.store import history
from nbpipeline.store.records import TrainingDay
from tests.days.events import features_of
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
    assert "2026-03-08, 0 of its 500 rows have a label other than 'no'" in alert.message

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


def deliver(project, frame, share, days):
    """The list of chargebacks, with only a share of those of `days`."""
    frauds = frame[frame["fraud"] == "yes"]
    short = frauds["paid_on"].isin(map(day, days)) & (frauds.index % 10 >= 10 * share)
    frauds[~short][["payment", "fraud"]].to_csv(project.folder / "chargebacks.csv", index=False)


def kinds(project, number):
    return [alert.kind for alert in health.alerts(project.pipeline, day(number))]


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_short_list_alerts_heals_and_leaves_earlier_days_as_they_were(tmp_path, share):
    frame = payments(days=18)
    project = with_chargebacks(tmp_path, frame, until=18)
    project.configure(window="8d")
    deliver(project, frame, share, range(6, 17))
    candidates = {number: project.run(number).fitted.candidate for number in range(6, 18)}
    for number in range(9, 18):
        # From night 14 on, no sound day is left in the window to judge the others by.
        assert "stuck labels" in kinds(project, number)
        assert project.scores(number)["probability"].mean() == pytest.approx(0.25, abs=0.04)

    deliver(project, frame, 1, ())
    healed = project.run(18)
    assert (left_out(healed), kinds(project, 18)) == ([], [])
    assert healed.scored.model == healed.fitted.candidate
    assert project.run(10, backfill=True).fitted.candidate == candidates[10]
    assert history.stale_days(project.store) == []


def test_small_days_are_judged_together(tmp_path):
    frame = payments(days=18, rows=52)
    project = with_chargebacks(tmp_path, frame, until=8)
    project.configure(gate={"confidence": 0})
    assert left_out(project.run(12)) == [day(9), day(10), day(11)]
    assert "stuck labels" in kinds(project, 12)


def test_a_real_fall_is_learnt_once_a_user_confirms_it(tmp_path):
    frame = payments(days=12)
    project = with_chargebacks(tmp_path, frame, until=12)
    deliver(project, frame, 0.3, range(6, 13))
    project.run(10)
    (alert,) = (one for one in health.alerts(project.pipeline, day(10)) if "stuck" in one.kind)
    remedy = alert.message.partition("nbpipeline restate fraud.yaml ")[2].split()
    assert project.command("restate", *remedy).code == 0
    assert left_out(project.run(12)) == []


@pytest.mark.parametrize("rows", [40, 400, 40_000])
@pytest.mark.parametrize("swing", [0, 0.25])
def test_a_sound_feed_is_hardly_ever_called_short(tmp_path, rows, swing):
    project = with_chargebacks(tmp_path, payments(), until=8)
    pipeline = ResolvedPipeline.of(project.pipeline, classes=("no", "yes"))
    random = np.random.default_rng(rows)
    frauds = random.binomial(rows, 0.1 * random.lognormal(0, swing, 1000))
    blank = {"content": "", "summaries": (), "label_findings": (), "refusal": None, "rows": rows}
    days = [
        TrainingDay(day=day(n), class_rows={"no": rows - count, "yes": count}, **blank)
        for n, count in enumerate(frauds.tolist())
    ]
    windows = (days[end - 30 : end] for end in range(30, 1000))
    alarms = sum(one[-1].day in find_short_days(pipeline, one, ()).reasons for one in windows)
    assert alarms <= 5


RATES = {
    "rate": {"value": "avg(fraud)", "by": "channel", "last": "3d"},
    "frauds": {"value": "sum(fraud)", "by": "channel", "last": "3d"},
}


def rates_of(frame, number, labelled):
    """What the rows of a day have in `RATES` if they see the labels of these days."""
    seen = frame[frame["paid_on"].isin(map(day, labelled))]
    frauds = (seen["fraud"] == "yes").groupby(seen["channel"]).agg(["mean", "sum"])
    return frauds.loc[frame["channel"][frame["paid_on"] == day(number)]].to_numpy()


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_rate_of_the_target_passes_over_the_days_of_a_short_list(tmp_path, share):
    frame = payments(days=11)
    project = with_chargebacks(tmp_path, frame, until=11)
    project.configure(history=RATES, features=None, window="6d")
    deliver(project, frame, share, [8, 9])
    project.run(10)
    during = rates_of(frame, 10, [5, 6, 7])
    np.testing.assert_allclose(features_of(project, 10)[list(RATES)], during)

    deliver(project, frame, 1, ())
    project.run(11)
    healed = rates_of(frame, 11, [8, 9, 10])
    np.testing.assert_allclose(features_of(project, 11)[list(RATES)], healed)
    np.testing.assert_allclose(features_of(project, 10)[list(RATES)], during)


@pytest.mark.parametrize("id", ["payment", None])
def test_a_rate_of_the_target_passes_over_a_day_whose_labels_have_not_come(tmp_path, id):
    frame = payments(days=8)
    late = frame.assign(fraud=frame["fraud"].mask(frame["paid_on"] == day(6)))
    project = Project(tmp_path, late, history=RATES, features=None, id=id)
    project.run(6)
    np.testing.assert_allclose(features_of(project, 8)[list(RATES)], rates_of(frame, 8, [4, 5, 7]))


def test_a_rate_of_the_target_is_missing_once_the_list_has_been_stuck_for_weeks(tmp_path):
    project = with_chargebacks(tmp_path, payments(days=40, rows=60), until=5)
    project.configure(history=RATES, features=None, window="2d")
    assert features_of(project, 40)[list(RATES)].isna().all(axis=None)
