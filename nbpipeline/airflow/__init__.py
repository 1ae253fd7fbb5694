"""Pipelines as Airflow DAGs. Importing Airflow writes to its home, so this module does not."""

TAG = "nbpipeline"
RUN_TAB = "nbpipeline-run"
