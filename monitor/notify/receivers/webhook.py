"""The generic webhook, signed as Standard Webhooks specifies."""

import base64
import hmac
import time
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, takewhile

import msgspec

from monitor.config.alerts import Webhook
from monitor.core.events import Event
from monitor.notify.notification import MOST_RELATED, Notification
from monitor.notify.receivers.http import HttpSender
from monitor.notify.receivers.template import render

BODY_VERSION = 1
_SHARE_FOR_ALERTS = 0.9
"""Of `max_bytes`. The rest is for the title, and for problems that are larger than foreseen."""


class WebhookSender(HttpSender[Webhook]):
    def fit(self, events: Iterable[Event]) -> int:
        if self.receiver.per_alert:
            return 1
        if self.receiver.reaches_people:
            return super().fit(events)
        sizes = _sizes(islice(events, self.receiver.max_alerts))
        room = _SHARE_FOR_ALERTS * self.receiver.max_bytes
        return sum(1 for _ in takewhile(lambda total: total <= room, accumulate(sizes)))

    def send(self, notification: Notification) -> None:
        template = self.receiver.template
        content = _body(notification) if template is None else render(template, notification)
        body, timestamp = msgspec.json.encode(content), str(int(time.time()))
        headers = {"webhook-id": notification.id, "webhook-timestamp": timestamp}
        if keys := self.receiver.signing_keys():
            signed = f"{notification.id}.{timestamp}.".encode() + body
            digests = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
            headers["webhook-signature"] = " ".join(f"v1,{digest}" for digest in digests)
        self.post(msgspec.Raw(body), headers)


def _body(notification: Notification) -> dict[str, object]:
    alerts = [] if notification.is_update else notification.events
    body = {"version": BODY_VERSION, "alerts": alerts, "title": notification.title}
    extras = {"problems": notification.problems, "note": notification.note, "digest": notification.digest}
    return body | {key: value for key, value in extras.items() if value}


def _sizes(events: Iterable[Event]) -> Iterator[int]:
    """An alert that brings in a problem needs room for that too, with the series that it names."""
    problems = set()
    for event in events:
        size = len(msgspec.json.encode(event)) + 1
        yield size if event.problem in problems else 2 * size + (2 + MOST_RELATED) * len(event.series)
        problems.add(event.problem)
