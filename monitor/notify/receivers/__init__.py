"""The kinds of receiver. Each module turns a notification into one receiver's requests."""

import logging

from monitor.config.alerts import Alertmanager, KafkaTopic, PagerDuty, Receiver, Slack, Teams, Webhook
from monitor.config.settings import Settings
from monitor.core.hashing import stable_hash
from monitor.notify.notification import Notification
from monitor.notify.receivers.alertmanager import AlertmanagerSender
from monitor.notify.receivers.kafka import KafkaSender
from monitor.notify.receivers.pagerduty import PagerDutySender
from monitor.notify.receivers.sender import Sender
from monitor.notify.receivers.slack import SlackSender
from monitor.notify.receivers.teams import TeamsSender
from monitor.notify.receivers.webhook import WebhookSender

log = logging.getLogger(__name__)


class Trial(Receiver, frozen=True, kw_only=True, tag="trial"):
    """Stands in when no receiver is configured."""


class _TrialSender(Sender[Receiver]):
    def send(self, notification: Notification) -> None:
        for event in notification.events:
            extra = {"id": event.id, "status": event.status, "series": event.series, "summary": event.summary}
            log.info("trial: an alert would be sent", extra=extra)


_SENDERS: dict[type[Receiver], type[Sender]] = {
    Webhook: WebhookSender,
    Alertmanager: AlertmanagerSender,
    Slack: SlackSender,
    Teams: TeamsSender,
    PagerDuty: PagerDutySender,
    KafkaTopic: KafkaSender,
}


def sender_type(receiver: Receiver) -> type[Sender]:
    return _SENDERS.get(type(receiver), _TrialSender)


def make_sender(receiver: Receiver, settings: Settings) -> Sender:
    """Connects to nothing until it is used."""
    return sender_type(receiver)(receiver, settings)


def key_of(receiver: Receiver) -> str:
    """A digest of the destination, then the name. So stored state holds no secret."""
    digest = stable_hash(receiver.destination(), 6).hex()
    return f"{digest}/{receiver.label}"


def same_destination(key: str, other: str) -> bool:
    return key.partition("/")[0] == other.partition("/")[0]
