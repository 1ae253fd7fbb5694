"""Segments and money saved, as the nightly run measures them."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nbpipeline.days import parts
from nbpipeline.report import health
from nbpipeline.store import history
from tests.days.events import lapse_project
from tests.lifecycle.test_snapshot import run_sharded
from tests.pipelines import Project, day, payments

BY_AMOUNT = {"costs": {"false_positive": 10, "false_negative": "amount"}, "top_k": 60}


def with_regions(frame):
    regions = np.random.default_rng(2).choice(
        ["north", "south", "isles"], len(frame), p=[0.6, 0.3, 0.1]
    )
    return frame.assign(region=regions)


def quality_of(project, number):
    return next(one for one in history.qualities(project.store) if one.day == day(number))


def alerts(project, number):
    return {alert.kind: alert.message for alert in health.alerts(project.pipeline, day(number))}


@pytest.mark.parametrize("id", ["payment", None])
def test_the_figures_are_those_of_the_published_scores(tmp_path, id):
    frame = with_regions(payments())
    project = Project(tmp_path, frame, id=id, decision=BY_AMOUNT)
    project.configure(segments=["region", "age"])
    project.run(7)
    # The source reorders its rows before the labels are read.
    project.save(frame.sample(frac=1, random_state=0))
    project.run(8)
    rows, scores = frame[frame["paid_on"] == day(7)].reset_index(), project.scores(7)
    flagged, fraud = scores["prediction"] == "yes", rows["fraud"] == "yes"
    assert scores.columns[-2:].tolist() == ["expected_saving", "in_sample"]

    published, measured = history.publication(project.store, day(7)), quality_of(project, 7)
    assert published.expected_saving == pytest.approx(scores["expected_saving"][flagged].sum())
    saved = rows["amount"][flagged & fraud].sum() - 10 * (flagged & ~fraud).sum()
    savings = measured.savings
    assert (savings.saved, savings.at_stake) == pytest.approx((saved, rows["amount"][fraud].sum()))
    assert (savings.flagged, savings.expected) == pytest.approx((60, published.expected_saving))

    for volume, outcome in zip(
        published.segments["region"], measured.segments["region"], strict=True
    ):
        own = rows["region"] == volume.name
        assert (volume.rows, volume.flagged) == (own.sum(), flagged[own].sum())
        assert (outcome.hits, outcome.flagged) == (fraud[own].sum(), flagged[own].sum())
        assert outcome.auc == pytest.approx(roc_auc_score(fraud[own], scores["probability"][own]))
    assert published.segments["age"][0].name == "40 to under 50"
    assert "failing segment" not in alerts(project, 8)


def test_a_segment_that_fails_while_the_whole_looks_well_opens_an_alert(tmp_path):
    frame = with_regions(payments(rows=3000))
    broken = (frame["region"] == "isles") & (frame["paid_on"] == day(7))
    frame.loc[broken, "fraud"] = np.random.default_rng(0).permutation(frame["fraud"][broken])
    project = Project(tmp_path, frame)
    project.run(7)
    project.run(8)
    assert alerts(project, 8) == {}
    project.configure(segments=["region", "channel"])
    project.run(8)
    found = alerts(project, 8)
    assert list(found) == ["failing segment"]
    assert "Where region is isles" in found["failing segment"]
    assert "channel" not in found["failing segment"]


def test_a_snapshots_segments_are_of_held_out_rows(tmp_path):
    frame = with_regions(payments(days=1, rows=3000))
    project = Project.snapshot(tmp_path, frame, segments="region", decision=BY_AMOUNT)
    project.run(1)
    measured = quality_of(project, 1)
    assert measured.held_out
    assert sum(one.rows for one in measured.segments["region"]) == pytest.approx(600, rel=0.15)
    assert measured.savings.flagged == 12
    volumes = history.publication(project.store, day(1)).segments["region"]
    assert {one.name: one.rows for one in volumes} == frame["region"].value_counts().to_dict()


def test_without_a_positive_class_a_hit_is_a_right_prediction(tmp_path):
    frame = with_regions(payments())
    frame.loc[(frame["age"] > 52) & (frame["fraud"] == "no"), "fraud"] = "unsure"
    project = Project(tmp_path, frame, positive=None, segments="region")
    project.configure(classes=["yes", "no", "unsure"])
    project.run(7)
    project.run(8)
    rows = frame[frame["paid_on"] == day(7)].reset_index()
    right = project.scores(7)["prediction"] == rows["fraud"]
    north = quality_of(project, 7).segments["region"][0]
    assert north.hits == right[rows["region"] == "north"].sum()
    assert history.publication(project.store, day(7)).segments["region"][0].flagged is None


def test_history_columns_serve_as_segments_costs_and_carried_columns(tmp_path):
    costs = {"costs": {"false_positive": 10, "false_negative": "spent / 2"}}
    project = lapse_project(tmp_path, segments="orders", carry="spent", decision=costs)
    project.run(15)
    project.run(19)
    scores, measured = project.scores(15), quality_of(project, 15)
    saving = scores["probability"] * scores["spent"] / 2 - (1 - scores["probability"]) * 10
    assert saving.notna().sum() > 50
    np.testing.assert_allclose(scores["expected_saving"], saving)
    assert sum(group.rows for group in measured.segments["orders"]) == len(scores)
    assert measured.savings.rows + measured.savings.unknown_costs == len(scores)
    assert len(measured.sampled_ids) == 64


def test_parts_and_shards_change_no_figure(tmp_path, monkeypatch):
    def figures(folder, **sharding):
        settings = {"segments": ["region", "age"], "carry": "region", "decision": BY_AMOUNT}
        project = Project(tmp_path / folder, with_regions(payments()), **settings, **sharding)
        project.save(project.frame, row_group_size=125)
        run_sharded(project, 7)
        project.run(8)
        volumes = history.publication(project.store, day(7)).segments
        return volumes, quality_of(project, 7).savings.saved, project.scores(7)["region"].tolist()

    whole = figures("whole")
    monkeypatch.setattr(parts, "PART_ROWS", 120)
    assert figures("cut", shards=2, shard_rows=200) == whole


def test_a_column_that_goes_missing_opens_an_alert_and_stops_nothing(tmp_path):
    frame = with_regions(payments()).assign(loss=30.0)
    costs = {"costs": {"false_positive": 10, "false_negative": "loss"}}
    project = Project(tmp_path, frame, segments="region", carry="region", decision=costs)
    project.run(6)
    project.save(frame.assign(loss=np.where(frame.index % 2, 30, np.nan)))
    project.run(7)
    assert "250 of 500 rows have no cost" in alerts(project, 7)["missing column"]
    project.save(frame.drop(columns=["region", "loss"]))
    project.run(8)
    assert "region (segments), region (carry), loss (" in alerts(project, 8)["missing column"]
    assert project.scores(8)["region"].isna().all()
