"""The default model's terms.

1. Each column gives naive Bayes evidence, counted on all rows.
2. One weight for each is fitted on the sample, with every row held out of its own evidence.
3. A few rounds add tables for what is still wrong, in single columns and in pairs.
4. The intercept is set on the held-out scores, and the pieces are summed into one term each.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nbpipeline.core import textbook, window
from nbpipeline.core.arrays import Floats
from nbpipeline.core.model import AnyTerm
from nbpipeline.core.parallel import map_items
from nbpipeline.core.stacking.columns import Column, Estimator
from nbpipeline.core.stacking.corrections import Correction, Residuals, Ruler
from nbpipeline.core.stacking.stack import Stack
from nbpipeline.core.terms.base import contrast, per_class
from nbpipeline.core.terms.table import TableTerm
from nbpipeline.core.terms.words import WordsTerm
from nbpipeline.core.text.fitting import propose

# A column's weight is drawn towards half of the textbook's, and a correction's towards zero.
RIDGE, CENTRE = 2.0, 0.5
ROUNDS = 4
COLUMNS_A_ROUND, PAIRS_A_ROUND = 6, 4
# Held-out z-scores from which a correction is tried.
COLUMN_Z, PAIR_Z = 2.0, 2.5
PAIRED_COLUMNS = 12
CORRECTED_COLUMNS, CORRECTED_CELLS = 64, 300


class Source(NamedTuple):
    """Held-out evidence (pieces, rows, contrasts), and the term that its weights make of it."""

    held_out: Floats
    term: Callable[[Floats], AnyTerm]
    column: Column | None = None


def default_terms(
    estimator: Estimator, groups: list[tuple[str, ...]]
) -> tuple[list[AnyTerm], Floats]:
    """The terms for these columns and joints, and the intercept that goes with them."""
    counted = textbook.Counted(estimator.summary, estimator.recipe)
    sources = map_items(lambda group: _source(group, estimator, counted), groups)
    pieces = sum(len(source.held_out) for source in sources)
    stack = Stack(estimator.trial, pieces + ROUNDS * (COLUMNS_A_ROUND + PAIRS_A_ROUND))
    places = [_add(stack, source) for source in sources]
    stack.refit()

    free = {
        place[0]: each.column for each, place in zip(sources, places, strict=True) if each.column
    }
    ranked = sorted(free, key=lambda at: -_promise(free[at], stack.blend.weights[at]))
    corrections = dict(_corrections([free[at] for at in ranked], stack, estimator))

    weights = stack.blend.weights
    terms = [source.term(weights[place]) for source, place in zip(sources, places, strict=True)]
    by_columns = {term.columns: term for term in terms}
    for place, correction in corrections.items():
        if weights[place] > 0:
            _fold_in(by_columns, correction, weights[place])
    return list(by_columns.values()), per_class(stack.calibrated_intercept())


def _source(group: tuple[str, ...], estimator: Estimator, counted: textbook.Counted) -> Source:
    recipe, trial, name = estimator.recipe, estimator.trial, group[0]
    feature = recipe.features[name]
    if feature.type == "text":
        return _text_source(name, estimator)
    is_free, note = False, ""
    if group in recipe.joints():
        column = estimator.joint(group)
    elif feature.window:
        histogram = estimator.summary.histogram(name)
        column = estimator.cells(window.tally_windows(name, histogram, feature.window), "window")
        note = window.stability_note(histogram, feature.window)
    elif feature.type == "number" and feature.likelihood in textbook.COUNTING:
        fixed = counted.term(name, feature.likelihood).within_training_range()
        return Source(fixed.contrasts(trial.rows)[None], lambda weights: fixed.weighted(weights[0]))
    else:
        column = estimator.column(name)
        is_free = not feature.monotone and feature.likelihood != "gaussian"
    term = column.term().changed(note=note)
    held_out = column.held_out(trial)[None]
    return Source(held_out, lambda weights: term.weighted(weights[0]), column if is_free else None)


def _text_source(name: str, estimator: Estimator) -> Source:
    counts = estimator.summary.text(name)
    if not counts.plan.default:
        term = estimator.textbook_text(name)
        return Source(term.contrasts(estimator.trial.rows)[None], lambda w: term.weighted(w[0]))
    proposal = propose(counts, estimator.trial.text(name))

    def weighted(weights: Floats) -> WordsTerm:
        text, weight = proposal.term(weights), float(weights.any())
        return WordsTerm(column=name, text=text, likelihood=text.likelihood, weight=weight)

    return Source(contrast(proposal.held_out), weighted)


def _add(stack: Stack, source: Source) -> list[int]:
    if len(source.held_out) == 1:
        return [stack.add(source.held_out[0], RIDGE, CENTRE)]
    # A text's components have no natural scale, so each is penalised in units of its own spread.
    return [stack.add(piece, piece.var() + 1e-6) for piece in source.held_out]


def _promise(column: Column, weight: float) -> float:
    return float(np.sqrt(max(column.estimate.gain, 0)) * (weight + 0.3))


def _corrections(
    columns: list[Column], stack: Stack, estimator: Estimator
) -> Iterator[tuple[int, Correction]]:
    """Add each round's best corrections to the stack and refit; `columns` are best first."""
    trial = estimator.trial
    small = [column for column in columns if len(column.counts) <= CORRECTED_CELLS]
    singles = [(Ruler.fine(column, trial),) for column in small[:CORRECTED_COLUMNS]]
    coarse = [Ruler.coarse(column, trial) for column in columns[:PAIRED_COLUMNS]]
    pairs = list(combinations(coarse, 2))
    for _ in range(ROUNDS):
        blend, outcomes = stack.blend, stack.outcomes
        residuals = Residuals.of(outcomes.slopes(blend), outcomes.curvatures(blend), trial)
        chosen = [
            *_best([residuals.correction(each) for each in singles], COLUMN_Z, COLUMNS_A_ROUND),
            *_best([residuals.correction(each) for each in pairs], PAIR_Z, PAIRS_A_ROUND),
        ]
        if not chosen:
            return
        for correction in chosen:
            yield stack.add(residuals.held_out(correction), RIDGE), correction
        stack.refit()


def _best(corrections: list[Correction], least_z: float, most: int) -> list[Correction]:
    worthwhile = [correction for correction in corrections if correction.z > least_z]
    return sorted(worthwhile, key=lambda correction: -correction.z)[:most]


def _fold_in(terms: dict[tuple[str, ...], AnyTerm], correction: Correction, weight: float) -> None:
    """Add the correction to the term over its columns, or make it a pair's first."""
    term = TableTerm.within_range(correction.axes, per_class(correction.values), "pair")
    term = term.weighted(weight)
    if isinstance(known := terms.get(term.columns), TableTerm):
        total = known.weight + weight * (len(term.axes) == 2)
        term = known.changed(values=known.values + term.values, weight=total)
    terms[term.columns] = term
