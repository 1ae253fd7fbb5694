"""Child processes that end, with all their descendants, when their parent is done with them."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from nbpipeline.errors import PipelineError


class Processes:
    """Named processes, each with a log file of that name in `logs`."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._logs.mkdir(parents=True, exist_ok=True)
        with self._log(name).open("wb") as log:
            # In a session of its own, so that Ctrl-C reaches only us and we end things in order.
            self._running[name] = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def finish(self, name: str) -> None:
        """Wait for a process that is meant to end."""
        if self._running[name].wait():
            raise self._stopped(name)
        del self._running[name]

    def check(self) -> None:
        """Raise if a process has ended."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._stopped(name)

    def family(self, *names: str) -> set[psutil.Process]:
        """The named processes, or all, with their descendants. Orphans are found by session."""
        leaders = {self._running[name].pid for name in names or self._running}
        members = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) in leaders:
                    members |= {process, *process.children(recursive=True)}
        return members

    def stop(self, *names: str, grace: float = 10) -> None:
        """End the named processes, or all: by SIGTERM, and after `grace` seconds by SIGKILL."""
        names = names or tuple(self._running)
        members = self.family(*names)
        leaders = [self._running[name] for name in names]
        if grace:
            for leader in leaders:
                leader.terminate()
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and any(leader.poll() is None for leader in leaders):
            time.sleep(0.05)
        while members := set(filter(_alive, members | self.family(*names))):
            for member in members:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            time.sleep(0.05)
        for name in names:
            self._running.pop(name).wait()

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _stopped(self, name: str) -> PipelineError:
        lines = self._log(name).read_text(errors="replace").splitlines()
        ending = "\n".join(lines[-5:])
        return PipelineError(f"Airflow's {name} stopped. {self._log(name)} ends:\n{ending}")


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
