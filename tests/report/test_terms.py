import numpy as np
import pandas as pd
import pytest

from nbpipeline import NaiveBayes
from nbpipeline.core.diagnostics.profiles import READABLE, profile
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.terms import term_views
from tests.core.tables import mixed
from tests.pipelines import Project, day
from tests.report.nights import day_page


def profile_of(frame, y, **settings):
    model = NaiveBayes(**settings).fit(frame, y)
    return profile(model.model_, model.summary_, READABLE)


def views(now, before=None):
    return {view.term.name: view for view in term_views(now, before, now.classes[0])}


def test_only_the_term_whose_meaning_changed_has_moved():
    frame, y = mixed(6000)
    before = profile_of(frame.drop(columns="calls"), y, method="textbook")
    found = views(profile_of(frame.assign(age=85 - frame.age), y, method="textbook"), before)
    assert found["age"].moved > 0.3
    assert (found["amount"].moved, found["plan"].moved) == pytest.approx((0, 0))
    assert found["calls"].moved is None


def test_a_curve_is_in_the_columns_units_and_missing_values_stand_apart():
    frame, y = mixed(6000)
    chart = views(profile_of(frame, y, method="textbook"))["age"].chart
    *ticks, missing = (label for _, label in chart.x.ticks)
    assert all(frame.age.min() - 0.1 <= float(tick) <= frame.age.max() for tick in ticks)
    assert missing == "missing"
    assert chart.path(chart.series[-1]).count("M") == 2
    assert chart.tips[-1][1].startswith(f"(missing): {frame.age.isna().sum()} rows")


def test_a_term_of_three_columns_is_a_grid_for_each_value_of_the_third():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(["a", "b"], (2000, 3)), columns=["x", "y", "z"])
    y = ((frame == "a").sum(axis=1) % 2 == 0) ^ (random.random(2000) < 0.1)
    now = profile_of(frame, y, method="textbook", joint=[["x", "y", "z"]])
    turned = profile_of(frame, y, method="textbook", joint=[["z", "x", "y"]])
    (view,) = views(now, turned).values()
    assert view.moved == pytest.approx(0)
    assert sorted(one.caption for one in view.slices()) == ["z: a", "z: b"]
    for one in view.slices():
        for value, readings in one.rows:
            for reading in readings:
                labels = [value.label, reading.bins[1].label, one.caption[-1]]
                assert (reading.effect > 0) == (labels.count("a") % 2 == 0)


@pytest.mark.parametrize("backfill", [False, True])
def test_the_model_before_is_the_one_that_scored_before(tmp_path, backfill):
    project = Project(tmp_path)
    first, _ = (project.run(number, backfill=backfill).scored.model for number in (4, 5))
    assert run_of(project.pipeline, day(4), None, Question()).model.earlier is None
    assert f"Before is the model before, {first}" in day_page(project.pipeline, day(5)).text
