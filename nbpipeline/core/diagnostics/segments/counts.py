"""What is kept of each group for one day, and how several days or groups add up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from nbpipeline.core.diagnostics.segments.groups import MOST_GROUPS, OTHER, groups_of
from nbpipeline.core.numeric.arrays import Floats, Mask, totals_by
from nbpipeline.core.results import GroupOutcome, GroupVolume


def group_volumes(column: pa.ChunkedArray, flagged: Mask | None) -> tuple[GroupVolume, ...]:
    names, codes = groups_of(column)
    rows = np.bincount(codes, minlength=len(names))
    flags = None if flagged is None else np.bincount(codes[flagged], minlength=len(names))
    return tuple(
        GroupVolume(name=name, rows=rows[at], flagged=None if flags is None else flags[at])
        for at, name in enumerate(names)
    )


def group_outcomes(
    column: pa.ChunkedArray, probability: Floats, hit: Mask, flagged: Mask, weights: Floats
) -> tuple[GroupOutcome, ...]:
    """All weights must be above zero."""
    names, codes = groups_of(column)
    order = np.argsort(codes.astype(np.uint8), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return tuple(
        _outcome(name, probability[rows], hit[rows], flagged[rows], weights[rows])
        for name, rows in zip(names, members, strict=False)
    )


def pooled[Group: (GroupVolume, GroupOutcome)](
    days: Iterable[Sequence[Group]], total: Callable[[str, Sequence[Group]], Group]
) -> list[Group]:
    """Each group over all the days, largest first, and again at most `MOST_GROUPS` by name."""
    parts = defaultdict(list)
    for day in days:
        for group in day:
            parts[group.name].append(group)
    others = parts.pop(OTHER, [])
    groups = [total(name, own) for name, own in parts.items()]
    groups.sort(key=lambda group: (-group.rows, group.name))
    others += groups[MOST_GROUPS:]
    return groups[:MOST_GROUPS] + ([total(OTHER, others)] if others else [])


def _outcome(
    name: str, probability: Floats, hit: Mask, flagged: Mask, weights: Floats
) -> GroupOutcome:
    size = _effective_rows(weights)
    weights = weights * (size / weights.sum())
    ranking = {}
    if 0 < hit.sum() < len(hit):
        hits, others = _effective_rows(weights[hit]), _effective_rows(weights[~hit])
        _, ranks = np.unique(probability, return_inverse=True)
        ranking = {
            "auc": _auc(totals_by(ranks, weights * hit), totals_by(ranks, weights * ~hit)),
            "expected_auc": _auc(
                totals_by(ranks, weights * probability),
                totals_by(ranks, weights * (1 - probability)),
            ),
            "auc_rows": hits * others / (hits + others),
        }
    return GroupOutcome(
        name=name,
        rows=len(hit),
        size=size,
        hits=weights @ hit,
        expected=weights @ probability,
        flagged=weights @ flagged,
        flagged_hits=weights @ (flagged & hit),
        **ranking,
    )


def _auc(hits: Floats, others: Floats) -> float:
    """From the weight of each kind at every distinct score, lowest first. A tie counts half."""
    pairs = hits.sum() * others.sum()
    return float(hits @ (others.cumsum() - others / 2) / pairs) if pairs else 0.5


def _effective_rows(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))
