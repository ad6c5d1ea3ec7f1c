"""PagerDuty's Events API v2. A problem is one page, whose `dedup_key` is the id of its first alert."""

import re
from typing import Any
from urllib.parse import urlsplit

from monitor.config.alerts import PagerDuty
from monitor.core.text import clip
from monitor.notify.notification import Notification, Report
from monitor.notify.receivers.sender import HttpSender, Undelivered

_LISTED, _IN_A_DIGEST = 50, 200
_SUMMARY_BYTES = 1024
_FIELD_LENGTH = 255
_DETAILS = ("value", "expected", "lower", "upper", "score", "late", "contributors")


class PagerDutySender(HttpSender[PagerDuty]):
    def send(self, notification: Notification) -> None:
        if notification.digest:
            return self._send_digest(notification)
        reports, note, close_on = notification.reports, notification.note, self.receiver.close_on
        requests = [_page(each, note) for each in reports if each.opening]
        ended = (each for each in reports if not each.firing and each.resolutions.issubset(close_on))
        requests += [{"event_action": "resolve", "dedup_key": each.id} for each in ended]
        for index, request in enumerate(requests):
            try:
                self.post({"routing_key": self.receiver.routing_key.reveal()} | request)
            except Undelivered as error:
                error.perhaps_arrived |= index > 0
                raise

    def _send_digest(self, notification: Notification) -> None:
        """As a change event, which is shown on the service and pages nobody."""
        address = urlsplit(self.receiver.url.reveal())
        path = re.sub(r"/v2/enqueue/?$", "/v2/change/enqueue", address.path)
        details = {"problems": notification.text(_IN_A_DIGEST)}
        payload = {"summary": notification.title, "source": "anomaly-monitor", "custom_details": details}
        request = {"routing_key": self.receiver.routing_key.reveal(), "payload": payload}
        self.post(request, url=address._replace(path=path).geturl())


def _page(report: Report, note: str) -> dict[str, Any]:
    first, starts = report.ranked[0], list(report.opening.values())
    details: dict[str, Any] = {"alerts": report.text(_LISTED) + [note] * bool(note)}
    details["problem"] = report.problem.id if report.problem else None
    if report.is_single:
        details |= {field: getattr(starts[0], field) for field in _DETAILS}
    labels = report.problem.scope if report.problem and not report.is_single else first.labels
    details["labels"] = {clip(k, _FIELD_LENGTH): clip(v, _FIELD_LENGTH) for k, v in labels.items()}
    return {
        "event_action": "trigger",
        "dedup_key": report.id,
        "client": "anomaly-monitor",
        "links": [{"text": text, "href": url} for text, url in report.links.items() if url],
        "payload": {
            "summary": report.title.encode()[:_SUMMARY_BYTES].decode(errors="ignore"),
            "source": clip(first.series, _FIELD_LENGTH) if report.is_single else "anomaly-monitor",
            "severity": report.severity,
            "timestamp": min(event.starts_at for event in starts),
            "class": first.kind,
            "custom_details": {key: value for key, value in details.items() if value not in (None, [], {})},
        },
    }
