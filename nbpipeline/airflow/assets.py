"""The assets that other DAGs can be scheduled on. Each event's partition key is the run's day."""

from airflow.sdk import Asset


def model_asset(pipeline_name: str) -> Asset:
    """Updated when a run makes a new model live, and so never by a backfill."""
    return Asset(f"{pipeline_name}.model", group="model")


def scores_asset(pipeline_name: str) -> Asset:
    """Updated when a day's scores are published."""
    return Asset(f"{pipeline_name}.scores", group="dataset")
