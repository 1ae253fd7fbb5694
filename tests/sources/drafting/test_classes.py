"""Which labels are classes, and which class the scores are about."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nbpipeline.errors import ConfigError, DataError
from nbpipeline.sources.drafting.completion import complete
from tests.pipelines import Project, command, payments
from tests.sources.tables import drafted, pipeline_of, table


def labelled(folder, counts):
    labels = [label for label, rows in counts.items() for _ in range(rows)]
    return table(folder, x=[1.5] * len(labels), y=labels)


@pytest.mark.parametrize(
    ("labels", "given", "classes", "positive"),
    [
        (["yes"] * 9 + ["no"], None, ("no", "yes"), "yes"),
        (["1", "1.0", "0"], None, ("0", "1"), "1"),
        (["spam", "spam", "ham"], None, ("ham", "spam"), "spam"),
        (["stay"] * 3 + ["go"], None, ("go", "stay"), "go"),
        (["True.", "False."], True, ("False.", "True."), "True."),
        (["Yes"] * 50 + ["YES", "No", "No", "1", "yse"], None, ("No", "Yes"), "Yes"),
        (["ok", "ok"], "fraud", ("fraud", "ok"), "fraud"),
        (list("abc") * 10, None, ("a", "b", "c"), None),
    ],
)
def test_classes_and_the_positive_one(tmp_path, labels, given, classes, positive):
    file = table(tmp_path, x=[1.5] * len(labels), y=labels)
    pipeline = complete(pipeline_of(file, positive=given))
    assert (pipeline.classes, pipeline.positive) == (classes, positive)


@pytest.mark.parametrize(
    ("labels", "keys", "error", "message"),
    [
        (["a", "a"], {}, DataError, "only the value 'a'"),
        (["", ""], {}, DataError, "has no values"),
        (range(501), {}, DataError, "over 500 different values"),
        (["churned", "stayed"], {"positive": "churn"}, ConfigError, "Did you mean 'churned'"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(tmp_path, labels, keys, error, message):
    with pytest.raises(error, match=message):
        complete(pipeline_of(table(tmp_path, x=[1.5] * len(labels), y=labels), **keys))


@pytest.mark.parametrize(
    "pair",
    [
        "是/否", "流失/未流失", "已流失/未流失", "Ja/Nein", "J/N", "1/-1", "+1/-1", "-1/0",
        "Oui/Non",
        "Sí/No", "Sim/Não", "Да/Нет", "はい/いいえ", "WAHR/FALSCH", "Canceled/Not_Canceled",
        "renewed/did not renew", "smoker/non-smoker", "违约/未违约", "pos/neg", "有/无",
    ],
)  # fmt: skip
@pytest.mark.parametrize("rows", [5, 80])
def test_the_positive_class_is_the_one_that_says_yes(tmp_path, pair, rows):
    yes, no = pair.split("/")
    file = labelled(tmp_path, {yes: rows, no: 20})
    assert complete(pipeline_of(file)).positive == drafted(file, "y", tmp_path).positive == yes


@pytest.mark.parametrize("pair", ["M/F", "E/N", "odd/normal", "south/north"])
def test_a_name_that_only_resembles_no_leaves_the_rarer_positive(tmp_path, pair):
    common, rare = pair.split("/")
    assert complete(pipeline_of(labelled(tmp_path, {common: 30, rare: 9}))).positive == rare


@pytest.mark.parametrize(
    ("counts", "classes", "positive"),
    [
        ({"no": 2100, "yes": 895, "unknown": 5}, "no yes", "yes"),
        ({"no": 2100, "yes": 880, "maybe": 12, "yse": 8}, "no yes", "yes"),
        ({"stay": 2100, "go": 880, "moved": 20}, "go stay", "go"),
        ({"no": 2960, "maybe": 28, "yes": 12}, "no yes", "yes"),
        ({"stay": 2960, "pending": 28, "go": 12}, "go stay", "go"),
        ({"0": 2100, "1": 890, "-1": 10}, "0 1", "1"),
        ({"no": 60, "yes": 20, "NA": 20}, "no yes", "yes"),
        ({"no": 60, "yes": 20, "maybe": 20}, "maybe no yes", "yes"),
        ({"a": 290, "b": 680, "c": 30}, "a b c", None),
        ({"0": 290, "1": 680, "2": 30}, "0 1 2", None),
        ({"-1": 30, "0": 40, "1": 30}, "-1 0 1", None),
        ({"EU": 30, "APAC": 40, "NA": 30, "LATAM": 20}, "APAC EU LATAM NA", None),
    ],
)
def test_stray_labels_are_not_classes(tmp_path, counts, classes, positive):
    file = labelled(tmp_path, counts)
    for pipeline in (complete(pipeline_of(file)), complete(drafted(file, "y", tmp_path))):
        assert (pipeline.classes, pipeline.positive) == (tuple(classes.split()), positive)


@pytest.mark.parametrize(
    "counts",
    [
        {"no": 200, "yes": 95, "unknown": 5},
        {"no": 200, "yes": 20, "pending": 400},
        {"no": 2000, "yes": 900, "refused": 100},
        {"stay": 200, "go": 60, "NA": 40},
        {"stay": 2960, "xx": 22, "go": 18},
    ],
)
def test_a_label_that_may_be_a_class_or_a_stray_is_asked_about(tmp_path, counts):
    file, (*_, doubtful) = labelled(tmp_path, counts), counts
    with pytest.raises(DataError, match=f"'{doubtful}' in {counts[doubtful]} rows"):
        complete(pipeline_of(file))
    assert len(drafted(file, "y", tmp_path, missing=[doubtful]).classes) == 2
    out, classes = tmp_path / "all.yaml", [f"--class={label}" for label in counts]
    assert command("init", file, "--target", "y", "-o", out, *classes).code == 0


def test_five_unknown_labels_leave_the_probability_that_of_yes(tmp_path):
    frame = payments(days=1, rows=3000)
    frame.loc[:4, "fraud"] = "unknown"
    project = Project.snapshot(tmp_path, frame, positive=None)
    ran = project.command("run", "--day", "2026-03-01")
    assert ran.code == 0
    assert "5 quarantined" in ran.text
    scores = project.scores(1).merge(frame, on="payment")
    assert roc_auc_score(scores["fraud"] == "yes", scores["probability"]) > 0.8
    assert np.isin(scores["prediction"], ["no", "yes"]).all()
