"""Whether quality has fallen by more than it wobbles.

A day's figure varies for two reasons: the day holds only so many rows, and days differ. The first
part follows from the row counts; the second is whatever spread the earlier days show beyond it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean

from nbpipeline.core.results import Quality

# The chance that one comparison alerts by luck. Four are made each night.
FALSE_ALARM = 0.0005
# The newest day finds a collapse at once; the newest week finds a slide that small days hide.
RECENT_DAYS = (1, 7)
FEWEST_EARLIER_DAYS = 5
FEWEST_RARE_ROWS = 10
# Neighbouring days share their weather, so a week counts as this many independent days.
INDEPENDENT_DAYS = 2


@dataclass(frozen=True)
class Measure:
    """A figure for which more is better, and the smallest fall in it that is worth an alert."""

    name: str
    value: Callable[[Quality], float]
    sampling_variance: Callable[[Quality, float], float]
    least_fall: float


@dataclass(frozen=True)
class Decline:
    measure: str
    days: int
    recent: float
    usual: float


def _balance(quality: Quality) -> float:
    common = max(quality.class_rows) / quality.rows
    return common * (1 - common)


def _rare_rows(quality: Quality) -> float:
    """About the rarer class's rows, as many as the figures are worth: n₁n₂ / (n₁ + n₂).

    Sampling and row weights make the counts a poor guide. The AUC's standard error under chance,
    whose square is one twelfth of this number's inverse, has allowed for both.
    """
    if quality.auc is None or not quality.auc_z:
        return quality.rows * _balance(quality)
    return (quality.auc_z / (quality.auc - 0.5)) ** 2 / 12


def _auc_variance(quality: Quality, usual: float) -> float:
    # Exact at chance; above it, a little more than normally distributed scores give.
    auc = min(max(usual, 0.5), 0.99)
    return auc * (1 - auc) / (3 * _rare_rows(quality))


def _skill(quality: Quality) -> float:
    return 1 - quality.log_loss / quality.base_log_loss


def _skill_variance(quality: Quality, usual: float) -> float:
    # A row's log likelihood ratio varies by about twice its mean.
    rows = _rare_rows(quality) / _balance(quality)
    return 2 * max(usual, 0.05) / (rows * quality.base_log_loss)


MEASURES = (
    Measure("AUC", lambda quality: quality.auc or 0.0, _auc_variance, least_fall=0.02),
    # Probabilities can go wrong while the ranking holds.
    Measure("The share of log loss saved over the base rate", _skill, _skill_variance, 0.05),
)


def find_decline(qualities: Sequence[Quality]) -> Decline | None:
    """The fall, if any, at the end of these days' qualities, which are given oldest first."""
    days = [day for day in qualities if day.auc is not None and day.base_log_loss > 0]
    declines = (
        _compare(measure, days[:-recent], days[-recent:])
        for measure in MEASURES
        for recent in RECENT_DAYS
        if len(days) >= recent + FEWEST_EARLIER_DAYS
        and sum(map(_rare_rows, days[-recent:])) >= FEWEST_RARE_ROWS
    )
    return next(filter(None, declines), None)


def has_collapsed(day: Quality, tested: Quality) -> bool:
    """Whether a day shows less than half of the AUC above chance that the model was tested at.

    It needs no earlier days, so it also speaks on a pipeline's second night. A day that was no
    better than chance counts, even if it is too small to rule out bad luck.
    """
    if day.auc is None or tested.auc is None or _rare_rows(day) < FEWEST_RARE_ROWS:
        return False
    noise = sqrt(_auc_variance(day, day.auc) + _auc_variance(tested, tested.auc))
    beyond_noise = tested.auc - day.auc > -NormalDist().inv_cdf(FALSE_ALARM) * noise
    return (beyond_noise or day.auc <= 0.5) and day.auc - 0.5 < (tested.auc - 0.5) / 2


def _compare(measure: Measure, earlier: list[Quality], recent: list[Quality]) -> Decline | None:
    usual, now = _level(measure, earlier), _level(measure, recent)
    if usual - now < measure.least_fall:
        return None
    from scipy.special import stdtrit

    between_days = _between_days(measure, earlier, usual)
    variance = sum(
        _level_variance(measure, days, usual, between_days) for days in (earlier, recent)
    )
    margin = -stdtrit(len(earlier) - 1, FALSE_ALARM) * sqrt(variance)
    return Decline(measure.name, len(recent), now, usual) if usual - now > margin else None


def _level(measure: Measure, days: list[Quality]) -> float:
    return fmean(map(measure.value, days), [_rare_rows(day) for day in days])


def _between_days(measure: Measure, days: list[Quality], usual: float) -> float:
    """The variance from day to day that sampling does not explain."""
    correction = len(days) / (len(days) - 1)
    excess = (
        correction * (measure.value(day) - usual) ** 2 - measure.sampling_variance(day, usual)
        for day in days
    )
    return max(fmean(excess, [_rare_rows(day) for day in days]), 0.0)


def _level_variance(
    measure: Measure, days: list[Quality], usual: float, between_days: float
) -> float:
    total = sum(map(_rare_rows, days))
    sampling = sum(
        (_rare_rows(day) / total) ** 2 * measure.sampling_variance(day, usual) for day in days
    )
    return sampling + between_days / max(1, len(days) * INDEPENDENT_DAYS / 7)
