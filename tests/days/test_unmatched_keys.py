"""Keys that are spelt differently in two tables must not read as customers without a past."""

import pytest

from nbpipeline.report import health
from tests.days.events import fraud_project, lapse_project, orders, save_orders
from tests.pipelines import day

CALLS = {
    "events": {"calls": {"path": "calls.parquet", "time": "at"}},
    "history": {"calls": {"value": "count(*)", "from": "calls", "by": "customer", "last": "3d"}},
    "features": {"amount": "number", "calls": "number"},
    "gate": {"confidence": 0},
}


def respelt(frame, since):
    keys = frame["customer"].astype(str)
    return frame.assign(customer=keys.mask(frame["at"].dt.date >= day(since), "C-" + keys))


def with_calls(folder, rows_since=99, calls_since=99, **settings):
    respelt(orders(days=12, seed=1), calls_since).to_parquet(folder / "calls.parquet")
    return fraud_project(folder, respelt(orders(days=12), rows_since), **CALLS | settings)


def unmatched(project, number):
    project.run(number)
    alerts = health.alerts(project.pipeline, day(number))
    return [alert.message for alert in alerts if alert.kind == "unmatched keys"]


@pytest.mark.parametrize(
    "since", [{"calls_since": 1}, {"calls_since": 10}, {"rows_since": 10}], ids=str
)
def test_an_alert_names_the_table_and_the_key_until_they_are_mended(tmp_path, since):
    project = with_calls(tmp_path, **since)
    for number in (10, 11):
        (message,) = unmatched(project, number)
        assert all(words in message for words in ("events.calls", "customer", "'C-"))
    with_calls(tmp_path)
    assert project.command("restate", "--from", day(1), "--to", day(11)).code == 0
    assert unmatched(project, 12) == []


def test_events_that_are_respelt_alert_while_the_look_back_has_both_spellings(tmp_path):
    history = {"n": {"value": "count(*)", "by": "customer", "last": "2d"}}
    settings = {"history": history, "gate": {"confidence": 0}}
    project = fraud_project(tmp_path, respelt(orders(days=12), 9), **settings)
    assert [len(unmatched(project, number)) for number in range(8, 13)] == [0, 1, 1, 1, 0]


def test_rows_that_are_made_from_respelt_events_alert(tmp_path):
    project = lapse_project(tmp_path, gate={"confidence": 0})
    save_orders(project, respelt(orders(days=12), 12))
    (message,) = unmatched(project, 12)
    assert "events.orders" in message


def test_an_outcome_whose_events_match_no_row_is_named(tmp_path):
    target = {"value": "count(*) > 0", "from": "calls", "by": "customer", "next": "2d"}
    settings = {"target": target, "positive": None, "history": None, "features": None}
    project = with_calls(tmp_path, calls_since=1, **settings)
    (alert,) = project.start(10).stage("ingest").ingested.alerts
    assert (alert.kind, "events.calls" in alert.message) == ("unmatched keys", True)


def test_a_day_on_which_a_sparse_table_matches_nothing_is_no_fault(tmp_path):
    rows, calls = (orders(days=12, customers=8000, rows=n, seed=n) for n in (150, 20))
    calls.to_parquet(tmp_path / "calls.parquet")
    project = fraud_project(tmp_path, rows, **CALLS)
    days = rows["at"].dt.date
    matches = [
        rows["customer"][days == day(number)]
        .isin(calls["customer"][calls["at"].dt.date.between(day(number - 3), day(number))])
        .sum()
        for number in range(6, 13)
    ]
    assert min(matches) == 0 < max(matches)
    assert not any(project.start(n).stage("ingest").ingested.alerts for n in range(6, 13))
