"""Events as exports really deliver them give the history of clean ones, or a clear error."""

import pandas as pd
import pyarrow as pa
import pytest

from nbpipeline.errors import DataError
from nbpipeline.scoring.history import plain_keys
from tests.days.events import LAPSE, features_of, fraud_project, lapse_project, orders, save_orders
from tests.pipelines import Project, day, payments

HISTORY = list(LAPSE["history"])


def on(frame, *numbers):
    return frame["at"].dt.date.isin([day(number) for number in numbers])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return features_of(lapse_project(tmp_path_factory.mktemp("clean"), orders(days=10)), 10)


def test_an_export_that_loses_its_leading_zeros_splits_no_customer(clean, tmp_path):
    frame = orders(days=10)
    text = frame["customer"].astype(str)
    frame["customer"] = text.where(on(frame, 9, 10), text.str.zfill(5))
    found = features_of(lapse_project(tmp_path, frame), 10)
    found = found.sort_values("__id", key=lambda ids: ids.astype(int), ignore_index=True)
    pd.testing.assert_frame_equal(found[HISTORY], clean[HISTORY])


def test_capitals_tell_keys_apart_only_where_they_are_mixed_with_small_letters():
    keys = plain_keys(pa.array(["C12", "c12", "aB3", "Ab3", None, "0"])).to_pylist()
    assert keys == ["c12", "c12", "aB3", "Ab3", None, "0"]


@pytest.mark.parametrize("id", ["order", None])
def test_daily_files_that_overlap_count_each_event_once(clean, tmp_path, id):
    frame = orders(days=10)
    for number in range(1, 11):
        frame[on(frame, number - 1, number)].to_parquet(tmp_path / f"{day(number)}.parquet")
    events = {"orders": {"path": "{day}.parquet", "time": "at", "id": id}}
    found = features_of(lapse_project(tmp_path, frame, events=events), 10)
    pd.testing.assert_frame_equal(found[["__id", *HISTORY]], clean[["__id", *HISTORY]])


def test_a_day_that_was_cut_short_is_not_read_as_lapses(tmp_path):
    frame = orders(days=12)
    project = lapse_project(tmp_path, frame[~on(frame, 12) | (frame["order"] % 20 == 0)])
    with pytest.raises(DataError, match=f"has only . events for {day(12)}"):
        project.run(12)
    save_orders(project, frame)
    assert project.run(12).scored.outcome == "published"


def test_later_events_do_not_change_the_window_of_a_sparse_log(tmp_path):
    frame = orders(days=20, rows=4, customers=30)
    frame = frame[~on(frame, 13, 14, 15)]
    logs = frame[frame["at"].dt.date <= day(15)], frame
    settings = {"gate": {"confidence": 0, "min_rows": 1}}
    windows = [
        lapse_project(tmp_path / str(number), log, **settings).start(15).stage("validate")
        for number, log in enumerate(logs)
    ]
    night, later = ([(one.day, one.class_rows) for one in run.validated.window] for run in windows)
    assert night == later
    assert night[-1][0] == day(11)


def test_a_table_that_the_file_has_dropped_may_end(tmp_path):
    frame = orders(days=12)
    frame[frame["fraud"] == "yes"].to_parquet(tmp_path / "calls.parquet")
    calls = {"calls": {"value": "count(*)", "from": "calls", "by": "customer", "last": "3d"}}
    events = {"calls": {"path": "calls.parquet", "time": "at"}}
    features = {"amount": "number", "calls": "number"}
    project = fraud_project(tmp_path, frame, events=events, history=calls, features=features)
    project.configure(gate={"confidence": 0})
    first = project.run(10).scored.model
    (tmp_path / "calls.parquet").unlink()
    project.configure(events=None, history=None, features={"amount": "number"})
    record = project.run(11)
    assert record.scored.outcome == "published"
    assert record.fitted.candidate not in (None, first)


def test_outside_rows_whose_history_is_not_stored_are_refused(tmp_path):
    frame = orders(days=50)
    history = {
        "n": {"value": "count(*)", "by": "customer", "last": "2d"},
        "rate": {"value": "avg(fraud)", "by": "customer", "last": "1d"},
    }
    features = dict.fromkeys(["amount", *history], "number")
    project = fraud_project(tmp_path, frame, history=history, features=features, window="4d")
    project.run(49)

    def score(number):
        frame[on(frame, number)].to_parquet(tmp_path / "new.parquet")
        return project.command("score", tmp_path / "new.parquet", "-o", tmp_path / "out.parquet")

    for number in (5, 15):
        assert "which is not in the store" in " ".join(score(number).text.split())
    assert score(50).code == 0
    # Tomorrow's rows have the rate of the newest labels that are stored, and not a missing one.
    reasons = pd.read_parquet(tmp_path / "out.parquet")["reasons"].explode().dropna()
    assert reasons.str.contains("labelled day: 1").any()


def with_slow_labels(tmp_path):
    """A project, and how many labels of its first six days are slower than its delay."""
    frame = payments(days=8)
    listed = frame[frame["fraud"] == "yes"].reset_index(drop=True)
    waits = pd.to_timedelta(listed.index % 2 * 3, "D")
    listed = listed.assign(known=pd.to_datetime(listed["paid_on"]) + waits)
    listed[["payment", "fraud", "known"]].to_parquet(tmp_path / "labels.parquet")
    labels = {"path": "labels.parquet", "default": "no", "known_at": "known"}
    project = Project(tmp_path, frame.drop(columns="fraud"), labels=labels, label_delay="1d")
    return project, ((listed.index % 2 == 1) & (listed["paid_on"] <= day(6))).sum()


def test_labels_that_are_slower_than_the_delay_are_counted(tmp_path):
    project, slow = with_slow_labels(tmp_path)
    notes = project.start(8).stage("ingest").ingested.notes
    assert any(note.startswith(f"{slow:,} labels became known more than") for note in notes)


def test_a_backfill_says_how_many_labels_its_figures_lack(tmp_path):
    project, slow = with_slow_labels(tmp_path)
    told = project.command("backfill", "--from", day(5), "--to", day(6), "--jobs", 1).text
    assert f"{slow:,} labels became known more than" in " ".join(told.split())


@pytest.mark.parametrize("id", ["order", None])
@pytest.mark.parametrize("overlap", [True, False])
def test_events_without_a_time_of_day_count_once_if_repeated_or_late(tmp_path, id, overlap):
    frame = orders(days=10, customers=30)
    dated = frame.assign(at=frame["at"].dt.date)
    for number in range(1, 11):
        # Every tenth event misses its own day's file.
        late = frame["order"] % 10 == 0
        sent = (on(frame, number) & ~late) | (on(frame, number - 1) & (late | overlap))
        dated[sent].to_csv(tmp_path / f"{day(number)}.csv", index=False)
    events = {"orders": {"path": "{day}.csv", "time": "at", "id": id}}
    history = {"orders": {"value": "count(*)", "from": "orders", "by": "customer"}}
    found = features_of(lapse_project(tmp_path, frame, events=events, history=history), 10)
    expected = frame[~(on(frame, 10) & late)]["customer"].value_counts()
    assert list(found["orders"]) == list(expected[found["__id"].astype(int)])
