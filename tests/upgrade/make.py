"""How the fixtures were made: `python -m tests.upgrade.make FORMAT CHECKOUT_OF_THE_RELEASE NAME`.

Format 1 is that of b0f29c1, and format 3 that of 0474110. The name is a store's or, from format 3, `replay`
or `prometheus`.
"""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import zstandard
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from monitor.core.clock import DAY, HOUR, to_datetime
from tests.support.daemon import Monitor, merged
from tests.support.kafka import Kafka
from tests.support.webhook import Webhook
from tests.upgrade.restore import (
    fixture_path,
    querying,
    receiver_digests,
    send_released_input,
    sent_to,
    serve_few,
    store_topics,
    topic_ids,
    write_few,
)
from tests.upgrade.story import END, JUDGED, STEP, settings

_MAIN = """
import monitor.{}.app as app, monitor.cli as cli, monitor.notify.silences as silences
app.LONGEST_SILENCE = silences._FURTHEST = 2**50
cli.main()
"""
"""A silence may lie within a year, but these must outlast the project."""
_CENTURY = f"{36500 * DAY}ms"


class Release(Monitor):
    def __init__(self, format, checkout, directory, tree):
        super().__init__(directory, tree)
        self.environment = {"PYTHONPATH": checkout, "PYTHONSAFEPATH": "1"}
        self._main = _MAIN.format("export" if format == 1 else "web")

    def command(self):
        return [sys.executable, "-c", self._main, *super().command()[3:]]

    def work_until(self, clock):
        self.wait_for("monitor_clock_timestamp_seconds", clock / 1000)
        time.sleep(8)


def consumed(format, checkout, store, kafka, webhook, others, scratch):
    """A daemon on a real broker is stopped during incidents, while its receiver is down.

    Then it is started again, holds one step back, scores a late point that no snapshot covers, and is killed.
    """
    tree = merged(settings(format, store, webhook, others.url), {"kafka": {"brokers": kafka.address}})
    parts, monitor = (
        send_released_input(format, kafka, tree),
        Release(format, checkout, scratch / store, tree),
    )
    next(parts)
    with monitor:
        monitor.work_until(END - HOUR - STEP * (format >= 3))
        monitor.api("silences", {"matcher": "silenced", "for": _CENTURY})
        if format >= 3:
            _tell_before_snapshots(monitor, webhook)
        webhook.reply, others.reply = 503, lambda request: 503 if "/morning" in request.path else 200
        next(parts)
        monitor.work_until(END)
        assert monitor.metric("monitor_points_late_total") == 0
        assert monitor.stop() == 0
    next(parts)
    monitor.settings["pipeline"] = {"lateness": "10m"}
    with monitor:
        monitor.wait_for("monitor_points_held", 1)
        time.sleep(6)
        next(parts)
        monitor.work_until(END)
        incidents = monitor.api("incidents?status=firing")["incidents"]
        fixture = {
            "topic_ids": topic_ids(kafka, tree),
            "receivers": receiver_digests(tree),
            "open": {event["series"]: event["id"] for event in incidents},
            "delivered": sorted({event["series"] for event in webhook.alerts(status="firing")}),
        }
        if format >= 3:
            _tell_after_snapshots(monitor, fixture["open"])
            fixture |= _shown(monitor, others)
    if store == "embedded":
        files = {"database": "state.db"} | ({"charts": "charts.db"} if format >= 3 else {})
        fixture |= {name: _database(monitor.state / file) for name, file in files.items()}
    else:
        fixture["records"] = _records(format, kafka, tree["kafka"]["group"])
    return fixture


def queried(checkout, webhook, scratch):
    """A daemon that reads Prometheus is stopped during an incident."""
    with serve_few(scratch / "prometheus") as server:
        tree = querying(server, webhook, END)
        with Release(3, checkout, scratch, tree) as monitor:
            monitor.work_until(END)
            assert monitor.stop() == 0
    (alert,) = webhook.alerts()
    return {
        "database": _database(monitor.state / "state.db"),
        "receivers": receiver_digests(tree),
        "alert": alert,
    }


