"""What real daemons on Kafka export and show."""

import json
from urllib.parse import urlencode

import numpy as np

from monitor.core.clock import MINUTE, SECOND
from tests.support.daemon import Monitor
from tests.support.forked import ForkedMonitor
from tests.support.signals import MONDAY
from tests.support.traffic import in_order, points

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

        span = f"series=over&start={times[0]}&end={times[-1] - 20 * MINUTE}"
        chart = json.loads(monitor.request(f"/api/v1/series/chart?{span}")[1])["points"]
        assert max(chart["value"]) == 900

        monitor.kill()
        monitor.start()
        monitor.wait_for("anomaly_firing", 1, metric="ongoing")
        assert monitor.metric("anomaly_firing") == 1
        assert (incidents("firing"), incidents("resolved")) == before
        detail = json.loads(monitor.request("/api/v1/series/detail?series=ongoing")[1])
        assert detail["model"]["step"] == "30s"
        monitor.until(
            lambda: json.loads(monitor.request("/api/v1/series?q=over")[1])["total"], "it to be found"
        )
        assert 900 in json.loads(monitor.request(f"/api/v1/series/chart?{span}")[1])["points"]["value"]


def test_any_replica_shows_the_whole_fleet_and_charts_outlive_the_one_that_drew_them(tmp_path, kafka):
    times, random = MONDAY - STEP * np.arange(400, 0, -1), np.random.default_rng(1)
    spikes = np.where(np.arange(400) == 200, 800, 0)
    hosts = {f"h{number:02}": random.normal(100, 1, 400) + spikes for number in range(12)}
    keys = [f'cpu{{host="{host}"}}' for host in hosts]
    topic = kafka.create_topic()
    flags = ["--brokers", kafka.address, "--topic", topic, "--group", topic, "--lateness", "1s"]
    settings = {"state": {"store": "kafka", "shards": 2}}

    def get(replica, path, **parameters):
        return json.loads(replica.request(f"/api/v1/{path}?{urlencode(parameters)}")[1])

    def highest(replica):
        charts = (get(replica, "series/chart", series=key, start=times[190], end=times[210]) for key in keys)
        return [max(chart["points"]["value"], default=0) > 800 for chart in charts]

    a, b = (ForkedMonitor(tmp_path / name, settings, flags) for name in "ab")
    with a, b:
        a.until(lambda: a.metric("monitor_shards") == b.metric("monitor_shards") == 1, "a shard each")
        kafka.produce(topic, in_order(*(points("cpu", {"host": h}, times, hosts[h]) for h in hosts)))
        for replica in (a, b):
            replica.until(lambda r=replica: get(r, "incidents", status="resolved")["total"] >= 12, "all ends")
            replica.until(lambda r=replica: get(r, "status")["series"] == 12, "all series")
            assert 0 < replica.metric("monitor_series") < 12
            pages = [get(replica, "series", sort="name", offset=n, limit=5)["series"] for n in (0, 5, 10)]
            assert [line["series"] for page in pages for line in page] == keys
            assert all(get(replica, "series/detail", series=key)["model"] for key in keys[:4])
        b.kill()
        a.until(lambda: "replicas do not answer" in str(get(a, "status")["troubles"]), "it to say so")
        a.until(lambda: all(highest(a)), "every chart")


def test_a_dead_host_is_one_incident_a_series_on_any_replica_with_its_chart(tmp_path, kafka):
    times, random = MONDAY - STEP * np.arange(200, 0, -1), np.random.default_rng(1)
    lengths = {(f"metric_{n}", f"h{host}"): 200 if host else 150 for n in range(6) for host in range(4)}
    sent = [points(name, {"host": h}, times[:n], random.normal(9, 1, n)) for (name, h), n in lengths.items()]
    dead = sorted(f'{name}{{host="h0"}}' for name, host in lengths if host == "h0")
    topic = kafka.create_topic()
    flags = ["--brokers", kafka.address, "--topic", topic, "--group", topic, "--lateness", "1s"]
    a, b = (
        ForkedMonitor(tmp_path / name, {"state": {"store": "kafka", "shards": 2}}, flags) for name in "ab"
    )

    def shows_it(replica):
        listed = [i["series"] for i in replica.api("incidents")["incidents"] if i["kind"] == "no_data"]
        lines = replica.api("series?q=h0&sort=name")["series"]
        return sorted(listed) == dead == [line["series"] for line in lines if line["state"] == "no_data"]

    def is_charted(replica, key):
        span = urlencode({"series": key, "start": times[100], "end": times[-1]})
        return replica.api(f"series/chart?{span}")["points"]["time"][-30:] == times[120:150].tolist()

    with a, b:
        a.until(lambda: a.metric("monitor_shards") == b.metric("monitor_shards") == 1, "a shard each")
        kafka.produce(topic, in_order(*sent))
        for replica in (a, b):
            replica.until(lambda r=replica: shows_it(r), "the dead host")
        assert a.metric("anomaly_firing", host="h0") + b.metric("anomaly_firing", host="h0") == len(dead)
        leader, follower = (a, b) if a.metric("monitor_leader") else (b, a)
        leader.until(lambda: all(is_charted(leader, key) for key in dead), "every chart")
        leader.stop()
        follower.until(lambda: shows_it(follower), "the next leader to show it")
        follower.until(lambda: all(is_charted(follower, key) for key in dead), "the recordings")
