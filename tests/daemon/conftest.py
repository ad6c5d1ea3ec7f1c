import json
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count

import pytest
import yaml
from kafka import KafkaProducer

from tests.support.daemon import merged, receiver
from tests.support.forked import ForkedMonitor
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.replay import command
from tests.support.traffic import DETECTION, comparable, fleet


@dataclass(frozen=True)
class Story:
    """Messages, and the events that `monitor replay` makes of them."""

    messages: list
    events: set
    settings: dict

    def told(self, monitor, webhook):
        """Wait for every event, and check that no other came."""
        monitor.until(
            lambda: comparable(webhook.alerts()) >= self.events or self._strays(webhook), "the events"
        )
        assert comparable(webhook.alerts()) == self.events
        assert "Traceback" not in monitor.log()

    def _strays(self, webhook):
        return comparable(webhook.alerts()) - self.events


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("story"), {}, fleet())


@pytest.fixture(scope="session")
def shaped_story(tmp_path_factory):
    """The hosts send OpenTelemetry, so replicas shape every point. A second stage sums five of them."""
    total = {
        "match": 'load{host=~"web-[2-6]"}',
        "name": "total",
        "aggregate": "sum",
        "by": [],
        "every": "10m",
    }
    changes = {"format": "otlp-json", "shape": [total | {"keep_source": True}]}
    story = replayed(tmp_path_factory.mktemp("story"), changes, list(map(as_otlp, fleet())))
    assert any('"name": "total"' in event for event in story.events)
    return story


def as_otlp(message):
    """The labels stay beside it, to key it by."""
    point = otlp_point(message["timestamp"] * 1000, asDouble=message["value"])
    request = otlp("otlp-json", otlp_metric(message["name"], "gauge", [point]), resource=message["labels"])
    return json.loads(request) | {"labels": message["labels"]}


def replayed(folder, changes, messages):
    (folder / "points.jsonl").write_text("".join(json.dumps(message) + "\n" for message in messages))
    (folder / "monitor.yaml").write_text(yaml.safe_dump(DETECTION | changes))
    flags = ["--config", folder / "monitor.yaml", "--alerts", folder / "alerts.jsonl"]
    command("replay", folder / "points.jsonl", *flags)
    events = [json.loads(line) for line in (folder / "alerts.jsonl").read_text().splitlines()]
    assert len(events) > 40 and {event["kind"] for event in events} == {"anomaly", "no_data"}
    assert any(event["name"] != "load" for event in events), "the fleet should page too"
    return Story(messages, comparable(events), changes)


@pytest.fixture
def deploy(kafka, webhook, tmp_path):
    """Makes a monitor, not yet started, that reads a topic and tells the webhook, with short waits."""
    group, names = f"monitor-{uuid.uuid4().hex[:8]}", count()
    with ExitStack() as monitors:

        def make(topic, **changes):
            settings = DETECTION | {
                "kafka": {"brokers": kafka.address, "topics": topic, "group": group, "timeout": "3s"},
                "pipeline": {"lateness": "500ms"},
                "alerts": {"max_age": "5000w", "receivers": [receiver(webhook)]},
            }
            monitor = ForkedMonitor(tmp_path / f"monitor-{next(names)}", merged(settings, changes))
            monitors.callback(monitor.kill)
            return monitor

        yield make


@pytest.fixture
def send(kafka):
    """Sends through one lasting producer. Unkeyed messages go to each partition in turn, seven at a time."""
    with closing(KafkaProducer(bootstrap_servers=kafka.address, linger_ms=5, batch_size=1 << 18)) as producer:

        def send(topic, messages, keyed=False):
            partitions, sent = len(producer.partitions_for(topic)), []
            for number, message in enumerate(messages):
                key = json.dumps(message["labels"]).encode() if keyed else None
                payload = message if isinstance(message, bytes) else json.dumps(message).encode()
                sent.append(
                    producer.send(topic, payload, key, partition=None if keyed else number // 7 % partitions)
                )
            producer.flush()
            assert all(future.get() for future in sent)

        yield send
