"""Prometheus and VictoriaMetrics as the live source."""

import copy
import json
import time
from contextlib import closing
from datetime import datetime

import httpx
import numpy as np
import pytest
import yaml

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, steady_clock, wall_clock
from monitor.core.errors import MonitorError
from monitor.daemon.sources import queries as polling
from monitor.daemon.sources.source import Intake, Place
from monitor.kafka.end_offsets import Ends
from monitor.prometheus import warm_start
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries, is_selector
from tests.support.daemon import receiver
from tests.support.forked import ForkedMonitor
from tests.support.ports import free_address
from tests.support.prometheus import openmetrics
from tests.support.replay import command
from tests.support.traffic import steady
from tests.support.wait import wait_until
from tests.support.webhook import Reply, Webhook

CLOCK = "vector(time())"
QUICK = {"step": "1s", "delay": "0", "history": "5s"}
only_prometheus = pytest.mark.parametrize("stored", ["prometheus"], indirect=True)


class Feed(polling.QuerySource):
    """With as much of a reader as these tests need."""

    def __init__(self, settings, place):
        self.intake = Intake(copy.deepcopy(place) or Place())
        super().__init__(settings, self.intake)

    def take(self):
        time.sleep(0 if self.poll(False) else 0.02)
        place, points, self.intake.points = self.intake.place, self.intake.points, []
        place.watermark = max(place.watermark, self.watermark)
        return points


def feed_of(url, queries, place=None, pipeline=None, **options):
    tree = {"prometheus": {"url": url, "queries": queries, **options}, "pipeline": pipeline or {}}
    return closing(Feed(parse_settings(tree), place))


def read(feed, until=lambda feed, points: feed.flow.caught_up):
    batches, deadline = [], steady_clock() + MINUTE
    while not until(feed, Batch.join(batches)):
        assert steady_clock() < deadline, feed.flow
        batches += filter(None, feed.take())
    return Batch.join(batches)


def times_of(batch, key):
    return batch.time[batch.index == batch.keys.index(key)]


@pytest.fixture
def proxy(stored):
    """Passes requests on to the server. It can be stopped, and `extra` is added to its answers for ranges.

    Queries that hold the text `hangs` time out.
    """

    def relay(request):
        answer = httpx.get(stored.url + request.path.removeprefix("/hook"), trust_env=False)
        if relay.hangs and relay.hangs in request.path and "query_range" in request.path:
            return Reply(503, body=b'{"error": "query timed out", "errorType": "timeout"}')
        extra = relay.extra if "query_range" in request.path else {}
        return Reply(answer.status_code, body=json.dumps(answer.json() | extra).encode())

    relay.extra, relay.hangs = {}, None
    with Webhook(relay) as server:
        yield server


def test_run_gives_the_incidents_of_replay(stored, webhook, tmp_path):
    queries = ["--prometheus", stored.url, "--query", "hits", "--query", "doubled=2 * sum(hits)"]
    with ForkedMonitor(tmp_path, {"alerts": {"receivers": [receiver(webhook)]}}, queries) as monitor:
        monitor.wait_ready()
        monitor.until(lambda: len(webhook.alerts(status="firing")) >= 2)
    replayed = map(json.loads, command("replay", *queries, "--alerts", "-").stdout.splitlines())

    def incidents(events):
        fired = (event for event in events if event["status"] == "firing")
        return {(e["id"], e["series"], e["starts_at"], e["at"], e["score"]) for e in fired}

    assert incidents(webhook.alerts()) == incidents(replayed)
    assert {alert["series"] for alert in webhook.alerts()} == {'hits{host="a"}', "doubled"}


@only_prometheus
def test_run_pages_for_an_outage_and_then_for_what_happened_while_it_was_down(proxy, webhook, tmp_path):
    began = wall_clock() // SECOND

    def settings(jump):
        query = f"vector(100 + time() * 7919 % 13 / 13 + 500 * (time() >= bool {jump}))"
        return {"url": proxy.url, "queries": {"load": query}, **QUICK, "history": "30m"}

    rest = {"alerts": {"receivers": [receiver(webhook)]}, "pipeline": {"broker_down": "1s"}}
    with ForkedMonitor(tmp_path, {"prometheus": settings(began + 10**6), **rest}) as monitor:
        monitor.wait_ready()
        proxy.stop()
        [alert] = monitor.until(lambda: webhook.alerts(status="firing"))
        assert (alert["labels"]["cause"], "cannot reach Prometheus" in alert["summary"]) == (
            "prometheus",
            True,
        )
        monitor.kill()
        jump = wall_clock() // SECOND
        monitor.settings["prometheus"] = settings(jump)
        monitor.start()
        proxy.start()
        [page] = monitor.until(lambda: webhook.alerts(status="firing", kind="anomaly"))
        monitor.until(lambda: webhook.alerts(status="resolved", kind="pipeline"))
    assert page["starts_at"][:19] == time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(jump))


