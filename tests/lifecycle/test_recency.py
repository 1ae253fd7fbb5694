"""A dated model learns its newest days, and forgets as fast as its data asks."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nbpipeline.store import ledger, models
from tests.pipelines import Project, day, payments


def live(project):
    return models.version(project.store, ledger.live(project.store))


def flipped(frame, days):
    turned = frame["paid_on"].isin([day(number) for number in days])
    return frame.assign(fraud=np.where((frame["fraud"] == "yes") ^ turned, "yes", "no"))


def test_the_published_model_learns_the_days_that_its_twin_is_tested_on(tmp_path):
    frame = payments(days=11)
    newest = (frame["paid_on"] == day(10)) & (frame["fraud"] == "yes") & (frame.index % 3 == 0)
    project = Project(tmp_path, frame.assign(channel=frame["channel"].mask(newest, "kiosk")))
    project.run(11)
    version = live(project)
    assert list(version.learnt) == [day(number) for number in range(1, 11)]
    assert (version.held_out_days, version.half_life) == ((day(9), day(10)), None)
    model, twin = (models.load_file(project.store, file) for file in (version.model, version.probe))
    assert "kiosk" in model.terms[2].axes[0].levels
    assert "kiosk" not in twin.terms[2].axes[0].levels


def test_newest_days_that_contradict_the_rest_wait_for_later_days_to_test_them(tmp_path):
    project = Project(tmp_path, flipped(payments(days=16), [13, 14, 15]))
    project.run(13)
    record = project.run(16)
    version = models.version(project.store, record.fitted.candidate)
    assert max(version.learnt) == day(12)
    assert version.probe is None


def test_after_a_lasting_change_the_older_days_are_forgotten(tmp_path):
    frame = payments(days=31)
    changed = frame["paid_on"] > day(20)
    frame["amount"] = frame["amount"].mask(changed, 600 / frame["amount"])
    project = Project(tmp_path, frame, features={"amount": "number"})
    project.run(31)
    assert live(project).half_life < 8
    truth = frame["fraud"][frame["paid_on"] == day(31)] == "yes"
    assert roc_auc_score(truth, project.scores(31)["probability"]) > 0.7


def test_the_prior_follows_a_rate_that_has_stepped_up(tmp_path):
    frame = payments(days=25)
    dropped = (frame["paid_on"] > day(18)) & (frame["fraud"] == "no") & (frame.index % 2 == 0)
    project = Project(tmp_path, frame[~dropped])
    project.run(25)
    assert live(project).persistence.share > 0.6
    table = project.scores(25)
    truth = frame["fraud"][~dropped & (frame["paid_on"] == day(25))] == "yes"
    assert table["probability"].mean() == pytest.approx(truth.mean(), abs=0.04)


@pytest.mark.parametrize("time", [None, "paid_on"])
def test_rows_are_counted_as_rows_whatever_their_weights(tmp_path, time):
    frame, found = payments(days=6), []
    amounts = np.where(frame["fraud"] == "yes", 9.5, 1.0) * frame["amount"]
    for name, weight in ("plain", None), ("weighted", "share"):
        rows = frame.assign(share=amounts / amounts.sum())
        project = Project(tmp_path / name, rows, time=time, weight=weight)
        found.append(models.version(project.store, project.run(6).fitted.candidate))
    assert found[1].quality.class_rows == pytest.approx(found[0].quality.class_rows)
    assert sum(found[1].class_rows.values()) == pytest.approx(sum(found[0].class_rows.values()))
    assert found[1].quality.actual_rate > 0.8
