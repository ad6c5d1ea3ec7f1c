"""`monitor run` on a real broker, one JSON point a message, beside a loop that only polls."""

import time
from contextlib import closing

import confluent_kafka
from kafka import KafkaConsumer

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PARTITIONS, PATIENCE, MeasuredMonitor, rig
from monitor.core.clock import HOUR, MINUTE, wall_clock

_SERIES = 1000
_COUNTRIES = 20
_ORDERS = {"name": "orders", "timestamp": "at", "by": ["country"], "sum": ["amount"]}
_ORDER = b'{"order_id":"o-%d","at":%d,"country":"c%d","method":"card","status":"paid","amount":%.2f}'
_RATE = "messages/CPU-s"


def measure(quick):
    steps = 200 if quick else 1000
    with rig(_SERIES, steps * STEP, quick) as bench:
        before = bench.warm_up()
        bench.producer.send_until(wall_clock())
        sent = bench.producer.sent
        work = bench.scored(sent) - before
        bench.monitor.kill()
        bare = _bare_loop(bench.broker.address, bench.topic, sent)
        events = _events_rate(bench, sent)
    ours = work.points / work.cpu
    note = f"{sent:,} messages of {_SERIES:,} learned series on {PARTITIONS} partitions"
    yield Row("`run`", ours, _RATE, f"{note}; default settings, a scrape every 2 s")
    yield Row("A bare kafka-python loop", bare, _RATE, "the same messages, not decoded")
    yield Row("`run` against the bare loop", ours / bare, "times", at_least=0.6)
    yield Row(
        "`run` on events", events, _RATE, f"as many orders, counted and summed for {_COUNTRIES} countries"
    )
    yield Row("`run` on events against metrics", events / ours, "times", at_least=0.5)


def _events_rate(bench, total):
    """A thousand unkeyed orders a second."""
    topic, start = bench.broker.create_topic(partitions=PARTITIONS), wall_clock() - total - HOUR
    start -= start % MINUTE
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": bench.broker.address, "queue.buffering.max.messages": 0}
    )
    settings = {"kafka": {"brokers": bench.broker.address, "topics": topic}, "format": {"events": _ORDERS}}
    monitor = MeasuredMonitor(bench.monitor.directory.with_name("events"), settings)

    def scored(first, end):
        for n in range(first, end):
            producer.produce(topic, _ORDER % (n, start + n, n % _COUNTRIES, n % 9973 / 100))
        producer.flush(PATIENCE)
        points = 2 * _COUNTRIES * ((end - 1) // MINUTE)
        monitor.poll(lambda: monitor.metric("monitor_messages_total") >= end, 2)
        monitor.poll(lambda: monitor.metric("monitor_points_total") >= points, 2)
        return monitor.sample()

    try:
        monitor.start(PATIENCE)
        before = scored(0, MINUTE + 1)
        return total / (scored(MINUTE + 1, MINUTE + 1 + total) - before).cpu
    finally:
        monitor.kill()


def _bare_loop(address, topic, total):
    with closing(KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")) as consumer:
        read, start = 0, time.process_time()
        while read < total:
            read += sum(map(len, consumer.poll(1000).values()))
        return read / (time.process_time() - start)
