"""Each column's or joint's evidence, before it is weighted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners import textbook, window
from nbpipeline.core.learners.default.columns import Column, Estimator
from nbpipeline.core.model import AnyTerm
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.model.terms.words import WordsTerm
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.text.fitting import held_out_textbook, propose


class Source(NamedTuple):
    """Evidence in one or more pieces, and the term that their weights make of it.

    `held_out` gives (pieces, rows, contrasts). `gain` is the held-out log likelihood gain, where
    the counts tell it. `correctable` is set unless the user has fixed the term's shape.
    """

    held_out: Callable[[], Floats]
    term: Callable[[Floats], AnyTerm]
    pieces: int = 1
    gain: float | None = None
    correctable: Column | None = None


def source_of(group: tuple[str, ...], estimator: Estimator, counted: textbook.Counted) -> Source:
    summary, _, recipe, trial = estimator
    if group in recipe.joints():
        return _tabled(estimator.joint(group), estimator)
    (name,) = group
    feature = recipe.features[name]
    if feature.type == "text":
        return _text(name, estimator)
    if feature.window:
        histogram = summary.histogram(name)
        column = estimator.cells(window.tally_windows(name, histogram, feature.window), "window")
        # Windows overlap, so their counts hold each row many times and overstate the gain.
        note = window.stability_note(histogram, feature.window)
        return _tabled(column, estimator, note)._replace(gain=None)
    if feature.type == "number" and feature.likelihood in textbook.COUNTING:
        # With one or two numbers learnt for each class, a row hardly sways its own evidence.
        term = counted.term(name, feature.likelihood).within_training_range()
        return _single(term, lambda: term.contrasts(trial.rows))
    column = estimator.column(name)
    fixed = feature.monotone or feature.likelihood == "gaussian"
    return _tabled(column, estimator)._replace(correctable=None if fixed else column)


def _single(term: AnyTerm, held_out: Callable[[], Floats]) -> Source:
    return Source(lambda: held_out()[None], lambda weights: term.weighted(weights[0]))


def _tabled(column: Column, estimator: Estimator, note: str = "") -> Source:
    source = _single(column.term().changed(note=note), lambda: column.held_out(estimator.trial))
    return source._replace(gain=column.estimate.gain)


def _text(name: str, estimator: Estimator) -> Source:
    summary, _, recipe, trial = estimator
    counts, sample = summary.text(name), trial.text(name)
    if not counts.plan.default:
        held_out = held_out_textbook(counts, recipe.features[name], recipe.model, sample)
        return _single(estimator.textbook_text(name), lambda: contrast(held_out))
    proposal = propose(counts, sample)

    def term(weights: Floats) -> WordsTerm:
        text, weight = proposal.term(weights), float(np.any(weights))
        return WordsTerm(column=name, text=text, likelihood=text.likelihood, weight=weight)

    return Source(lambda: contrast(proposal.held_out), term, len(proposal.held_out))
