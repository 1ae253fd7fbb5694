"""Whether the scores fail in one group while they hold in the others.

Groups differ by nature: where all rows have a low risk, even a perfect model has a low AUC. So
each group is held to what its own probabilities promise. Whatever the other rows also fall short
by is taken off, since a fault that all groups share belongs to the model as a whole.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.results import GroupOutcome

# A group fails if its odds are off by this factor, or if it keeps less than this share of the AUC
# above chance that is due.
ODDS_FACTOR = 2.0
KEPT_SHARE = 0.5
# The normal approximation needs this many rows of the rarer class, and a smaller fall is trifling.
FEWEST_AUC_ROWS = 10
LEAST_AUC_FALL = 0.05
FEWEST_EARLIER_DAYS = 5
SAMPLED_IDS = 64

Measure = Literal["AUC", "rate"]


class GroupFailure(NamedTuple):
    """The AUC, or the rate of hits, that a group has and that its probabilities promise."""

    name: str
    measure: Measure
    actual: float
    promised: float
    rows: int
    # The standard errors by which it fails.
    z: float


def group_failures(
    groups: Sequence[GroupOutcome],
    false_alarm: float,
    *,
    calibrated: bool,
    repeats: float = 1,
    earlier: Sequence[Sequence[GroupOutcome]] = (),
    independent_days: float = 1,
) -> list[GroupFailure]:
    """The failing groups of one column. If all are sound, there is one by a `false_alarm` chance.

    Rates are judged only for a `calibrated` model. `repeats` is how often the same id is counted.
    The groups of each `earlier` day show how much a group swings from day to day, and `groups` are
    the sum of as much as `independent_days` such swings.
    """
    if len(groups) < 2:
        return []
    # Bonferroni's correction, for a rate that is too high, one that is too low, and the AUC.
    least_z = -NormalDist().inv_cdf(false_alarm / (3 * len(groups)))
    found = []
    for group in groups:
        rest = _rest(groups, group)
        for failure in (*_ranking(group, rest), *(_rate(group, rest) if calibrated else ())):
            if failure.z <= least_z:
                continue
            swing = _swing(earlier, group.name, failure.measure) / independent_days
            _, sampling = _shortfall(group, rest, failure.measure)
            found.append(failure._replace(z=failure.z / math.sqrt(repeats + swing / sampling)))
    return [failure for failure in found if failure.z > least_z]


def sampled_ids(keys: Keys) -> tuple[int, ...]:
    """The smallest hashes of a day's ids. An id that is sampled on one day is so on the next."""
    return tuple(np.unique(keys >> np.uint64(16))[:SAMPLED_IDS].tolist())


def id_repeats(days: Sequence[Sequence[int]]) -> float:
    """On how many of these days the id of a typical row occurs, from their `sampled_ids`.

    A customer who is scored daily has much the same score and label each time. Sums over the days
    then vary by up to this factor more than those of independent rows.
    """
    limit = min((max(ids) for ids in days if len(ids) == SAMPLED_IDS), default=math.inf)
    _, counts = np.unique([id for ids in days for id in ids if id <= limit], return_counts=True)
    return float(counts @ counts / counts.sum()) if len(counts) else 1.0


def _rest(groups: Sequence[GroupOutcome], group: GroupOutcome) -> GroupOutcome:
    return GroupOutcome.total("", [other for other in groups if other is not group])


def _swing(days: Sequence[Sequence[GroupOutcome]], name: str, measure: Measure) -> float:
    """The variance of a group's shortfall from day to day, beyond that of sampling.

    It comes from the steps between successive days (von Neumann), so that a failure which lasts
    counts as one step and does not excuse itself.
    """
    found = [
        _shortfall(group, _rest(groups, group), measure)
        for groups in days
        for group in groups
        if group.name == name and (group.auc_rows or measure == "rate")
    ]
    if len(found) < FEWEST_EARLIER_DAYS:
        return 0.0
    shortfalls, variances = np.transpose(found)
    sampling = (variances[1:] + variances[:-1]) / 2
    return max(float(np.average(np.diff(shortfalls) ** 2 / 2 - sampling, weights=1 / sampling)), 0)


def _shortfall(group: GroupOutcome, rest: GroupOutcome, measure: Measure) -> tuple[float, float]:
    """How much further the group is from its promise than the rest, and the sampling variance."""
    if measure == "AUC":
        gaps = [one.expected_auc - one.auc for one in (group, rest)]
        return gaps[0] - gaps[1], 1 / (12 * group.auc_rows)
    variance = 1 / (group.hits + 0.5) + 1 / (group.size - group.hits + 0.5)
    return _log_odds_gap(group) - _log_odds_gap(rest), variance


def _ranking(group: GroupOutcome, rest: GroupOutcome) -> Iterator[GroupFailure]:
    if min(group.auc_rows, rest.auc_rows) < FEWEST_AUC_ROWS:
        return
    kept_by_rest = (rest.auc - 0.5) / (rest.expected_auc - 0.5) if rest.expected_auc > 0.5 else 1
    due = 0.5 + (group.expected_auc - 0.5) * min(max(kept_by_rest, 0), 1)
    if group.auc - 0.5 < KEPT_SHARE * (due - 0.5) and due - group.auc >= LEAST_AUC_FALL:
        # The variance at chance is the largest that an AUC has.
        z = (due - group.auc) * math.sqrt(12 * group.auc_rows)
        yield GroupFailure(group.name, "AUC", group.auc, group.expected_auc, group.rows, z)


def _rate(group: GroupOutcome, rest: GroupOutcome) -> Iterator[GroupFailure]:
    gap, shared = _log_odds_gap(group), _log_odds_gap(rest)
    shared = shared if shared * gap > 0 else 0
    if abs(gap) - abs(shared) < math.log(ODDS_FACTOR):
        return
    actual, promised = group.hits / group.size, group.expected / group.size
    due = 1 / (1 + math.exp(-_log_odds(group.expected, group.size) - shared))
    # The root of the binomial deviance, whose tail is near the normal one even for rare hits.
    shares = ((actual, due), (1 - actual, 1 - due))
    deviance = 2 * group.size * sum(a * math.log(a / b) for a, b in shares if a > 0)
    z = math.sqrt(max(deviance, 0))
    yield GroupFailure(group.name, "rate", actual, promised, group.rows, z)


def _log_odds_gap(group: GroupOutcome) -> float:
    return _log_odds(group.hits, group.size) - _log_odds(group.expected, group.size)


def _log_odds(hits: float, size: float) -> float:
    return math.log((hits + 0.5) / (size - hits + 0.5))
