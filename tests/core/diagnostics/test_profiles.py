import numpy as np
import pandas as pd
import pytest

from nbpipeline import NaiveBayes
from nbpipeline.core.diagnostics import profiles
from tests.core.tables import mixed


@pytest.mark.parametrize("method", ["default", "textbook"])
def test_each_bin_has_its_rows_their_rate_and_their_contribution(method):
    frame, y = mixed(3000)
    model = NaiveBayes(method).fit(frame, y)
    effects, explained = model.effects(), model.explain(frame)
    assert effects.groupby("term").rows.sum().to_numpy() == pytest.approx(len(frame))
    for row in effects[effects.term.isin(["amount", "age", "plan"])].itertuples():
        column = frame[row.term]
        if row.value == profiles.MISSING:
            inside = column.isna()
        else:
            inside = (
                column == row.value if row.term == "plan" else column.between(row.low, row.high)
            )
        assert (row.rows, row.actual_rate) == pytest.approx((inside.sum(), y[inside].mean()))
        assert row.effect == pytest.approx(explained[row.term][inside].mean())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_probability_is_that_of_a_row_with_no_other_evidence(classes):
    frame, y = mixed(2000, classes=classes)
    model = NaiveBayes().fit(frame[["plan"]], y)
    effects = model.effects().query("value != '(missing)'")
    expected = model.predict_proba(pd.DataFrame({"plan": effects.value}))
    chosen = expected[np.arange(len(effects)), effects["class"].astype(int)]
    assert effects.probability.to_numpy() == pytest.approx(chosen)
    assert effects["class"].nunique() == (1 if classes == 2 else 3)


def test_a_joint_term_has_a_cell_for_each_combination():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(["a", "b"], (2000, 2)), columns=["left", "right"])
    y = (frame.left == frame.right) ^ (random.random(2000) < 0.1)
    effects = NaiveBayes(joint=[["left", "right"]]).fit(frame, y).effects()
    signs = np.sign(effects.set_index("value").effect).to_dict()
    assert signs == {"a & a": 1, "b & b": 1, "a & b": -1, "b & a": -1}


def test_words_are_listed_for_and_against_but_not_the_rare_ones():
    random = np.random.default_rng(0)
    spam = random.random(600) < 0.4
    fillers = random.choice(["today", "please", "again"], 600)
    texts = pd.Series(np.where(spam, "prize ", "lunch ")) + fillers
    texts[0] += " zebediah"
    model = NaiveBayes(features={"message": "text"}).fit(texts.to_frame("message"), spam)
    words = model.effects().set_index("value")
    assert (words.effect.idxmax(), words.effect.idxmin()) == ('"prize"', '"lunch"')
    assert words.loc['"prize"', ["rows", "actual_rate"]].tolist() == [spam.sum(), 1]
    assert '"zebediah"' not in words.index


def test_a_large_table_keeps_its_totals_and_its_steep_tail_in_few_bins():
    random = np.random.default_rng(0)
    amount = random.lognormal(3, 1, 100_000)
    fraud = (amount > np.quantile(amount, 0.98)) | (random.random(len(amount)) < 0.01)
    model = NaiveBayes().fit(pd.DataFrame({"amount": amount}), fraud)
    found = profiles.profile(model.model_, model.summary_, profiles.READABLE)
    cells = pd.DataFrame(found.records())
    assert len(cells) <= 24
    assert cells.rows.sum() == pytest.approx(len(amount))
    assert (cells.rows * cells.actual_rate).sum() == pytest.approx(fraud.sum())
    assert cells.probability.iloc[-1] > 0.8
    assert profiles.ModelProfile.from_json(found.to_json()) == found
