"""A stage's result in a few plain lines, for task logs and the command line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

from nbpipeline.checks.results import Account, Finding
from nbpipeline.store.records import RunRecord, Stage, Transformed, Validated


def headline(record: RunRecord, stage: Stage) -> list[str]:
    if stage == "ingest" and record.ingested:
        labelled = len(record.ingested.labels)
        also = f", with labels for {_days(labelled)}" if labelled else ""
        return [f"The store has the rows of {record.day}{also}.", *record.ingested.notes]
    if stage == "validate" and record.validated:
        return _validated(record.validated)
    if stage == "transform" and record.transformed:
        return _transformed(record.transformed)
    if stage == "balance" and (balanced := record.balanced) and balanced.before:
        if balanced.method == "none":
            return [f"Not balanced: {_shares(balanced.before)}."]
        return [f"{_shares(balanced.before)} became {_shares(balanced.after)} ({balanced.method})."]
    if stage == "fit" and (fitted := record.fitted):
        return [f"{fitted.candidate or 'Model'}: {fitted.outcome}. {fitted.reason}"]
    if stage == "score" and record.scored:
        return [record.scored.reason]
    return []


def span(days: Sequence[date]) -> str:
    return f"{days[0]} to {days[-1]}" if len(days) > 1 else str(days[0])


def _days(count: int) -> str:
    return f"{count:,} day{'s' * (count != 1)}"


def account_line(rows: Account) -> str:
    lines = f"{rows.footer:,} closing line{'s' * (rows.footer != 1)}"
    footer = f" Not read as rows: {lines} of notes or totals."
    return (
        f"{rows.read:,} rows read = {rows.accepted:,} accepted + {rows.filtered:,} filtered "
        f"+ {rows.quarantined:,} quarantined.{footer if rows.footer else ''}"
    )


def _validated(validated: Validated) -> list[str]:
    findings = map(_finding, validated.findings[:10])
    return [account_line(validated.account), *findings, *validated.notes]


def _finding(finding: Finding) -> str:
    rows = f" ({finding.rows:,} row{'s' * (finding.rows > 1)})" if finding.rows else ""
    kind = "quarantined" if finding.severity == "error" and finding.rows else finding.severity
    return f"{kind.capitalize()}: {finding.message}{rows}"


def _transformed(transformed: Transformed) -> list[str]:
    if transformed.obstacle:
        return [transformed.obstacle]
    used = Counter(choice.transform for choice in transformed.choices)
    listed = ", ".join(f"{count} {name}" for name, count in used.most_common())
    lines = [f"Transforms: {listed}." if used else "No column needs a transform."]
    if transformed.held_out_days:
        learnt, held_out = span(transformed.learnt_days), span(transformed.held_out_days)
        lines.append(f"Learning from {learnt}; testing on {held_out}.")
    if transformed.half_life:
        lines.append(f"A day's weight halves every {transformed.half_life:.0f} days.")
    return lines


def _shares(rows: Mapping[str, float]) -> str:
    total = sum(rows.values())
    return by_class({label: count / total for label, count in rows.items()}, ".1%")


def by_class(amounts: Mapping[str, float], style: str) -> str:
    """The first few classes. They are quoted, since a class may itself be a number."""
    shown = [f"{amount:{style}} {label!r}" for label, amount in list(amounts.items())[:6]]
    return " / ".join(shown + ["..."] * (len(amounts) > len(shown)))
