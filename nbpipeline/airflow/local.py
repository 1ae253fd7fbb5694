"""An Airflow of our own: SQLite, one folder, and one port on loopback."""

import fcntl
import json
import os
import secrets
import shutil
import socket
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from nbpipeline.airflow.client import Client
from nbpipeline.airflow.processes import Processes
from nbpipeline.errors import ConfigError, PassingError, PipelineError

HOME = Path(".nbpipeline/airflow")
USER = "admin"
# -P keeps the working folder, which may hold a folder named airflow, off the import path.
AIRFLOW = (sys.executable, "-P", "-m", "airflow")
_PRELOADED = (sys.executable, "-P", "-m", "nbpipeline.airflow.preloaded")

# `airflow standalone` is not used, because it also serves task logs on every interface.
_SERVICES = {
    "api-server": (*AIRFLOW, "api-server"),
    "scheduler": (*_PRELOADED, "scheduler", "--skip-serve-logs"),
    "dag-processor": (*AIRFLOW, "dag-processor"),
    "triggerer": (*AIRFLOW, "triggerer", "--skip-serve-logs"),
}
_DAG_FILE = "from nbpipeline.airflow.dags import {function}\n\n{function}(*{paths!a})\n"


class LocalAirflow:
    """The Airflow in the folder `home`, which only its owner can read."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self.password_file = self.home / "password.json"
        self.processes = Processes(self.home / "logs")
        self._address_file = self.home / "address"
        self._started = datetime.now(UTC)

    @property
    def url(self) -> str:
        return self._address_file.read_text()

    @property
    def password(self) -> str:
        return str(json.loads(self.password_file.read_text())[USER])

    def client(self) -> Client:
        return Client.log_in(self.url, USER, self.password)

    def is_running(self) -> bool:
        """Whether a launcher holds the lock. The system releases it however the launcher ends."""
        if not self._address_file.exists():
            return False
        try:
            with self._lock():
                return False
        except ConfigError:
            return True

    @contextmanager
    def running(
        self,
        pipelines: Sequence[Path],
        port: int,
        settings: Mapping[str, str],
        *,
        deadlines: bool = True,
    ) -> Iterator[Client]:
        """Serve these pipeline files and folders. Port 0 picks a free one.

        Without `deadlines` the triggerer, which only sends missed-deadline alerts, is left out.
        """
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"Cannot create {self.home}: {error.strerror}. Run this in a folder of your own."
            ) from None
        with self._lock():
            self._address_file.write_text(f"http://127.0.0.1:{_free_port(port)}")
            self._write_password()
            self._write_dag_files(pipelines)
            environment = self._environment() | dict(settings)
            try:
                self._migrate(environment)
                for name, command in _SERVICES.items():
                    if deadlines or name != "triggerer":
                        self.processes.start(name, command, environment)
                client = self.wait_for(self._client_once_healthy, "start")
                self.wait_for(lambda: self._has_parsed(client), "read the pipeline files")
                yield client
            finally:
                self.processes.stop()

    def wait_for[T](self, result: Callable[[], T | None], what: str, seconds: float = 300) -> T:
        """Poll until there is a result, unless a service stops first."""
        deadline = time.monotonic() + seconds
        while not (found := result()):
            self.processes.check()
            if time.monotonic() > deadline:
                raise PipelineError(
                    f"Airflow did not {what} in {seconds:.0f} seconds. See {self.home / 'logs'}."
                )
            time.sleep(0.5)
        return found

    def import_errors(self, client: Client) -> list[str]:
        errors = client.get("importErrors")["import_errors"]
        return [error["stack_trace"] for error in errors if self._is_new(error["timestamp"])]

    def _environment(self) -> dict[str, str]:
        """The services' environment, without settings that lead to another Airflow's database."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AIRFLOW__") and name != "AIRFLOW_CONFIG"
        }
        no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return inherited | {
            "no_proxy": f"{no_proxy},127.0.0.1" if no_proxy else "127.0.0.1",
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": self.url.rpartition(":")[2],
            "AIRFLOW__API__BASE_URL": self.url,
            # airflow.cfg records absolute paths, which would be wrong once the folder is moved.
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.home / "dags"),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home}/airflow.db",
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(self.home / "logs"),
            "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "30",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            # From Python 3.14 on, workers would otherwise start without the preloaded libraries.
            "AIRFLOW__SCHEDULER__MP_START_METHOD": "fork" if sys.platform == "linux" else "spawn",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
            # A worker that misses the end of its task stays taken until the next heartbeat.
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
        }

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with self._address_file.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(
                    f"The Airflow in {self.home} is already running, at {self.url}. Stop it first."
                ) from None
            yield

    def _write_password(self) -> None:
        self.password_file.touch(mode=0o600)
        if not self.password_file.stat().st_size:
            self.password_file.write_text(json.dumps({USER: secrets.token_hex(12)}))

    def _write_dag_files(self, pipelines: Sequence[Path]) -> None:
        paths = [str(path.absolute()) for path in pipelines]
        folder = self.home / "dags"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        # The file names depend on the pipelines, so Airflow drops an earlier start's DAGs at once.
        selection = zlib.crc32(ascii(paths).encode())
        for function in ("register_dags", "raise_for_broken_files"):
            source = _DAG_FILE.format(function=function, paths=paths)
            (folder / f"{function}_{selection}.py").write_text(source)

    def _migrate(self, environment: Mapping[str, str]) -> None:
        done = self.home / f"migrated-to-{version('apache-airflow-core')}"
        if not (done.exists() and (self.home / "airflow.db").exists()):
            self.processes.start("migration", [*AIRFLOW, "db", "migrate"], environment)
            self.processes.finish("migration")
            done.touch()

    def _client_once_healthy(self) -> Client | None:
        with suppress(PassingError):
            client = self.client()
            client.wake_task_api()
            health = client.get("monitor/health")
            if all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor")):
                return client
        return None

    def _has_parsed(self, client: Client) -> bool:
        parsed = (dag["last_parsed_time"] for dag in client.get("dags")["dags"])
        return any(map(self._is_new, parsed)) or bool(self.import_errors(client))

    def _is_new(self, moment: str) -> bool:
        """Whether this is from the present start. The database also remembers earlier ones."""
        return datetime.fromisoformat(moment) > self._started


def _free_port(port: int) -> int:
    """`port` if it is free, or any free port for 0."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "no such port"
        raise ConfigError(f"Cannot use port {port}: {cause}. Choose another with --port.") from None
