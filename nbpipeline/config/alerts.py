"""Who is told when something needs attention."""

from datetime import timedelta
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from nbpipeline.config.spans import Days, Span
from nbpipeline.core.settings import Settings

SMTP_NOTIFIER = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"


class Notifier(Settings):
    """An Airflow notifier's import path; the other keys are its arguments.

    A bare e-mail address stands for the SMTP notifier, on the connection `smtp_default`.
    """

    model_config = ConfigDict(extra="allow")

    notifier: str

    @model_validator(mode="before")
    @classmethod
    def _bare_address(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if "@" not in given:
            raise ValueError("Give an e-mail address, or the key notifier and its arguments.")
        return {"notifier": SMTP_NOTIFIER, "to": given}


class Alerts(Settings):
    notify: tuple[Notifier, ...] = ()
    deadline: Span = Field(timedelta(hours=4), gt=timedelta(0))
    stale_after: Days = 14

    @model_validator(mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("notify"), str | dict):
            return {**given, "notify": [given["notify"]]}
        return given
