"""What `monitor check` prints for a topic that it cannot read must work when it is pasted."""

import json
import random
import re
from datetime import UTC, datetime

import pytest
import yaml

from monitor.check.suggest import suggest_format
from monitor.config.load import parse_settings
from monitor.kafka.sample import TopicSample
from tests.support.messages import message
from tests.support.registry import Registry
from tests.support.replay import command

T = 1_700_000_000_000
FAILURES = "ratios: {errors: {paymentStatus: {not: [paid, pending]}}}, every: 1m, timestamp: at"


def orders(count=300, gap=2000):
    chance, time = random.Random(1), T
    for number in range(count):
        time += int(chance.expovariate(1 / gap))
        yield {
            "orderId": 1_600_000_000 + chance.randrange(10**8) * 1000 + number,
            "at": time,
            "country": chance.choice(["DE", "FR", "NO"]),
            "amount": round(chance.uniform(5, 90), 2),
            "customer": {
                "email": f"c{number}@example.com",
                "born": f"200{chance.randrange(9)}-03-04T05:00:00Z",
            },
            "lines": [{"sku": "a", "quantity": 1}],
        }


def requests():
    chance = random.Random(2)
    for order in orders(gap=20_000):
        moment = datetime.fromtimestamp(order["at"] / 1000, UTC).isoformat()
        http = {"status": chance.choice([200, 200, 503]), "path": f"/item/{chance.random()}"}
        yield {"@timestamp": moment, "service": "api", "http": http, "latency_ms": chance.randrange(900)}


def payments(statuses):
    chance = random.Random(3)
    for order in orders(3000, 200):
        slices = {
            "country": f"c{chance.randrange(20)}",
            "method": chance.choice(["card", "bank", "cash", "gift"]),
        }
        yield {"at": order["at"], **slices, "paymentStatus": chance.choice(statuses)}


def readings(shape):
    return [shape(T + n * 10_000, host, 20 + n % 7 / 2) for n in range(30) for host in "ab"]


def suggested(messages, readable=False, **settings):
    kept = [(T + 10**9, m if isinstance(m, bytes) else json.dumps(m).encode()) for m in messages]
    seen = TopicSample(len(kept), len(kept) * readable, kept=kept)
    settings = parse_settings({"kafka": {"topics": ["my.topic"]}} | settings)
    return [line for finding in suggest_format(settings, "my.topic", seen) for line in finding.details]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (orders(), "{events: {name: my_topic, by: [country], sum: [amount], every: 1m, timestamp: at}}"),
        (
            requests(),
            "{events: {name: my_topic, quantiles: [latency_ms], ratios: {errors: {http.status: {min: 500}}}, "
            "every: 5m, timestamp: '@timestamp'}}",
        ),
        *(
            (
                payments(statuses),
                f"{{events: {{name: my_topic, slices: [method, country], {FAILURES}}}}}",
            )
            for statuses in (["paid", "pending", "failed"], ["paid", "pending"])
        ),
        ([{"text": "hello"}], "{events: {name: my_topic, every: 1m}}"),
        ([{"a": {"b": 1}, "a_b": 1}], "{events: {name: my_topic, mean: [a_b], every: 1m}}"),
        (
            readings(
                lambda at, host, v: {"device_id": host, "ts": at // 1000, "air": {"temp": v}, "volts": 3}
            ),
            "{mapping: {prefix: my_topic, fields: [air.temp, volts], labels: [device_id], timestamp: ts}}",
        ),
        (
            readings(lambda at, host, v: {"host": host, "rows": [{"metric": "cpu", "time": at, "value": v}]}),
            "{mapping: {name: metric, value: [value], labels: [host], points: rows, timestamp: time}}",
        ),
        (readings(lambda at, host, v: message("influx", "a_b", {"h": host}, at, v)), "influx"),
        (readings(lambda at, host, v: message("remote-write", "a_b", {}, at, v)), "remote-write"),
        (readings(lambda at, host, v: message("otlp", "a_b", {}, at, v)), "otlp"),
    ],
)
def test_the_suggestion_fits_the_messages(messages, expected):
    assert suggested(messages) == [f"format: {expected}"]


def test_nothing_is_suggested_for_noise_or_for_metrics_that_are_read():
    assert suggested([b"some text", b"[1, 2]"]) == []
    native = readings(lambda at, host, value: message("json", "a_b", {"h": host}, at, value))
    assert suggested(native, readable=True) == []


def test_events_that_are_mapped_as_metrics_are_pointed_out():
    mapping = {"prefix": "orders", "value": "amount", "labels": ["country"], "timestamp": "at"}
    [line] = suggested(orders(), readable=True, topic_formats={"my.topic": {"mapping": mapping}})
    assert line.startswith("topic_formats: {my.topic: {events: {name: my_topic, by: [country], sum: [amount]")


def test_a_registry_is_asked_for_and_its_login_is_not_shown():
    with Registry() as registry:
        write = registry.order_writer("avro")
        messages = [write(order)[0] for order in orders()]
        assert "REGISTRY" in suggested(messages)[0]
        lines = suggested(
            messages, format={"type": "avro", "registry": registry.url.replace("//", "//a:hush@")}
        )
    assert "events" in lines[0] and "Keep your `registry`" in lines[1] and "hush" not in str(lines)


@pytest.mark.parametrize("kind", ["json", "protobuf", "json-schema"])
def test_check_passes_with_what_it_printed(kind, kafka, tmp_path):
    topic, config = kafka.create_topic(partitions=2), tmp_path / "monitor.yaml"
    flags = ("check", "--brokers", kafka.address, "--topic", topic, "--config", config)
    with Registry() as registry:
        plain = [{name: order[name] for name in ("at", "country", "amount")} for order in orders()]
        write = kind != "json" and registry.order_writer(kind)
        kafka.produce(topic, [write(order)[0] for order in plain] if write else plain)
        given = {"type": "avro", "registry": registry.url} if kind == "protobuf" else "json"
        config.write_text(yaml.safe_dump({"format": given}))
        config.write_text(re.search(r"^ +(format: .*)", command(*flags, status=1).output, re.MULTILINE)[1])
        assert '_amount_sum{country="' in command(*flags).output
