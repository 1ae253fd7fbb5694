"""Links to a run's monitoring tab."""

from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk.configuration import conf
from airflow.sdk.types import TaskInstanceKey

from nbpipeline.airflow import RUN_TAB


def run_address(dag_id: str, run_id: str) -> str:
    base = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    return f"{base.rstrip('/')}/dags/{dag_id}/runs/{quote(run_id, safe='')}"


def run_link(dag_id: str, run_id: str) -> str:
    return f"{run_address(dag_id, run_id)}/plugin/{RUN_TAB}"


class RunReportLink(BaseOperatorLink):
    """A button on each task. It names no host, so it also works through a tunnel or a proxy."""

    name = "Run report"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        return urlsplit(run_link(ti_key.dag_id, ti_key.run_id)).path