def replayed(checkout, scratch):
    """A file ends during an incident."""
    flags = [*write_few(scratch / "few.jsonl", 0, END), "--state", scratch / "state", "--alerts", "-"]
    printed = subprocess.check_output([sys.executable, "-m", "monitor", "replay", *flags], cwd=checkout)
    return {"database": _database(scratch / "state" / "state.db"), "alert": json.loads(printed)}


def _tell_before_snapshots(monitor, webhook):
    monitor.api("silences", {"matcher": "traffic", "for": "1h", "starts_at": "2200-01-01T00:00:00Z"})
    for series, verdict in {"backup": "wrong", "checkout": "useful"}.items():
        (alert,) = (a for a in webhook.alerts(series=series, status="firing") if a["at"] >= _iso(JUDGED))
        monitor.api("feedback", {"incident": alert["id"], "verdict": verdict, "comment": "as planned"})
    monitor.api("feedback", {"matcher": "plugged", "verdict": "missed", "at": _iso(END - 2 * HOUR)})
    for note in ("release 1.41", "a typo"):
        monitor.api("changes", {"matcher": "deployed", "note": note, "at": _iso(END - DAY)})


def _tell_after_snapshots(monitor, firing):
    """These commands are only in the point log. Last, an alert about the monitor itself is raised."""
    monitor.api("feedback", {"incident": firing["spiking"], "verdict": "useful"})
    monitor.api("changes", {"matcher": "deployed", "note": "release 1.42", "at": _iso(END + STEP)})
    (typo,) = (change for change in monitor.api("changes")["changes"] if change["note"] == "a typo")
    monitor.api(f"changes/{typo['id']}", method="DELETE")
    monitor.api("relearn", {"matcher": "relearned"})
    monitor.reload({"pipeline": {"lag": "1ms"}})
    monitor.until(lambda: monitor.api("status")["firing"] > len(firing))
    time.sleep(12)  # for the charts to be written


def _shown(monitor, others):
    """What the release showed, and what it had told the receivers that must hear the ends."""
    span = f"start={JUDGED - HOUR}&end={JUDGED + HOUR}"
    return {
        "api": {name: monitor.api(name) for name in ("silences", "feedback", "changes", "notifications")},
        "problems": monitor.api("problems?limit=100")["problems"],
        "ended": monitor.api("incidents?status=resolved&limit=100")["incidents"],
        "chart": monitor.api(f"series/chart?series=backup&{span}")["points"],
        "sent": {name: sent_to(others, name) for name in ("pagerduty", "alertmanager")},
    }


def _iso(time):
    return f"{to_datetime(time):%Y-%m-%dT%H:%M:%SZ}"


def _database(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = DELETE; VACUUM")
    return path.read_bytes()


def _records(format, kafka, group):
    """Each partition's committed records; of a compacted one, as compaction would leave them."""
    for role in ("leader", "shard-0", "shard-1"):  # ends the transactions that the kill left open
        with closing(KafkaProducer(bootstrap_servers=kafka.address, transactional_id=f"{group}-{role}")) as p:
            p.init_transactions()
    found = []
    for name, (partitions, compacted) in store_topics(format).items():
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


def main(format, checkout, name, scratch):
    if name == "replay":
        return replayed(checkout, scratch)
    with Webhook() as webhook, Webhook() as others:
        if name == "prometheus":
            return queried(checkout, webhook, scratch)
        with Kafka(scratch / "broker") as kafka:
            return consumed(format, checkout, name, kafka, webhook, others, scratch)


if __name__ == "__main__":
    format, checkout, name = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        packed = msgspec.msgpack.encode(main(int(format), checkout, name, Path(scratch)))
    fixture_path(format, name).write_bytes(zstandard.compress(packed, 19))
