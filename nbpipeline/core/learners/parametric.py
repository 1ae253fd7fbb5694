"""The likelihoods that have a closed formula: Gaussian, smoothed counts and word counts."""

from functools import cached_property
from typing import get_args

import numpy as np

from nbpipeline.core.learners import window
from nbpipeline.core.learners.training import Training
from nbpipeline.core.model.terms import Bins, CurveTerm, TableTerm, WordsTerm
from nbpipeline.core.numeric import likelihoods
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.settings import Family, Likelihood, Recipe
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.binning import (
    ContingencyTable,
    bins_of,
    tally,
    tally_bins,
    tally_joint,
)
from nbpipeline.core.text.textbook import fit_textbook
from nbpipeline.core.transforms import Transform
from nbpipeline.errors import DataError

# The bins in which a curve is shown.
CURVE_BINS = 12
# The families that read a number as a count of events.
COUNTING = ("multinomial", "complement", "bernoulli")


def likelihood_of(column: str, recipe: Recipe) -> Likelihood:
    """The column's own likelihood, else the family that the method names, else `auto`."""
    feature, method = recipe.features[column], recipe.model.method
    if feature.monotone or (feature.special and feature.likelihood == "auto"):
        return "empirical"
    if feature.likelihood != "auto" or method not in get_args(Family):
        return feature.likelihood
    if method == "gaussian" and feature.type == "category":
        return "categorical"
    return method  # type: ignore[return-value]


def gaussian(summary: Summary, column: str, transform: Transform) -> CurveTerm:
    """A normal density for each class's transformed values. The Jacobian is common to all."""
    histogram = summary.histogram(column)
    moments = [transform.moments(summary.distribution(column, label)) for label in summary.classes]
    axis = bins_of(column, histogram, CURVE_BINS)
    span = np.ptp(transform.apply(histogram.centres[[0, -1]])) if axis.edges else 0.0
    means, variances = np.array(moments).T
    means, variances = likelihoods.normal_curves(
        histogram.weights.sum(axis=0), means, variances, span
    )
    peak, curvature = likelihoods.gaussian_coefficients(variances)
    return CurveTerm(
        likelihood="gaussian",
        axis=axis,
        transform=transform,
        centre=means,
        constant=peak,
        linear=0 * peak,
        quadratic=-curvature,
    )


def text(training: Training, column: str) -> WordsTerm:
    recipe, sample = training.recipe, training.holdout.text(column)
    fitted = fit_textbook(
        training.summary.text(column), recipe.features[column], recipe.model, sample
    )
    return WordsTerm(column=column, text=fitted, likelihood=fitted.likelihood)


