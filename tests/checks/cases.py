import numpy as np
import pyarrow as pa

from nbpipeline.checks.results import Account
from nbpipeline.checks.suite import check_day, check_rows
from nbpipeline.config.pipeline import Pipeline
from nbpipeline.sources.columns import ID, LABEL, PROBLEM


def pipeline_with(*expectations, weight=None, **checks):
    return Pipeline(
        name="churn",
        source="churn.csv",
        target="Churned",
        classes=("False", "True"),
        positive="True",
        id="customer",
        weight=weight,
        features={"age": "number", "spend": "number", "area": "category", "note": "text"},
        checks={"expectations": expectations, **checks},
    )


def rows(count=200, **changes):
    """Clean rows, but for `changes`: from a column to {row: value}, or to all its values."""
    columns = {
        ID: [f"c{row}" for row in range(count)],
        "age": [20.0 + row % 50 for row in range(count)],
        "spend": [float(row) for row in range(count)],
        "area": [("408", "415")[row % 2] for row in range(count)],
        "note": ["called twice"] * count,
        LABEL: [str(row % 4 == 0) for row in range(count)],
        PROBLEM: [None] * count,
    }
    for name, change in changes.items():
        if isinstance(change, dict):
            change = [change.get(row, value) for row, value in enumerate(columns[name])]
        columns[name] = change
    text = (ID, "area", "note", LABEL, PROBLEM)
    arrays = {
        name: pa.array(values, pa.string() if name in text else pa.float64())
        for name, values in columns.items()
    }
    return pa.table(arrays | {"area": arrays["area"].dictionary_encode()})


def quarantined(pipeline, table, repeated=None):
    reasons = check_rows(pipeline, table, repeated).reasons.to_pylist()
    return {row: reason for row, reason in enumerate(reasons) if reason}


def verdict(pipeline, table, *, batch=10**6, usual=None, filtered=0, labels=False):
    batches = [table.slice(start, batch) for start in range(0, len(table), batch)]
    checked = [check_rows(pipeline, part, None) for part in batches]
    accepted = [
        part.filter(result.reasons.is_null()) for part, result in zip(batches, checked, strict=True)
    ]
    count = int(np.sum([len(part) for part in accepted]))
    account = Account(
        read=len(table) + filtered,
        accepted=count,
        filtered=filtered,
        quarantined=len(table) - count,
    )
    findings = [finding for result in checked for finding in result.findings]

    def whole(columns):
        return (part.select(columns) for part in accepted)

    return check_day(pipeline, account, findings, usual, whole, labels=labels)
