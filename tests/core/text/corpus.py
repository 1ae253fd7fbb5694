"""Made-up messages, and short ways to count and fit them."""

import numpy as np
import pyarrow as pa

from nbpipeline.core.settings import Feature, ModelSettings
from nbpipeline.core.text.components import fit_components
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.plan import counting_plan
from nbpipeline.core.text.sample import TextSample
from nbpipeline.core.text.textbook import fit_textbook


def messages(rows, classes=2, seed=0, signal=0.3):
    """Words from a long-tailed lexicon. A share `signal` of them depends on the class."""
    lexicon = np.random.default_rng(99).choice(list("abcdefghijklmnop"), (600, 7))
    lexicon = ["".join(letters[: 2 + rank % 6]) for rank, letters in enumerate(lexicon)]
    random = np.random.default_rng(seed)
    codes = random.integers(classes, size=rows)
    texts = []
    for code in codes:
        ranks = random.zipf(1.3, random.integers(3, 15))
        ranks += 37 * code * (random.random(len(ranks)) < signal)
        texts.append(" ".join(lexicon[rank % len(lexicon)] for rank in ranks))
    return texts, codes


def strings(texts):
    return pa.array(texts, pa.string())


def feature(likelihood="auto", **text):
    return Feature(type="text", likelihood=likelihood, text=text)


def count(texts, codes, column=None, method="default", weights=None):
    classes = tuple(f"class {code}" for code in range(max(max(codes, default=0) + 1, 2)))
    plan = counting_plan(column or feature(), method)
    return TextCounts.of(strings(texts), np.asarray(codes, int), classes, weights, plan)


def sample(texts, codes, weights=None):
    weights = np.ones(len(texts)) if weights is None else weights
    return TextSample(strings(texts), np.asarray(codes, int), weights, weights)


def textbook(texts, codes, column, weights=None, **settings):
    counts = count(texts, codes, column, "textbook", weights)
    model = ModelSettings(method="textbook", **settings)
    return fit_textbook(counts, column, model, sample(texts, codes, weights))


def proposal(texts, codes, column=None, weights=None):
    return fit_components(
        count(texts, codes, column, weights=weights), sample(texts, codes, weights)
    )


def evenly_weighted(proposed):
    return proposed.term(np.ones(len(proposed.held_out)))