def test_every_step_comes_once_through_an_outage_and_a_crash(proxy):
    with feed_of(proxy.url, [CLOCK], **QUICK) as feed:
        first = read(feed)
        proxy.stop()
        logged = read(feed, lambda feed, _: feed.flow.fault)
        proxy.start()
        logged = Batch.join([logged, read(feed, lambda _, points: len(points))])
    with feed_of(proxy.url, [CLOCK], feed.intake.place, **QUICK) as feed:
        rest = read(feed, lambda _, points: len(points))
    whole = Batch.join([first, logged, rest])
    assert set(np.diff(whole.time)) == {SECOND}
    assert np.array_equal(whole.value * SECOND, whole.time)


def test_a_stored_sample_is_not_repeated_at_a_shorter_step(stored):
    with feed_of(stored.url, ["sent_total"], step="20s", history="3d") as feed:
        assert np.array_equal(read(feed).value, stored.hits.value.cumsum())


@only_prometheus
def test_too_much_history_is_thinned_but_for_its_last_day(stored, monkeypatch):
    monkeypatch.setattr(warm_start, "_FINE_POINTS", 0)
    with feed_of(stored.url, ["sent_total"]) as feed:
        steps = np.diff(read(feed).time).tolist()
    assert steps == sorted(steps, reverse=True)
    assert set(steps) == {5 * MINUTE, MINUTE}
    assert abs(steps.count(MINUTE) * MINUTE - DAY) < HOUR


@only_prometheus
def test_a_query_that_fails_for_some_minutes_loses_little_else(stored):
    """For ten minutes the host has two owners, which PromQL cannot join."""
    queries = {"owned": 'hits{host="a"} * on(host) group_left owner', "sent": "sent_total"}
    with feed_of(stored.url, queries, history="3d") as feed:
        points = read(feed)
        assert "owned: " in feed.flow.incomplete and "duplicate series" in feed.flow.incomplete
    assert len(times_of(points, 'sent_total{host="a"}')) == len(stored.hits.time)
    assert 0 < len(stored.hits.time) - len(times_of(points, 'owned{host="a"}')) < 35


@only_prometheus
def test_an_incomplete_answer_is_asked_for_again_but_not_for_ever(proxy, monkeypatch):
    proxy.reply.extra = {"warnings": ["store eu-1 is down"]}
    with feed_of(proxy.url, [CLOCK], **QUICK) as feed:
        assert not len(read(feed, lambda feed, _: feed.flow.fault))
        assert "incomplete answer" in feed.flow.fault[1]
        proxy.reply.extra = {"warnings": ["PromQL info: metric might not be a counter"]}
        assert len(read(feed)) >= 6
        assert not (feed.flow.fault or feed.flow.incomplete)
    monkeypatch.setattr(polling, "_PATIENCE", 0)
    proxy.reply.extra = {"isPartial": True}
    with feed_of(proxy.url, [CLOCK], feed.intake.place, **QUICK) as feed:
        read(feed, lambda _, points: len(points))
        assert "incomplete answer" in feed.flow.incomplete


@only_prometheus
def test_a_reload_adopts_new_queries(stored):
    with feed_of(stored.url, [CLOCK], **QUICK) as feed:
        read(feed)
        feed.reconfigure(parse_settings({"prometheus": {"url": stored.url, "queries": ["one=1"], **QUICK}}))
        assert "one" in read(feed, lambda _, points: "one" in points.keys).keys


@only_prometheus
def test_a_query_that_keeps_timing_out_is_named_and_left_behind_and_then_catches_up(proxy):
    queries = {"sound": CLOCK, "slow": "vector(time() + 4711)"}
    with feed_of(proxy.url, queries, pipeline={"partition_wait": "1s", "lateness": "1s"}, **QUICK) as feed:
        first = read(feed)
        proxy.reply.hangs, stopped = "4711", feed.watermark
        during = read(feed, lambda feed, _: feed.watermark > stopped + 4 * SECOND)
        assert feed.flow.incomplete.startswith("Query slow: ") and feed.flow.caught_up and not feed.flow.fault
        proxy.reply.hangs = None
        after = read(feed, lambda feed, points: "slow" in points.keys and not feed.flow.incomplete)
    slow = times_of(Batch.join([first, during, *feed.intake.past, after]), "slow")
    assert set(np.diff(slow)) == {SECOND} and len(Batch.join(feed.intake.past)) >= 2


