"""The kinds of receiver. Each module turns a notification into one receiver's requests."""

import logging

from monitor.config.alerts import Alertmanager, KafkaTopic, PagerDuty, Receiver, Slack, Teams, Webhook
from monitor.config.settings import Settings
from monitor.notify.notification import Notification
from monitor.notify.receivers.alertmanager import AlertmanagerSender
from monitor.notify.receivers.chats import SlackSender, TeamsSender
from monitor.notify.receivers.kafka import KafkaSender
from monitor.notify.receivers.pagerduty import PagerDutySender
from monitor.notify.receivers.sender import Sender
from monitor.notify.receivers.webhook import WebhookSender

log = logging.getLogger(__name__)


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


def make_sender(receiver: Receiver, settings: Settings) -> Sender:
    """Connects to nothing until it is used."""
    return _SENDERS.get(type(receiver), _TrialSender)(receiver, settings)
