"""Airflow's REST API, with its refusals as clear errors."""

from datetime import date
from typing import Any, Self
from urllib.parse import quote

import httpx

from nbpipeline.errors import PassingError, PipelineError


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url.rstrip("/"), token

    @classmethod
    def log_in(cls, url: str, user: str, password: str) -> Self:
        login = {"username": user, "password": password}
        return cls(
            url, _request("POST", f"{url.rstrip('/')}/auth/token", json=login)["access_token"]
        )

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=query)

    def wake_task_api(self) -> None:
        """The API that tasks call builds its routes at its first request, which takes seconds."""
        _request("GET", f"{self.url}/execution/health")

    def trigger(self, dag_id: str, day: date | None, **params: bool) -> str:
        """Start a run, and return its path in the API."""
        run = {"logical_date": None, "partition_key": day and str(day), "conf": params}
        run_id = self.request("POST", f"dags/{dag_id}/dagRuns", json=run)["dag_run_id"]
        return f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def request(self, method: str, path: str, **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {self.token}"}
        return _request(method, f"{self.url}/api/v2/{path}", headers=headers, **options)


def _request(method: str, url: str, **options: Any) -> Any:
    try:
        address = httpx.URL(url)
        # A proxy named in the environment must not see a local login.
        local = address.host in ("127.0.0.1", "localhost")
        response = httpx.request(method, url, timeout=120, trust_env=not local, **options)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise PassingError(f"Airflow does not answer at {url}: {error}.") from None
    if "json" not in response.headers.get("content-type", ""):
        raise PipelineError(f"{url} gave status {response.status_code} and no answer from Airflow.")
    if not response.is_success:
        raise PipelineError(
            f"Airflow refused {method} {address.path}: {response.json().get('detail')}"
        )
    return response.json()
