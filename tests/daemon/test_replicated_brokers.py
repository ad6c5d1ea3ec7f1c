"""Crashes of the monitor and of brokers, on three brokers with three copies of every topic."""

import random
import time
from contextlib import ExitStack

from tests.support.daemon import receiver
from tests.support.forked import ForkedMonitor
from tests.support.kafka import cluster
from tests.support.traffic import DETECTION, pieces
from tests.support.webhook import Webhook


def test_both_stores_outlive_a_partitions_leader_and_their_own_kills(tmp_path, story):
    seeded, parts = random.Random(0), iter(pieces(story.messages, 4))
    with ExitStack() as stack:
        brokers = stack.enter_context(cluster(tmp_path))
        topic, addresses = brokers[0].create_topic(partitions=3), [broker.address for broker in brokers]
        webhooks = {store: stack.enter_context(Webhook()) for store in ("embedded", "kafka")}
        monitors = {
            store: ForkedMonitor(
                tmp_path / store,
                DETECTION
                | {
                    "kafka": {"brokers": addresses, "topics": topic, "group": store, "timeout": "4s"},
                    "state": {"store": store, "shards": 2, "snapshot_interval": "2s"},
                    "pipeline": {"lateness": "1s"},
                    "alerts": {"max_age": "5000w", "receivers": [receiver(webhook)]},
                },
            )
            for store, webhook in webhooks.items()
        }

        def send():
            part, alive = next(parts), next(broker for broker in brokers if broker.running)
            alive.produce(topic, part, partition=[number % 3 for number in range(len(part))])

        def leader_of(name):
            with brokers[0].admin() as admin:
                return admin.describe_topics([name])[0]["partitions"][0]["leader_id"]

        send()
        for monitor in monitors.values():
            stack.enter_context(monitor)
        for monitor in monitors.values():
            monitor.wait_for("monitor_points_total", 1)
        doomed = leader_of("kafka-points")  # three partitions on three brokers: it leads one of the input too
        send()
        brokers[doomed].kill()
        for monitor in monitors.values():
            monitor.wait_for("monitor_points_total", len(story.messages) // 2)
        send()
        for monitor in monitors.values():
            time.sleep(seeded.uniform(0, 1))
            monitor.kill()
            monitor.start()
        send()
        for store, monitor in monitors.items():
            story.told(monitor, webhooks[store])
