import numpy as np
import pytest

from nbpipeline.core.text import letters
from tests.core.text.corpus import evenly_weighted, feature, messages, proposal, strings, textbook

SPAM = ["free prize 123", "claim a prize", "free prize now", "代开发票", "正规发票", "x" * 50] * 3
HAM = ["lunch now", "a late lunch", "see you at lunch", "明天开会", "明天吃饭", "see you now"] * 3
CODES = [1] * len(SPAM) + [0] * len(HAM)
FOR_SPAM, FOR_HAM = [-1, 1], [1, -1]


@pytest.fixture(scope="module", params=["default", "counts", "tfidf"])
def term(request):
    if request.param == "default":
        return evenly_weighted(proposal(SPAM + HAM, CODES))
    return textbook(SPAM + HAM, CODES, feature(counting=request.param))


@pytest.mark.parametrize(
    ("text", "direction", "phrase"),
    [
        ("Lunch: a PRIZE! A prize!", FOR_SPAM, 'has "prize"'),
        ("prize lunch", FOR_HAM, 'has "lunch"'),
        ("明天有發票", FOR_SPAM, 'has "發票"'),
        ("lunch 5550100", FOR_SPAM, "has a number"),
        ("x" * 50, FOR_SPAM, f'has "{"x" * 30}…"'),
        ("lunch", FOR_SPAM, "has no telling words"),
        (None, FOR_SPAM, "is missing"),
    ],
)
def test_reasons_name_whole_words_as_written(term, text, direction, phrase):
    assert term.phrases(strings([text]), direction).to_pylist() == [phrase]


def test_the_three_strongest_words_are_named_in_order(term):
    text = "claim 7 free prize 发票"
    strongest = [word for word, _ in term.words(text, FOR_SPAM)[:3]]
    assert term.phrases(strings([text]), FOR_SPAM)[0].as_py() == f"has {', '.join(strongest)}"


def test_words_account_for_all_the_evidence_of_a_textbook_model():
    term = textbook(SPAM + HAM, CODES, feature())
    pulls = dict(term.words("prize, prize and lunch", FOR_SPAM))
    ratios = dict(zip(term.tokens, FOR_SPAM @ np.array(term.weights), strict=True))
    expected = {'"prize"': 2 * ratios["prize"], '"and"': 0, '"lunch"': ratios["lunch"]}
    assert pulls == pytest.approx({**expected, "(everything else)": 0})


def test_a_row_has_the_same_evidence_and_reasons_in_any_batch(monkeypatch):
    texts, codes = messages(200, classes=3)
    term = evenly_weighted(proposal(texts, codes))
    directions = np.eye(3)[codes] - 1 / 3
    evidence = np.concatenate([term.evidence(strings([text])) for text in texts])
    phrases = [
        term.phrases(strings([text]), direction)[0].as_py()
        for text, direction in zip(texts, directions, strict=True)
    ]
    monkeypatch.setattr(letters, "BATCH_BYTES", 500)
    np.testing.assert_array_equal(term.evidence(strings(texts)), evidence)
    assert term.phrases(strings(texts), directions).to_pylist() == phrases


def test_no_rows_give_no_evidence_and_no_reasons(term):
    assert term.evidence(strings([])).shape == (0, 2)
    assert term.phrases(strings([]), FOR_SPAM).to_pylist() == []
