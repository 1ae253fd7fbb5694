import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nbpipeline.core.text import margins
from nbpipeline.core.text.components import fit_components
from tests.core.text.corpus import (
    count,
    evenly_weighted,
    feature,
    messages,
    proposal,
    sample,
    strings,
)

TEXTS, CODES = messages(600, classes=3)
MARGINS = -2


def centred(evidence):
    return evidence - evidence.mean(axis=-1, keepdims=True)


@pytest.mark.parametrize("tokens", ["characters", "words"])
def test_held_out_evidence_is_that_of_a_fit_without_the_row(tokens):
    texts, column = [None, *TEXTS[1:-12], *[None] * 12], feature(tokens=tokens)
    # Rows 0 to 2 weigh the mean, so that leaving one out keeps the unit of the weights.
    weights = np.r_[np.ones(3), np.tile([0.5, 1.5], 298), 1.0]
    held_out = proposal(texts, CODES, column, weights).held_out
    trust = np.random.default_rng(0).uniform(0.5, 2, len(held_out))
    trust[MARGINS] = 0
    for row in range(3):
        others = texts[:row] + texts[row + 1 :], np.delete(CODES, row)
        term = proposal(*others, column, np.delete(weights, row)).term(trust)
        expected = centred(term.evidence(strings([texts[row]]))[0])
        np.testing.assert_allclose(trust @ held_out[:, row], expected, atol=1e-3)


@pytest.mark.parametrize("copies", [1, 3])
def test_no_component_sees_its_own_label(copies):
    texts, codes = messages(3000, signal=0)
    texts, codes = texts * copies, np.tile(codes, copies)
    held_out = proposal(texts, codes).held_out
    assert max(roc_auc_score(codes, component[:, 1]) for component in held_out) < 0.54


def test_copies_given_as_one_row_are_held_out_like_the_copies():
    copies = np.r_[3, 20, np.ones(len(TEXTS) - 2)]
    rows = np.repeat(np.arange(len(TEXTS)), copies.astype(int))
    texts, codes = [TEXTS[row] for row in rows], CODES[rows]
    merged = sample(TEXTS, CODES, copies)._replace(copies=copies)
    np.testing.assert_allclose(
        fit_components(count(texts, codes), merged).held_out[:MARGINS, rows],
        proposal(texts, codes).held_out[:MARGINS],
        atol=1e-12,
    )


@pytest.mark.parametrize("budget", [margins.TRAINING_BYTES, 15_000])
def test_token_weights_alone_rank_new_rows(budget, monkeypatch):
    monkeypatch.setattr(margins, "TRAINING_BYTES", budget)
    texts, codes = messages(1000, signal=0.5)
    fresh, truth = messages(500, signal=0.5, seed=1)
    proposed = proposal(texts, codes)
    term = proposed.term(np.eye(len(proposed.held_out))[MARGINS])
    assert roc_auc_score(codes, proposed.held_out[MARGINS, :, 1]) > 0.9
    assert roc_auc_score(truth, term.evidence(strings(fresh))[:, 1]) > 0.9


def test_row_order_and_the_unit_of_weights_change_nothing():
    term = evenly_weighted(proposal(TEXTS, CODES))
    assert evenly_weighted(proposal(TEXTS[::-1], CODES[::-1])).to_json() == term.to_json()
    heavy = evenly_weighted(proposal(TEXTS, CODES, weights=np.full(len(TEXTS), 1024.0)))
    assert heavy.to_json() == term.to_json()


def test_evidence_is_a_sum_over_the_stored_tokens():
    term = evenly_weighted(proposal(TEXTS, CODES))
    padded = f" {TEXTS[0]} zzz "
    present = {padded[at : at + n] for n in (1, 2, 3, 4) for at in range(len(padded) - n + 1)}
    table = dict(zip(term.tokens, np.array(term.weights).T, strict=True))
    total = sum(table.get(token, 0) for token in present) / len(present) ** 0.5
    np.testing.assert_allclose(term.evidence(strings([padded]))[0], total + term.written)


def test_missing_text_is_evidence_only_where_it_was_seen_to_be():
    texts, codes = messages(400)
    never = evenly_weighted(proposal(texts, codes))
    mostly_zero = [
        None if code == 0 and len(text) % 2 else text
        for text, code in zip(texts, codes, strict=True)
    ]
    telling = evenly_weighted(proposal(mostly_zero, codes))
    assert not never.evidence(strings([None])).any()
    assert telling.evidence(strings([None]))[0] @ [1, -1] > 2


@pytest.mark.parametrize(
    ("texts", "codes"),
    [
        ([], []),
        ([None, None], [0, 1]),
        (["a", "b"], [0, 1]),
        (["same"] * 4 + [None], [0] * 4 + [1]),
    ],
)
def test_next_to_no_text_gives_finite_evidence(texts, codes):
    proposed = proposal(texts, codes)
    assert np.isfinite(proposed.held_out).all()
    assert np.isfinite(evenly_weighted(proposed).evidence(strings(["same", None]))).all()
