"""Pipelines as Airflow DAGs. This module does not import Airflow, as that would write files."""

TAG = "nbpipeline"
RUN_TAB = "nbpipeline-run"
