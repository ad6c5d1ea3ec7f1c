"""`monitor run` on a real broker, one JSON point a message, beside a loop that only polls."""

import time
from contextlib import closing

from kafka import KafkaConsumer

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PARTITIONS, rig
from monitor.core.clock import wall_clock

_SERIES = 1000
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
    ours = work.points / work.cpu
    note = f"{sent:,} messages of {_SERIES:,} learned series on {PARTITIONS} partitions"
    yield Row("`run`", ours, _RATE, f"{note}; default settings, a scrape every 2 s")
    yield Row("A bare kafka-python loop", bare, _RATE, "the same messages, not decoded")
    yield Row("`run` against the bare loop", ours / bare, "times", at_least=1 / 3)


def _bare_loop(address, topic, total):
    with closing(KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")) as consumer:
        read, start = 0, time.process_time()
        while read < total:
            read += sum(map(len, consumer.poll(1000).values()))
        return read / (time.process_time() - start)
