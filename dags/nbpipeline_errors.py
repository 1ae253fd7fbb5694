"""Shows broken pipeline files as an Airflow import error.

This is a file of its own because Airflow deactivates every DAG of a file with an import error.
"""

from pathlib import Path

from nbpipeline.airflow.dags import raise_for_broken_files

raise_for_broken_files(Path(__file__).parent / "pipelines")
