"""What became of alerts: in metrics, in the log, and as the recent notices that the page shows."""

import logging
from collections import deque
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Counter, Gauge

from monitor.core.clock import MINUTE, NEVER, SECOND, from_datetime, to_datetime
from monitor.core.delivery import Notice
from monitor.core.events import Event
from monitor.notify.notification import TITLE_LENGTH, Notification, clip, sentence

_NOTICES = 200
_IDS_PER_NOTICE = 1000
_COMPLAINT_INTERVAL = MINUTE
_WITHHELD_TOGETHER = 5 * SECOND
_OUTCOMES = ("sent", "failed", "rejected")

log = logging.getLogger(__name__)


class _Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"monitor_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"monitor_{name}", text, labels, registry=registry)

        self.deliveries = counter("deliveries", "Attempts to deliver a notification.", "receiver", "outcome")
        self.refused = counter(
            "alerts_refused", "Alerts that a receiver had no room for.", "receiver", "reason"
        )
        self.withheld = counter("alerts_withheld", "Alerts that were kept from all receivers.", "reason")
        self.undelivered = gauge("alerts_undelivered", "Alert events waiting for a receiver.", "receiver")
        self.up = gauge("receiver_up", "Whether the last attempt at a receiver succeeded.", "receiver")
        self.silences = gauge("silences", "Silences in force.")


_METRICS: WeakKeyDictionary[CollectorRegistry, _Metrics] = WeakKeyDictionary()
"""A replica that is elected again makes a new notifier, on the same registry."""


class Tally:
    """Call it with the notifier's lock held."""

    def __init__(self, registry: CollectorRegistry) -> None:
        if registry not in _METRICS:
            _METRICS[registry] = _Metrics(registry)
        self._metrics = _METRICS[registry]
        self._receivers: set[str] = set()
        self._complained: dict[tuple[str, str], int] = {}
        self._withheld = 0
        self.notices: deque[Notice] = deque(maxlen=_NOTICES)

    def gauges(self, undelivered: dict[str, int], silences: int) -> None:
        metrics = self._metrics
        for receiver in self._receivers - undelivered.keys():
            metrics.undelivered.remove(receiver)
            metrics.up.remove(receiver)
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
        last = self.notices[0] if self.notices else None
        if last and last.outcome == reason and now - from_datetime(last.at) < _WITHHELD_TOGETHER:
            self._withheld += 1  # so that one silenced storm does not push out every other notice
            incidents = [*last.incidents, event.id][:_IDS_PER_NOTICE]
            self.notices[0] = replace(last, title=f"{self._withheld} alerts", incidents=incidents)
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
        if self._may_complain(receiver, cause, now):
            log.warning("delivery failed; the alerts are kept", extra={"receiver": receiver, "cause": cause})
            self._notice(receiver, "failed", cause, events, now)

    def attempted(self, receiver: str, outcome: str) -> None:
        self._metrics.deliveries.labels(receiver, outcome).inc()
        if receiver in self._receivers:
            self._metrics.up.labels(receiver).set(outcome == "sent")

    def _may_complain(self, receiver: str, cause: str, now: int) -> bool:
        if due := abs(now - self._complained.get((receiver, cause), NEVER)) >= _COMPLAINT_INTERVAL:
            self._complained[receiver, cause] = now
        return due

    def _notice(self, receiver: str, outcome: str, title: str, events: Iterable[Event], now: int) -> None:
        ids = list(dict.fromkeys(event.id for event in events))[:_IDS_PER_NOTICE]
        notice = Notice(at=to_datetime(now), receiver=receiver, outcome=outcome, title=title, incidents=ids)
        self.notices.appendleft(notice)
