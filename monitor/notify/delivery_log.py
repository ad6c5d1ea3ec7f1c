"""What became of alerts: in metrics, in the log, and as the recent notices that the page shows."""

import logging
from collections import Counter as Counts
from collections.abc import Iterable
from functools import partial
from weakref import WeakKeyDictionary

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Counter, Gauge

from monitor.core.clock import MINUTE, NEVER, SECOND, from_datetime, to_datetime
from monitor.core.delivery import Notice
from monitor.core.events import SEVERITIES, Event, Severity
from monitor.core.text import clip
from monitor.notify.notification import TITLE_LENGTH, Notification, sentence
from monitor.notify.state import State

_KIND, _NOTICES = "notice", 200
_IDS_PER_NOTICE = 1000
_COMPLAINT_INTERVAL = MINUTE
_WITHHELD_TOGETHER = 5 * SECOND
_OUTCOMES = ("sent", "failed", "rejected")

log = logging.getLogger(__name__)


class _Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = partial(Counter, namespace="monitor", registry=registry)
        gauge = partial(Gauge, namespace="monitor", registry=registry)
        self.deliveries = counter(
            "deliveries", "Attempts to deliver a notification.", ["receiver", "outcome"]
        )
        self.refused = counter(
            "alerts_refused", "Alerts that a receiver had no room for.", ["receiver", "reason"]
        )
        self.withheld = counter("alerts_withheld", "Alerts that were kept from all receivers.", ["reason"])
        self.undelivered = gauge("alerts_undelivered", "Alert events waiting for a receiver.", ["receiver"])
        self.up = gauge("receiver_up", "Whether the last attempt at a receiver succeeded.", ["receiver"])
        self.silences = gauge("silences", "Silences in force.")
        self.problems = counter("problems", "Problems that have opened.")
        self.problems_open = gauge("problems_open", "Problems that are open.", ["severity"])


_METRICS: WeakKeyDictionary[CollectorRegistry, _Metrics] = WeakKeyDictionary()
"""A replica that is elected again makes a new notifier, on the same registry."""


class DeliveryLog:
    """Call it with the notifier's lock held."""

    def __init__(self, registry: CollectorRegistry, state: State) -> None:
        if registry not in _METRICS:
            _METRICS[registry] = _Metrics(registry)
        self._metrics = _METRICS[registry]
        self._receivers: set[str] = set()
        self._complained: dict[tuple[str, str], int] = {}
        self._withheld = 0
        self._state = state
        self._notices = dict(sorted((int(n), each) for n, each in state.restore(_KIND, Notice).items()))
        self._number = max(self._notices, default=0)
        self.failing: dict[str, str] = {}
        """The receivers whose last attempt failed, and why."""

    @property
    def notices(self) -> list[Notice]:
        """Newest first."""
        return list(reversed(self._notices.values()))

    def opened(self, problems: int) -> None:
        if problems:
            self._metrics.problems.inc(problems)

    def gauges(self, undelivered: dict[str, int], silences: int, problems: Counts[Severity]) -> None:
        metrics = self._metrics
        for severity in SEVERITIES:
            metrics.problems_open.labels(severity).set(problems[severity])
        for receiver in self._receivers - undelivered.keys():
            metrics.undelivered.remove(receiver)
            metrics.up.remove(receiver)
            self.failing.pop(receiver, None)
        for receiver in undelivered.keys() - self._receivers:
            metrics.up.labels(receiver).set(1)
            metrics.refused.labels(receiver, "undelivered_alerts")
            for outcome in _OUTCOMES:
                metrics.deliveries.labels(receiver, outcome)
        self._receivers = set(undelivered)
        for receiver, count in undelivered.items():
            metrics.undelivered.labels(receiver).set(count)
        metrics.silences.set(silences)

    def withheld(self, reason: str, event: Event, now: int) -> None:
        self._metrics.withheld.labels(reason).inc()
        last = self._notices.get(self._number)
        if last and last.outcome == reason and now - from_datetime(last.at) < _WITHHELD_TOGETHER:
            self._withheld += 1  # so that one silenced outage does not push out every other notice
            if len(last.incidents) < _IDS_PER_NOTICE:
                last.incidents.append(event.id)
            self._keep(replace(last, title=f"{self._withheld} alerts"))
        else:
            self._withheld = 1
            self._notice("", reason, clip(sentence(event), TITLE_LENGTH), [event], now)

    def refused(self, receiver: str, event: Event, now: int) -> None:
        self._metrics.refused.labels(receiver, "undelivered_alerts").inc()
        if self._may_complain(receiver, "full", now):
            log.error(
                "alerts are refused: limits.undelivered_alerts is reached", extra={"receiver": receiver}
            )
            self._notice(receiver, "refused", clip(sentence(event), TITLE_LENGTH), [event], now)

    def sent(self, receiver: str, notification: Notification, trial: bool, now: int) -> None:
        self.attempted(receiver, "sent")
        self._notice(receiver, "trial" if trial else "sent", notification.title, notification.events, now)
        counts = {"firing": len(notification.firing), "resolved": len(notification.resolved)}
        extra = {"receiver": receiver, "title": notification.title} | counts
        log.info("trial: a notification would be sent" if trial else "notification sent", extra=extra)

    def failed(self, receiver: str, outcome: str, cause: str, events: list[Event], now: int) -> None:
        self.attempted(receiver, outcome)
        self.failing[receiver] = cause
        if self._may_complain(receiver, cause, now):
            log.warning("delivery failed; the alerts are kept", extra={"receiver": receiver, "cause": cause})
            self._notice(receiver, "failed", cause, events, now)

    def attempted(self, receiver: str, outcome: str) -> None:
        self._metrics.deliveries.labels(receiver, outcome).inc()
        self.failing.pop(receiver, None)
        if receiver in self._receivers:
            self._metrics.up.labels(receiver).set(outcome == "sent")

    def _may_complain(self, receiver: str, cause: str, now: int) -> bool:
        if due := abs(now - self._complained.get((receiver, cause), NEVER)) >= _COMPLAINT_INTERVAL:
            self._complained[receiver, cause] = now
        return due

    def _notice(self, receiver: str, outcome: str, title: str, events: Iterable[Event], now: int) -> None:
        ids = list(dict.fromkeys(event.id for event in events))[:_IDS_PER_NOTICE]
        notice = Notice(at=to_datetime(now), receiver=receiver, outcome=outcome, title=title, incidents=ids)
        self._number += 1
        self._keep(notice)
        if self._notices.pop(self._number - _NOTICES, None):
            self._state.put(_KIND, str(self._number - _NOTICES), None)

    def _keep(self, notice: Notice) -> None:
        self._notices[self._number] = notice
        self._state.put(_KIND, str(self._number), notice)
