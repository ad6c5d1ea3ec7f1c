"""Alertmanager's API v2. It knows an alert by its labels, and resolves one that is not repeated."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from monitor.config.alerts import Alertmanager
from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, to_datetime, wall_clock
from monitor.core.events import Event
from monitor.core.series import prometheus_labels
from monitor.notify.notification import Notification, Report
from monitor.notify.receivers.sender import HttpSender, Rejected

_PATH = "/api/v2/alerts"
_ALERTS_PER_REQUEST = 1000
_LIFETIME_IN_RESENDS = 4
_REPEAT_ENDS = 5 * MINUTE
_BRIEF = MINUTE
"""Alertmanager passes on no alert that arrives resolved, so one that is already over fires this long."""
_IN_A_DIGEST, _DIGEST_FIRES = 200, 10 * MINUTE
_NAMES = {
    "anomaly": "MetricAnomaly",
    "no_data": "MetricNoData",
    "limit": "MetricLimit",
    "pipeline": "MonitorPipeline",
}
_ANNOTATED = ("value", "expected", "lower", "upper", "score", "shape", "resolution")

_Alert = dict[str, Any]


class AlertmanagerSender(HttpSender[Alertmanager]):
    most = _ALERTS_PER_REQUEST

    def __init__(self, receiver: Alertmanager, settings: Settings) -> None:
        super().__init__(receiver, settings)
        address = urlsplit(receiver.url.reveal())
        self._url = address._replace(path=address.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        self._ends: dict[frozenset, tuple[int, _Alert]] = {}
        """Recent ends by their labels. They are repeated in case Alertmanager restarts."""

    def send(self, notification: Notification) -> None:
        now = wall_clock()
        alerts = _by_labels(self._alerts(notification, now))
        self.post(list(alerts.values()), url=self._url)
        for labels, alert in alerts.items():
            self._ends.pop(labels, None)
            if alert["endsAt"] <= to_datetime(now):
                self._ends[labels] = now, alert

    def has_reminder(self, active: Notification) -> bool:
        now = wall_clock()
        self._ends = {labels: end for labels, end in self._ends.items() if now - end[0] < _REPEAT_ENDS}
        return bool(active.events or self._ends)

    def remind(self, notification: Notification) -> None:
        ends = {labels: alert for labels, (_, alert) in self._ends.items()}
        alerts, objection = iter((ends | _by_labels(self._alerts(notification, wall_clock()))).values()), None
        while part := list(islice(alerts, _ALERTS_PER_REQUEST)):
            try:
                self.post(part, url=self._url)
            except Rejected as error:  # it has stored the valid ones, and the rest must not lapse
                objection = error
        if objection:
            raise objection

    def _alerts(self, notification: Notification, now: int) -> Iterator[_Alert]:
        present, briefly = to_datetime(now), to_datetime(now + _BRIEF)
        lapses_at = to_datetime(now + _LIFETIME_IN_RESENDS * self.receiver.resend)

        def alert(labels: dict, annotations: dict, start: datetime, end: datetime, url: str | None) -> _Alert:
            times = {"startsAt": min(start, present, end), "endsAt": end}
            link = {"generatorURL": url} if url else {}
            return {"labels": labels, "annotations": annotations, **times, **link}

        if notification.digest:
            labels = {"alertname": "MetricDigest", "severity": "info", "digest": notification.id}
            told = {"summary": notification.title, "description": "\n".join(notification.text(_IN_A_DIGEST))}
            yield alert(labels, told, present, to_datetime(now + _DIGEST_FIRES), None)
        reports = {event.id: report for report in notification.reports for event in report.events}
        for event in notification.events:
            report = reports[event.id]
            firing, starting = report.starts[event.id], report.opening.get(event.id)
            if event.status == "firing":
                ends_at = lapses_at
            else:
                ends_at = briefly if starting else min(event.ends_at or event.at, present)
            annotations = _annotations(starting or event, event, report)
            yield alert(_labels(firing), annotations, firing.starts_at, ends_at, event.url)
        for report in notification.reports:
            if report.escalated:
                ends_at = lapses_at if report.firing else briefly if report.opening else present
                yield alert(*_escalation(report), report.first.starts_at, ends_at, report.url)


def _by_labels(alerts: Iterable[_Alert]) -> dict[frozenset, _Alert]:
    return {frozenset(alert["labels"].items()): alert for alert in alerts}


def _escalation(report: Report) -> tuple[dict[str, str], dict[str, str]]:
    """A label cannot change, so a problem that becomes graver gets an alert: these labels and annotations."""
    first = report.first
    scope = report.problem.scope if report.problem else first.labels
    shared = {label: value for label, value in scope.items() if label != "__name__"}
    ours = {"alertname": "MetricProblem", "severity": report.severity, "problem": first.problem or first.id}
    ours |= {"metric": scope["__name__"]} if "__name__" in scope else {}
    annotations = {"summary": report.problem.title if report.problem else report.title}
    annotations |= {"runbook_url": first.runbook} if first.runbook else {}
    return prometheus_labels(shared, ours) | ours, annotations


def _labels(firing: Event) -> dict[str, str]:
    """From the firing event alone: an end with other labels would be another alert."""
    ours = {"alertname": _NAMES[firing.kind], "metric": firing.name, "severity": firing.severity}
    ours |= {"problem": firing.problem} if firing.problem else {}
    labels = prometheus_labels(firing.labels, ours)
    if labels != firing.labels:  # renaming can make two series alike, so the exact key is added
        ours["series"] = firing.series
        labels = prometheus_labels(firing.labels, ours)
    return labels | ours


def _annotations(described: Event, latest: Event, report: Report) -> dict[str, str]:
    problem = report.problem
    given = {field: getattr(described, field) for field in _ANNOTATED} | {
        "summary": described.summary,
        "series": described.series,
        "incident": described.id,
        "runbook_url": described.runbook,
        "late": "true" if described.late else None,
        "problem": problem.id if problem else None,
        "title": problem.title if problem else None,
        "suspect": report.suspects[0] if report.suspects else None,
        "slice": problem.slice if problem else None,
        "resolution": latest.resolution,
    }
    return {name: f"{v:.6g}" if isinstance(v, float) else v for name, v in given.items() if v is not None}
