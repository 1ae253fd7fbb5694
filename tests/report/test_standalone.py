import re

import numpy as np
import pytest

from nbpipeline.errors import DataError
from nbpipeline.lifecycle import promotion
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.standalone import render
from nbpipeline.report.waterfall import NAMED_STEPS, look_up
from nbpipeline.store import Store, history
from tests.airflow.harness import payments, write_pipeline
from tests.report.nights import HOSTILE, Page, january, morning_after, night

DAY = january(5)
CURVES = {"ROC", "Precision and recall", "Lift", "Calibration"}


@pytest.fixture
def rows():
    return payments("2024-01-01", "2024-01-12")


def report(pipeline, day=DAY):
    return Page(render(pipeline, morning_after(day)))


def run_page(pipeline, **question):
    run = run_of(pipeline, DAY, "live", Question(**question))
    return Page(render_page("day", root="/pages", run=run))


def test_an_empty_store_has_a_page_and_stays_empty(tmp_path, rows):
    assert "No run has finished yet" in report(write_pipeline(tmp_path, "pay", rows)).text
    assert not (tmp_path / "store").exists()


def test_a_week_of_nights_shows_each_day_and_chart(tmp_path, rows, monkeypatch):
    pipeline = write_pipeline(tmp_path, "pay", rows)
    night(pipeline, january(5), backfill=True)
    night(pipeline, january(6))
    with pytest.raises(DataError):
        night(write_pipeline(tmp_path, "pay", rows, checks={"min_rows": 5000}), january(7))
    night(pipeline, january(9))
    promotion.roll_back(Store.open(pipeline), day=january(9), now=morning_after(DAY), by="ada")
    night(pipeline, january(10))

    opened, read = set(), history.run_record
    monkeypatch.setattr(history, "run_record", lambda *run: opened.add(run[1]) or read(*run))
    page = report(pipeline, january(10))
    states = ["backfilled", "live", "failed", "missing", "live", "live"]
    assert page.days() == {f"{5 + n} Jan 2024": state for n, state in enumerate(states)}
    trends = {"AUC", "Log loss", "Predicted against actual rate", "Volume", "Drift"}
    assert set(page.charts) == trends | CURVES | {"AUC by day", "Before", "After"}
    assert "ada rolled back from 2024-01-09" in page.text
    assert "No new model (held)" in page.text
    assert opened == {january(7), january(10)}, "A year of run records is too slow to open."


def test_a_run_that_failed_shows_its_account_and_the_broken_expectation(tmp_path, rows):
    rows["amount"] = rows.amount.astype(str).where(rows.payment % 3 > 0, "lots")
    pipeline = write_pipeline(tmp_path, "pay", rows)
    with pytest.raises(DataError):
        night(pipeline, DAY)
    text = report(pipeline).text
    assert "There are no scores for 5 Jan 2024" in text
    assert "Accepted 200 Filtered 0 Quarantined 100 Read 300" in text
    assert re.search("Failed expectations error .*lots", text)


def test_names_and_values_stay_text_and_nothing_is_loaded(tmp_path, rows):
    number, category, yes = (f"{word}{HOSTILE}" for word in ("n", "c", "y"))
    rows = rows.assign(
        payment=HOSTILE + rows.payment.astype(str),
        fraud=rows.fraud.replace("yes", yes),
        channel=HOSTILE + rows.channel,
        amount=rows.amount.where(rows.date != str(DAY), rows.amount * 100),
    ).rename(columns={"amount": number, "channel": category})
    features = {number: "number", category: "category"}
    pipeline = write_pipeline(tmp_path, "pay", rows, positive=yes, features=features)
    night(pipeline, DAY)

    found = run_page(pipeline, id=f"{HOSTILE}1200")
    assert f"Probability of {yes}" in found.text
    for page in (report(pipeline), found, run_page(pipeline, id=HOSTILE, column=HOSTILE)):
        tags = [tag for tag, _ in page.elements]
        assert number in page.text
        assert ("img" in tags, tags.count("script")) == (False, 1)
        assert not {"src", "onerror", "style"} & {name for _, one in page.elements for name in one}
    assert not any("href" in attributes for _, attributes in report(pipeline).elements)


def test_several_classes_have_a_matrix_and_no_curves(tmp_path, rows):
    noisy = np.log(rows.amount) + np.random.default_rng(0).normal(0, 0.3, len(rows))
    rows["fraud"] = np.array(["low", "mid", "top"])[np.digitize(noisy, [2.5, 3.5])]
    pipeline = write_pipeline(tmp_path, "pay", rows, positive=None)
    night(pipeline, january(4))
    night(pipeline, DAY)
    page = report(pipeline)
    assert "prediction along the top. low mid top" in page.text
    assert {"AUC", "Log loss", "Before"} <= set(page.charts)
    assert not {"ROC", "Predicted against actual rate"} & set(page.charts)
    assert re.search("Probability of (low|mid|top)", run_page(pipeline, id="1200").text)


def test_a_text_snapshot_without_ids_explains_a_row_by_its_words(tmp_path, rows):
    rows["note"] = np.where(rows.fraud == "yes", "urgent prize", "lunch today") + " " + rows.channel
    keys = {"id": None, "time": None, "features": {"note": "text"}}
    pipeline = write_pipeline(tmp_path, "pay", rows, **keys)
    night(pipeline, DAY)
    assert set(report(pipeline).charts) >= CURVES
    assert re.search("Before any evidence .*(urgent|lunch)", run_page(pipeline, id="1").text)
    assert "No row with the id '0x'" in run_page(pipeline, id="0x").text


def test_a_wide_model_stays_readable_and_its_waterfall_ends_at_the_score(tmp_path, rows):
    random = np.random.default_rng(0)
    extra = {f"x{n}": random.normal(size=len(rows)) + (rows.fraud == "yes") / 2 for n in range(30)}
    features = dict.fromkeys(["amount", *extra], "number")
    pipeline = write_pipeline(tmp_path, "pay", rows.assign(**extra), features=features)
    night(pipeline, DAY)

    fall = look_up(pipeline, Store.open(pipeline), "1200", DAY)
    assert len(fall.steps) == NAMED_STEPS + 1
    assert fall.steps[0].start == fall.prior
    assert fall.steps[-1].end == pytest.approx(fall.score["log_odds"])
    page = run_page(pipeline)
    assert page.text.count("Before no:") == 6
    assert all(f" {name} " in page.text for name in features)
    last = run_of(pipeline, DAY, None, Question()).choices[-1].column
    assert run_of(pipeline, DAY, None, Question(column=last)).plots[0][0].column == last
