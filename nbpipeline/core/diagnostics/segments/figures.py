"""The figures that a reader sees for each group, with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nbpipeline.core.diagnostics.segments.counts import pooled
from nbpipeline.core.diagnostics.segments.groups import MISSING, OTHER
from nbpipeline.core.results import GroupOutcome, GroupVolume

_Z = 1.959963984540054


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class GroupFigures(NamedTuple):
    """A figure is None where the group has no rows to measure it on."""

    name: str
    rows: int
    share: float
    flag_rate: Interval | None
    # The flag rate divided by that of the largest group.
    flag_ratio: Interval | None
    labelled: int = 0
    predicted_rate: float | None = None
    actual_rate: Interval | None = None
    precision: Interval | None = None
    recall: Interval | None = None
    auc: Interval | None = None
    # The AUC that the group would have if its probabilities were right.
    expected_auc: float | None = None


def segment_figures(
    volumes: Iterable[Sequence[GroupVolume]], outcomes: Iterable[Sequence[GroupOutcome]] = ()
) -> list[GroupFigures]:
    """One column's groups, largest first, from the days that were scored and those with labels."""
    scored = {group.name: group for group in pooled(volumes, GroupVolume.total)}
    labelled = {group.name: group for group in pooled(outcomes, GroupOutcome.total)}
    all_rows = sum(group.rows for group in scored.values())
    reference = next((one for name, one in scored.items() if name not in (MISSING, OTHER)), None)
    figures = []
    for name in scored | labelled:
        group = scored.get(name) or GroupVolume(name=name, rows=0, flagged=None)
        flag_rate = None if group.flagged is None else wilson(group.flagged, group.rows)
        own = GroupFigures(
            name, group.rows, group.rows / (all_rows or 1), flag_rate, _ratio(group, reference)
        )
        figures.append(_with_outcome(own, labelled[name]) if name in labelled else own)
    return figures


def wilson(count: float, rows: float) -> Interval | None:
    """A share with Wilson's score interval, which stays sound for counts near zero."""
    if rows <= 0:
        return None
    share = min(count / rows, 1)
    centre = (count + _Z**2 / 2) / (rows + _Z**2)
    margin = _Z * math.sqrt(count * (1 - share) + _Z**2 / 4) / (rows + _Z**2)
    return Interval(share, min(max(centre - margin, 0), share), max(min(centre + margin, 1), share))


def _ratio(group: GroupVolume, reference: GroupVolume | None) -> Interval | None:
    """Katz's interval for the log of a ratio of shares, with a half added to each count."""
    if group.flagged is None or reference is None or not reference.flagged:
        return None
    if group is reference:
        return Interval(1, 1, 1)
    (a, m), (b, n) = (((one.flagged or 0) + 0.5, one.rows + 0.5) for one in (group, reference))
    margin = math.exp(_Z * math.sqrt(1 / a - 1 / m + 1 / b - 1 / n))
    value, centre = group.flagged / group.rows * reference.rows / reference.flagged, a / m * n / b
    return Interval(value, min(centre / margin, value), max(centre * margin, value))


def _with_outcome(figures: GroupFigures, outcome: GroupOutcome) -> GroupFigures:
    decided = figures.flag_rate is not None or outcome.flagged > 0
    return figures._replace(
        labelled=outcome.rows,
        predicted_rate=outcome.expected / outcome.size,
        actual_rate=wilson(outcome.hits, outcome.size),
        precision=wilson(outcome.flagged_hits, outcome.flagged),
        recall=wilson(outcome.flagged_hits, outcome.hits) if decided else None,
        # An AUC of a varies by at most about a(1 - a) / (3 auc_rows), as a share of so many rows.
        auc=wilson(3 * outcome.auc_rows * outcome.auc, 3 * outcome.auc_rows),
        expected_auc=outcome.expected_auc if outcome.auc_rows else None,
    )
