"""Child processes that end, with all their descendants, when their parent stops them or dies.

Run as a program, this module is the watchdog that ends them if the parent is killed.
"""

import os
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from nbpipeline.errors import PipelineError

_GRACE_SECONDS = 10


class Processes:
    """Named processes, each with a log file of that name in `logs`."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._watchdog: subprocess.Popen[str] | None = None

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
        self._update_watchdog()

    def finish(self, name: str) -> None:
        """Wait for a process that is meant to end."""
        if self._running[name].wait():
            raise self._stopped(name)
        del self._running[name]
        self._update_watchdog()

    def check(self) -> None:
        """Raise if a process has ended."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._stopped(name)

    def family(self, *names: str) -> set[psutil.Process]:
        """The named processes, or all, with their descendants."""
        return _members([self._running[name].pid for name in names or self._running])

    def stop(self, *names: str, grace: float = _GRACE_SECONDS) -> None:
        """End the named processes, or all."""
        names = names or tuple(self._running)
        _end([self._running[name].pid for name in names], grace)
        for name in names:
            self._running.pop(name).wait()
        self._update_watchdog()

    def _update_watchdog(self) -> None:
        """Send the watchdog a line with the ids of the running processes."""
        self._watchdog = self._watchdog or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        pids = [process.pid for process in self._running.values()]
        with suppress(BrokenPipeError):
            print(*pids, file=self._watchdog.stdin, flush=True)
        if not pids:
            self._watchdog.communicate()
            self._watchdog = None

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _stopped(self, name: str) -> PipelineError:
        lines = self._log(name).read_text(errors="replace").splitlines()
        ending = "\n".join(lines[-5:])
        return PipelineError(f"Airflow's {name} stopped. {self._log(name)} ends:\n{ending}")


def _members(leaders: Collection[int]) -> set[psutil.Process]:
    """The living processes of the leaders' sessions, orphans included, and their descendants."""
    members = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in leaders:
                members |= {process, *process.children(recursive=True)}
    return set(filter(_alive, members))


def _end(leaders: Collection[int], grace: float) -> None:
    """Send SIGTERM to the leaders, and after `grace` seconds SIGKILL to whatever is left."""
    members = _members(leaders)
    asked = [member for member in members if grace and member.pid in leaders]
    for leader in asked:
        with suppress(psutil.NoSuchProcess):
            leader.terminate()
    deadline = time.monotonic() + grace
    while time.monotonic() < deadline and any(map(_alive, asked)):
        time.sleep(0.05)
    while members := set(filter(_alive, members)) | _members(leaders):
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        time.sleep(0.05)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    # The input ends when the parent closes it or dies. Its last line lists what is still running.
    last_line = ["", *sys.stdin][-1]
    _end(list(map(int, last_line.split())), _GRACE_SECONDS)