@only_prometheus
def test_topics_and_queries_feed_one_process_and_a_query_added_later_loads_its_history(
    stored, kafka, webhook, tmp_path
):
    topic, now = kafka.create_topic(), wall_clock()
    kafka.produce(topic, steady("cpu", 300, spikes=[298, 299], start=now - 300 * MINUTE))
    wave = "100 + time() * 7919 % 13 / 13 + 500 * ((time() - {}) ^ 2 < bool 900)"
    old, going_on = now // SECOND - 1200, now // SECOND - 10
    source = {"url": stored.url, "queries": {"first": CLOCK}, **QUICK, "history": "30m"}
    settings = {
        "kafka": {"brokers": kafka.address, "topics": topic, "group": topic},
        "prometheus": source,
        "pipeline": {"lateness": "500ms"},
        "alerts": {"receivers": [receiver(webhook)], "max_age": "5m"},
    }
    with ForkedMonitor(tmp_path, settings) as monitor:
        monitor.until(lambda: webhook.alerts(series="cpu"))
        monitor.wait_ready()
        added = f"vector({wave.format(old)} + 500 * (time() >= bool {going_on}))"
        monitor.reload({"prometheus": {"queries": {"added": added}}})
        monitor.until(lambda: webhook.alerts(series="added"))
        monitor.wait_for("monitor_clock_timestamp_seconds", wall_clock() / SECOND)
        assert monitor.api("series/detail?series=added")["model"]["points"] >= 1800
        assert monitor.metric("monitor_points_refused_total") == 0
    starts = {
        datetime.fromisoformat(alert["starts_at"]).timestamp() for alert in webhook.alerts(series="added")
    }
    assert starts == {going_on}, "the spike of twenty minutes ago does not page"


def test_what_a_server_computes_for_the_time_that_it_was_down_is_left_out(start_prometheus):
    start = wall_clock() // MINUTE * MINUTE - HOUR
    times = start + 15 * SECOND * np.r_[:40, 67:100]
    server = start_prometheus(history=openmetrics({'up{job="a"}': (times, np.ones(len(times)))}))
    source = parse_settings({"prometheus": {"url": server.url, "queries": ["sum(up)"]}}).prometheus
    with Client(source) as client:
        span = start + SECOND, int(times[-1]) + SECOND, 15 * SECOND
        computed = Queries(client, source.named_queries).read(*span)
        fresh = polling._without_echoes(client, computed, *span)
    assert len(computed) > len(times) + 15 and fresh.time.tolist() == (times + SECOND).tolist()


def test_the_kafka_store_does_not_miss_the_input_topics(kafka):
    with closing(Ends(parse_settings({"kafka": {"brokers": kafka.address}}).kafka)) as probe:
        wait_until(lambda: probe.fault or probe.since(0))
        assert probe.fault is None


def test_a_first_start_names_a_wrong_query(stored):
    with pytest.raises(MonitorError, match="refused the query"):
        feed_of(stored.url, ["sum("])


def test_check_tries_each_query_and_previews_the_series(stored, tmp_path):
    queries = {"raw": "hits", "typo": "hist", "broken": "sum(", "up": "sum(hits)"}
    config = tmp_path / "monitor.yaml"
    config.write_text(yaml.safe_dump({"prometheus": {"url": stored.url, "queries": queries}}))
    text = " ".join(command("check", "--config", config, status=1).stdout.split())
    assert "ok query raw: " in text and "note query typo: it gives no series" in text
    assert "FAIL query broken: " in text
    assert "3 would be judged" in text and "presets: prometheus on 1 series" in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--query", "up"], "needs --prometheus URL"),
        (["--prometheus", "URL"], "needs --query PROMQL"),
        (["--prometheus", "URL", "--query", "a=up", "--query", "a=1"], "two queries have the name a"),
        (["--prometheus", "URL", "--query", " "], "is empty"),
        (["--prometheus", "URL", "--query", "up", "--step", "1500ms"], "whole seconds"),
    ],
)
def test_wrong_flags_are_named(flags, cause):
    flags = [flag.replace("URL", f"http://{free_address()}") for flag in flags]
    assert cause in command("check", *flags, status=1).stderr


def test_names_and_selectors_are_told_from_other_promql():
    written = ["a == 1", 'a{b="c"}', "x = a != 1"]
    source = parse_settings({"prometheus": {"url": "http://p", "queries": written}}).prometheus
    assert source.named_queries == {"query": "a == 1", "query_2": 'a{b="c"}', "x": " a != 1"}
    assert all(map(is_selector, ["up", " a:b {c=~'}'} ", '{job="a\\"}"}']))
    assert not any(map(is_selector, ["a or b", "a offset 1m", "sum(a)", 'a{b="c"} / d{e="f"}', "1"]))
