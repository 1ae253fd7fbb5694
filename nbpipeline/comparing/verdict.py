"""From two files' predictions to their differences, and a verdict in plain words."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from nbpipeline.comparing.pairs import BASELINE, CANDIDATE, SIDES, PairedRows
from nbpipeline.comparing.replay import Predictions
from nbpipeline.comparing.results import Difference, FileComparison, Outcome
from nbpipeline.core.diagnostics.paired import Clusters, Statistic
from nbpipeline.core.settings import Costs
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.lifecycle.headlines import span
from nbpipeline.schema.cells import cell_text

# Each measure, and whether more of it is better.
MEASURES = {"AUC": True, "average precision": True, "log loss": False, "cost": False}
# The chance of claiming any difference between equal files. The measures share it (Bonferroni).
FALSE_CLAIMS = 0.05
# A smaller difference is rounding.
NEGLIGIBLE = 1e-9
# Fewer labelled days than this say little about how much days differ.
FEW_DAYS = 7


def judge(
    candidate: Predictions, baseline: Predictions, names: Sequence[str], snapshot: str | None
) -> FileComparison:
    """`names` are the two files' own. `snapshot` says which one was cross-validated, if any."""
    rows = _paired(candidate, baseline, names)
    labelled = rows.labelled
    costs = baseline.pipeline.decision.costs or candidate.pipeline.decision.costs
    training_rows = min(candidate.training_rows, baseline.training_rows)
    clusters = Clusters(labelled.days, labelled.ids, training_rows)
    estimates = [
        [*labelled.ranking(side), labelled.log_loss(side), labelled.cost(side)] for side in SIDES
    ]
    differences = [
        _difference(measure, new, old, clusters, in_verdict=measure != "cost" or bool(costs))
        for measure, new, old in zip(MEASURES, *estimates, strict=True)
    ]
    outcome, verdict = _verdict(differences, names)
    days = [date.fromordinal(day) for day in np.unique(labelled.days).tolist()]
    where = snapshot or f"{span(days)}, each day scored by a model of the days before"
    notes = [*_left_out(rows, (candidate, baseline), names), *_cautions(snapshot, days, costs)]
    return FileComparison(
        candidate=names[CANDIDATE],
        baseline=names[BASELINE],
        outcome=outcome,
        verdict=verdict,
        basis=f"{len(labelled):,} labelled rows of {where}.",
        rows=len(rows),
        labelled_rows=len(labelled),
        differences=tuple(differences),
        changed=int(rows.changed.sum()),
        changes=tuple(rows.changes()),
        days=tuple(rows.by_day()),
        qualities=(labelled.quality(CANDIDATE), labelled.quality(BASELINE)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _paired(candidate: Predictions, baseline: Predictions, names: Sequence[str]) -> PairedRows:
    for name, found in zip(names, (candidate, baseline), strict=True):
        if not found.tables:
            reasons = [f"On {day}: {why}" for day, why in found.skipped.items()]
            cause = reasons[-1] if reasons else "The source has no rows for them. Check the days."
            raise DataError(f"{name} could score none of these days. {cause}")
    rows = PairedRows.of(candidate, baseline)
    if not len(rows):
        raise DataError("No row is scored by both files. Check their sources, ids and filters.")
    if rows.disputed > baseline.pipeline.checks.allowed(len(rows)):
        raise ConfigError(
            f"The two files give {rows.disputed:,} of {len(rows):,} rows different labels, so "
            "their figures cannot be compared. Give both the same target and labels."
        )
    if not rows.labelled.ranked_classes:
        raise DataError(
            f"The {len(rows):,} rows that both files score have no final labels of two classes "
            "yet. Compare on earlier days, or on more."
        )
    return rows


def _difference(
    measure: str, new: Statistic, old: Statistic, clusters: Clusters, *, in_verdict: bool
) -> Difference:
    gap = new.value - old.value
    margin = clusters.margin(new.influence - old.influence, 1 - FALSE_CLAIMS / len(MEASURES))
    outcome: Outcome = "better" if (gap > 0) == MEASURES[measure] else "worse"
    return Difference(
        measure=measure,
        candidate=new.value,
        baseline=old.value,
        difference=gap,
        low=gap - margin,
        high=gap + margin,
        outcome=outcome if abs(gap) > margin + NEGLIGIBLE else "no clear difference",
        in_verdict=in_verdict,
    )


def _verdict(differences: list[Difference], names: Sequence[str]) -> tuple[Outcome, str]:
    better, worse = (
        _listed([one.measure for one in differences if one.in_verdict and one.outcome == outcome])
        for outcome in ("better", "worse")
    )
    new, old = names
    if better and worse:
        return (
            "mixed",
            f"The result is mixed: {new} gains on {old} in {better}, and loses in {worse}.",
        )
    if better:
        return "better", f"{new} is better than {old} in {better}."
    if worse:
        return "worse", f"{new} is worse than {old} in {worse}."
    return "no clear difference", f"There is no clear difference between {new} and {old}."


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _left_out(rows: PairedRows, both: Sequence[Predictions], names: Sequence[str]) -> Iterator[str]:
    """Accounts for every row that is not in the figures."""
    for name, found in zip(names, both, strict=True):
        if found.skipped:
            day, why = max(found.skipped.items())
            yield f"{name} could not score {len(found.skipped):,} of the days. On {day}: {why}"
        if alone := sum(map(len, found.tables)) - len(rows):
            yield f"{alone:,} rows are left out, because only {name} scores them."
        yield from (f"{name}: {note}" for note in list(dict.fromkeys(found.notes))[-3:])
    if unlabelled := len(rows) - len(rows.labelled):
        yield f"{unlabelled:,} rows have no usable label, and count only among the decisions."
    if unknown := np.isnan(sum(rows.labelled.costs)).sum():
        yield f"{unknown:,} rows have no known cost, and add nothing to it."


def _cautions(snapshot: str | None, days: list[date], costs: Costs | None) -> Iterator[str]:
    if not snapshot and len(days) == 1:
        yield "The intervals hold for this one day. Compare on more to allow for how days differ."
    elif not snapshot and len(days) < FEW_DAYS:
        yield f"Only {len(days)} days have labels, so the intervals are wide. Compare on more."
    if costs:
        yield (
            f"Cost is per row, where a false positive costs {cell_text(costs.false_positive)} "
            f"and a false negative {cell_text(costs.false_negative)}."
        )
    else:
        yield (
            "Neither file sets decision.costs, so cost is the share of wrong decisions, and is no "
            "part of the verdict."
        )
