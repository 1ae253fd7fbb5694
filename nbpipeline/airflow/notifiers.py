"""Sending a message through the Airflow notifiers that a pipeline file names."""

import html
import inspect
import logging
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import getaddresses
from typing import Any

from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import BaseNotifier, Connection
from airflow.sdk.configuration import conf
from markupsafe import Markup

from nbpipeline.config.alerts import SMTP_NOTIFIER, Notifier
from nbpipeline.errors import ConfigError

log = logging.getLogger(__name__)

# Notifiers name their content arguments differently, but these names cover most. The message is
# passed in the template context, so Jinja never reads a value from the data as a template.
_CONTENT = {
    "subject": "{{ alert.subject }}",
    "title": "{{ alert.subject }}",
    "summary": "{{ alert.subject }}",
    "html_content": "{{ alert.html }}",
    "text": "{{ alert.chat }}",
    "body": "{{ alert.text }}",
    "message": "{{ alert.text }}",
    "description": "{{ alert.text }}",
}


@dataclass(frozen=True)
class Message:
    """What templates see as `alert`. Only `causes` holds text from the data."""

    subject: str
    causes: tuple[str, ...]
    link: str

    @property
    def text(self) -> str:
        return "\n\n".join((self.subject, *self.causes, self.link))

    @property
    def chat(self) -> str:
        """For Slack and Telegram, which read <...> as links and mentions."""
        return html.escape(self.text, quote=False)

    @property
    def html(self) -> Markup:
        cause = Markup('<p style="white-space: pre-wrap">{}</p>')
        return Markup('<h3>{}</h3>{}<p><a href="{}">Open the run in Airflow</a></p>').format(
            self.subject, Markup().join(map(cause.format, self.causes)), self.link
        )


def build_notifier(settings: Notifier) -> BaseNotifier:
    """The notifier, with our content in each content argument that the file leaves open."""
    kind = _notifier_class(settings.notifier)
    accepted = inspect.signature(kind).parameters
    content = {name: template for name, template in _CONTENT.items() if name in accepted}
    try:
        return kind(**_autoescaped(content | (settings.model_extra or {})))
    except TypeError as error:
        raise ConfigError(f"alerts.notify: {settings.notifier}: {error}.") from None


def send(notifiers: Iterable[Notifier], message: Message) -> None:
    """Log the message and give it to every notifier. One that fails does not stop the rest."""
    log.warning("%s", message.text)
    for settings in notifiers:
        try:
            notifier = build_notifier(settings)
            if isinstance(notifier, SmtpNotifier) and not notifier.from_email:
                notifier.from_email = _sender(notifier)
            notifier({"alert": message})
        except Exception:
            log.exception("The alert could not be sent through %s.", settings.notifier)


def _sender(notifier: SmtpNotifier) -> str:
    """The first address that is set. Without one, Airflow's notifier would send nothing."""
    connection = Connection.get(notifier.smtp_conn_id)
    recipients = [notifier.to] if isinstance(notifier.to, str) else list(notifier.to)
    candidates = (
        connection.extra_dejson.get("from_email"),
        conf.get("email", "from_email", fallback=None),
        connection.login if "@" in (connection.login or "") else None,
        getaddresses([recipients[0].replace(";", ",")])[0][1],
    )
    return str(next(filter(None, candidates)))


def _notifier_class(path: str) -> type[BaseNotifier]:
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"alerts.notify: cannot import {path!r}: {error}. Install its provider, and give "
            f"the whole path, such as {SMTP_NOTIFIER}."
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, BaseNotifier)):
        raise ConfigError(f"alerts.notify: {path!r} is not an Airflow notifier.")
    return kind


def _autoescaped(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow's Jinja escapes nothing, so a user's own HTML template would pass markup through."""
    return {
        name: f"{{% autoescape true %}}{value}{{% endautoescape %}}"
        if "html" in name and isinstance(value, str)
        else value
        for name, value in arguments.items()
    }
