"""An Airflow DAG for each pipeline file in pipelines/."""

from pathlib import Path

from nbpipeline.airflow.dags import register_dags

register_dags(Path(__file__).parent / "pipelines")
