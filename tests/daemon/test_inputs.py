"""Events, registries and remote write, each through `monitor run`."""

from contextlib import closing

from kafka import KafkaProducer

from monitor.core.clock import HOUR, SECOND
from monitor.daemon import shaping
from tests.support.registry import Registry
from tests.support.shaping import START
from tests.support.webhook import Webhook

ORDERS = {"name": "orders", "timestamp": "at", "by": ["country"], "sum": ["amount"], "every": "1h"}
COUNT = 'orders_count{country="DE"}'
EXACT = [{"match": "orders_count", "limit": {"min": 29.5, "max": 30.5, "ahead": "0"}}]
"""One order more or fewer in a window pages."""


def orders(sizes, every=HOUR):
    """So many in each window, three to a millisecond."""
    return [
        {"at": START + window * every + n // 3, "country": "DE", "amount": 2.5}
        for window, size in enumerate(sizes)
        for n in range(size)
    ]


def inexact(webhook):
    return [(alert["value"], alert["at"]) for alert in webhook.alerts(kind="limit", status="firing")]


def produce(kafka, topic, written):
    """The first goes alone, since single records and batches are unpacked differently."""
    with closing(KafkaProducer(bootstrap_servers=kafka.address, linger_ms=50)) as producer:
        for number, (value, headers) in enumerate(written):
            producer.send(topic, value, headers=[("trace", b"1"), *headers, ("empty", b"")])
            if not number:
                producer.flush()
        producer.flush()


def test_totals_are_exact_on_unkeyed_partitions_through_a_kill_and_a_stop(kafka, deploy, send, webhook):
    topic, events = kafka.create_topic(partitions=3), orders([30] * 60 + [31] * 5 + [30])
    monitor = deploy(topic, format={"events": ORDERS}, rules=EXACT)
    for part, end in ((events[:610], monitor.kill), (events[610:1210], monitor.stop)):
        send(topic, part)
        monitor.start().wait_for("monitor_points_total", 2 * 20)
        end()
    send(topic, events[1210:])
    monitor.start()
    assert monitor.until(lambda: inexact(webhook)) == [(31, "2024-10-06T13:00:00Z")]


def never_checkpoint_again():
    shaping._CHECKPOINT_PERIOD = HOUR


def test_a_late_event_that_joined_the_next_window_outlives_a_kill(kafka, deploy, send, webhook):
    topic, events = kafka.create_topic(), orders([30] * 10 + [29] + [31] * 5 + [30])
    monitor = deploy(topic, format={"events": ORDERS}, rules=EXACT).start(prepare=never_checkpoint_again)
    monitor.wait_ready()
    late, later = events[299] | {"at": START + 10 * HOUR - 1}, events[328] | {"at": START + 10 * HOUR + 50}
    for part in (events[:328], [late, later]):
        send(topic, part)
        monitor.wait_for("monitor_clock_timestamp_seconds", part[-1]["at"] / SECOND)
    monitor.kill()
    send(topic, events[329:])
    monitor.start()
    assert monitor.until(lambda: inexact(webhook)) == [(31, "2024-10-04T12:00:00Z")]


def test_a_topic_of_events_that_stops_pages(kafka, deploy, send, webhook):
    topic = kafka.create_topic(partitions=2)
    send(topic, orders([20 + n * n % 7 for n in range(400)], SECOND))
    waits = {"partition_wait": "500ms"}
    monitor = deploy(topic, format={"events": ORDERS | {"every": "1s"}}, pipeline=waits).start()
    alerts = monitor.until(lambda: webhook.alerts(series=COUNT, value=0))
    assert alerts[0]["status"] == "firing" and not webhook.alerts(kind="pipeline")


def test_reading_waits_for_a_registry_and_then_misses_nothing(kafka, deploy, webhook):
    kinds, events = ("avro", "protobuf", "json-schema"), orders([30] * 10 + [31] * 5 + [30])
    topics = {kind: kafka.create_topic() for kind in kinds}
    with Registry() as registry:
        for share, (kind, topic) in enumerate(topics.items()):
            writers = [registry.order_writer(kind, in_header) for in_header in (True, False)]
            produce(kafka, topic, [writers[n // 50 % 2](each) for n, each in enumerate(events[share::3])])
        answer = registry.reply
        registry.reply = lambda request: 503 if "/ids/" in request.path else answer(request)
        formats = {
            topic: {"type": kind, "registry": registry.url, "events": ORDERS}
            for kind, topic in topics.items()
        }
        monitor = deploy(
            [*formats], topic_formats=formats, rules=EXACT, pipeline={"broker_down": "1s"}
        ).start()
        (alert,) = monitor.until(webhook.alerts)
        assert (alert["kind"], alert["labels"]["cause"]) == ("pipeline", "registry")
        assert f"schema registry at 127.0.0.1:{registry.port} answers HTTP 503" in alert["summary"]
        assert monitor.request("/readyz")[0] == 503 and monitor.metric("monitor_broker_up") == 1

        registry.reply = answer
        monitor.until(lambda: inexact(webhook) and webhook.alerts(kind="pipeline", status="resolved"))
    assert inexact(webhook) == [(31, "2024-10-04T11:00:00Z")]
    assert monitor.metric("monitor_messages_total") == len(events)
    assert monitor.metric("monitor_messages_refused_total") == 0


def test_remote_write_from_a_real_prometheus(kafka, deploy, send, start_prometheus):
    topic = kafka.create_topic()
    monitor = deploy(topic, format="remote-write").start()
    with Webhook(204) as relay:
        sending = {"url": relay.url, "queue_config": {"batch_send_deadline": "200ms"}}
        sending["write_relabel_configs"] = [{"source_labels": ["__name__"], "regex": "up", "action": "keep"}]
        start_prometheus(targets=[monitor.address], config={"remote_write": [sending]})
        monitor.until(lambda: len(relay.requests) >= 2)
        send(topic, [request.body for request in relay.requests[:2]])
    monitor.wait_for("monitor_points_total", 2)
    assert f'up{{instance=\\"{monitor.address}' in monitor.request("/api/v1/series")[1]
    assert monitor.metric("monitor_messages_refused_total") == 0
