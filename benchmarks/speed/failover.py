"""From killing a replica until the other scores its series."""

import time

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PARTITIONS, rig
from monitor.config.kafka import Kafka, Pipeline
from monitor.core.clock import SECOND, wall_clock


def measure(quick):
    count = 1000 if quick else 10_000
    with rig(2 * count, 4 * STEP, quick) as bench, bench.producer.live(), bench.replicas(2) as replicas:
        doomed, other = sorted(replicas, key=lambda replica: -replica.metric("monitor_leader"))
        restored, before = len(other.logged("restored")), other.sample()
        due = (wall_clock() - Pipeline().lateness) / SECOND + 1  # past all that was scored before the kill
        doomed.kill()
        start = time.perf_counter()
        other.poll(lambda: len(other.logged("restored")) >= restored + PARTITIONS // 2, interval=0.1)
        other.poll(lambda: other.metric("monitor_clock_timestamp_seconds") >= due, interval=0.5)
        seconds, spent = time.perf_counter() - start, other.sample() - before
    note = f"the leader, with {count:,} series; the other spends {spent.cpu:.1f} CPU-seconds meanwhile"
    yield Row(
        "From the kill until every shard scores", seconds, "s", note, at_most=Kafka().timeout / SECOND + 5
    )
