"""The notifier's part of `/metrics`."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.core.events import SEVERITIES
from monitor.notify.dispatch import Dispatcher

_COUNTERS = {
    "deliveries": ("Attempts to deliver a notification.", "receiver", "outcome"),
    "alerts_refused": ("Alerts that a receiver had no room for.", "receiver", "reason"),
    "alerts_withheld": ("Alerts that were kept from all receivers.", "reason"),
    "problems": ("Problems that have opened.",),
}
_GAUGES = {
    "alerts_undelivered": ("Alert events waiting for a receiver.", "receiver"),
    "receiver_up": ("Whether the last attempt at a receiver succeeded.", "receiver"),
    "silences": ("Silences in force.",),
    "problems_open": ("Problems that are open.", "severity"),
}


class Metrics(Collector):
    """Takes no lock, so that a busy notifier delays no scrape."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def collect(self) -> Iterator[Metric]:
        dispatcher = self._dispatcher
        problems = Counter(problem.severity for problem in list(dispatcher.problems.open.values()))
        values: dict[tuple[str, ...], int] = {("problems_open", each): problems[each] for each in SEVERITIES}
        values |= {("problems",): 0, ("silences",): len(dispatcher.silences.in_force)}
        for outbox in list(dispatcher.outboxes.values()):
            name = outbox.receiver.label
            values |= {("deliveries", name, outcome): 0 for outcome in ("sent", "failed", "rejected")}
            values["alerts_refused", name, "undelivered_alerts"] = 0
            values["alerts_undelivered", name] = len(outbox.queue)
            values["receiver_up", name] = name not in dispatcher.log.failing
        values |= dispatcher.log.counts
        for name, (meaning, *labels) in (_COUNTERS | _GAUGES).items():
            kind = CounterMetricFamily if name in _COUNTERS else GaugeMetricFamily
            family = kind(f"monitor_{name}", meaning, labels=labels)
            for key, value in values.items():
                if key[0] == name:
                    family.add_metric(key[1:], value)
            yield family
