"""What a model's training rows looked like, and the test of a day against them.

The distance is total variation: the share of rows that would have to change bins for the day to
look like training. A column alerts when its distance is more than chance would give at this number
of rows, more than the column swings on ordinary days, and enough to matter given its effect on
the score.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.diagnostics.drift import wording
from nbpipeline.core.diagnostics.drift.binnings import (
    MISSING,
    UNSEEN,
    BinCounts,
    Binning,
    NumberBinning,
    binnings_for,
)
from nbpipeline.core.model import Model
from nbpipeline.core.model.terms import WordsTerm
from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.results import Drift, Result
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.levels import LevelCounts

# The chance that sampling noise alone makes any column alert on a day.
_FALSE_ALARMS = 0.01
# The distances that matter in a column of full weight, and in one that the score ignores.
_MATTERS, _BROKEN = 0.1, 0.5
# A column has full weight from this mean pull on the log odds, or from a third of the largest.
_FULL_EFFECT = 0.25
# A text model knows its training rows' very words, so new rows always get milder scores.
_TEXT_SCORE_WEIGHT = 0.3
_SWING_MARGIN = 1.5
_DAYS = 7
_TRAINING_ROWS, _DAY_ROWS = 8_000, 2_000
# One training row in this many lays out the bins and the others fill them. Bins fit the rows that
# chose them too well, so a new day would look like drift.
_LAYOUT_STEP = 4
_NEW_LEVEL = "\0"


class DriftCounts(Result):
    """Some rows, counted in a reference's bins."""

    tallies: tuple[BinCounts, ...]

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        by_gauge = zip(*(part.tallies for part in parts), strict=True)
        return cls(tallies=tuple(BinCounts.merge(list(tallies)) for tallies in by_gauge))


class ColumnMonitor(Result):
    """One binning of a column, or of the score if `column` is None, with its training counts."""

    column: str | None
    gauge: Binning
    training: BinCounts
    # From 0 to 1: how much the score depends on the column.
    weight: float
    # For each view, how far beyond chance an ordinary day lies from the training rows.
    swings: tuple[float, ...] = (0.0, 0.0)
    # A column that follows the calendar is meant to bring new values, so only its going missing
    # is drift. The score's own monitor still sees whether those values matter.
    only_missing: bool = False

    def distances(self, now: BinCounts) -> Floats:
        pairs = zip(self._training_views, _views(now, self.only_missing), strict=True)
        return np.array([np.abs(before - after).sum() / 2 for before, after in pairs])

    def chance(self, now: BinCounts, risk: float = 1) -> Floats:
        """The distances that sampling noise passes with probability `risk`; its mean by default.

        The mean comes from the normal approximation of each bin's share, and the margin above it
        from McDiarmid's inequality.
        """
        scarcity = 1 / max(now.rows, 1) + 1 / max(self.training.rows, 1)
        margin = math.sqrt(-math.log(risk) * scarcity / 2)
        return self._spreads * math.sqrt(scarcity / (2 * math.pi)) + margin

    def thresholds(self, now: BinCounts, risk: float) -> Floats:
        # In a column that is mostly zero or missing, few rows can move, and each says more.
        movable = max(1 - float(self.training.shares.max()), 0.2)
        matters = movable * _MATTERS / max(self.weight, _MATTERS / _BROKEN)
        ordinary: Floats = self.chance(now, risk) + _SWING_MARGIN * np.array(self.swings)
        return ordinary.clip(matters)

    def with_swings(self, days: Sequence[BinCounts]) -> Self:
        """With the swings of these days. The worst is left out, as it may be an incident."""
        if not days:
            return self
        excess = np.sort([self.distances(day) - self.chance(day) for day in days], axis=0)
        swings = excess[max(len(days) - 2, 0)].clip(0)
        return self.model_copy(update={"swings": tuple(swings.tolist())})

    def measure(self, now: BinCounts, risk: float) -> Drift:
        distances, thresholds = self.distances(now), self.thresholds(now, risk)
        view = np.argmax(distances / thresholds)
        alert = bool(distances[view] > thresholds[view])
        name = "The score" if self.column is None else self.column
        return Drift(
            column=self.column,
            distance=float(distances[view]),
            threshold=float(thresholds[view]),
            alert=alert,
            description=wording.describe(name, self.gauge, self.training, now)
            if alert
            else f"{name} shows no drift.",
        )

    @cached_property
    def _training_views(self) -> tuple[Floats, Floats]:
        return _views(self.training, self.only_missing)

    @cached_property
    def _spreads(self) -> Floats:
        return np.array([np.sqrt(p * (1 - p).clip(0)).sum() for p in self._training_views])


