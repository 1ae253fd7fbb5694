"""The suite: which rows are accepted, and whether their day may go on.

Rows are checked in batches, and the day is then judged from the batches' findings. Neither
result depends on where the batches were cut.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbpipeline.checks import custom, standard
from nbpipeline.checks.breaches import Breach
from nbpipeline.checks.results import Account, Finding
from nbpipeline.config import ResolvedPipeline

_VOLUME = "row volume"
# A day is unusual past this factor of the usual rows, and this many of its standard deviations.
_VOLUME_FACTOR = 2
_VOLUME_DEVIATIONS = 4


class Checked(NamedTuple):
    # Why each row is quarantined; null for an accepted row.
    reasons: pa.StringArray
    findings: tuple[Finding, ...]


class Verdict(NamedTuple):
    findings: tuple[Finding, ...]
    # Why the day may not be used.
    refusal: str | None


def check_rows(
    pipeline: ResolvedPipeline,
    table: pa.Table,
    repeated: NDArray[np.bool_] | None,
    *,
    on_request: bool = False,
) -> Checked:
    """Checks one typed batch of features, of labels, or of both.

    `repeated` marks the rows whose id occurs more than once in the whole day; None if no id does.
    Rows that are scored `on_request` meet the same rules, if possible without the library.
    """
    if not len(table):
        return Checked(pa.array([], pa.string()), ())
    engine = standard.directly if on_request else standard.with_library
    features = not set(table.column_names).isdisjoint(pipeline.features)
    if features:
        standard.require_columns(engine, pipeline, table.schema)
    found = [
        *standard.breaches(engine, pipeline, table, repeated, features=features),
        *custom.breaches(pipeline, table, on_request=on_request),
    ]
    breaches = [breach for breach in found if len(breach.rows)]
    findings = [breach.finding for breach in breaches]
    if features and not on_request:
        findings += standard.empty_columns(engine, pipeline, table)
    return Checked(_first_reasons(breaches, len(table)), tuple(findings))


def check_day(
    pipeline: ResolvedPipeline,
    account: Account,
    findings: Iterable[Finding],
    usual_rows: float | None,
    whole: custom.Whole,
    *,
    labels: bool = False,
) -> Verdict:
    """Judges a day's rows, or its `labels`, from the findings of their batches in source order.

    `whole(columns)` streams those columns of the accepted rows. `usual_rows` is how many rows
    earlier days accepted. A day may well have few labels or none, so theirs is not a volume.
    """
    checked = account.accepted + account.quarantined
    by_row = [
        finding
        for finding in _merged(findings)
        if finding.check != standard.EMPTY_COLUMN or finding.rows >= checked
    ]
    by_day = [] if labels else list(_volume(pipeline, account, usual_rows))
    refusal = _past_tolerance(pipeline, account, by_row, "labels" if labels else "rows")
    if account.accepted and not refusal:
        by_day += custom.day_findings(pipeline, account.accepted, whole, labels=labels)
    errors = [finding.message for finding in by_day if finding.severity == "error"]
    if errors and not refusal:
        refusal = f"{'. '.join(errors)}. Correct the data, or change checks in the pipeline file."
    return Verdict((*by_row, *by_day), refusal)


def check_table(
    pipeline: ResolvedPipeline, account: Account, findings: Iterable[Finding]
) -> str | None:
    """Why a table may not be scored on request. Rules for a whole day do not bind it."""
    if account.accepted or account.quarantined:
        return _past_tolerance(pipeline, account, _merged(findings), "rows")
    if account.read:
        return f"All {account.read:,} rows were dropped by filter. Correct the data, or the filter."
    return "It has no rows."


def _first_reasons(breaches: list[Breach], rows: int) -> pa.StringArray:
    errors = [breach for breach in breaches if breach.severity == "error"]
    if not errors:
        return pa.nulls(rows, pa.string())
    reasons = np.full(rows, None, object)
    for breach in reversed(errors):
        reasons[breach.rows] = np.array(breach.reasons, object)
    return pa.array(reasons, pa.string())


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding per check and column, with its first example; errors and many rows first."""
    merged: dict[tuple[str, str, str], Finding] = {}
    for finding in findings:
        key = (finding.severity, finding.check, finding.column or "")
        if first := merged.get(key):
            finding = first.model_copy(update={"rows": first.rows + finding.rows})
        merged[key] = finding
    return [merged[key] for key in sorted(merged, key=lambda key: (key[0], -merged[key].rows, key))]


def _past_tolerance(
    pipeline: ResolvedPipeline, account: Account, findings: list[Finding], noun: str
) -> str | None:
    tolerance, checked = pipeline.checks.tolerance, account.accepted + account.quarantined
    allowed = pipeline.checks.allowed(checked)
    if not account.quarantined or (account.accepted and account.quarantined <= allowed):
        return None
    causes = "; ".join(
        f"{finding.message} ({finding.rows:,} like it)"
        for finding in findings[:3]
        if finding.severity == "error"
    )
    if not account.accepted:
        return f"All {checked:,} {noun} were quarantined: {causes}. Correct the data."
    return (
        f"{account.quarantined:,} of {checked:,} {noun} were quarantined, and checks.tolerance "
        f"({100 * tolerance:g}%) allows {allowed:,}: {causes}. "
        "Correct the data, or raise checks.tolerance."
    )


def _volume(pipeline: ResolvedPipeline, account: Account, usual: float | None) -> Iterator[Finding]:
    rows, least = account.accepted, pipeline.checks.min_rows
    if _outside(rows, least, math.inf):
        if rows:
            message = f"Only {rows:,} rows were accepted, and checks.min_rows is {least:,}"
        elif account.read:
            message = (
                f"None of the {account.read:,} rows was accepted: {account.filtered:,} were "
                f"dropped by filter and {account.quarantined:,} quarantined"
            )
        else:
            message = "The source has no rows for the day"
        yield Finding(check=_VOLUME, severity="error", message=message)
    elif usual:
        noise = _VOLUME_DEVIATIONS * math.sqrt(usual)
        low = min(usual / _VOLUME_FACTOR, usual - noise)
        if _outside(rows, low, max(usual * _VOLUME_FACTOR, usual + noise)):
            message = f"{rows:,} rows were accepted, where about {usual:,.0f} are usual"
            yield Finding(check=_VOLUME, severity="warning", message=message)


def _outside(rows: int, low: float, high: float) -> bool:
    between = "expect_column_values_to_be_between"
    return bool(len(standard.with_library([rows], between, min_value=low, max_value=high)))
