"""The one rule for the day that a DAG run works on."""

from datetime import UTC, date, datetime

from nbpipeline.config import Pipeline


def day_of_run(
    pipeline: Pipeline,
    partition_key: str | None,
    logical_date: datetime | None,
    run_after: datetime,
) -> date:
    """The day that the run names, or else the last day that had ended when it was due.

    Scheduled and backfill runs always carry a partition key. `airflow dags trigger` and
    `airflow dags test` cannot give one, so there a past logical date names the day.
    """
    if partition_key:
        return date.fromisoformat(partition_key)
    latest = pipeline.day_of(run_after)
    return min(logical_date.astimezone(UTC).date(), latest) if logical_date else latest
