"""Rows and outcomes from events alone, and events that are missing, late or delivered twice."""

import pandas as pd
import pytest
from sqlalchemy import create_engine

from nbpipeline.errors import DataError, DataNotReadyError
from nbpipeline.report import health
from nbpipeline.store import history
from tests.days.events import LAPSE, features_of, fraud_project, lapse_project, orders, save_orders
from tests.pipelines import command, day


def between(frame, first, last):
    return frame[frame["at"].dt.date.between(day(first), day(last))]


def without(frame, number):
    return frame[frame["at"].dt.date != day(number)]


def table(**keys):
    return {"orders": LAPSE["events"]["orders"] | keys}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    project = lapse_project(tmp_path_factory.mktemp("clean"))
    project.record = project.run(15)
    return project


def test_there_is_a_row_for_each_active_key_with_its_history_to_the_end_of_the_day(clean):
    found, frame = features_of(clean, 15), clean.orders
    assert found["__id"].tolist() == sorted(set(between(frame, 10, 15)["customer"]))
    recent = between(frame, 12, 15).groupby("customer")["amount"]
    assert found["orders"].tolist() == found["__id"].map(recent.size()).fillna(0).tolist()
    assert found["spent"].tolist() == pytest.approx(found["__id"].map(recent.sum()).fillna(0))
    last = found["__id"].map(between(frame, 1, 15).groupby("customer")["at"].max())
    assert found["recency"].tolist() == pytest.approx(
        (pd.Timestamp(day(16)) - last) / pd.Timedelta("1D")
    )
    assert features_of(clean, 3)["orders"].isna().all()
    assert features_of(clean, 4)["orders"].notna().all()


def test_the_outcome_covers_the_next_days_and_sets_the_delay(clean):
    window, frame = clean.record.validated.window, clean.orders
    assert [one.day for one in window] == [day(number) for number in range(1, 12)]
    for number, one in enumerate(window, 1):
        active = set(between(frame, number - 5, number)["customer"])
        stayed = active & set(between(frame, number + 1, number + 3)["customer"])
        assert one.class_rows == {"false": len(stayed), "true": len(active - stayed)}


def test_reasons_name_the_look_back(clean):
    assert clean.scores(15)["reasons"].str.contains("orders in the last 4 days: 0 ").any()


def test_an_outcome_that_reaches_past_the_last_event_is_unknown(tmp_path):
    project = lapse_project(tmp_path)
    output = project.command("backfill", "--from", day(15), "--to", day(22))
    assert "6 published, 2 no rows" in output.text
    assert max(history.assessed_days(project.store)) == day(17)


def test_a_night_needs_only_its_own_events_from_the_source(clean, tmp_path):
    project = lapse_project(tmp_path)
    project.run(14)
    save_orders(project, between(project.orders, 15, 15))
    project.run(15)
    assert project.scores(15)["probability"].equals(clean.scores(15)["probability"])


def test_events_in_daily_files_and_in_a_database_give_the_same_scores(clean, tmp_path):
    files = lapse_project(tmp_path / "files", events=table(path="{day}.csv"))
    for when, rows in clean.orders.groupby(clean.orders["at"].dt.date):
        rows.to_csv(files.folder / f"{when}.csv", index=False)
    query = {"sql": "SELECT * FROM orders", "url": "sqlite:///shop.db", "path": None}
    database = lapse_project(tmp_path / "database", events=table(**query))
    clean.orders.to_sql(
        "orders", create_engine(f"sqlite:///{database.folder}/shop.db"), index=False
    )
    for project in (files, database):
        project.run(15)
        assert project.scores(15)[["customer", "probability"]].equals(
            clean.scores(15)[["customer", "probability"]]
        )


@pytest.mark.services
def test_a_store_on_s3_gives_the_same_scores(clean, tmp_path, s3_url):
    project = lapse_project(tmp_path, store=f"{s3_url}/events")
    project.run(15)
    assert project.scores(15).equals(clean.scores(15))


def test_a_day_without_events_is_waited_for_and_never_read_as_lapses(clean, tmp_path):
    project = lapse_project(tmp_path, without(orders(), 15))
    with pytest.raises(DataNotReadyError, match=f"events.orders has nothing for {day(15)}"):
        project.run(15)
    with pytest.raises(DataError, match=f"nothing for {day(15)}.*empty_days"):
        project.run(17)
    assert history.published_days(project.store) == []
    save_orders(project, orders())
    project.run(15)
    assert project.scores(15).equals(clean.scores(15))


@pytest.mark.parametrize("empty_days", [[day(15)], ["sunday"]])
def test_a_day_on_which_nothing_happened_can_be_named(tmp_path, empty_days):
    project = lapse_project(tmp_path, without(orders(), 15), events=table(empty_days=empty_days))
    assert project.run(15).scored.outcome == project.run(19).scored.outcome == "published"


