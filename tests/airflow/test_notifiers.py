import json

import pytest
from airflow.sdk import BaseNotifier

from nbpipeline.airflow.notifiers import Message, build_notifier, send
from nbpipeline.config.alerts import SMTP_NOTIFIER, Alerts, Notifier
from nbpipeline.errors import ConfigError
from tests.airflow.harness import mail_server
from tests.servers import webhook_server

MESSAGE = Message(
    "p, 2024-01-01: drift", ("<b>{{ 6 * 7 }}</b> & <!channel>",), "http://127.0.0.1/x"
)
ESCAPED = "&lt;b&gt;{{ 6 * 7 }}&lt;/b&gt; &amp; &lt;!channel&gt;"


class Chat(BaseNotifier):
    template_fields = ("text", "channel")

    def __init__(self, channel, text="A default that says nothing"):
        super().__init__()
        self.channel, self.text = channel, text

    def notify(self, context):
        if self.channel == "closed":
            raise ConnectionError


CHAT = f"{__name__}.Chat"


@pytest.fixture
def mailbox(monkeypatch):
    with mail_server() as (mailbox, connection):
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", connection)
        yield mailbox


def notifying(notify):
    return Alerts(notify=notify).notify


def test_an_address_gets_the_cause_as_text_and_the_link(mailbox):
    send(notifying("risk@example.com"), MESSAGE)
    [(subject, page)] = mailbox.about("p")
    assert mailbox.messages[0]["to"] == "risk@example.com"
    assert mailbox.messages[0]["from"] == "airflow@example.com"
    assert subject == MESSAGE.subject
    assert ESCAPED in page
    assert '<a href="http://127.0.0.1/x">' in page


@pytest.mark.parametrize(
    ("configured", "sender"), [("", "risk@example.com"), ("us@example.com", "us@example.com")]
)
def test_mail_is_sent_when_the_connection_names_no_sender(monkeypatch, configured, sender):
    with mail_server() as (mailbox, connection):
        connection = json.loads(connection)
        del connection["extra"]["from_email"]
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
        monkeypatch.setenv("AIRFLOW__EMAIL__FROM_EMAIL", configured)
        send(notifying("risk@example.com; audit@example.com"), MESSAGE)
    assert [message["from"] for message in mailbox.messages] == [sender]


def test_a_template_of_the_users_own_is_escaped_too(mailbox):
    template = "<i>{{ alert.causes[0] }}</i>"
    send(
        notifying({"notifier": SMTP_NOTIFIER, "to": "a@example.com", "html_content": template}),
        MESSAGE,
    )
    assert mailbox.about("p")[0][1].strip() == f"<i>{ESCAPED}</i>"


def test_a_chat_message_mentions_nobody():
    chat = build_notifier(Notifier(notifier=CHAT, channel="risk"))
    chat({"alert": MESSAGE})
    assert chat.text.split("\n\n") == [MESSAGE.subject, ESCAPED, MESSAGE.link]


def test_a_notifier_that_fails_does_not_silence_the_next(mailbox):
    send(notifying([{"notifier": CHAT, "channel": "closed"}, "risk@example.com"]), MESSAGE)
    assert len(mailbox.messages) == 1


def test_a_webhook_gets_the_message_even_after_another_has_failed(monkeypatch):
    slack = "airflow.providers.slack.notifications.slack_webhook.SlackWebhookNotifier"
    names = ("broken", "risk")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with webhook_server() as server:
        for name in names:
            connection = {"conn_type": "slackwebhook", "password": f"{server.url}/{name}"}
            monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(connection))
        send(notifying([{"notifier": slack, "slack_webhook_conn_id": n} for n in names]), MESSAGE)
    (first, _), *_, (last, body) = server.posts
    assert (first, last) == ("/broken", "/risk")
    assert body["text"].split("\n\n") == [MESSAGE.subject, ESCAPED, MESSAGE.link]


def test_a_missing_argument_is_named():
    with pytest.raises(ConfigError, match="channel"):
        build_notifier(Notifier(notifier=CHAT))
