import re

import numpy as np
import pytest

from nbpipeline.errors import DataError
from nbpipeline.lifecycle import promotion
from nbpipeline.report import wording
from nbpipeline.report.lookup import NAMED_STEPS, look_up
from nbpipeline.report.run import Question, run_of
from nbpipeline.store import Store, history, ledger, models
from tests.airflow.harness import payments, write_pipeline
from tests.pipelines import Project, day
from tests.report.nights import HOSTILE, day_page, document, january, morning_after, night

DAY = january(5)
CURVES = {"ROC", "Precision and recall", "Lift", "Calibration"}


@pytest.fixture
def rows():
    return payments("2024-01-01", "2024-01-12")


def report(pipeline, day=DAY):
    return document(pipeline, day)


def run_page(pipeline, **question):
    return day_page(pipeline, DAY, **question)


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
    states = ["backfilled", "live", "failed", "missing", "alert", "live"]
    assert page.days() == {f"{5 + n} Jan 2024": state for n, state in enumerate(states)}
    trends = {"AUC", "Log loss", "Predicted against actual rate", "Volume", "Drift"}
    assert set(page.charts) >= trends | CURVES | {"AUC by day", "amount", "Before", "After"}
    assert "Mo Tu We Th Fr Sa Su" in page.text
    assert "ada rolled back from 2024-01-09" in page.text
    assert "No new model (held)" in page.text
    # The failed day, the live model's own, and the newest.
    assert opened == {january(6), january(7), january(10)}, (
        "A year of run records is too slow to open."
    )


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


def test_each_of_several_classes_has_its_own_curve_figure_and_terms(tmp_path, rows):
    names = [f"A customer who has asked about the tariff that is called {n}" for n in "ABC"]
    noisy = np.log(rows.amount) + np.random.default_rng(1).normal(0, 0.3, len(rows))
    rows["fraud"] = np.array(names)[np.digitize(noisy, [2.5, 3.5])]
    pipeline = write_pipeline(tmp_path, "pay", rows, positive=None)
    night(pipeline, january(4))
    night(pipeline, DAY)
    page, model = report(pipeline), run_of(pipeline, DAY, None, Question()).model
    assert f"prediction along the top. {' '.join(names)}" in page.text
    assert CURVES | {"AUC", "Log loss", "Before"} <= set(page.charts)
    assert "Predicted against actual rate" not in page.charts
    curves = model.version.quality.class_curves
    assert np.mean([one.auc for one in curves]) == pytest.approx(model.version.quality.auc)
    assert min(curves, key=lambda one: one.auc).label == names[1]
    for one in curves:
        assert f"{one.label}: {one.auc:.3f}" in page.text
        assert f"probability of {one.label} for a row" in page.text
        assert f"probability of {one.label} for a row" in run_page(pipeline, label=one.label).text


def test_a_wide_model_stays_readable_and_any_column_can_be_picked(tmp_path, rows):
    random = np.random.default_rng(0)
    extra = {f"x{n}": random.normal(size=len(rows)) + (rows.fraud == "yes") / 2 for n in range(30)}
    extra["flag"] = random.integers(0, 2, len(rows))
    features = dict.fromkeys(["amount", *extra], "number")
    pipeline = write_pipeline(tmp_path, "pay", rows.assign(**extra), features=features)
    night(pipeline, DAY)

    assert len(look_up(pipeline, Store.open(pipeline), "1200", DAY).steps) == NAMED_STEPS + 1
    page = run_page(pipeline)
    assert page.text.count("Before no:") == 4
    assert all(f" {name} " in page.text for name in features)
    undrawn = next(name for name in reversed(list(extra)[:-1]) if name not in page.charts)
    picked = run_page(pipeline, column=undrawn)
    assert (undrawn in picked.charts, picked.text.count("Before no:")) == (True, 5)
    assert "There is no probability plot" in run_page(pipeline, column="flag").text


@pytest.mark.parametrize(
    ("likelihood", "said"), [("gaussian", "used"), ("empirical", "tried, not used")]
)
def test_a_transform_that_was_only_tried_is_told_from_one_in_use(tmp_path, rows, likelihood, said):
    features = {"amount": {"likelihood": likelihood, "transform": "log"}}
    pipeline = write_pipeline(tmp_path, "pay", rows, features=features)
    night(pipeline, DAY)
    assert re.search(rf"amount log(, λ = \S+)?: {said}", run_page(pipeline).text)


def test_the_model_that_scored_comes_before_a_candidate_that_was_refused(tmp_path, rows):
    live = night(write_pipeline(tmp_path, "pay", rows), january(4)).scored.model
    pipeline = write_pipeline(tmp_path, "pay", rows, features={"channel": "category"})
    candidate = night(pipeline, DAY).fitted.candidate
    page = run_page(pipeline)
    assert re.search(f"The model that scored {live} .* This run's candidate {candidate}", page.text)
    assert "amount" in page.charts
    assert f"It describes the live model, {live}" in report(pipeline).text


def test_the_document_has_each_chapter_with_its_figures(tmp_path, rows):
    rows["fraud"] = rows.fraud.where(rows.payment % 100 > 0)
    keys = {
        "filter": "amount > 1",
        "segments": ["channel"],
        "decision": {"costs": {"false_positive": 20, "false_negative": "amount"}},
    }
    pipeline = write_pipeline(tmp_path, "pay", rows, **keys)
    for number in (4, 5):
        night(pipeline, january(number))
    store, text = Store.open(pipeline), report(pipeline).text
    quality = models.version(store, ledger.live(store)).quality
    saved = history.qualities(store)[-1].savings.saved
    for words in (
        "fail the filter amount > 1",
        "12 accepted rows had no label",
        f"Gini {2 * quality.auc - 1:.3f}",
        f"KS {quality.curves.ks:.3f}",
        "A miss costs amount and a false alarm costs 20",
        f"Saved, measured {saved:,.0f} on 4 Jan 2024",
        "Segments By channel",
        "Limits",
        "Put live By the gate",
    ):
        assert words in text
    assert re.search("Saved, estimated .* By channel", run_page(pipeline).text)


def test_a_scorecard_is_listed_and_a_row_has_its_points(tmp_path):
    project = Project(tmp_path, model={"method": "scorecard"})
    version = project.run(4).scored.model
    score, card = project.scores(4).iloc[0], models.load(project.store, version).scorecard
    text = document(project.pipeline, day(4)).text
    assert all(f"{one.label} {wording.count(one.points)} " in text for one in card.bins)
    assert f"Points {score.points}" in day_page(project.pipeline, day(4), id=score.payment).text


def test_a_history_column_is_defined_and_has_its_label(tmp_path):
    columns = {"usual_2d": {"value": "avg(amount)", "by": "channel", "last": "2d"}}
    features = {"amount": "number", "usual_2d": "number"}
    project = Project(tmp_path, history=columns, features=features)
    project.run(6)
    text = document(project.pipeline, day(6)).text
    assert re.search(r"usual in the last 2 days number .*avg\(amount\) , by: channel", text)


@pytest.mark.parametrize("name", ["report.pdf", "report.docx", "report.csv"])
def test_html_is_not_written_under_another_formats_name(tmp_path, name):
    refused = Project(tmp_path).command("report", "-o", tmp_path / name)
    assert (refused.code != 0, "report.html" in refused.text) == (True, True)
    assert not (tmp_path / name).exists()
