import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

from nbpipeline.core.settings import ModelSettings
from nbpipeline.core.text.sample import FOLDS, TextSample
from nbpipeline.core.text.term import TextTerm
from nbpipeline.core.text.textbook import fit_textbook, held_out_textbook
from tests.core.text.corpus import count, feature, messages, sample, strings, textbook

TEXTS, CODES = messages(300, classes=3)
FRESH = [*messages(50, classes=3, seed=1)[0], "nothing known"]
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(TEXTS))


def probabilities(term):
    return softmax(term.evidence(strings(FRESH)), axis=1)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("likelihood", "counting", "vectorizer", "family"),
    [
        ("multinomial", "counts", CountVectorizer(), MultinomialNB),
        ("multinomial", "presence", CountVectorizer(binary=True), MultinomialNB),
        ("multinomial", "tfidf", TfidfVectorizer(), MultinomialNB),
        ("complement", "counts", CountVectorizer(), ComplementNB),
        ("complement", "tfidf", TfidfVectorizer(), ComplementNB),
        ("bernoulli", "auto", CountVectorizer(), BernoulliNB),
    ],
)
def test_matches_scikit_learn(likelihood, counting, vectorizer, family, weights):
    term = textbook(TEXTS, CODES, feature(likelihood, counting=counting), weights, smoothing=0.5)
    peer = family(alpha=0.5, fit_prior=False)
    peer.fit(vectorizer.fit_transform(TEXTS), CODES, sample_weight=weights)
    expected = peer.predict_proba(vectorizer.transform(FRESH))
    np.testing.assert_allclose(probabilities(term), expected, atol=1e-9)


def test_tfidf_uses_the_counts_of_rows_beyond_the_sample():
    texts, codes = messages(4000)
    column = feature(counting="tfidf")
    part = TextSample(strings(texts[:1000]), codes[:1000], np.full(1000, 4.0), np.ones(1000))
    estimated = fit_textbook(count(texts, codes, column), column, ModelSettings(), part)
    exact = probabilities(textbook(texts, codes, column))
    sample_alone = probabilities(textbook(texts[:1000], codes[:1000], column))
    assert abs(probabilities(estimated) - exact).mean() < abs(sample_alone - exact).mean() / 2


@pytest.mark.parametrize("likelihood", ["multinomial", "bernoulli"])
def test_scaling_a_class_is_weighting_its_rows(likelihood):
    column, factors = feature(likelihood), np.array([1.0, 4.0, 0.5])
    counts = count(TEXTS, CODES, column).mapped(np.diag(factors))
    scaled = fit_textbook(counts, column, ModelSettings(), sample(TEXTS, CODES))
    weighted = textbook(TEXTS, CODES, column, factors[CODES])
    np.testing.assert_allclose(probabilities(scaled), probabilities(weighted))


@pytest.mark.parametrize("column", [feature("bernoulli"), feature(counting="tfidf")])
def test_held_out_evidence_is_that_of_a_fit_on_the_other_folds(column):
    rows = sample(TEXTS, CODES)
    held = rows.keys() % FOLDS == 1
    term = textbook(rows.strings.filter(~held).to_pylist(), CODES[~held], column)
    evidence = held_out_textbook(count(TEXTS, CODES, column), column, ModelSettings(), rows)
    np.testing.assert_allclose(evidence[held], term.evidence(rows.strings.filter(held)))


def test_the_vocabulary_keeps_the_words_in_most_rows():
    term = textbook(["a b c", "a b", "a d d d d"], [0, 1, 0], feature(vocabulary=2))
    assert sorted(term.tokens) == ["a", "b"]


@pytest.mark.parametrize("likelihood", ["multinomial", "complement", "bernoulli"])
def test_zero_cells_and_missing_text_give_numbers(likelihood):
    term = textbook(["yes", "no"], [1, 0], feature(likelihood), smoothing=0)
    evidence = term.evidence(strings(["yes", "yes no", None, ""]))
    assert softmax(evidence, axis=1)[:, 1].tolist() == [1, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("counting", ["counts", "tfidf"])
@pytest.mark.parametrize("likelihood", ["multinomial", "complement"])
def test_a_column_without_words_gives_no_evidence(likelihood, counting):
    term = textbook([None, "?"], [0, 1], feature(likelihood, counting=counting))
    assert not term.evidence(strings(["anything", None])).any()


def test_a_term_survives_json():
    term = textbook(TEXTS, CODES, feature(counting="tfidf"))
    restored = TextTerm.model_validate_json(term.model_dump_json())
    np.testing.assert_array_equal(probabilities(restored), probabilities(term))
    assert restored.to_json() == term.to_json()