def test_a_table_of_few_events_may_have_empty_days(tmp_path):
    tickets = orders(days=20, rows=1, seed=3)
    tickets.to_csv(tmp_path / "tickets.csv", index=False)
    column = {"value": "count(*)", "from": "tickets", "by": "customer", "last": "9d"}
    events = {"tickets": {"path": "tickets.csv", "time": "at"}}
    project = fraud_project(tmp_path, orders(), events=events, history={"tickets": column})
    project.configure(gate={"confidence": 0})
    assert tickets["at"].dt.date.nunique() < 17
    assert set(project.backfill(range(12, 20)).values()) == {"published"}
    assert features_of(project, 15)["tickets"].max() >= 1


def test_an_event_that_comes_twice_counts_once(clean, tmp_path):
    frame = orders()
    project = lapse_project(tmp_path, pd.concat([frame, between(frame, 14, 14)[:1]]))
    project.run(15)
    assert project.scores(15)["probability"].equals(clean.scores(15)["probability"])


@pytest.mark.parametrize(
    ("spoil", "id", "message"),
    [
        (lambda own: pd.concat([own, own]), "order", "an id occurs twice"),
        (lambda own: pd.concat([own, own]), None, "as if they were delivered twice"),
        (lambda own: own.assign(customer=None), "order", "customer is missing"),
    ],
)
def test_a_bad_day_of_events_stops_the_run_until_it_is_mended(clean, tmp_path, spoil, id, message):
    frame = orders()
    spoilt = pd.concat([without(frame, 15), spoil(between(frame, 15, 15))])
    project = lapse_project(tmp_path, spoilt.astype({"customer": "Int64"}), events=table(id=id))
    with pytest.raises(DataError, match=f"events of {day(15)} in events.orders.*{message}"):
        project.run(15)
    save_orders(project, frame)
    project.run(15)
    assert project.scores(15)["probability"].equals(clean.scores(15)["probability"])


def test_late_events_alert_and_a_restatement_remakes_all_that_rested_on_them(clean, tmp_path):
    frame = orders()
    project = lapse_project(tmp_path, frame.drop(between(frame, 10, 10).index[::2]))
    project.run(14)
    save_orders(project, frame)
    project.run(15)
    (alert,) = (one for one in health.alerts(project.pipeline, day(15)) if one.kind == "late rows")
    assert alert.message.startswith(f"events.orders: {day(10)} was stored with")
    assert f"Stale     {day(14)} to {day(15)}" in project.command("restate", "--from", day(10)).text
    project.backfill([14, 15], overwrite=True)
    assert project.scores(15)["probability"].equals(clean.scores(15)["probability"])
    assert history.stale_days(project.store) == []


@pytest.mark.parametrize("options", [(), ("--rows",)])
def test_pruning_keeps_the_events_that_later_nights_look_back_on(tmp_path, options):
    bounded = {name: one | {"last": "4d"} for name, one in LAPSE["history"].items()}
    settings = {"window": "4d", "retention": "1d", "history": bounded, "gate": {"confidence": 0}}
    project, untouched = (
        lapse_project(tmp_path / name, orders(days=42), **settings) for name in "ab"
    )
    for one in (project, untouched):
        one.backfill([7])
        one.run(40)
    save_orders(project, between(project.orders, 41, 41))
    assert "Removed" in project.command("prune", *options).text
    assert project.run(41).scored.outcome == untouched.run(41).scored.outcome
    assert project.scores(41).equals(untouched.scores(41))
    row = str(project.scores(7)["customer"][0])
    assert project.command("explain", "--id", row, "--day", day(7)).code == len(options)


def test_damaged_events_are_read_again(clean, tmp_path):
    project = lapse_project(tmp_path)
    project.run(14)
    for file in (project.root / f"data/{day(13)}").glob("*.parquet"):
        file.write_bytes(b"damaged")
    project.run(15)
    assert project.scores(15)["probability"].equals(clean.scores(15)["probability"])


def test_a_timed_row_has_the_outcome_of_the_days_after_its_time(tmp_path):
    frame = orders(days=10).drop(columns="fraud")
    target = {"value": "count(*) > 0", "by": "customer", "next": "2d"}
    record = fraud_project(
        tmp_path, frame, target=target, positive=None, gate={"confidence": 0}
    ).run(10)
    rows = between(frame, 7, 7)
    pairs = rows.merge(frame, on="customer")
    returned = pairs[(pairs["at_y"] - pairs["at_x"]).between("1us", "2D")]["order_x"].nunique()
    assert record.validated.window[-1].class_rows == {
        "false": len(rows) - returned,
        "true": returned,
    }


@pytest.mark.parametrize(
    "options",
    [
        ("--by", "customer", "--lapse", "3d"),
        (
            "--target",
            "fraud",
            "--id",
            "order",
            "--by",
            "customer",
            "--by",
            "shop",
            "--label-delay",
            "2d",
        ),
    ],
)
def test_inits_draft_runs_unedited(tmp_path, options):
    without(orders(days=45), 20).to_csv(tmp_path / "orders.csv", index=False)
    file = tmp_path / "draft.yaml"
    assert command("init", tmp_path / "orders.csv", *options, "-o", file).code == 0
    assert f"empty_days: [{day(20)}]" in file.read_text()
    output = command("run", file)
    assert (output.code, "promoted" in output.text) == (0, True)
