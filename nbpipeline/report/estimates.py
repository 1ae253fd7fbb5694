"""Figures for the days whose labels are still to come, and how far such figures have missed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from nbpipeline.config.calendar import Calendar
from nbpipeline.core.diagnostics.segments import Interval
from nbpipeline.report.decision import at_cut_off
from nbpipeline.store.records import DayQuality, Publication

COVERAGE = 0.9
# The band is as wide as the misses of this many measured days.
JUDGING_DAYS = 28


class TrackRecord(NamedTuple):
    """Mean absolute errors on the same days: the estimate's, and the last known figure's."""

    days: int
    estimated: float
    carried_forward: float


@dataclass(frozen=True)
class EstimatedFigure:
    """`estimated` has each day's estimate and its standard error."""

    name: str
    calendar: Calendar
    measured: Mapping[date, float]
    estimated: Mapping[date, tuple[float, float]]

    @property
    def ahead(self) -> dict[date, Interval]:
        """The days after the last measured one."""
        last = max(self.measured, default=date.min)
        return {day: self.interval(day, last) for day in self.estimated if day > last}

    def interval(self, day: date, known_by: date) -> Interval:
        """The band allows for the luck of the labels, or for past misses if those were larger."""
        value, error = self.estimated[day]
        judged = [one for one in self.measured if one <= known_by and one in self.estimated]
        misses = [self.measured[one] - self.estimated[one][0] for one in judged[-JUDGING_DAYS:]]
        spread = max(error, sqrt(fmean(miss**2 for miss in misses or [0])))
        margin = NormalDist().inv_cdf((1 + COVERAGE) / 2) * spread
        return Interval(value, max(value - margin, 0), min(value + margin, 1))

    @property
    def compared_days(self) -> dict[date, float]:
        """The measured days that had an estimate, each with the last figure known at the time."""
        known = {
            day: self.calendar.last_mature(day) for day in self.measured if day in self.estimated
        }
        return {
            day: self.measured[last]
            for day, last in known.items()
            if last < day and last in self.measured
        }

    @property
    def track_record(self) -> TrackRecord | None:
        errors = [
            (abs(self.estimated[day][0] - self.measured[day]), abs(last - self.measured[day]))
            for day, last in self.compared_days.items()
        ]
        return TrackRecord(len(errors), *map(fmean, zip(*errors, strict=True))) if errors else None


def estimated_figures(
    calendar: Calendar, publications: Sequence[Publication], qualities: Sequence[DayQuality]
) -> tuple[EstimatedFigure, EstimatedFigure]:
    """The AUC, and the precision at the cut-off in use."""
    estimates = {one.day: one.estimate for one in publications if one.estimate}
    flagged = {one.day: at_cut_off(one.quality) for one in qualities}
    auc = EstimatedFigure(
        "AUC",
        calendar,
        {one.day: one.quality.auc for one in qualities if one.quality.auc is not None},
        {day: (one.auc, one.auc_error) for day, one in estimates.items() if one.auc},
    )
    precision = EstimatedFigure(
        "Precision",
        calendar,
        {day: one.precision for day, one in flagged.items() if one and one.precision is not None},
        {day: (e.precision, e.precision_error) for day, e in estimates.items() if e.precision},
    )
    return auc, precision
