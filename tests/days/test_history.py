"""History columns equal a brute-force reference, and nothing later can reach them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from nbpipeline.days import keyed_events, parts
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.report import health
from tests.days.events import before, features_of, fraud_project, orders
from tests.lifecycle.test_snapshot import run_sharded
from tests.pipelines import day


def wall_days(row, then):
    return (row["at"].tz_localize(None) - then.tz_localize(None)) / pd.Timedelta("1D")


# The value, the keys, the look-back in hours, the condition, and the same on a frame of events.
COLUMNS = {
    "n": ("count(*)", ["customer"], 48, None, lambda e, _: len(e)),
    "recent": ("count(*)", ["shop"], 2, None, lambda e, _: len(e)),
    "total": ("sum(amount)", ["customer", "shop"], 72, None, lambda e, _: e["amount"].sum()),
    "mean": ("avg(amount)", ["customer"], 48, None, lambda e, _: e["amount"].mean()),
    "range": (
        "max(amount) - min(amount)",
        ["customer"],
        48,
        None,
        lambda e, _: np.ptp(e["amount"]) if len(e) else np.nan,
    ),
    "middle": ("median(amount)", ["customer"], None, None, lambda e, _: e["amount"].median()),
    "shops": ("count(DISTINCT shop)", ["customer"], 96, None, lambda e, _: e["shop"].nunique()),
    "large": ("count(*)", ["customer"], 96, "amount > 30", lambda e, _: (e["amount"] > 30).sum()),
    "west": (
        "count(*) FILTER (WHERE shop = 'west')",
        ["customer"],
        96,
        None,
        lambda e, _: (e["shop"] == "west").sum(),
    ),
    "previous": (
        "last(amount)",
        ["customer"],
        None,
        None,
        lambda e, _: e["amount"].iloc[-1] if len(e) else np.nan,
    ),
    "since": (
        "max(at)",
        ["customer"],
        96,
        None,
        lambda e, row: wall_days(row, e["at"].max()) if len(e) else np.nan,
    ),
    "age": (
        "min(at)",
        ["customer"],
        None,
        None,
        lambda e, row: wall_days(row, e["at"].min()) if len(e) else np.nan,
    ),
}
HISTORY = {
    name: {"value": value, "by": by, "last": last and f"{last}h", "where": where}
    for name, (value, by, last, where, _) in COLUMNS.items()
}
USUAL = {"usual": {"value": "avg(amount)", "by": "customer", "last": "3d"}}
RATE = {"rate": {"value": "avg(fraud)", "by": "customer", "last": "2d"}}


@pytest.mark.parametrize(
    ("seed", "zone", "first"),
    # The clocks go forward on day 29 in Berlin, and back on day 246 in New York.
    [(0, None, 1), (1, "Europe/Berlin", 25), (2, "America/New_York", 241), (3, "Asia/Kolkata", 1)],
)
def test_history_equals_brute_force(tmp_path, monkeypatch, seed, zone, first):
    frame = orders(days=8, rows=50, customers=12, seed=seed, zone=zone, first=first)
    frame.loc[frame.index % 17 == 0, "customer"] = np.nan
    frame = frame[frame["at"].dt.date != day(first + 2)].reset_index(drop=True)
    if seed % 2:
        monkeypatch.setattr(parts, "PART_ROWS", 20)
        monkeypatch.setattr(keyed_events, "EVENTS_AT_ONCE", 150)
    source = {"path": "payments.parquet", "empty_days": [day(first + 2)]}
    project = fraud_project(tmp_path, frame, history=HISTORY, timezone=zone, source=source)
    for number in (first + 1, first + 4, first + 5):
        found = features_of(project, number)
        rows = frame[frame["at"].dt.date == day(number)]
        assert found["__id"].tolist() == rows["order"].tolist()
        for name, (_, by, last, _, value) in COLUMNS.items():
            events = [before(frame, row, by, last) for _, row in rows.iterrows()]
            expected = [
                np.nan if own is None or row[by].isna().any() else value(own, row)
                for own, (_, row) in zip(events, rows.iterrows(), strict=True)
            ]
            np.testing.assert_allclose(found[name], expected, rtol=1e-10, err_msg=name)


def test_rows_with_only_a_date_see_the_days_before_their_own(tmp_path):
    frame = orders(days=6, customers=30).assign(at=lambda rows: rows["at"].dt.date)
    history = USUAL | {"since": {"value": "max(at)", "by": "customer"}}
    found = features_of(fraud_project(tmp_path, frame, history=history), 5)
    customers = frame[frame["at"] == day(5)]["customer"]
    earlier = frame[frame["at"].between(day(2), day(4))].groupby("customer")["amount"].mean()
    np.testing.assert_allclose(found["usual"], customers.map(earlier), rtol=1e-10)
    assert found["since"].min() == 1


@pytest.mark.parametrize("id", ["order", None])
def test_a_rate_of_the_target_sees_only_the_labels_known_on_the_rows_day(tmp_path, id):
    frame = orders(days=12, customers=30)
    days = frame["at"].dt.date
    project = fraud_project(tmp_path, frame, history=RATE, label_delay="3d", id=id)
    known = frame[days.between(day(5), day(6))]
    expected = frame[days == day(10)]["customer"].map(
        (known["fraud"] == "yes").groupby(known["customer"]).mean()
    )
    np.testing.assert_allclose(features_of(project, 10)["rate"], expected, rtol=1e-10)

    # Labels that come late change the rate from then on, and not that of the days gone by.
    project.run(10)
    flipped = frame["fraud"].mask(frame["customer"] % 2 == 0, "yes")
    project.save(frame.assign(fraud=frame["fraud"].mask(days == day(6), flipped)))
    project.run(11)
    np.testing.assert_allclose(features_of(project, 10)["rate"], expected, rtol=1e-10)
    known = project.frame[days.between(day(6), day(7))]
    expected = frame[days == day(11)]["customer"].map(
        (known["fraud"] == "yes").groupby(known["customer"]).mean()
    )
    np.testing.assert_allclose(features_of(project, 11)["rate"], expected, rtol=1e-10)


def test_no_later_event_and_no_unknown_label_reaches_a_days_scores(tmp_path):
    frame, other = orders(days=14), orders(days=14, seed=1)
    noon = pd.Timestamp(day(12)) + pd.Timedelta("12h")
    changed = pd.concat(
        [
            frame[frame["at"] <= noon],
            other[other["at"] > noon].assign(order=lambda rows: rows["order"] + 10**6),
        ]
    )
    changed.loc[changed["at"].dt.date > day(9), "fraud"] = "no"
    settings = {"history": USUAL | RATE, "label_delay": "2d", "derive": {"odd": "amount / usual"}}

    def morning_scores(name, rows):
        project = fraud_project(tmp_path / name, rows, **settings)
        project.backfill(range(11, 15))
        return project.scores(12)[
            : ((frame["at"] <= noon) & (frame["at"].dt.date == day(12))).sum()
        ]

    assert_frame_equal(morning_scores("a", frame), morning_scores("b", changed), check_exact=True)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    settings = {"history": USUAL | RATE, "derive": {"odd": "amount / usual"}, "label_delay": "1d"}
    project = fraud_project(tmp_path_factory.mktemp("scored"), orders(days=14), **settings)
    project.run(12)
    return project


def test_keys_are_no_features_and_what_is_derived_from_history_is(scored):
    features = scored.start(12).space.pipeline.features
    assert list(features) == ["shop", "amount", "usual", "rate", "odd"]


def test_explain_and_score_give_the_published_figures(scored, tmp_path):
    published = scored.scores(12)
    first = published.iloc[0]
    assert f"{first['log_odds']:+.6f}" in scored.command("explain", "--id", first["order"]).text
    rows = scored.frame[scored.frame["at"].dt.date == day(12)].drop(columns="fraud")
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    before_scoring = scored.files()
    assert scored.command("score", tmp_path / "rows.csv", "-o", tmp_path / "out.parquet").code == 0
    again = pd.read_parquet(tmp_path / "out.parquet").astype({"order": int}).sort_values("order")
    assert again["probability"].tolist() == published["probability"].tolist()
    assert scored.files() == before_scoring


def test_outside_rows_from_after_the_stored_events_are_refused(scored, tmp_path):
    scored.frame[scored.frame["at"].dt.date == day(14)].to_csv(tmp_path / "rows.csv", index=False)
    output = scored.command("score", tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    assert f"events are stored only up to {day(12)}" in output.text


def test_the_sql_export_says_that_it_expects_the_history_columns(scored):
    import duckdb

    query = scored.command("export", "--sql", "duckdb", "--table", "rows").text
    assert query.startswith("-- The table must hold these history columns")
    found = features_of(scored, 12)
    duckdb.register("rows", found.assign(order=found["__id"]))
    np.testing.assert_allclose(
        duckdb.sql(query).df()["probability"], scored.scores(12)["probability"]
    )


def test_the_live_model_keeps_its_history_when_the_file_changes_it(tmp_path):
    kept, edited = (
        fraud_project(tmp_path / name, orders(days=14), history=USUAL | RATE) for name in "ab"
    )
    other = {"usual": {"value": "count(*)", "by": "shop", "last": "1d"}}
    for project, history in ((kept, USUAL | RATE), (edited, other)):
        project.run(11)
        project.configure(history=history, gate={"approval": True})
        project.run(12)
    assert edited.scores(12).equals(kept.scores(12))


def test_history_can_be_added_to_a_running_pipeline(tmp_path):
    features = {"amount": "number"}
    project = fraud_project(
        tmp_path / "added", orders(days=14), features=features, gate={"confidence": 0}
    )
    project.run(11)
    settings = {
        "history": USUAL | RATE,
        "features": features | {"usual": "number", "rate": "number"},
    }
    project.configure(**settings)
    fresh = fraud_project(tmp_path / "fresh", orders(days=14), **settings)
    assert project.run(12).fitted.outcome == fresh.run(12).fitted.outcome == "promoted"
    assert project.scores(12)["probability"].equals(fresh.scores(12)["probability"])


def test_shards_give_the_same_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 60)
    results = []
    for count in (1, 2):
        project = fraud_project(
            tmp_path / str(count), orders(days=8), history=USUAL | RATE, shards=count, shard_rows=50
        )
        project.save(project.frame, row_group_size=50)
        run_sharded(project, 8)
        results.append(project.scores(8))
    assert results[0].equals(results[1])


def test_a_missing_day_of_the_source_is_not_a_day_without_events(tmp_path):
    frame = orders(days=14)
    project = fraud_project(tmp_path, frame[frame["at"].dt.date != day(9)], history=USUAL)
    project.configure(gate={"confidence": 0})
    with pytest.raises(DataError, match=f"source has nothing for {day(9)}.*source.empty_days"):
        project.run(11)
    assert project.run(13).scored.outcome == "published"
    assert "unusable labels" in [one.kind for one in health.alerts(project.pipeline, day(13))]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"value": "amount"}, "is no aggregate"),
        ({"value": "amount + count(*)"}, "outside an aggregate"),
        ({"value": "sum(random())"}, "another value on another run"),
        ({"value": "sum((SELECT 1))"}, "subquery"),
        ({"value": "avg(amont)"}, "Did you mean 'amount'"),
        ({"value": "avg(shop)"}, r"history.x: avg\(shop\) cannot be computed"),
        ({"by": "client"}, "no column 'client'"),
        ({"by": "x"}, "cannot be computed from a history column"),
        ({"from": "logins"}, "no table of events called 'logins'"),
        ({"last": "a while"}, "history.x.last: 'a while' is not a length of time"),
        ({"form": "logins"}, "Did you mean 'from'"),
    ],
)
def test_a_mistake_in_a_history_column_is_named(tmp_path, column, message):
    history = {"x": {"value": "count(*)", "by": "customer"} | column}
    with pytest.raises((ConfigError, DataError), match=message):
        fraud_project(tmp_path, orders(days=4), history=history).run(4)


def test_what_the_target_is_made_of_cannot_be_aggregated_early(tmp_path):
    history = {"x": {"value": "count(*)", "by": "customer", "where": "fraud = 'yes'"}}
    project = fraud_project(
        tmp_path, orders(days=4), history=history, target="fraud = 'yes'", positive=None
    )
    with pytest.raises(ConfigError, match="from which the target is computed"):
        project.run(4)
