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

import math
from collections.abc import Iterator

import numpy as np

from nbpipeline.core.learners import parametric
from nbpipeline.core.learners.default import interactions
from nbpipeline.core.learners.default.candidates import CandidateTerm, candidate_term
from nbpipeline.core.learners.default.grids import Grid, Resolutions
from nbpipeline.core.learners.default.scan import Crossing
from nbpipeline.core.learners.default.screening import admitted
from nbpipeline.core.learners.default.stacking import Stacker
from nbpipeline.core.learners.empirical import EstimatedTable
from nbpipeline.core.learners.holdout import FoldedSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.learners.smoothing import RowEvidence
from nbpipeline.core.learners.training import Training, shares
from nbpipeline.core.model import AnyTerm, Model
from nbpipeline.core.model.terms import TableTerm, WordsTerm
from nbpipeline.core.model.terms.base import per_class
from nbpipeline.core.numeric.arrays import Floats, Integers, ratio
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
    sample = FoldedSample(holdout)
    stack = Stacker(
        sample, sum(candidates[key].components for key in chances) + len(DEFAULTS.widened_pairs)
    )
    places = {key: _add(stack, candidates[key], chance, sample) for key, chance in chances.items()}
    stack.refit()

    tables = [(each.table, places.get(key)) for key, each in candidates.items() if each.table]
    rounds = _boost(stack, tables, sample, training.recipe.model.max_term_columns)
    stack.calibrate()

    weights = stack.fit.weights
    terms = {
        key: each.term(weights[places[key]] if key in places else np.zeros(each.components))
        for key, each in candidates.items()
    }
    for term in _interaction_terms(rounds, weights[len(weights) - len(rounds) :]):
        if isinstance(own := terms.get(term.columns), TableTerm):
            # A column keeps the weight of its own likelihood, if that has any.
            term = own.changed(values=own.values + term.values, weight=own.weight or term.weight)
        terms[term.columns] = term
    return list(terms.values()), per_class(stack.fit.intercept)


def _add(
    stack: Stacker, candidate: CandidateTerm, chance: float, sample: FoldedSample
) -> list[int]:
    """Add the candidate's components with their penalties, and return their positions."""
    components = [_at(each, sample.rows) for each in candidate.held_out()]
    if len(components) > 1:
        # A text's components have no natural scale, so each is penalised by its own variance.
        return [stack.add(each, float(each(slice(None)).var()) + 1e-6) for each in components]
    # The likelihood's curvature in the weight is about twice the gain. Adding this much ridge to
    # it multiplies the fitted weight by the chance that the column is real.
    ridge = (DEFAULTS.ridge + 2 * max(candidate.gain or 0, 0) * max(1 - chance, 0)) / chance
    # Evidence that held-out rows never meet, such as an id's, is drawn towards zero instead.
    tested = stack.information(components[0])
    return [stack.add(components[0], ridge, DEFAULTS.prior_weight * chance * tested / (tested + 1))]


def _at(component: RowEvidence, positions: Integers | slice) -> RowEvidence:
    return component if isinstance(positions, slice) else lambda rows: component(positions[rows])


def _boost(
    stack: Stacker,
    tables: list[tuple[EstimatedTable, list[int] | None]],
    sample: FoldedSample,
    widest: int,
) -> list[interactions.Round]:
    """Search for interactions. Each round joins the stack as one component, after the columns."""
    before, weights = stack.fit, stack.fit.weights.copy()

    def promise(table: EstimatedTable, place: list[int] | None) -> float:
        # A column that others have made redundant may still matter in an interaction.
        return math.sqrt(max(table.estimate.gain, 0)) * (0.3 + (weights[place[0]] if place else 0))

    tables = sorted(tables, key=lambda each: -promise(*each))
    columns = [Resolutions(table, sample) for table, _ in tables]
    # Counts of rare levels are noisy, and related columns repeat that noise. Boosting estimates
    # such columns jointly, so it does better if they are left mostly to it.
    for column, (_, place) in zip(columns, tables, strict=True):
        if place and column.has_long_tail:
            weights[place] *= DEFAULTS.long_tail_share
    if (weights != before.weights).any():
        stack.move(weights)
    rounds = list(interactions.search(columns, sample, stack.loss, stack.fit, widest))
    if not rounds:
        stack.fit = before
        return []
    for each in rounds:
        stack.add(each.held_out.T.__getitem__, DEFAULTS.round_ridge, DEFAULTS.round_weight)
    stack.move(np.append(weights, np.ones(len(rounds))))
    stack.refit()
    return rounds


def _interaction_terms(rounds: list[interactions.Round], weights: Floats) -> Iterator[TableTerm]:
    """Sum the rounds' weighted tables into one term for each crossing."""
    sums: dict[Crossing, tuple[Grid, Floats | float]] = {}
    for each, weight in zip(rounds, weights, strict=True):
        for crossing, grid, values in each.tables if weight else ():
            sums[crossing] = grid, sums.get(crossing, (grid, 0.0))[1] + weight * values
    # Further digits are noise, and would only lengthen the model's file.
    return (grid.term(np.round(values, 4) + 0.0) for grid, values in sums.values())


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
