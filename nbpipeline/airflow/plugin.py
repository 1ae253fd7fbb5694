"""Registers the pages and the timetable. Every Airflow process loads this, so it imports little."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

from airflow.sdk.plugins_manager import AirflowPlugin

from nbpipeline.airflow import RUN_TAB, TAG
from nbpipeline.airflow.timetable import DailyPartitions

_PREFIX = "nbpipeline"
_OUR_DAGS = {"dag.tags.name": [TAG]}
# A pulse, in a colour that shows on the side bar in both themes, selected or not.
_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke-width="2.5" '
    'stroke="#12a6a0" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M2 13h5l3-8 4 14 3-6h5"/></svg>'
)


def _view(destination: str, url_route: str, path: str, **more: object) -> Any:
    return {
        "name": "Model health",
        "destination": destination,
        "url_route": url_route,
        # Without a leading slash, so that it also works where Airflow is served under a path.
        "href": f"{_PREFIX}/{path}",
        "icon": _ICON,
        **more,
    }


class MonitoringPlugin(AirflowPlugin):
    name = "nbpipeline"
    timetables = [DailyPartitions]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        _view("nav", "nbpipeline", "", name="Models", nav_top_level=True),
        _view("dag", "nbpipeline-dag", "dags/{DAG_ID}", applies_to=_OUR_DAGS),
        _view("dag_run", RUN_TAB, "dags/{DAG_ID}/run?run_id={RUN_ID}", applies_to=_OUR_DAGS),
    ]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """Only the API server asks for this, so only it loads the pages."""
        from nbpipeline.airflow.pages import app

        return [{"app": app, "url_prefix": f"/{_PREFIX}", "name": "nbpipeline"}]
