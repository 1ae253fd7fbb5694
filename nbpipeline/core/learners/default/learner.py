"""The default learner: weighted naive Bayes, with tables for what it misses.

    score[c] = prior[c] + sum over columns j of w[j] evidence_j(x[j])[c] + sum of interaction tables

1. Each column gives naive Bayes evidence, counted on all rows.
2. Columns whose gain could be luck are dropped.
3. The weights w maximise the conditional likelihood of the sample (Zaidi et al., 2013), with every
   row held out of its own evidence, as in stacking (Wolpert, 1992; Breiman, 1996).
4. Tables are added for what the scores still get wrong.
5. The held-out scores are calibrated.

Scores are handled as contrasts: one log odds for two classes, and one score a class otherwise.
"""

import numpy as np

from nbpipeline.core.learners import parametric
from nbpipeline.core.learners.default import rounds
from nbpipeline.core.learners.default.candidates import CandidateTerm, candidate_term
from nbpipeline.core.learners.default.corrections import Correction
from nbpipeline.core.learners.default.screening import admitted
from nbpipeline.core.learners.default.stacking import Stacker
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.learners.training import Training, shares
from nbpipeline.core.model import AnyTerm, Model
from nbpipeline.core.model.terms import TableTerm, WordsTerm
from nbpipeline.core.model.terms.base import per_class
from nbpipeline.core.numeric.arrays import Floats, ratio
from nbpipeline.core.numeric.parallel import one_blas_thread


def learn(training: Training) -> Model:
    with one_blas_thread():
        terms, intercept = _fit_terms(training)
    gap = intercept - np.log(shares(training.summary.totals))
    return training.model(*_absorb(terms, gap - gap.mean(), training))


def _fit_terms(training: Training) -> tuple[list[AnyTerm], Floats]:
    holdout, counted = (
        training.holdout,
        parametric.CountLikelihoods(training.summary, training.recipe),
    )
    candidates = {key: candidate_term(key, training, counted) for key in training.term_columns}
    chances = admitted({key: each.gain for key, each in candidates.items()}, holdout)
    room = sum(candidates[key].components for key in chances) + rounds.MOST_CORRECTIONS
    stack = Stacker(holdout, room)
    places = {key: _add(stack, candidates[key], chance) for key, chance in chances.items()}
    stack.refit()

    def weights(key: tuple[str, ...]) -> Floats:
        return (
            stack.fit.weights[places[key]]
            if key in places
            else np.zeros(candidates[key].components)
        )

    tables = [
        (each.table, float(weights(key)[0])) for key, each in candidates.items() if each.table
    ]
    corrections = rounds.correct(stack, tables, holdout)
    stack.calibrate()

    terms = {key: each.term(weights(key)) for key, each in candidates.items()}
    for place, correction in corrections.items():
        if (weight := stack.fit.weights[place]) > 0:
            _fold_in(terms, correction, weight)
    return list(terms.values()), per_class(stack.fit.intercept)


def _add(stack: Stacker, candidate: CandidateTerm, chance: float) -> list[int]:
    """Add the candidate's components with their penalties, and return their positions."""
    if candidate.components > 1:
        # A text's components have no natural scale, so each is penalised by its own variance.
        return [stack.add(each, each.var() + 1e-6) for each in candidate.held_out()]
    # The likelihood's curvature in the weight is about twice the gain. Adding this much ridge to
    # it multiplies the fitted weight by the chance that the column is real.
    ridge = (DEFAULTS.ridge + 2 * max(candidate.gain or 0, 0) * max(1 - chance, 0)) / chance
    # Evidence that held-out rows never meet, such as an id's, is drawn towards zero instead.
    (held_out,) = candidate.held_out()
    tested = stack.information(held_out)
    return [stack.add(held_out, ridge, DEFAULTS.prior_weight * chance * tested / (tested + 1))]


def _absorb(terms: list[AnyTerm], gap: Floats, training: Training) -> tuple[list[AnyTerm], Floats]:
    """Move the gap between the intercept and the log prior into the columns' terms.

    A row with no known value then scores the base rate. Each term takes a share in proportion to
    its effect. Returns the terms, and the part of the gap that none could take.
    """
    rows = training.typical_rows
    effects = np.array([term.effect_on(rows) if len(term.columns) == 1 else 0 for term in terms])
    absorbed, left = [], 1.0
    for term, share in zip(terms, ratio(effects, effects.sum()), strict=True):
        if share and isinstance(term, TableTerm | WordsTerm):
            term, left = term.shifted(share * gap), left - share
        absorbed.append(term)
    return absorbed, gap * round(left, 12)


def _fold_in(terms: dict[tuple[str, ...], AnyTerm], correction: Correction, weight: float) -> None:
    """Add the correction to the term over its columns, or make it a pair's first."""
    term = TableTerm.within_range(correction.axes, per_class(correction.values), "pair")
    term = term.weighted(weight)
    if isinstance(known := terms.get(term.columns), TableTerm):
        # A column keeps the weight of its own likelihood, if that has any.
        total = known.weight + weight if len(term.axes) == 2 else known.weight or weight
        term = known.changed(values=known.values + term.values, weight=total)
    terms[term.columns] = term
