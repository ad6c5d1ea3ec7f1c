"""The daemon's own metrics."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector


class Meters:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"monitor_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"monitor_{name}", meaning, labels, registry=registry)

        self.registry = registry
        ProcessCollector(registry=registry)
        self.messages = counter("messages", "Messages read from Kafka.")
        self.messages_refused = counter("messages_refused", "Messages refused, whole or in part.", "reason")
        self.messages_lost = counter("messages_lost", "Messages that retention deleted unread.")
        self.points = counter("points", "Points that reached the engine.")
        self.points_refused = counter("points_refused", "Points that were not scored.", "reason")
        self.points_late = counter("points_late", "Points that came later than pipeline.lateness allows.")
        self.points_held = gauge("points_held", "Points that wait for earlier ones.")
        self.refits = counter("refits", "Models rebuilt.", "kind")
        self.events = counter("events", "Alert events made.", "kind", "status")
        self.snapshots = counter("snapshots", "Snapshots of units written.")
        self.reloads = counter("reloads", "Reloads of the configuration.", "outcome")
        self.lag_messages = gauge("lag_messages", "Messages not yet read.", "topic", "partition")
        self.lag = gauge("lag_seconds", "How long input has waited to be read or scored, lateness aside.")
        self.clock = gauge("clock_timestamp_seconds", "The event time up to which all is scored.")
        self.broker_up = gauge("broker_up", "Whether Kafka answers, with the topics in place.")
        self.ready = gauge("ready", "Whether /readyz succeeds.")
        self.leader = gauge("leader", "Whether this replica sends the alerts.")
        self.shards = gauge("shards", "Shards that this replica scores.")
        self.verdicts = gauge("verdicts", "Verdicts in force.", "verdict")
        self.faults = gauge("pipeline_firing", "Open pipeline alerts.", "cause")
        self.messages_refused.labels("malformed")
        self.points_refused.labels("bad_time")


def count(counter: Counter, amounts: Mapping[str, int]) -> None:
    for label, amount in amounts.items():
        if amount:
            counter.labels(label).inc(amount)
