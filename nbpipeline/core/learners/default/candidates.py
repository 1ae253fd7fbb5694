"""The naive Bayes term of each column or joint, before its weight is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners import parametric, window
from nbpipeline.core.learners.empirical import EstimatedTable, estimate_cells, estimate_column
from nbpipeline.core.learners.smoothing import RowEvidence
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model import AnyTerm
from nbpipeline.core.model.terms import CurveTerm, WordsTerm
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.summary.binning import tally_joint
from nbpipeline.core.text.components import fit_components
from nbpipeline.core.text.textbook import held_out_textbook


class CandidateTerm(NamedTuple):
    """Evidence in one or more components, each of which will get a weight. Only text has several.

    `held_out()` returns the components of the sample, and `term(weights)` builds the final term.
    `gain` is the held-out log likelihood gain, if the counts tell it. `table` is set if
    interactions may use the column, which they may not where the user has fixed the term's shape.
    """

    held_out: Callable[[], list[RowEvidence]]
    term: Callable[[Floats], AnyTerm]
    components: int = 1
    gain: float | None = None
    table: EstimatedTable | None = None


def candidate_term(
    columns: tuple[str, ...], training: Training, counted: parametric.CountLikelihoods
) -> CandidateTerm:
    summary, recipe = training.summary, training.recipe
    if columns in recipe.joints():
        return _of_table(estimate_cells(training, tally_joint(summary, columns), "joint"), training)
    (name,) = columns
    feature = recipe.features[name]
    if feature.type == "text":
        return _of_text(name, training)
    if feature.window:
        histogram = summary.histogram(name)
        counts = window.tally_windows(name, histogram, feature.window)
        table = estimate_cells(training, counts, "window")
        # Windows overlap, so their counts hold each row many times and overstate the gain.
        note = window.stability_note(histogram, feature.window)
        return _of_table(table, training, note)._replace(gain=None)
    if feature.type == "number" and feature.likelihood in parametric.COUNTING:
        # With one or two numbers learnt for each class, a row hardly sways its own evidence.
        term = counted.term(name, feature.likelihood)
        term = term.within_training_range() if isinstance(term, CurveTerm) else term
        return _of_term(term, lambda: _components(term.contrasts(training.holdout.rows)[None]))
    table = estimate_column(training, name)
    fixed = feature.monotone or feature.likelihood == "gaussian"
    return _of_table(table, training)._replace(table=None if fixed else table)


def _components(evidence: Floats) -> list[RowEvidence]:
    return [each.__getitem__ for each in evidence]


def _of_term(term: AnyTerm, held_out: Callable[[], list[RowEvidence]]) -> CandidateTerm:
    return CandidateTerm(held_out, lambda weights: term.weighted(weights[0]))


def _of_table(table: EstimatedTable, training: Training, note: str = "") -> CandidateTerm:
    candidate = _of_term(
        table.term().changed(note=note), lambda: [table.held_out(training.holdout)]
    )
    return candidate._replace(gain=table.estimate.gain)


def _of_text(name: str, training: Training) -> CandidateTerm:
    recipe, counts = training.recipe, training.summary.text(name)
    sample = training.holdout.text(name)
    if not counts.plan.default:
        held_out = held_out_textbook(counts, recipe.features[name], recipe.model, sample)
        return _of_term(
            parametric.text(training, name), lambda: _components(contrast(held_out)[None])
        )
    components = fit_components(counts, sample)

    def term(weights: Floats) -> WordsTerm:
        text, weight = components.term(weights), float(np.any(weights))
        return WordsTerm(column=name, text=text, likelihood=text.likelihood, weight=weight)

    return CandidateTerm(
        lambda: _components(contrast(components.held_out)), term, len(components.held_out)
    )
