"""The textbook's three likelihoods for text: multinomial, complement and Bernoulli."""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.likelihoods import (
    bernoulli_log_probabilities,
    complement_weights,
    log_probabilities,
)
from nbpipeline.core.settings import Feature, ModelSettings
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.letters import batches
from nbpipeline.core.text.plan import text_family
from nbpipeline.core.text.sample import FOLDS, TextSample
from nbpipeline.core.text.term import TextTerm


def fit_textbook(
    counts: TextCounts, feature: Feature, settings: ModelSettings, sample: TextSample
) -> TextTerm:
    """The multinomial, complement or Bernoulli likelihood, with Laplace smoothing unless given."""
    counts = counts.commonest(counts.plan.vocabulary)
    family = text_family(feature, settings.method)
    smoothing = 1.0 if settings.smoothing is None else settings.smoothing
    amounts, idf = counts.amounts, None
    if counts.plan.counting == "tfidf":
        idf = 1 + np.log((1 + counts.totals.documents) / (1 + counts.documents))
        amounts = amounts * _tfidf_per_occurrence(counts, idf, sample)
    written = np.zeros(len(counts.classes))
    if family == "bernoulli":
        totals = np.array(counts.totals.written)
        present, absent = bernoulli_log_probabilities(amounts.T, totals, smoothing)
        weights, written = present - absent, absent.sum(axis=1)
    elif family == "complement":
        weights = complement_weights(amounts.T, smoothing)
    else:
        weights = log_probabilities(amounts.T, smoothing)
    return TextTerm(
        likelihood=family,
        plan=counts.plan,
        written=tuple(written.tolist()),
        tokens=counts.tokens.to_pylist(),
        weights=weights,
        idf=None if idf is None else idf.tolist(),
    )


def held_out_textbook(
    counts: TextCounts, feature: Feature, settings: ModelSettings, sample: TextSample
) -> Floats:
    """(rows, classes): each sample row's textbook evidence from a fit without its fold."""
    evidence = np.zeros((len(sample.codes), len(counts.classes)))
    folds = sample.folds()
    for fold in range(FOLDS):
        held, others = (
            sample.take(np.flatnonzero(rows)) for rows in (folds == fold, folds != fold)
        )
        part = TextCounts.of(held.strings, held.codes, counts.classes, held.counted, counts.plan)
        term = fit_textbook(counts.without(part), feature, settings, others)
        evidence[folds == fold] = term.evidence(held.strings)
    return evidence


def _tfidf_per_occurrence(counts: TextCounts, idf: Floats, sample: TextSample) -> Floats:
    """(tokens, classes): what one occurrence is worth once its row is scaled to length one.

    A row's length depends on the whole window's idf, so it cannot be counted day by day. It is
    measured on the sample, which is exact when that holds every row. A token that the sample lacks
    takes its class's mean.
    """
    vocabulary, padded = HashIndex(counts.keys), np.append(idf, 0.0)
    shares = np.eye(len(counts.classes))[sample.codes] * sample.weights[:, None]

    scaled, plain = np.zeros((2, *counts.amounts.shape))
    for rows in batches(sample.strings):
        bags = Bags.of(sample.strings[rows], counts.plan)
        scaled += (bags.matrix(vocabulary, counts.plan, padded).T @ shares[rows])[:-1]
        plain += (bags.matrix(vocabulary, counts.plan).T @ shares[rows])[:-1]
    unscaled = idf @ plain
    usual = np.divide(scaled.sum(axis=0), unscaled, out=np.ones_like(unscaled), where=unscaled > 0)
    worth: Floats = np.divide(scaled, plain, out=np.outer(idf, usual), where=plain > 0)
    return worth
