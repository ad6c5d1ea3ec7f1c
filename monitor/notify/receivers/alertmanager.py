"""Alertmanager's API v2. It knows an alert by its labels, and resolves one that is not repeated."""

from collections.abc import Iterable
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import msgspec

from monitor.config.alerts import Alertmanager
from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, SECOND, to_datetime, wall_clock
from monitor.core.events import Event
from monitor.core.label_names import prometheus_labels
from monitor.notify.notification import Group, Notification
from monitor.notify.receivers.http import HttpSender
from monitor.notify.receivers.sender import Rejected

_PATH = "/api/v2/alerts"
_ALERTS_PER_REQUEST = 1000
_LIFETIME_IN_RESENDS = 4
_REPEAT_ENDS = 5 * MINUTE
_BRIEF = MINUTE
"""Alertmanager passes on no alert that arrives resolved, so one that is already over fires this long."""
_NAMES = {
    "anomaly": "MetricAnomaly",
    "no_data": "MetricNoData",
    "limit": "MetricLimit",
    "pipeline": "MonitorPipeline",
}
_ANNOTATED = ("value", "expected", "lower", "upper", "score", "shape", "resolution")

_Alert = dict[str, Any]


class AlertmanagerSender(HttpSender[Alertmanager]):
    def __init__(self, receiver: Alertmanager, settings: Settings) -> None:
        super().__init__(receiver, settings)
        self.reminder_interval = receiver.resend / SECOND
        address = urlsplit(receiver.url.reveal())
        self._url = address._replace(path=address.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        self._ends: dict[frozenset, tuple[int, _Alert]] = {}
        """Recent ends by their labels. They are repeated in case Alertmanager restarts."""

    def fit(self, events: Iterable[Event]) -> int:
        return sum(1 for _ in islice(events, _ALERTS_PER_REQUEST))

    def brief(self, firing: Event, resolved: Event) -> list[Notification]:
        events = [firing, resolved]
        return [Notification(events, [Group(firing.id, {firing.id: firing}, events, 0)])]

    def send(self, notification: Notification) -> None:
        now = wall_clock()
        alerts = self._alerts(notification, now)
        self.post(msgspec.json.encode(list(alerts.values())), url=self._url)
        for labels, alert in alerts.items():
            self._ends.pop(labels, None)
            if alert["endsAt"] <= to_datetime(now):
                self._ends[labels] = now, alert

    def has_reminder(self, standing: Notification) -> bool:
        now = wall_clock()
        self._ends = {labels: end for labels, end in self._ends.items() if now - end[0] < _REPEAT_ENDS}
        return bool(standing.events or self._ends)

    def remind(self, standing: Notification) -> None:
        ends = {labels: alert for labels, (_, alert) in self._ends.items()}
        alerts, objection = iter((ends | self._alerts(standing, wall_clock())).values()), None
        while part := list(islice(alerts, _ALERTS_PER_REQUEST)):
            try:
                self.post(msgspec.json.encode(part), url=self._url)
            except Rejected as error:  # it has stored the valid ones, and the rest must not lapse
                objection = error
        if objection:
            raise objection

    def _alerts(self, notification: Notification, now: int) -> dict[frozenset, _Alert]:
        groups = {event.id: group for group in notification.groups for event in group.events}
        starting = {event.id: event for event in notification.firing}
        alerts = {}
        for event in notification.events:
            group = groups[event.id]
            firing = group.members[event.id]
            if event.status == "firing":
                ends_at = to_datetime(now + _LIFETIME_IN_RESENDS * self.receiver.resend)
            elif event.id in starting:
                ends_at = to_datetime(now + _BRIEF)
            else:
                ends_at = min(event.ends_at or event.at, to_datetime(now))
            labels = _labels(firing)
            annotations = _annotations(starting.get(event.id, event), event, group)
            alerts[frozenset(labels.items())] = {
                "labels": labels,
                "annotations": annotations,
                "startsAt": min(firing.starts_at, to_datetime(now), ends_at),
                "endsAt": ends_at,
                "generatorURL": event.url,
            }
        return alerts


def _labels(firing: Event) -> dict[str, str]:
    """From the firing event alone: an end with other labels would be another alert."""
    ours = {"alertname": _NAMES[firing.kind], "metric": firing.name, "severity": firing.severity}
    labels = prometheus_labels(firing.labels, ours)
    if labels != firing.labels:  # renaming can make two series alike, so the exact key is added
        ours["series"] = firing.series
        labels = prometheus_labels(firing.labels, ours)
    return labels | ours


def _annotations(described: Event, latest: Event, group: Group) -> dict[str, str]:
    given = {field: getattr(described, field) for field in _ANNOTATED} | {
        "summary": described.summary,
        "series": described.series,
        "incident": described.id,
        "runbook_url": described.runbook,
        "late": "true" if described.late else None,
        "storm": group.slice,
        "resolution": latest.resolution,
    }
    return {name: f"{v:.6g}" if isinstance(v, float) else v for name, v in given.items() if v is not None}
