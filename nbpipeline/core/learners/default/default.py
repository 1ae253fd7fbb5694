"""The default model's terms.

1. Each column gives naive Bayes evidence, counted on all rows.
2. One weight for each is fitted on the sample, with every row held out of its own evidence.
3. A few rounds add tables for what is still wrong, in single columns and in pairs.
4. The held-out scores are calibrated, and the pieces are summed into one term each.
"""

import numpy as np

from nbpipeline.core.learners import textbook
from nbpipeline.core.learners.default import rounds
from nbpipeline.core.learners.default.columns import Estimator
from nbpipeline.core.learners.default.corrections import Correction
from nbpipeline.core.learners.default.screening import chances_of_signal
from nbpipeline.core.learners.default.sources import Source, source_of
from nbpipeline.core.learners.default.stack import Stack
from nbpipeline.core.learners.default.trial import Trial
from nbpipeline.core.model import AnyTerm
from nbpipeline.core.model.terms.base import per_class
from nbpipeline.core.model.terms.table import TableTerm
from nbpipeline.core.numeric.arrays import Floats

# A column's weight is drawn towards half of the textbook's.
RIDGE, CENTRE = 3.0, 0.5
LEAST_CHANCE = 0.1
# Columns x rows x classes of held-out evidence. Past this, the weakest columns are left out.
MOST_EVIDENCE = 1 << 27


def default_terms(
    estimator: Estimator, groups: list[tuple[str, ...]]
) -> tuple[list[AnyTerm], Floats]:
    """The terms for these columns and joints, and the intercept that goes with them."""
    trial, counted = estimator.trial, textbook.Counted(estimator.summary, estimator.recipe)
    sources = [source_of(group, estimator, counted) for group in groups]
    chances = _admitted(sources, trial)
    stack = Stack(trial, sum(sources[at].pieces for at in chances) + rounds.MOST_CORRECTIONS)
    places = {at: _add(stack, sources[at], chance) for at, chance in chances.items()}
    stack.refit()

    def weights_of(at: int) -> Floats:
        return stack.blend.weights[places[at]] if at in places else np.zeros(sources[at].pieces)

    columns = [
        (source.correctable, float(weights_of(at)[0]))
        for at, source in enumerate(sources)
        if source.correctable
    ]
    corrections = rounds.correct(stack, columns, trial)
    stack.calibrate()

    terms = {group: sources[at].term(weights_of(at)) for at, group in enumerate(groups)}
    for place, correction in corrections.items():
        if (weight := stack.blend.weights[place]) > 0:
            _fold_in(terms, correction, weight)
    return list(terms.values()), per_class(stack.blend.intercept)


def _admitted(sources: list[Source], trial: Trial) -> dict[int, float]:
    """The positions of the sources that may be more than luck, with the chance that they are."""
    gains = np.array([np.inf if source.gain is None else source.gain for source in sources])
    chances, judged = np.ones(len(gains)), np.isfinite(gains)
    chances[judged] = chances_of_signal(gains[judged], trial.classes)
    room = MOST_EVIDENCE // (len(trial.codes) * trial.classes)
    strongest = np.sort(np.argsort(-gains, kind="stable")[: max(room, 1)])
    return {at: chances[at] for at in strongest if chances[at] > LEAST_CHANCE}


def _add(stack: Stack, source: Source, chance: float) -> list[int]:
    if source.pieces > 1:
        # A text's pieces have no natural scale, so each is penalised in units of its own spread.
        return [stack.add(piece, piece.var() + 1e-6) for piece in source.held_out()]
    # The data's curvature in the weight is about twice the gain. This much ridge beside it
    # multiplies the fitted weight by the chance that the column is real.
    ridge = (RIDGE + 2 * max(source.gain or 0, 0) * max(1 - chance, 0)) / chance
    # Evidence that held-out rows never meet, such as an id's, must not get a weight on trust.
    (held_out,) = source.held_out()
    tested = stack.information(held_out)
    return [stack.add(held_out, ridge, CENTRE * chance * tested / (tested + 1))]


def _fold_in(terms: dict[tuple[str, ...], AnyTerm], correction: Correction, weight: float) -> None:
    """Add the correction to the term over its columns, or make it a pair's first."""
    term = TableTerm.within_range(correction.axes, per_class(correction.values), "pair")
    term = term.weighted(weight)
    if isinstance(known := terms.get(term.columns), TableTerm):
        # A column keeps the weight of its own likelihood, if that has any.
        total = known.weight + weight if len(term.axes) == 2 else known.weight or weight
        term = known.changed(values=known.values + term.values, weight=total)
    terms[term.columns] = term
