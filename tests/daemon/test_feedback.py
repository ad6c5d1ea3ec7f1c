"""Limits, verdicts and change markers, from Kafka to Alertmanager and through a kill, against `replay`."""

import json
from datetime import datetime

import numpy as np
import pytest

from monitor.core.clock import DAY, MINUTE, to_datetime, wall_clock
from tests.support.daemon import TOKEN, receiver
from tests.support.replay import command
from tests.support.signals import MONDAY, day, flat, wave
from tests.support.traffic import comparable, in_order, points

STEP = 10 * MINUTE
END = 12 * DAY
PLAIN = {"rules": [], "fleets": [], "groups": []}
DISK = 'node_filesystem_avail_bytes{mountpoint="/"}'


def messages():
    """Spikes on five hosts, a deploy that lifts the latency, and a disk that fills."""
    spikes = {0: [day(5, 9), day(10, 9), day(12, 12)], 1: [day(6, 9)], 2: [day(7, 9)]}
    spikes |= {3: [day(10, 12)], 4: [day(10, 15)]}
    streams = []
    for host, times in spikes.items():
        signal = wave(END, STEP).noisy(2, seed=host)
        for at in times:
            signal = signal.changed(
                at, 3 * STEP, lambda value, host=host: value + {3: 50, 4: 2000}.get(host, 100)
            )
        streams.append(points("cpu", {"host": str(host)}, signal.time, signal.value))
    latency = wave(END, STEP).noisy(2, seed=9).changed(day(9, 12), END, lambda value: value + 200)
    disk = flat(END, STEP)
    free = np.clip((day(11, 12) - disk.offset) / DAY, 0, 3) * 1e11
    streams.append(points("latency", {"service": "api"}, latency.time, latency.value))
    return in_order(*streams, points("node_filesystem_avail_bytes", {"mountpoint": "/"}, disk.time, free))


def rfc3339(offset):
    return to_datetime(MONDAY + offset).isoformat()


def lasting(alertmanager):
    """Its alerts by name, without those that were over when they were sent, and so fire for a minute."""
    alerts, soon = alertmanager.alerts(), to_datetime(wall_clock() + MINUTE)
    alerts = [alert for alert in alerts if datetime.fromisoformat(alert["endsAt"]) > soon]
    return sorted(alerts, key=lambda alert: alert["labels"]["alertname"])


@pytest.mark.parametrize("store", ["embedded", "kafka"])
def test_the_daemon_does_what_replay_does(store, kafka, deploy, send, webhook, alertmanager, tmp_path):
    topic, everything = kafka.create_topic(), messages()
    manager = {"type": "alertmanager", "url": alertmanager.url, "group_wait": "0", "resend": "1h"}
    state = {"store": store, "snapshot_interval": "1s"} | ({"shards": 2} if store == "kafka" else {})
    monitor = deploy(topic, **PLAIN, state=state, alerts={"receivers": [receiver(webhook), manager]}).start()

    def play(begin, end):
        send(topic, [m for m in everything if begin <= m["timestamp"] * 1000 - MONDAY < end])
        monitor.wait_for("monitor_clock_timestamp_seconds", (MONDAY + end - STEP) / 1000)

    def tell(*arguments, status=0):
        return command(*arguments, "--listen", monitor.address, "--token", TOKEN, status=status)

    def alert(host, at, field="id"):
        wanted = f'cpu{{host="{host}"}}', rfc3339(at)[:13]
        return monitor.until(
            lambda: [a[field] for a in webhook.alerts() if (a["series"], a["at"][:13]) == wanted]
        )[0]

    def listed(name):
        return [json.loads(line) for line in tell(name, "--list", "--json").stdout.splitlines()]

    play(0, day(7, 9) + STEP)
    tell("feedback", alert(0, day(5, 9)), "wrong", "--comment", "an import")
    tell("feedback", alert(1, day(6, 9)), "useful")
    tell("feedback", alert(1, day(6, 9), "problem"), "wrong")
    tell("feedback", alert(2, day(7, 9)), "wrong")  # while it fires
    undone = tell("feedback", 'cpu{host="3"}', "missed", "--at", rfc3339(day(7))).stdout.split()[1]
    tell("feedback", "--undo", undone)
    typo = tell("feedback", "cpus", "missed", "--at", "1h", status=1).stderr
    assert "cpus matches no series" in typo and "cpu" in typo.partition("series")[2]
    stray = tell("change", '{service="API"}', "--note", "a typo")
    assert "Warning" in stray.stderr and "api" in stray.stderr
    tell("change", "--undo", stray.stdout.split()[1])
    assert "has the id abc" in tell("feedback", "abc", "wrong", status=1).stderr
    assert "no such verdict" in tell("feedback", "--undo", undone, status=1).stderr
    assert [(v["verdict"], v["lasted_seconds"] is None) for v in listed("feedback")] == [
        ("wrong", False),
        ("wrong", False),
        ("wrong", True),
    ]

    play(day(7, 9) + STEP, day(9, 12))
    monitor.until(lambda: all(verdict["lasted_seconds"] for verdict in listed("feedback")))
    snapshots = monitor.metric("monitor_snapshots_total")
    monitor.wait_for("monitor_snapshots_total", snapshots + 1)
    tell("change", '{service="api"}', "--note", "release 1.42")
    play(day(9, 12), day(9, 12.5))
    assert "Traceback" not in monitor.log()
    monitor.kill()
    monitor.start()
    play(day(9, 12.5), day(11, 9))
    assert "(up, score 1)" in tell("feedback", 'cpu{host="0"}', "missed", "--at", rfc3339(day(10, 9))).stdout
    play(day(11, 9), END)

    for name, lines in {
        "points": everything,
        "feedback": listed("feedback"),
        "change": listed("change"),
    }.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    told = ["--feedback", tmp_path / "feedback.jsonl", "--changes", tmp_path / "change.jsonl"]
    printed = command("replay", tmp_path / "points.jsonl", *told, "--alerts", "-").stdout
    events = [json.loads(line) for line in printed.splitlines()]
    monitor.until(lambda: len(comparable(webhook.alerts())) >= len(events))
    assert comparable(webhook.alerts()) == comparable(events)

    late = [e for e in events if e["status"] == "firing" and e["at"] >= rfc3339(day(9))]
    assert [event["series"] for event in late] == [
        'latency{service="api"}',
        'cpu{host="4"}',
        DISK,
        DISK,
        'cpu{host="0"}',
    ]
    assert late[0]["summary"].endswith("It began 10 minutes after: release 1.42.")
    names = ["MetricLimit", "MetricLimit", "MetricProblem"]
    monitor.until(lambda: [a["labels"]["alertname"] for a in lasting(alertmanager)] == names)
    held = lasting(alertmanager)
    assert {a["annotations"]["summary"] for a in held[:2]} == {event["summary"] for event in late[2:4]}
    assert "only anomalies take verdicts" in tell("feedback", late[2]["id"], "wrong", status=1).stderr
    assert monitor.metric("monitor_verdicts", verdict="wrong") == 3
    assert "Traceback" not in monitor.log()
