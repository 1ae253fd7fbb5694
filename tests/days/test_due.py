"""With `label_due`, rows are learnt from when they fall due, and not as they resolve."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from nbpipeline.days.lookup import scored_row
from nbpipeline.store import history
from tests.pipelines import Project, command, day, payments


def bookings():
    """A booking that is cancelled says so at once. Any other is known to stand only on arrival."""
    frame = payments(days=20, rows=200)
    lead = np.random.default_rng(0).integers(0, 9, len(frame))
    return frame.assign(
        arrival=[one + timedelta(int(n)) for one, n in zip(frame["paid_on"], lead, strict=True)]
    )


def as_known_on(frame, number):
    frame = frame[frame["paid_on"] <= day(number)]
    return frame.assign(
        fraud=frame["fraud"].where((frame["fraud"] == "yes") | (frame["arrival"] <= day(number)))
    )


def due_on(frame, when):
    return dict(frame[frame["arrival"] == when]["fraud"].value_counts())


@pytest.mark.parametrize("id", ["payment", None])
def test_nights_learn_the_true_rate_and_equal_a_backfill(tmp_path, id):
    frame = bookings()
    nightly = Project(tmp_path / "nightly", id=id, label_due="arrival", window="6d")
    for number in (12, 13, 14):
        nightly.save(as_known_on(frame, number))
        record = nightly.run(number)
    window = {one.day: one.class_rows for one in record.validated.window}
    assert window == {day(number): due_on(frame, day(number)) for number in range(8, 14)}
    assert nightly.scores(14)["probability"].mean() == pytest.approx(0.25, abs=0.04)

    replayed = Project(tmp_path / "replayed", frame, id=id, label_due="arrival", window="6d")
    replayed.backfill([14])
    assert replayed.scores(14)["probability"].equals(nightly.scores(14)["probability"])


@pytest.mark.parametrize("id", ["payment", None])
def test_a_due_days_quality_is_that_of_the_published_scores(tmp_path, id):
    project = Project(tmp_path, bookings(), id=id, label_due="arrival")
    assert project.command("backfill", "--from", day(8), "--to", day(14)).code == 0
    scored = project.frame[project.frame["paid_on"].between(day(8), day(14))]
    scored = scored.assign(p=pd.concat(map(project.scores, range(8, 15)))["probability"].to_numpy())
    due = scored[scored["arrival"] == day(14)]
    graded = history.qualities(project.store)[-1]
    assert (graded.day, graded.quality.rows) == (day(14), len(due))
    assert graded.quality.log_loss == pytest.approx(log_loss(due["fraud"] == "yes", due["p"]))


def test_a_row_is_learnt_as_it_was_first_stored(tmp_path):
    frame = bookings()
    project, untouched = (Project(tmp_path / name, frame, label_due="arrival") for name in "ab")
    project.run(12)
    past = frame["paid_on"] <= day(12)
    project.save(
        frame.assign(
            amount=frame["amount"].mask(past, 0), arrival=frame["arrival"].mask(past, day(30))
        )
    )
    assert project.run(14).fitted.outcome == untouched.run(14).fitted.outcome
    assert project.scores(14)["probability"].equals(untouched.scores(14)["probability"])


def test_a_dated_list_counts_until_each_rows_own_due_day(tmp_path):
    frame = bookings()
    labels = {"path": "cancelled.csv", "default": "no", "known_at": "on"}
    project = Project(tmp_path, frame.drop(columns="fraud"), label_due="arrival", labels=labels)
    cancelled = frame[frame["fraud"] == "yes"]
    too_late = cancelled.index % 4 == 0
    listed = cancelled.assign(on=cancelled["arrival"].mask(too_late, day(25)))
    listed[["payment", "fraud", "on"]].to_csv(tmp_path / "cancelled.csv", index=False)
    frame.loc[cancelled.index[too_late], "fraud"] = "no"
    assert project.run(14).validated.window[-1].class_rows == due_on(frame, day(13))


def test_history_of_the_target_and_an_edit_work_by_due_day(tmp_path):
    frame = bookings()
    rate = {"rate": {"value": "avg(fraud)", "by": "channel", "last": "2d"}}
    project = Project(
        tmp_path,
        frame,
        label_due="arrival",
        history=rate,
        features={"rate": "number", "amount": "number"},
    )
    project.run(13)
    row = frame[frame["paid_on"] == day(13)].iloc[0]
    known = frame[frame["arrival"].between(day(11), day(12)) & (frame["channel"] == row["channel"])]
    found = scored_row(project.pipeline, project.store, row["payment"]).features["rate"][0].as_py()
    assert found == pytest.approx((known["fraud"] == "yes").mean())
    project.configure(features={"rate": "number"})
    assert project.run(14).fitted.outcome in ("held", "rejected")


def test_two_files_are_compared_on_the_rows_that_have_fallen_due(tmp_path):
    project = Project(tmp_path, bookings(), label_due="arrival")
    weaker = tmp_path / "weaker.yaml"
    weaker.write_text(project.file.read_text().replace("  amount: number\n", ""))
    output = command(
        "compare", weaker, "--against", project.file, "--from", day(8), "--to", day(18)
    )
    assert (output.code, "worse" in output.text) == (0, True)


@pytest.mark.parametrize("id", ["payment", None])
def test_a_restatement_corrects_the_labels_on_every_day_that_they_fell_due(tmp_path, id):
    frame = bookings()
    wrong = frame.assign(fraud=frame["fraud"].mask(frame["paid_on"] == day(6), "yes"))
    project = Project(tmp_path, wrong, id=id, label_due="arrival")
    project.backfill([14])
    project.save(frame)
    assert project.command("restate", "--from", day(6)).code == 0
    window = project.run(14, backfill=True).validated.window
    assert [one.class_rows for one in window] == [due_on(frame, one.day) for one in window]
