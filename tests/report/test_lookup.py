import re

import numpy as np
import pytest

from nbpipeline.errors import DataError
from nbpipeline.report import wording
from nbpipeline.report.lookup import look_up, marked
from tests.pipelines import Project, day, payments
from tests.report.nights import day_page


def story(project, id, number=4):
    return look_up(project.pipeline, project.store, id, day(number))


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({}, "the rate in the training rows"),
        ({"balance": {"method": "none"}}, "the likeliest class"),
        ({"balance": {"share": 0.4}}, "as they were balanced"),
        ({"decision": {"threshold": 0.7}}, "decision.threshold"),
        ({"decision": {"costs": {"false_positive": 1, "false_negative": 9}}}, "A miss costs 9"),
        ({"decision": {"top_k": 40}}, "The 40 open rows"),
    ],
)
def test_the_stated_cut_off_is_the_one_that_made_the_predictions(tmp_path, keys, why):
    project = Project(tmp_path, **keys)
    project.run(4)
    scores = project.scores(4)
    row = project.frame.set_index("payment").loc[id := scores.payment[0]]
    cut_off = story(project, id).cut_off.probability
    assert (scores.probability >= cut_off).tolist() == (scores.prediction == "yes").tolist()
    text = day_page(project.pipeline, day(4), id=id).text
    assert f"Cut-off {wording.percent(cut_off)} This row is" in text
    assert why in text
    assert f"values amount {row.amount:g} age {row.age:g} channel {row.channel}" in text
    assert re.search(rf"This row {scores.probability[0]:.1%}", text)


def test_with_three_classes_the_steps_lead_from_the_base_rate_to_the_score(tmp_path):
    frame = payments()
    frame.loc[(frame.fraud == "no") & (frame.age > 52), "fraud"] = "review"
    frame["fraud"] = frame.fraud.replace({"yes": "block", "no": "allow"})
    project = Project(tmp_path, frame, positive=None)
    project.run(4)
    for score in project.scores(4).drop_duplicates("prediction").itertuples():
        told = story(project, score.payment)
        rate = (frame.fraud[:1500] == score.prediction).mean()
        assert (told.label, told.settings[0].start) == (score.prediction, told.prior)
        assert wording.probability(told.prior) == pytest.approx(rate, abs=0.02)
        assert told.steps[-1].end == pytest.approx(score.log_odds)


def test_a_message_is_shown_with_its_words_marked(tmp_path):
    frame = payments(days=1, rows=600)
    frame["note"] = (
        np.where(frame.fraud == "yes", "URGENT prize, ", "Lunch today, ") + frame.channel
    )
    project = Project.snapshot(tmp_path, frame, id=None, features={"note": "text"})
    project.run(4)
    at = int((frame.fraud == "yes").argmax())
    told = story(project, str(at + 1))
    assert "".join(text for text, _ in told.texts["note"]) == frame.note[at]
    assert {"URGENT", "prize"} <= {text for text, effect in told.texts["note"] if effect > 0}
    assert told.steps[-1].end == pytest.approx(told.row.score["log_odds"])
    page = day_page(project.pipeline, day(4), id=str(at + 1))
    assert "everything else" not in page.text
    assert re.search('For yes .*"prize".* Against yes .*"lunch"', page.text)


def test_words_are_marked_whole_in_any_case_and_script():
    words = [('"win"', 2), ('"中奖"', 3), ("a number", 1), ('"c++"', -1), ('"window"', 0.01)]
    found = marked("WIN a window, 恭喜中奖了 in c++: 0800", words)
    assert [passage for passage in found if passage.effect] == [
        ("WIN", 2),
        ("中奖", 3),
        ("c++", -1),
        ("0800", 1),
    ]
    assert marked("?!", []) == [("?!", 0)]


def test_an_id_has_its_scores_over_time(tmp_path):
    frame = payments().assign(payment=[f"p{number % 500}" for number in range(4000)])
    project = Project(tmp_path, frame)
    for number in (4, 5, 6):
        project.run(number)
    published = [project.scores(n).set_index("payment").probability["p7"] for n in (4, 5, 6)]
    assert [y for _, y in story(project, "p7", 5).over_time.series[-1].points] == published


def test_an_id_in_another_case_is_found_and_a_quarantined_one_says_why(tmp_path):
    frame = payments().astype({"amount": str})
    frame.loc[1501, "amount"] = "lots"
    frame.loc[[1502, 1503], "payment"] = "Twin", "TWIN"
    project = Project(tmp_path, frame)
    project.run(4)
    assert story(project, " P001500 ").row.id == "p001500"
    assert story(project, "TWIN").row.id == "TWIN"
    for id, words in {
        "twin": "'Twin', 'TWIN'",
        "P001501": "was quarantined .*amount",
        "nobody": "No row with the id 'nobody'",
    }.items():
        with pytest.raises(DataError, match=words):
            story(project, id)
