import random
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from nbpipeline.errors import DataError
from nbpipeline.store import history, ledger, models
from nbpipeline.store.revisions import PUBLISHED
from tests.pipelines import Project, day, payments

DAYS = range(1, 9)


def same(first, second):
    assert_frame_equal(first, second, check_exact=True)


@pytest.fixture(scope="module")
def in_order(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("in-order"), window="4d")
    project.outcomes = project.backfill(DAYS)
    return project


def test_days_too_early_for_a_model_are_reported_and_not_scored(in_order):
    assert list(in_order.outcomes.values()) == ["no model"] * 2 + ["published"] * 6
    assert history.published_days(in_order.store) == [day(number) for number in range(3, 9)]


def test_a_model_uses_only_mature_days_within_the_window(tmp_path):
    project = Project(tmp_path, window="3d", label_delay="2d")
    project.backfill([8])
    version = models.version(project.store, project.scores(8)["model"][0])
    assert list(version.learnt) == [day(3), day(4), day(5)]
    assert version.held_out_days == (day(5),)
    assert not project.scores(8)["in_sample"].any()


@pytest.mark.parametrize("id", ["payment", None])
def test_later_rows_and_immature_labels_do_not_reach_a_day(tmp_path, id):
    frame, other = payments(), payments(seed=1)
    changed = frame.copy()
    later, immature = frame["paid_on"] > day(6), frame["paid_on"] > day(4)
    changed.loc[later] = other.loc[later].assign(channel="kiosk", amount=-1e9)
    changed.loc[immature, "fraud"] = other.loc[immature, "fraud"]
    changed.loc[frame["paid_on"] == day(6), "fraud"] = None
    changed = pd.concat([changed, other[later].assign(paid_on=day(9))])
    mature = frame.copy()
    mature.loc[:40, "fraud"] = "yes"

    def scores(name, rows):
        project = Project(tmp_path / name, rows, id=id, label_delay="1d")
        project.backfill(DAYS)
        return project.scores(6)

    original = scores("original", frame)
    same(original, scores("changed", changed))
    assert not original["probability"].equals(scores("mature", mature)["probability"])


def test_single_days_in_any_order_equal_one_backfill_in_date_order(in_order, tmp_path):
    project = Project(tmp_path, window="4d")
    for number in random.Random(0).sample(DAYS, len(DAYS)):
        project.run(number, backfill=True)
    for number in range(3, 9):
        same(project.scores(number), in_order.scores(number))


def test_days_run_at_once_equal_one_backfill_in_date_order(in_order, tmp_path):
    project = Project(tmp_path, window="4d")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: project.run(number, backfill=True), [*DAYS, 8, 8]))
    for number in range(3, 9):
        same(project.scores(number), in_order.scores(number))
        assert len(PUBLISHED.every(project.store, day(number))) == 1


def test_a_rerun_changes_nothing(in_order):
    before = in_order.files()
    assert set(in_order.backfill(range(3, 9)).values()) == {"unchanged"}
    assert in_order.files() == before


def test_a_backfill_never_moves_the_live_model(in_order):
    assert ledger.entries(in_order.store) == []


def test_live_scores_are_replaced_only_with_overwrite_and_then_kept(tmp_path):
    project = Project(tmp_path)
    project.run(5)
    live, entries = project.scores(5), ledger.entries(project.store)
    project.configure(model={"method": "textbook"})
    assert project.backfill([5]) == {day(5): "kept"}
    assert project.run(5, backfill=True).scored.outcome == "kept"
    same(project.scores(5), live)

    assert project.backfill([5], overwrite=True) == {day(5): "published"}
    assert not project.scores(5)["probability"].equals(live["probability"])
    old = PUBLISHED.every(project.store, day(5))[0]
    assert pd.read_parquet(project.root / old.file)["probability"].equals(live["probability"])
    assert ledger.entries(project.store) == entries


def test_one_model_marks_exactly_the_rows_that_it_learnt_from(tmp_path):
    frame = payments()
    frame.loc[:9, "fraud"] = None
    project = Project(tmp_path, frame)
    version = project.run(5).scored.model
    project.backfill([1, 4, 5, 7], version=version)
    assert project.scores(1)["in_sample"].tolist() == [False] * 10 + [True] * 490
    assert project.scores(4)["in_sample"].all()
    assert not project.scores(5)["in_sample"].any()
    assert set(project.scores(7)["model"]) == {version}


def test_a_day_whose_model_fails_is_scored_by_the_latest_that_passes(tmp_path):
    frame = payments()
    turned = frame["fraud"].map({"yes": "no", "no": "yes"})
    frame.loc[frame["paid_on"] == day(6), "fraud"] = turned
    project = Project(tmp_path, frame)
    project.backfill([7])
    assert project.scores(7)["model"][0].startswith(str(day(6)))


def test_a_bad_or_missing_day_is_reported_and_the_rest_go_on(tmp_path):
    frame = payments()
    frame.loc[frame["paid_on"] == day(4), "amount"] = float("inf")
    project = Project(tmp_path, frame[frame["paid_on"] != day(5)])
    assert list(project.backfill([3, 4, 5, 6]).values()) == [
        *("published", "failed", "no rows", "published")
    ]
    version = models.version(project.store, project.scores(6)["model"][0])
    assert list(version.learnt) == [day(1), day(2), day(3)]


def test_a_correction_is_used_only_once_it_is_restated(tmp_path):
    project = Project(tmp_path, window="3d")
    project.backfill(DAYS)
    stored = project.scores(4)
    project.frame.loc[:99, "amount"] *= 50
    project.save(project.frame)
    assert project.backfill([4]) == {day(4): "unchanged"}
    assert history.stale_days(project.store) == []

    output = project.command("restate", "--from", day(1), "--to", day(2))
    assert f"Restated  {day(1)}\nStale     {day(3)} to {day(4)}" in output.text
    same(project.scores(4), stored)
    assert set(project.backfill([3, 4]).values()) == {"published"}
    assert history.stale_days(project.store) == []
    assert len(PUBLISHED.every(project.store, day(4))) == 2


def test_a_snapshot_is_replayed_only_from_what_was_stored(tmp_path):
    project = Project.snapshot(tmp_path)
    project.run(2)
    assert project.backfill([1, 2]) == {day(1): "no rows", day(2): "kept"}


def test_restating_keeps_the_days_that_the_source_has_lost_unless_told_to_drop_them(tmp_path):
    project = Project(tmp_path)
    learnt = project.run(7).transformed.learnt_days
    project.save(project.frame[project.frame["paid_on"] > day(2)])
    output = project.command("restate", "--from", day(1), "--to", day(6))
    assert f"Missing   {day(1)} to {day(2)}: no longer in the source" in output.text
    assert project.run(7).transformed.learnt_days == learnt
    with pytest.raises(DataError, match="no longer has"):
        project.run(2, restate=True)

    project.command("restate", "--from", day(1), "--to", day(6), "--drop-missing")
    assert project.run(7).transformed.learnt_days == learnt[2:]


def test_restating_suggests_replacing_only_the_stale_days(tmp_path):
    project = Project(tmp_path, payments(days=10), window="2d")
    project.backfill(range(3, 11))
    project.frame.loc[project.frame["paid_on"].isin([day(1), day(8)]), "amount"] *= 2
    project.save(project.frame)
    text = project.command("restate", "--from", day(1), "--to", day(8)).text
    spans = re.findall(r"--from (\S+) --to (\S+) --overwrite", text)
    assert spans == [(str(day(3)), str(day(3))), (str(day(8)), str(day(10)))]
