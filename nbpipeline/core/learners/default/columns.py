"""The estimate of each column's or joint's evidence that predicts held-out rows best."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners import textbook
from nbpipeline.core.learners.default import estimates
from nbpipeline.core.learners.default.estimates import Estimate, Folds, Observed
from nbpipeline.core.learners.default.trial import Trial
from nbpipeline.core.model.terms.axes import Axis, Bins
from nbpipeline.core.model.terms.table import TableTerm
from nbpipeline.core.model.terms.words import WordsTerm
from nbpipeline.core.numeric.arrays import Floats, ratio, totals_by
from nbpipeline.core.settings import MEstimate, Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.balancing import positive_class
from nbpipeline.core.summary.binning import Tally, tally, tally_joint
from nbpipeline.core.summary.groups import FOLDS, without_each
from nbpipeline.core.text.fitting import fit_textbook
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.errors import ConfigError

# Fewer missing values than this are skipped; from this many on, being missing is evidence.
FEWEST_MISSING = 10


class Column(NamedTuple):
    """A table's counts, in independent observations, and the estimate made of them."""

    axes: tuple[Axis, ...]
    counts: Floats
    estimate: Estimate

    def term(self) -> TableTerm:
        return TableTerm.within_range(self.axes, self.estimate.evidence, self.estimate.likelihood)

    def held_out(self, trial: Trial) -> Floats:
        cells = trial.rows.cells(self.axes)
        if trial.groups:
            return self.estimate.held_out_folds(cells, trial.groups.folds)
        return self.estimate.held_out(cells, trial.codes, trial.own)


class Estimator(NamedTuple):
    summary: Summary
    choices: Mapping[str, TransformChoice]
    recipe: Recipe
    trial: Trial

    def column(self, name: str) -> Column:
        """The best estimate that the column's settings allow."""
        cells, wanted = tally(self.summary, name), textbook.likelihood_of(name, self.recipe)
        observed = self._observed(cells, getattr(self.summary.columns[name], "overflowed", False))
        (axis,) = cells.axes
        is_default = self.recipe.model.method == "default"
        if not is_default or observed.counts[axis.missing].sum() < FEWEST_MISSING:
            observed = observed.only(axis.inner)
        is_ordered = isinstance(axis, Bins) and wanted != "categorical"
        ordered = axis.inner if is_ordered else axis.inner[:0]
        best = estimates.smoothed(observed, ordered, self._pseudo_counts(len(axis.inner)))

        if self.recipe.features[name].monotone:
            best = estimates.monotone(observed, ordered[:: self._direction(name)], best)
        elif is_default and isinstance(axis, Bins) and len(ordered) > 1:
            if wanted == "gaussian":
                best = self._gaussian(axis, observed, best)
            elif wanted == "auto" and self.choices[name].normal:
                best = max(best, self._gaussian(axis, observed, best), key=lambda each: each.gain)
        return Column(cells.axes, observed.counts, best)

    def joint(self, names: tuple[str, ...]) -> Column:
        cells = tally_joint(self.summary, names)
        return self.cells(cells, "joint", self.summary.joints[names].overflowed)

    def cells(self, cells: Tally, likelihood: str, overflowed: bool = False) -> Column:
        """The estimate for cells that borrow nothing from each other."""
        known = cells.known
        observed = self._observed(cells, overflowed).only(known)
        estimate = estimates.smoothed(observed, known[:0], self._pseudo_counts(len(known)))
        return Column(cells.axes, observed.counts, estimate._replace(likelihood=likelihood))

    def textbook_text(self, name: str) -> WordsTerm:
        feature, sample = self.recipe.features[name], self.trial.text(name)
        text = fit_textbook(self.summary.text(name), feature, self.recipe.model, sample)
        return WordsTerm(column=name, text=text, likelihood=text.likelihood)

    def _observed(self, cells: Tally, overflowed: bool) -> Observed:
        """In independent observations. What only the sample knows is worth only its rows."""
        trial, shape = self.trial, cells.counts.shape
        counts, own = cells.counts / trial.unit, np.ones(shape)
        if overflowed or (trial.own != 1).any():
            places = trial.rows.cells(cells.axes) * trial.classes + trial.codes
            sampled = totals_by(places, trial.weights, own.size).reshape(shape)
            squares = totals_by(places, trial.weights * trial.own, own.size).reshape(shape)
            np.divide(squares, sampled, out=own, where=sampled > 0)
            counts = sampled if overflowed else counts
        return Observed(counts, own, self._folds(cells.axes, counts, overflowed))

    def _folds(self, axes: tuple[Axis, ...], counts: Floats, overflowed: bool) -> Folds | None:
        trial, sample, groups = self.trial, self.trial.sample, self.trial.groups
        if not groups:
            return None
        places, spare = trial.rows.cells(axes) * trial.classes + trial.codes, sample.spare
        if spare.any() and not all(isinstance(axis, Bins) for axis in axes):
            # A level that a group shows only once is unlikely to be that of its other rows.
            spare = spare * (groups.together(places, sample.copies) > 1)
        tested, taken = (
            totals_by(
                groups.folds * counts.size + places, amounts, (FOLDS + 1) * counts.size
            ).reshape(-1, *counts.shape)
            for amounts in (trial.weights, (sample.weights + spare) / trial.unit[trial.codes])
        )
        left = without_each(tested if overflowed else taken, counts)
        return Folds(np.where(left > 1e-9, left, 0), tested)

    def _pseudo_counts(self, cells: int) -> Sequence[float]:
        given = self.recipe.model.smoothing
        if given is None:
            return estimates.PSEUDO_COUNTS
        if isinstance(given, MEstimate):
            given = given.m * (given.p or 1 / max(cells, 1))
        return [max(given, 1e-3)]

    def _direction(self, name: str) -> int:
        """1 if the second class must grow likelier as the column rises, and -1 otherwise."""
        classes = self.summary.classes
        if len(classes) != 2:
            raise ConfigError(
                f"{name!r} cannot be monotone: that needs two classes, not {len(classes)}."
            )
        rises = self.recipe.features[name].monotone == "increasing"
        return 1 if rises == (positive_class(classes, self.recipe) == classes[1]) else -1

    def _gaussian(self, axis: Bins, observed: Observed, rest: Estimate) -> Estimate:
        histogram = self.summary.histogram(axis.column)
        bins, masses = axis.locate(histogram.centres), histogram.weights.sum(axis=1)
        centres = ratio(totals_by(bins, masses * histogram.centres), totals_by(bins, masses))
        curve = textbook.gaussian(self.summary, axis.column, self.choices[axis.column].transform)
        return estimates.tabulated(curve, centres[1:], observed, rest)
