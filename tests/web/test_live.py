"""What a real daemon exports."""

import json

import numpy as np

from monitor.core.clock import MINUTE, SECOND
from tests.support.daemon import Monitor
from tests.support.signals import MONDAY
from tests.support.traffic import points

STEP = 30 * SECOND


def test_history_is_no_spike_and_what_fires_is_right_after_a_crash(tmp_path, kafka):
    times, random = MONDAY - STEP * np.arange(400, 0, -1), np.random.default_rng(1)
    values = {name: random.normal(100, 1, len(times)) for name in ("over", "ongoing")}
    values["over"][times == times[-1] - 45 * MINUTE] = 900
    values["ongoing"][-5:] = 900
    messages = [point for name in values for point in points(name, {}, times, values[name])]
    topic = kafka.create_topic()
    kafka.produce(topic, sorted(messages, key=lambda message: message["timestamp"]))

    def incidents(status):
        answer = json.loads(monitor.request(f"/api/v1/incidents?status={status}")[1])
        return {incident["series"]: incident["id"] for incident in answer["incidents"]}

    flags = ["--brokers", kafka.address, "--topic", topic, "--lateness", "1s"]
    with Monitor(tmp_path, flags=flags) as monitor:
        monitor.wait_for("monitor_points_total", len(messages))
        monitor.wait_ready()
        assert 0 < monitor.metric("anomaly_score", metric="over") < 1
        assert monitor.metric("anomaly_score", metric="ongoing") > 1
        before = incidents("firing"), incidents("resolved")
        assert before[0].keys() == {"ongoing"} and "over" in before[1]

        monitor.kill()
        monitor.start()
        monitor.wait_for("anomaly_firing", 1, metric="ongoing")
        assert monitor.metric("anomaly_firing") == 1
        assert (incidents("firing"), incidents("resolved")) == before
        detail = json.loads(monitor.request("/api/v1/series/detail?series=ongoing")[1])
        assert detail["model"]["step"] == "30s"