class DriftReference(Result):
    """The training rows of one model, in bins."""

    watches: tuple[ColumnMonitor, ...]

    @classmethod
    def of(cls, summary: Summary, model: Model, days: Sequence[Summary] = ()) -> Self:
        """`days` are recent single days, oldest first. They show how far columns usually swing."""
        rows = _fair_rows(summary, _TRAINING_ROWS)
        lays_out = np.arange(len(rows)) % _LAYOUT_STEP == 0
        tables = [rows.filter(lays_out), rows.filter(~lays_out)]
        tables += [_fair_rows(day, _DAY_ROWS) for day in days[-_DAYS:] if day.classes]
        layout, training, *recent = _scored(model, summary, tables)

        gauges: list[tuple[str | None, Binning]] = [
            (None, NumberBinning.fitted("score", layout[None]))
        ]
        for name, counts in summary.columns.items():
            gauges += [(name, gauge) for gauge in binnings_for(counts, layout[name])]
        weights = _weights(model)
        by_calendar = {
            name
            for name in summary.columns
            if (weights.get(name, 0) < 1 and _one_value_a_day(name, tables[2:]))
            or _grows_daily(rows[name], [day[name] for day in tables[2:]])
        }
        watches = (
            ColumnMonitor(
                column=column,
                gauge=gauge,
                training=gauge.tally(training[column]),
                weight=weights.get(column, 0.0),
                only_missing=column in by_calendar,
            ).with_swings([gauge.tally(day[column]) for day in recent])
            for column, gauge in gauges
        )
        return cls(watches=tuple(watches))

    def count(self, table: pa.Table, log_odds: Floats) -> DriftCounts:
        """Counts a typed table and its scores. The counts of a day's batches merge."""
        columns = _by_name(table, log_odds)
        return DriftCounts(
            tallies=tuple(each.gauge.tally(columns[each.column]) for each in self.watches)
        )

    def measure(self, counts: DriftCounts) -> tuple[Drift, ...]:
        """A result for each column and for the score, the furthest past its threshold first."""
        if not counts.tallies or not counts.tallies[0].rows:
            return ()
        risk = _FALSE_ALARMS / (2 * len(self.watches))
        pairs = zip(self.watches, counts.tallies, strict=True)
        drifts = [watch.measure(tally, risk) for watch, tally in pairs]
        worst: dict[str | None, Drift] = {}
        for drift in sorted(drifts, key=lambda drift: -drift.distance / drift.threshold):
            worst.setdefault(drift.column, drift)
        return tuple(worst.values())


def _one_value_a_day(column: str, days: Sequence[pa.Table]) -> bool:
    return bool(days) and all(len(day[column].unique()) == 1 for day in days)


def _grows_daily(training: Any, days: Sequence[Any]) -> bool:
    """Whether a number rises with time itself, as the days since a customer's first visit do.

    Its median is then above most training rows on the newest days, and higher on each than on the
    day before, with one exception allowed for noise.
    """
    if len(days) < _DAYS or not pa.types.is_floating(training.type):
        return False
    medians = np.array([pc.quantile(day, 0.5)[0].as_py() for day in days], float)
    high = pc.quantile(training, 0.6)[0].as_py()
    return bool(
        high is not None and medians[-1] > high and (np.diff(medians) > 0).sum() >= _DAYS - 2
    )


def _views(tally: BinCounts, only_missing: bool) -> tuple[Floats, Floats]:
    """The shares of all bins, and of just familiar, unseen and missing values.

    The second view notices a broken feed in a column such as the weekday, whose familiar values
    swing all the way every day.
    """
    shares = tally.shares
    if only_missing:
        shares = np.array([1 - shares[MISSING], 0, shares[MISSING]])
    return shares, np.array([shares[:UNSEEN].sum(), shares[UNSEEN], shares[MISSING]])


def _fair_rows(summary: Summary, most: int) -> pa.Table:
    """At most about `most` sampled rows, with the classes at their true rates.

    Row weights are left aside, because the rows that are scored have none.
    """
    table, labels, *_ = summary.sample
    codes = pc.index_in(labels, pa.array(summary.classes, pa.string())).to_numpy()
    members = [np.flatnonzero(codes == code) for code in range(len(summary.classes))]
    sampled = np.array([len(own) for own in members])
    rate = min(most / summary.rows.sum(), *(sampled / summary.rows))
    wanted = np.rint(rate * summary.rows).astype(int)
    picked = [
        own[np.arange(n) * len(own) // max(n, 1)] for own, n in zip(members, wanted, strict=True)
    ]
    return table.take(np.concatenate(picked))


def _by_name(table: pa.Table, log_odds: Floats) -> dict[str | None, Any]:
    return {None: log_odds, **dict(zip(table.column_names, table.columns, strict=True))}


def _scored(model: Model, summary: Summary, tables: list[pa.Table]) -> list[dict[str | None, Any]]:
    """The tables are small, so they are scored in one call."""
    rows = _as_if_unsampled(pa.concat_tables(tables).combine_chunks(), summary)
    log_odds = model.score(rows, reasons=0).log_odds
    parts = np.split(log_odds, np.cumsum([len(table) for table in tables[:-1]]))
    return [_by_name(table, part) for table, part in zip(tables, parts, strict=True)]


def _as_if_unsampled(rows: pa.Table, summary: Summary) -> pa.Table:
    """Hide levels that the model knows from one sampled row only, as a new row would lack them."""
    for name, counts in summary.columns.items():
        if isinstance(counts, LevelCounts) and counts.overflowed:
            levels, sampled = pc.value_counts(summary.drawn[0].table[name].drop_null()).flatten()
            alone = pc.is_in(rows[name], levels.filter(pc.equal(sampled, 1)))
            column = pc.if_else(alone, _NEW_LEVEL, rows[name])
            rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _weights(model: Model) -> dict[str | None, float]:
    effects = defaultdict[str, float](float)
    for term in model.describe():
        for column in term.columns:
            effects[column] += term.effect
    full = min(_FULL_EFFECT, max(effects.values(), default=0) / 3)
    reads_text = any(isinstance(term, WordsTerm) for term in model.active_terms)
    return {
        None: _TEXT_SCORE_WEIGHT if reads_text else 1.0,
        **{name: min(pull / full, 1) for name, pull in effects.items() if pull},
    }
