"""The generic webhook, signed as Standard Webhooks specifies. A template gives its body another shape."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice, takewhile
from typing import Any

import msgspec

from monitor.config.alerts import LABEL, PLACEHOLDER, Webhook
from monitor.core.events import Event
from monitor.notify.notification import MOST_RELATED, Notification
from monitor.notify.receivers.sender import HttpSender

BODY_VERSION = 1
_SHARE_FOR_ALERTS = 0.9
"""Of `max_bytes`. The rest is for the title, and for problems that are larger than foreseen."""
_LINES = 10
_FIELDS: dict[str, Callable[[Notification], Any]] = {
    "id": lambda notification: notification.id,
    "title": lambda notification: notification.title,
    "text": lambda notification: "\n".join(
        [notification.title, *notification.text(_LINES * (10 if notification.digest else 1))]
    ),
    "status": lambda n: "digest" if n.digest else n.ranked[0].ranked[0].status,
    "severity": lambda n: "info" if n.digest else n.ranked[0].severity,
    "url": lambda n: (n.digest.problems if n.digest else n.ranked)[0].url,
    "count": lambda n: len(n.digest.problems) if n.digest else len({event.id for event in n.events}),
    "problems": lambda n: n.digest.problems if n.digest else n.problems,
    "alerts": lambda notification: notification.events,
    "alert": lambda notification: notification.events[0],
}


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
        content = _body(notification) if template is None else _render(template, notification)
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


def _render(node: Any, notification: Notification) -> Any:
    """The tree is filled and only then encoded, so no label can change its structure or be expanded."""
    match node:
        case dict():
            return {key: _render(child, notification) for key, child in node.items()}
        case list():
            return [_render(child, notification) for child in node]
        case str() if alone := PLACEHOLDER.fullmatch(node):
            return _value(alone, notification)
        case str():
            return PLACEHOLDER.sub(lambda found: _as_text(_value(found, notification)), node)
    return node


def _value(found: re.Match[str], notification: Notification) -> Any:
    is_escaped, name = found.groups()
    if is_escaped:
        return found[0][1:]
    if name in _FIELDS:
        return msgspec.to_builtins(_FIELDS[name](notification))
    if name.startswith(LABEL):
        return notification.events[0].labels.get(name.removeprefix(LABEL), "")
    return msgspec.to_builtins(getattr(notification.events[0], name.removeprefix("alert.")))


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
