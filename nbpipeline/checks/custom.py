"""Running the expectations in a pipeline file: on each row, or on the day as a whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks.breaches import Breach, cells, shown
from nbpipeline.checks.direct import DirectExpectation
from nbpipeline.checks.engine import FrameExpectation
from nbpipeline.checks.results import Finding
from nbpipeline.checks.rules import Rule, blamed_on, layout_of, rules_of, rules_on_request
from nbpipeline.config import ResolvedPipeline
from nbpipeline.sources.columns import LABEL

if TYPE_CHECKING:
    import pandas as pd

# Given column names, this streams those columns of the day's accepted rows.
Whole = Callable[[list[str]], Iterable[pa.Table]]


def breaches(pipeline: ResolvedPipeline, table: pa.Table, *, on_request: bool) -> Iterator[Breach]:
    """The rows that fail each row expectation. Those whose columns the batch lacks are skipped."""
    present = set(table.column_names)
    for rule in rules_on_request(pipeline) if on_request else rules_of(pipeline):
        expectation = rule.expectation
        if not isinstance(expectation, FrameExpectation) and present.issuperset(
            rule.columns.values()
        ):
            with blamed_on(rule.place):
                direct = isinstance(expectation, DirectExpectation)
                rows = expectation.unexpected(
                    _table(rule, table)[0] if direct else _frame(rule, table)
                )
            parts = [cells(name, table[stored], rows) for name, stored in rule.columns.items()]
            reasons = [
                f"{' and '.join(row)}, which fails {rule.check}" for row in zip(*parts, strict=True)
            ]
            yield Breach(rule.check, rule.column, rows, reasons, rule.severity)


def day_findings(
    pipeline: ResolvedPipeline, rows: int, whole: Whole, *, labels: bool
) -> Iterator[Finding]:
    """What the expectations on whole columns find. Each holds only its own columns in memory."""
    for rule in rules_of(pipeline):
        if isinstance(rule.expectation, FrameExpectation) and rule.about_labels == labels:
            frame = _whole_frame(rule, whole) if rule.columns else _empty_frame(pipeline, rows)
            with blamed_on(rule.place):
                failure = rule.expectation.failure(frame)
            if failure is not None:
                yield Finding(
                    check=rule.check,
                    column=rule.column,
                    severity=rule.severity,
                    rows=failure.get("unexpected_count") or 0,
                    message=f"{rule.column or 'The day'} fails {rule.check}{_observed(failure)}",
                )


def _frame(rule: Rule, table: pa.Table) -> pd.DataFrame:
    return _table(rule, table).to_pandas()


def _table(rule: Rule, table: pa.Table) -> pa.Table:
    columns = {}
    for name, stored in rule.columns.items():
        column = table[stored]
        if not pa.types.is_floating(column.type):
            column = column.cast(pa.large_string())
        if stored == LABEL and rule.positive is not None:
            column = pc.equal(column, rule.positive).cast(pa.float64())
        columns[name] = column
    return pa.table(columns)


def _whole_frame(rule: Rule, whole: Whole) -> pd.DataFrame:
    import pandas as pd

    batches = whole(list(dict.fromkeys(rule.columns.values())))
    return pd.concat([_frame(rule, batch) for batch in batches], ignore_index=True)


def _empty_frame(pipeline: ResolvedPipeline, rows: int) -> pd.DataFrame:
    """A frame with the day's shape and headers, which takes no memory."""
    import pandas as pd

    names = [name for name, _, _ in layout_of(pipeline).columns]
    return pd.DataFrame(np.broadcast_to(np.nan, (rows, len(names))), columns=names, copy=False)


def _observed(details: dict[str, Any]) -> str:
    if examples := details.get("partial_unexpected_list"):
        return f" in {details['unexpected_count']:,} rows, such as {shown(examples[0])}"
    if details.get("observed_value") is not None:
        return f": found {shown(details['observed_value'], longest=200)}"
    return ""
