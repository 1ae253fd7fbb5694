"""Choose, for a column or a joint, the estimate of its evidence that best predicts unseen rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners import parametric, smoothing
from nbpipeline.core.learners.holdout import HoldoutSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.learners.smoothing import Estimate, FoldCounts, ObservedCounts, RowEvidence
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model.terms import Axis, Bins, TableTerm
from nbpipeline.core.numeric.arrays import Floats, ratio, totals_by
from nbpipeline.core.settings import MEstimate
from nbpipeline.core.summary.balancing import positive_class
from nbpipeline.core.summary.binning import ContingencyTable, tally
from nbpipeline.core.summary.groups import FOLDS, without_each
from nbpipeline.errors import ConfigError


class EstimatedTable(NamedTuple):
    """A table's (cells, classes) counts, in independent observations, and the estimate of them."""

    axes: tuple[Axis, ...]
    counts: Floats
    estimate: Estimate

    def term(self) -> TableTerm:
        return TableTerm.within_range(self.axes, self.estimate.evidence, self.estimate.likelihood)

    def held_out(self, holdout: HoldoutSample) -> RowEvidence:
        """Return each row's evidence, had it or its fold not been counted."""
        cells = holdout.rows.cells(self.axes)
        if holdout.groups:
            return self.estimate.held_out_folds(cells, holdout.groups.folds)
        return self.estimate.held_out(cells, holdout.codes, holdout.own)


def estimate_column(training: Training, name: str) -> EstimatedTable:
    """Return the best estimate that the column's settings allow."""
    summary, recipe = training.summary, training.recipe
    feature, wanted = recipe.features[name], parametric.likelihood_of(name, recipe)
    is_default = recipe.model.method == "default"
    if is_default:
        rows = summary.totals / training.holdout.unit
        bins = DEFAULTS.bins * (2 if rows.sum() >= DEFAULTS.rows_for_finer_bins else 1)
        find_codes = wanted != "gaussian" and not feature.monotone
        table = tally(
            summary, name, bins, class_emphasis(rows) / training.holdout.unit, find_codes=find_codes
        )
    else:
        table = tally(summary, name, DEFAULTS.bins)
    observed, (axis,) = _observed(training.holdout, table), table.axes
    if not is_default or observed.counts[axis.missing].sum() < DEFAULTS.fewest_missing:
        observed = observed.only(axis.known)
    ordered = axis.inner if isinstance(axis, Bins) and wanted != "categorical" else axis.inner[:0]
    best = smoothing.smoothed(observed, ordered, _pseudo_counts(training, len(axis.inner)))

    if feature.monotone:
        best = smoothing.monotone(observed, ordered[:: _direction(training, name)], best)
    elif is_default and isinstance(axis, Bins) and len(ordered) > 1 and not axis.special:
        if wanted == "gaussian":
            best = _gaussian(training, axis, observed, best)
        elif wanted == "auto" and training.transforms[name].normal:
            best = max(best, _gaussian(training, axis, observed, best), key=lambda each: each.gain)
    return EstimatedTable(table.axes, observed.counts, best)


def class_emphasis(rows: Floats) -> Floats:
    """Return how much each class's rows count in placing bins, so that a rare class gets some."""
    raised = DEFAULTS.rare_class_share * rows.max() / np.maximum(rows, DEFAULTS.rare_class_rows)
    return np.asarray(np.maximum(raised, 1))


def estimate_cells(training: Training, table: ContingencyTable, likelihood: str) -> EstimatedTable:
    """Return the best estimate for cells that have no order, and so no neighbours."""
    known = table.known
    observed = _observed(training.holdout, table).only(known)
    estimate = smoothing.smoothed(observed, known[:0], _pseudo_counts(training, len(known)))
    return EstimatedTable(table.axes, observed.counts, estimate._replace(likelihood=likelihood))


def _observed(holdout: HoldoutSample, table: ContingencyTable) -> ObservedCounts:
    """Convert counts to independent observations. A sampled table is worth only the sample."""
    counts, own = table.counts / holdout.unit, np.ones(table.counts.shape)
    groups, sample = holdout.groups, holdout.sample
    if not (table.sampled or groups or (holdout.own != 1).any()):
        return ObservedCounts(counts, own)
    places = holdout.rows.cells(table.axes) * holdout.classes + holdout.codes
    sampled = totals_by(places, holdout.weights, own.size).reshape(own.shape)
    squares = totals_by(places, holdout.weights * holdout.own, own.size).reshape(own.shape)
    np.divide(squares, sampled, out=own, where=sampled > 0)
    counts = sampled if table.sampled else counts
    if not groups:
        return ObservedCounts(counts, own)

    def by_fold(weights: Floats) -> Floats:
        sums = totals_by(groups.folds * own.size + places, weights, (FOLDS + 1) * own.size)
        return sums.reshape(-1, *own.shape)

    # Holding a group out also removes its unsampled rows, which we take to be like the sampled.
    # A level that the group shows only once, however, is unlikely to be that of its other rows.
    unsampled, tested = sample.spare, by_fold(holdout.weights)
    if unsampled.any() and not all(isinstance(axis, Bins) for axis in table.axes):
        unsampled = unsampled * (groups.together(places, sample.copies) > 1)
    removed = by_fold((sample.weights + unsampled) / holdout.unit[holdout.codes])
    left = without_each(tested if table.sampled else removed, counts)
    return ObservedCounts(counts, own, FoldCounts(np.where(left > 1e-9, left, 0), tested))


def _pseudo_counts(training: Training, cells: int) -> Sequence[float]:
    given = training.recipe.model.smoothing
    if isinstance(given, MEstimate):
        given = given.m * (given.p or 1 / max(cells, 1))
    return DEFAULTS.pseudo_counts if given is None else [max(given, 1e-3)]


def _direction(training: Training, name: str) -> int:
    """Return 1 if the second class must grow likelier as the column rises, and -1 otherwise."""
    classes, recipe = training.summary.classes, training.recipe
    if (count := len(classes)) != 2:
        raise ConfigError(f"{name!r} cannot be monotone: that needs two classes, not {count}.")
    rises = recipe.features[name].monotone == "increasing"
    return 1 if rises == (positive_class(classes, recipe) == classes[1]) else -1


def _gaussian(training: Training, axis: Bins, observed: ObservedCounts, rest: Estimate) -> Estimate:
    summary, name = training.summary, axis.column
    histogram = summary.histogram(name)
    bins, masses = axis.locate(histogram.centres), histogram.weights.sum(axis=1)
    centres = ratio(totals_by(bins, masses * histogram.centres), totals_by(bins, masses))
    curve = parametric.gaussian(summary, name, training.transforms[name].transform)
    return smoothing.tabulated(curve, centres[1:], observed, rest)
