"""The alert for a broken pipeline file, which has no run of its own that could fail."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from airflow.sdk import DAG, BaseOperator, Context, CronTriggerTimetable

from nbpipeline.airflow.alerts import cause_of
from nbpipeline.airflow.links import run_address
from nbpipeline.airflow.notifiers import Message, send
from nbpipeline.config.alerts import Alerts, Notifier

# The key `alerts`, and the lines below it up to the next key of the top level.
_ALERTS = re.compile(r"^alerts *:.*(?:\n(?!\w).*)*", re.MULTILINE)


def alerting_dag(file: Path, problem: str) -> DAG | None:
    """A DAG that sends the problem at once and then daily, if the file still says to whom."""
    if not (notifiers := _notifiers_in(file)):
        return None
    # Files in different folders may share a name, and two DAGs of one id are an import error.
    name = re.sub(r"[^\w-]", "_", file.stem, flags=re.ASCII)[:100]
    with DAG(
        f"broken.{name}.{zlib.crc32(bytes(file)):08x}",
        description=f"Sends an alert each day until {file.name} is corrected or removed",
        schedule=CronTriggerTimetable("@daily", timezone="UTC", run_immediately=True),
        catchup=False,
        is_paused_upon_creation=False,
    ) as dag:
        BrokenFileOperator(task_id="alert", name=file.name, problem=problem, notifiers=notifiers)
    return dag


class BrokenFileOperator(BaseOperator):
    def __init__(
        self, *, name: str, problem: str, notifiers: tuple[Notifier, ...], **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.name, self.problem, self.notifiers = name, problem, notifiers

    def execute(self, context: Context) -> None:
        causes = cause_of(self.problem), "Nothing is scored from this file until it is corrected."
        link = run_address(self.dag_id, context["run_id"])
        send(self.notifiers, Message(f"{self.name}: broken pipeline file", causes, link))


def _notifiers_in(file: Path) -> tuple[Notifier, ...]:
    """Those of `alerts.notify`. If the file is not valid YAML, that part alone may still be."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ()
    for part in (text, *_ALERTS.findall(text)):
        # Whatever is wrong with this file, it must not take the other pipelines' DAGs with it.
        with suppress(Exception):
            notify = yaml.safe_load(part)["alerts"]["notify"]
            return Alerts.model_validate({"notify": notify}).notify
    return ()