class CountLikelihoods:
    """The likelihoods that are smoothed counts. A missing or unseen value is no evidence."""

    def __init__(self, summary: Summary, recipe: Recipe) -> None:
        self._summary, self._recipe = summary, recipe
        given = recipe.model.smoothing
        self._smoothing = 1.0 if given is None else given

    def term(self, column: str, likelihood: Likelihood) -> TableTerm | CurveTerm:
        if likelihood in ("multinomial", "complement"):
            return self._multinomial(column)
        if likelihood == "bernoulli":
            return self._bernoulli(column)
        if likelihood == "window":
            return self._window(column)
        return self._cells(tally(self._summary, column), "categorical")

    def joint(self, columns: tuple[str, ...]) -> TableTerm:
        return self._cells(tally_joint(self._summary, columns), "joint")

    def _window(self, column: str) -> TableTerm:
        histogram, width = self._summary.histogram(column), self._recipe.features[column].window
        assert width is not None
        counts = window.tally_windows(column, histogram, width)
        # Smoothing counts the windows that fit side by side in the column's range as its levels.
        span = np.ptp(histogram.centres) if len(histogram.keys) else 0
        totals = histogram.weights.sum(axis=0)
        inside_or_not = np.stack([counts.counts, totals - counts.counts], axis=2).clip(0)
        levels = int(span / (2 * width)) + 1
        logs = likelihoods.log_probabilities(inside_or_not, self._smoothing, levels)[:, :, 0]
        values = np.where(counts.counts.any(axis=1, keepdims=True), logs, 0)
        values[-1] = 0
        note = window.stability_note(histogram, width)
        return TableTerm(likelihood="window", axes=counts.axes, values=values, note=note)

    def _bernoulli(self, column: str) -> TableTerm:
        """A number is present when above zero. Each level of a category is present or absent."""
        is_number = self._recipe.features[column].type == "number"
        counts = self._presence(column) if is_number else tally(self._summary, column)
        known = counts.counts[counts.known].T
        present, absent = likelihoods.bernoulli_log_probabilities(
            known[:, 1:] if is_number else known, known.sum(axis=1), self._smoothing
        )
        if is_number:
            return table_term(counts, np.hstack([absent, present]).T, "bernoulli")
        return table_term(counts, (present - absent).T + absent.sum(axis=1), "bernoulli")

    def _multinomial(self, column: str) -> TableTerm | CurveTerm:
        """The column's part of one distribution over all the columns of its family.

        A number is a count of its own event, and a category's level is one event.
        """
        family = likelihood_of(column, self._recipe)
        weights = self._event_weights[column]
        if self._recipe.features[column].type == "category":
            return table_term(tally(self._summary, column), weights, family)
        zeros = 0 * weights[0]
        return CurveTerm(
            likelihood=family,
            axis=bins_of(column, self._summary.histogram(column), CURVE_BINS),
            low=0,
            centre=zeros,
            constant=zeros,
            linear=weights[0],
            quadratic=zeros,
        )

    def _cells(self, counts: ContingencyTable, likelihood: str) -> TableTerm:
        logs = likelihoods.log_probabilities(counts.counts[counts.known].T, self._smoothing)
        return table_term(counts, logs.T, likelihood)

    def _presence(self, column: str) -> ContingencyTable:
        histogram, above_zero = self._summary.histogram(column), np.nextafter(0, 1)
        lows, highs = histogram.bounds
        edges = (lows.min(initial=0), above_zero, np.nextafter(highs.max(initial=1), np.inf))
        return tally_bins(histogram, Bins(column=column, edges=edges, whole=histogram.whole))

    @cached_property
    def _event_weights(self) -> dict[str, Floats]:
        """For each multinomial or complement column, (its events, classes) log weights."""
        recipe = self._recipe
        weights: dict[str, Floats] = {}
        alone = set(recipe.features).difference(*recipe.joints())
        for family, formula in (
            ("multinomial", likelihoods.log_probabilities),
            ("complement", likelihoods.complement_weights),
        ):
            events = {
                name: self._events(name)
                for name, feature in recipe.features.items()
                if name in alone
                and feature.type != "text"
                and likelihood_of(name, recipe) == family
            }
            if events:
                logs = formula(np.concatenate(list(events.values())).T, self._smoothing).T
                ends = np.cumsum([len(counts) for counts in events.values()])
                weights.update(zip(events, np.split(logs, ends[:-1]), strict=True))
        return weights

    def _events(self, column: str) -> Floats:
        if self._recipe.features[column].type == "category":
            return self._summary.level_counts(column).weights
        histogram = self._summary.histogram(column)
        if (histogram.centres < 0).any():
            raise DataError(
                f"Negative values in data: {column!r} goes down to {histogram.centres[0]:g}, but "
                f"the {likelihood_of(column, self._recipe)} likelihood needs counts. "
                "Give the column another likelihood, such as gaussian."
            )
        return np.array([(histogram.weights * histogram.means).sum(axis=0)])


def table_term(counts: ContingencyTable, known_values: Floats, likelihood: str) -> TableTerm:
    """A term with these values in the tally's known cells, and no evidence in the others."""
    values = np.zeros_like(counts.counts)
    values[counts.known] = known_values
    return TableTerm.within_range(counts.axes, values, likelihood)
