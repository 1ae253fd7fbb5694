from datetime import timedelta

import numpy as np
import pytest

from nbpipeline.config.calendar import Calendar
from nbpipeline.report.estimates import EstimatedFigure
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.status import history_of
from tests.pipelines import Project, day, payments
from tests.report.nights import day_page, morning_after


def test_the_band_widens_to_past_misses_and_the_rival_is_the_last_known_figure():
    days = [day(0) + timedelta(days=n) for n in range(10)]
    measured = {when: 0.7 + n / 100 for n, when in enumerate(days[:7])}
    estimated = {when: (0.75 + n / 100, 0.001) for n, when in enumerate(days)}
    figure = EstimatedFigure("AUC", Calendar("UTC", label_delay=2), measured, estimated)
    assert list(figure.ahead) == days[7:]
    assert figure.ahead[days[7]] == pytest.approx((0.82, 0.82 - 0.0822, 0.82 + 0.0822), abs=1e-4)
    assert figure.interval(days[0], day(-1)).high == pytest.approx(0.75 + 0.001645)
    assert figure.track_record == pytest.approx((4, 0.05, 0.03))


def test_a_change_in_who_is_scored_shows_before_its_labels_and_then_agrees_with_them(tmp_path):
    frame = payments(days=10, rows=6000)
    narrow = frame.amount.between(20, 35) & frame.age.between(38, 48) & (frame.channel == "web")
    frame = frame[(frame.paid_on != day(7)) | narrow]
    project = Project(tmp_path, frame, label_delay="2d")
    for number in (6, 7):
        project.run(number)
    auc, precision = history_of(project.pipeline, morning_after(day(7))).estimates
    assert auc.ahead[day(7)].high < auc.ahead[day(6)].low
    assert (
        f"AUC, estimated {auc.ahead[day(7)].value:.3f}" in day_page(project.pipeline, day(7)).text
    )

    project.run(10)
    later = history_of(project.pipeline, morning_after(day(10))).estimates
    for before, after in zip((auc, precision), later, strict=True):
        value, _, high = before.ahead[day(7)]
        assert after.measured[day(7)] == pytest.approx(value, abs=2 * (high - value))
    assert (
        f"AUC, measured {later[0].measured[day(7)]:.3f}" in day_page(project.pipeline, day(7)).text
    )


def test_uncalibrated_scores_give_no_estimate(tmp_path):
    project = Project(tmp_path, model={"method": "textbook"})
    project.run(4)
    assert history_of(project.pipeline, morning_after(day(4))).estimates == []


def test_the_cut_off_in_use_lies_among_the_others(tmp_path):
    project = Project(tmp_path, decision={"threshold": 0.4})
    project.run(4)
    points = run_of(project.pipeline, day(4), None, Question()).model.operating_points
    assert [point.cut_off for point in points if point.in_use] == [0.4]
    assert len(points) > 5
    assert (np.diff([point.recall for point in points]) >= 0).all()
    assert points[0].cut_off > 0.4 > points[-1].cut_off
