"""PagerDuty's Events API v2. A group is one page, whose `dedup_key` is the group's id."""

import math
from typing import Any

import msgspec

from monitor.config.alerts import PagerDuty
from monitor.notify.notification import Group, Notification, clip, rank
from monitor.notify.receivers.http import HttpSender
from monitor.notify.receivers.sender import Undelivered

_LISTED = 50
_SUMMARY_BYTES = 1024
_FIELD_LENGTH = 255
_DETAILS = ("value", "expected", "lower", "upper", "score", "late", "contributors")


class PagerDutySender(HttpSender[PagerDuty]):
    divisible = False
    rejection_pause = math.inf
    withdraws = False

    def send(self, notification: Notification) -> None:
        requests = []
        for group in notification.groups:
            part = Notification(group.events, [group], notification.note)
            if part.firing:
                requests.append(self._request("trigger", group) | _page(part))
        for group in notification.groups:
            if not group.firing and group.resolutions.issubset(self.receiver.close_on):
                requests.append(self._request("resolve", group))
        for index, request in enumerate(requests):
            try:
                self.post(msgspec.json.encode(request))
            except Undelivered as error:
                error.perhaps_arrived |= index > 0
                raise

    def _request(self, action: str, group: Group) -> dict[str, Any]:
        key = self.receiver.routing_key.reveal()
        return {"routing_key": key, "event_action": action, "dedup_key": group.id}


def _page(notification: Notification) -> dict[str, Any]:
    first, alone = notification.ranked[0], len(notification.ranked) == 1
    details: dict[str, Any] = {"alerts": notification.text(_LISTED)}
    if alone:
        details |= {field: getattr(notification.firing[0], field) for field in _DETAILS}
        details["labels"] = {clip(k, _FIELD_LENGTH): clip(v, _FIELD_LENGTH) for k, v in first.labels.items()}
    links = [("Chart", first.url), ("Runbook", first.runbook)]
    return {
        "client": "anomaly-monitor",
        "links": [{"text": text, "href": url} for text, url in links if url],
        "payload": {
            "summary": notification.title.encode()[:_SUMMARY_BYTES].decode(errors="ignore"),
            "source": clip(first.series, _FIELD_LENGTH) if alone else "anomaly-monitor",
            "severity": max(notification.firing, key=rank).severity,
            "timestamp": min(event.starts_at for event in notification.firing),
            "class": first.kind,
            "custom_details": {key: value for key, value in details.items() if value not in (None, [], {})},
        },
    }
