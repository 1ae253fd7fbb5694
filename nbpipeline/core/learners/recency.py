"""How much more the newest days should count, judged from the days themselves.

Two things change at different speeds, so each has its own memory.

- What the columns say about the class. A day of age a gets the weight 2^(-a / half_life). The
  half-life is the one under which earlier periods best predict later ones, which is Dawid's
  prequential principle (1984). Only counts are needed, so no model is fitted to choose it.
- How common each class is. If the daily rates are autocorrelated, part of the model's error on
  its newest days will persist, and that part is added to its prior.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.learners.smoothing import rates_of
from nbpipeline.core.model import Model
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.results import Persistence
from nbpipeline.core.summary import Summary, WeightedSample
from nbpipeline.core.summary.binning import tally_parts
from nbpipeline.core.text.counts import TextCounts


class Period(NamedTuple):
    """The summary of a run of days, which are given as day numbers in ascending order."""

    summary: Summary
    days: Sequence[int]


def recency_weighted(periods: Sequence[Period], half_life: float) -> Summary:
    """Merge the periods, which are in order of time, with each one's rows weighted by its age."""
    return Summary.merge(
        summary.mapped(summary.classes, weight * np.eye(len(summary.classes)))
        for (summary, _), weight in zip(periods, _weights(periods, half_life), strict=True)
    )


def choose_half_life(periods: Sequence[Period], lag: int) -> float | None:
    """Return the best half-life in days, or None if forgetting does not clearly help.

    A model is used `lag` days after its newest day, so a period is predicted only from those that
    ended that long before it. The newer half of the periods' span is predicted.
    """
    first, last = periods[0].days[0], periods[-1].days[-1]
    choices = [(last - first + 1) * share for share in DEFAULTS.half_life_shares]
    choices = [np.inf, *(each for each in choices if each >= DEFAULTS.shortest_half_life)]
    tests, weights = [], []
    for at, period in enumerate(periods):
        known = [each for each in periods[:at] if each.days[-1] <= period.days[0] - lag]
        if len(known) > 1 and 2 * period.days[0] > first + last:
            tests.append(at)
            weights.append(
                [np.pad(_weights(known, each), (0, len(periods) - len(known))) for each in choices]
            )
    if not tests:
        return None
    classes = tuple(sorted({label for each in periods for label in each.summary.classes}))
    summaries = [each.summary.among(classes) for each in periods]
    gains = np.zeros((len(tests), len(choices)))
    # Counts are put in rows, so that the unit of the user's weights does not matter.
    unit = sum(each.totals.sum() for each in summaries) / sum(each.rows.sum() for each in summaries)
    for name, counts in summaries[0].columns.items():
        if not isinstance(counts, TextCounts):
            tables = (
                tally_parts(summaries, name, DEFAULTS.recency_bins, DEFAULTS.recency_levels) / unit
            )
            gains += _gains(np.tensordot(weights, tables, 1), tables[tests])
    # A day's rows share its shocks, so the periods, and not the rows, are the observations.
    over_none = gains - gains[:, :1]
    totals, daily = over_none.sum(axis=0), over_none / [[len(periods[at].days)] for at in tests]
    clear = daily.sum(axis=0) > DEFAULTS.recency_z * np.linalg.norm(daily, axis=0)
    clear &= totals > DEFAULTS.recency_margin
    return float(choices[totals.argmax()]) if clear.any() else None


def persistence(class_rows: Mapping[int, Mapping[str, float]], day: int) -> Persistence | None:
    """Estimate how much of a recent change in the class rates will last until `day`.

    `class_rows` has each class's rows by day number. Each day's centred log rates are regressed on
    the mean of those of the newest few days that were known as long before it.
    """
    days, classes = np.array(sorted(class_rows)), sorted(set().union(*class_rows.values()))
    logs = np.log([[class_rows[each].get(label, 0) + 0.5 for label in classes] for each in days])
    logs -= logs.mean(axis=1, keepdims=True)
    logs -= logs.mean(axis=0)
    running = np.cumsum(np.vstack([0 * logs[0], logs]), axis=0)
    known = np.searchsorted(days, days - (day - days[-1]), "right")
    best, least = None, DEFAULTS.least_persistence_gain
    for span in DEFAULTS.persistence_spans:
        if (usable := known >= span).sum() < DEFAULTS.fewest_persistence_days:
            continue
        before, after = (
            (running[known[usable]] - running[known[usable] - span]) / span,
            logs[usable],
        )
        covariance, spread = (before * after).sum(), (before**2).sum() + 1e-12
        explained = max(covariance, 0) ** 2 / spread
        t_squared = explained / ((after**2).sum() - explained + 1e-12) * (len(after) - 1)
        if t_squared > least:
            share = min(covariance / spread, 1) * (
                1 - DEFAULTS.least_persistence_gain / 2 / t_squared
            )
            best, least = Persistence(days=span, share=round(share, 3)), t_squared
    return best


def with_recent_rates(model: Model, newest: WeightedSample, share: float) -> Model:
    """Move the prior by `share` of the shift that would fit the class rates of the newest rows."""
    probabilities, labels = (
        model.probabilities(newest.table),
        newest.labels.to_numpy(zero_copy_only=False),
    )
    weights = newest.weights * (newest.rows.sum() / newest.weights.sum())
    actual = np.array([weights[labels == label].sum() for label in model.classes])
    factors = np.ones(len(actual))
    # This is iterative proportional fitting. The added rows keep an absent class possible.
    for _ in range(20):
        expected = (weights / (probabilities @ factors)) @ probabilities * factors
        factors *= (actual + 1) / (expected + factors / factors.mean())
    prior = model.prior + share * np.log(factors)
    prior -= np.logaddexp.reduce(prior) - np.logaddexp.reduce(model.prior)
    return model.model_copy(update={"prior": prior})


def _weights(periods: Sequence[Period], half_life: float) -> Floats:
    newest = periods[-1].days[-1]
    return np.array([np.exp2((np.array(days) - newest) / half_life).mean() for _, days in periods])


def _gains(trained: Floats, tested: Floats) -> Floats:
    """Return the (tests, half-lives) log likelihoods, with each test's class rates taken as known.

    `trained` is (tests, half-lives, cells, classes) counts, and `tested` (tests, cells, classes).
    """
    rates, actual = rates_of(trained)[:, :, None], tested.sum(axis=1)[:, None, None] + 1e-9
    sizes, gains = tested.sum(axis=2)[:, None, :, None], []
    for pseudo_count in DEFAULTS.recency_pseudo_counts:
        chances = (trained / rates + pseudo_count / rates.min(axis=-1, keepdims=True)) * actual
        for _ in range(4):
            chances /= chances.sum(axis=-1, keepdims=True)
            chances *= actual / ((chances * sizes).sum(axis=2, keepdims=True) + 1e-12)
        logs = np.log(chances / chances.sum(axis=-1, keepdims=True))
        gains.append(np.einsum("thbc,tbc->th", logs, tested))
    # Each half-life is judged at the pseudo-count that suits it best.
    best = np.sum(gains, axis=1).argmax(axis=0)
    return np.asarray(np.take_along_axis(np.array(gains), best[None, None], axis=0)[0])
