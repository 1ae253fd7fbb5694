"""Text through the public estimator: the worked spam example, and the default model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from nbpipeline import NaiveBayes
from tests.core.text.corpus import messages

SPAM = [
    "可 代開 各 行業 發票 1001",
    "可 開 發票 請聯系 20002",
    "有 發票 薇 303",
    "有 開票 微 4004004",
    "正規 增值稅 發票 55",
]
NOT_SPAM = [
    "盡快 完成 工作",
    "明天 一起 約個飯",
    "完成 的 非常 棒",
    "項目 效果 很好",
    "賬單 請 查收",
]
LABELS = [1] * 5 + [0] * 5
SPACED, AS_SENT = "代開 增值稅 發票 4533224", "代開增值稅發票4533224"
EXAMPLE = Path(__file__).parents[3] / "data" / "spam.csv"


def frame(texts):
    return pd.DataFrame({"message": texts})


def fitted(texts, labels, feature="text", **settings):
    return NaiveBayes(features={"message": feature}, **settings).fit(frame(texts), labels)


def chance(model, texts):
    return model.predict_proba(frame(texts))[:, 1]


@pytest.mark.parametrize("message", [SPACED, AS_SENT, "代开增值税发票7"])
@pytest.mark.parametrize(
    ("likelihood", "text", "expected"),
    [
        ("bernoulli", {"min_length": 2}, 0.9984519466),
        ("bernoulli", {}, 0.9958312267),
        ("multinomial", {"min_length": 2}, 0.9895653080),
        ("multinomial", {"min_length": 2, "counting": "tfidf"}, 0.8028976612),
    ],
)
def test_worked_example(likelihood, text, expected, message):
    feature = {"likelihood": likelihood, "text": text}
    model = fitted(SPAM + NOT_SPAM, LABELS, feature, method="textbook")
    assert chance(model, [message])[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "method", ["default", "textbook", "multinomial", "complement", "bernoulli"]
)
def test_the_message_as_sent_is_called_spam(method):
    model = fitted(SPAM + NOT_SPAM, LABELS, method=method)
    assert model.predict(frame([AS_SENT, "明天盡快完成工作"])).tolist() == [1, 0]


@pytest.mark.parametrize("method", ["default", "textbook"])
def test_the_worked_example_needs_no_declared_features(method):
    model = NaiveBayes(method=method).fit(frame(SPAM + NOT_SPAM), LABELS)
    assert model.predict(frame([AS_SENT])).tolist() == [1]


def test_the_default_is_calibrated_where_the_textbook_counts_twice():
    def doubled(texts):
        return [f"{text} {text[::-1]}" for text in texts]

    (texts, codes), (fresh, truth) = messages(1500), messages(1500, seed=1)
    default, textbook = (
        chance(fitted(doubled(texts), codes, method=method), doubled(fresh))
        for method in ("default", "textbook")
    )
    assert log_loss(truth, default) < log_loss(truth, textbook)
    assert roc_auc_score(truth, default) > roc_auc_score(truth, textbook) - 0.01


@pytest.mark.parametrize("feature", ["text", {"text": {"counting": "counts"}}])
def test_text_that_says_nothing_scores_at_the_base_rate(feature):
    (texts, codes), (fresh, truth) = messages(2000, signal=0), messages(2000, signal=0, seed=1)
    assert log_loss(truth, chance(fitted(texts, codes, feature), fresh)) < 1.01 * np.log(2)


def test_repeated_messages_do_not_vouch_for_themselves():
    (texts, codes), (fresh, truth) = messages(700, signal=0), messages(2000, signal=0, seed=1)
    model = fitted(texts * 3, np.tile(codes, 3))
    assert log_loss(truth, chance(model, fresh)) < 1.05 * np.log(2)


def test_a_missing_message_scores_at_the_base_rate():
    example = pd.read_csv(EXAMPLE)
    model = fitted(example["message"], example["label"])
    assert chance(model, [None, " "]) == pytest.approx((example["label"] == "spam").mean())


def test_templates_are_learnt_by_heart():
    texts, codes = messages(40, signal=0)
    assert log_loss(codes, chance(fitted(texts * 50, np.tile(codes, 50)), texts)) < 0.1


@pytest.mark.parametrize("balance", ["oversample", "undersample"])
def test_resampling_keeps_probabilities_at_the_true_rate(balance):
    def rare(seed):
        texts, codes = messages(4000, seed=seed)
        kept = np.flatnonzero((codes == 0) | (np.arange(4000) < 500))
        return [texts[row] for row in kept], codes[kept]

    (texts, codes), (fresh, truth) = rare(0), rare(1)
    scores = chance(fitted(texts, codes, balance=balance), fresh)
    assert scores.mean() == pytest.approx(truth.mean(), rel=0.2)
    assert roc_auc_score(truth, scores) > 0.85


@pytest.mark.parametrize("method", ["default", "textbook"])
def test_partial_fit_gives_what_fit_gives(method):
    texts, codes = messages(600)
    model = NaiveBayes(features={"message": "text"}, method=method)
    for rows in (slice(400, 600), slice(0, 400)):
        model.partial_fit(frame(texts[rows]), codes[rows], classes=[0, 1])
    whole = fitted(texts, codes, method=method)
    np.testing.assert_allclose(chance(model, texts), chance(whole, texts), atol=1e-9)


def test_text_and_other_columns_add_up():
    def table(seed):
        texts, codes = messages(1500, seed=seed, signal=0.15)
        amounts = np.random.default_rng(seed + 10).normal(codes)
        return frame(texts).assign(amount=amounts), codes

    (train, codes), (fresh, truth) = table(0), table(1)

    def loss(columns):
        return log_loss(
            truth, NaiveBayes().fit(train[columns], codes).predict_proba(fresh[columns])
        )

    assert loss(["message", "amount"]) < 0.95 * min(loss(["message"]), loss(["amount"]))


def test_the_example_data_teaches_both_languages():
    example = pd.read_csv(EXAMPLE)
    model = NaiveBayes().fit(example[["message"]], example["label"])
    fresh = ["Claim your free prize now", AS_SENT, "See you at lunch tomorrow", "我下班就回来"]
    assert model.predict(frame(fresh)).tolist() == ["spam", "spam", "not spam", "not spam"]
