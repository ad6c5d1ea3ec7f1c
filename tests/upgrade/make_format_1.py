"""How the fixtures were made: `python -m tests.upgrade.make_format_1 CHECKOUT_OF_b0f29c1`.

The release itself runs on a real broker. It is stopped during incidents while its receiver is down. Then it
is started again, holds one step back, scores one late point that no snapshot covers, and is killed.
"""

import json
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import zstandard
from kafka import KafkaConsumer, TopicPartition

from monitor.core.clock import DAY, HOUR
from tests.support.daemon import Monitor, merged
from tests.support.kafka import Kafka
from tests.support.webhook import Webhook
from tests.upgrade.restore import FIXTURES, STORE_TOPICS, receiver_digest, send_released_input, topic_ids
from tests.upgrade.story import END, settings

_MAIN = "import monitor.export.app as app, monitor.cli as cli; app.LONGEST_SILENCE = 2**50; cli.main()"
"""A silence may last a year, but this one must outlast the project."""


class Release(Monitor):
    def command(self):
        self.environment = {"PYTHONPATH": sys.argv[1], "PYTHONSAFEPATH": "1"}
        return [sys.executable, "-c", _MAIN, *super().command()[3:]]


def make(store, kafka, webhook, scratch):
    tree = merged(settings(store, webhook), {"kafka": {"brokers": kafka.address}})
    parts, monitor = send_released_input(kafka, tree), Release(scratch / store, tree)

    def work_until(clock):
        monitor.wait_for("monitor_clock_timestamp_seconds", clock / 1000)
        time.sleep(5)

    next(parts)
    with monitor:
        work_until(END - HOUR)
        assert (
            monitor.request("/api/v1/silences", {"matcher": "silenced", "for": f"{36500 * DAY}ms"})[0] == 201
        )
        webhook.reply = 503
        next(parts)
        work_until(END)
        assert monitor.stop() == 0
    next(parts)
    monitor.settings["pipeline"] = {"lateness": "10m"}
    with monitor:
        monitor.wait_for("monitor_points_held", 1)
        time.sleep(6)
        next(parts)
        work_until(END)
        incidents = json.loads(monitor.request("/api/v1/incidents?status=firing")[1])
    fixture = {
        "topic_ids": topic_ids(kafka, tree),
        "receiver": receiver_digest(webhook.url),
        "open": {event["series"]: event["id"] for event in incidents["incidents"]},
        "delivered": sorted({event["series"] for event in webhook.alerts(status="firing")}),
    }
    if store == "embedded":
        with closing(sqlite3.connect(monitor.state / "state.db")) as db:
            db.executescript("PRAGMA journal_mode = DELETE; VACUUM")
        fixture["database"] = (monitor.state / "state.db").read_bytes()
    else:
        fixture["records"] = _records(kafka, tree["kafka"]["group"])
    (FIXTURES / f"format-1-{store}.msgpack.zst").write_bytes(
        zstandard.compress(msgspec.msgpack.encode(fixture), 19)
    )


def _records(kafka, group):
    """Each partition's committed records; of a compacted one, as compaction would leave them."""
    found = []
    for name, (partitions, compacted) in STORE_TOPICS.items():
        for number in range(partitions):
            options = {
                "isolation_level": "read_committed",
                "auto_offset_reset": "earliest",
                "consumer_timeout_ms": 1500,
            }
            with closing(KafkaConsumer(bootstrap_servers=kafka.address, **options)) as consumer:
                consumer.assign([partition := TopicPartition(f"{group}-{name}", number)])
                kept = {
                    r.key if compacted else r.offset: (r.offset, r.key, r.value, r.headers) for r in consumer
                }
                end = consumer.end_offsets([partition])[partition]
            found.append((name, number, end, sorted(kept.values())))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Kafka(Path(scratch, "kafka")) as broker:
        for store in ("embedded", "kafka"):
            with Webhook() as receiver:
                make(store, broker, receiver, Path(scratch))
