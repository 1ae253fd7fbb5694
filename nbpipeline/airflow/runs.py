"""A DAG run in the pipeline's terms."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from airflow.sdk import Context
from pydantic import AliasChoices, BaseModel, Field

from nbpipeline.airflow.days import day_of_run
from nbpipeline.config import Pipeline, load_pipeline


class _DagRun(BaseModel):
    """Tasks get the run as an object, and deadline callbacks as JSON."""

    run_type: str
    partition_key: str | None
    logical_date: datetime | None
    run_after: datetime
    start_date: datetime | None
    # The REST spelling is dag_run_id.
    run_id: str = Field(validation_alias=AliasChoices("run_id", "dag_run_id"))


@dataclass(frozen=True)
class PipelineRun:
    pipeline: Pipeline
    run_id: str
    day: date
    backfill: bool
    # When to stop waiting for missing data. It is None for past days, which are not waited for.
    wait_until: datetime | None

    @classmethod
    def of(cls, pipeline_file: str, context: Context) -> Self:
        pipeline = load_pipeline(pipeline_file)
        run = _DagRun.model_validate(context["dag_run"], from_attributes=True)
        day = day_of_run(pipeline, run.partition_key, run.logical_date, run.run_after)
        backfill = run.run_type == "backfill"
        waits = not backfill and day >= pipeline.calendar.last_ended(run.run_after)
        wait_until = (run.start_date or run.run_after) + pipeline.wait if waits else None
        return cls(pipeline, run.run_id, day, backfill, wait_until)
