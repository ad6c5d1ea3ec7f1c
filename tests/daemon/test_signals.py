"""Roles, signals, revised forecasts and suspects from a topic are those of `replay`, through a kill."""

import json

import numpy as np
import pytest

from monitor.core.clock import MINUTE
from tests.daemon.conftest import Story
from tests.daemon.test_scale_out import SHARED, settle
from tests.support.replay import command
from tests.support.shop import MINUTES, assert_harm_is_found, shop
from tests.support.signals import MONDAY
from tests.support.traffic import comparable, in_order, pieces, points

SETTINGS = {"rules": [], "fleets": [], "groups": []}


def told(problems):
    return {each["id"]: (each["severity"], each["title"], each["suspects"]) for each in problems}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder, minutes = tmp_path_factory.mktemp("shop"), np.arange(MINUTES)
    free = np.maximum(1e6 - 2000 * minutes - 6000 * np.maximum(minutes - 400, 0), 0)
    disk = ("node_filesystem_avail_bytes", {"job": "node"}, MONDAY + minutes * MINUTE, free)
    messages = in_order(*(points(*series) for series in (*shop(MONDAY), disk)))
    (folder / "shop.jsonl").write_text("".join(json.dumps(message) + "\n" for message in messages))
    output = command(
        "replay", folder / "shop.jsonl", "--alerts", "-", "--problems", folder / "problems"
    ).stdout
    events = list(map(json.loads, output.splitlines()))
    problems = told(map(json.loads, (folder / "problems").read_text().splitlines()))
    assert any("100% of orders fail" in title and suspects for _, title, suspects in problems.values())
    assert_harm_is_found(events, MONDAY)
    return Story(messages, comparable(events), SETTINGS), problems


@pytest.mark.parametrize("replicas", [1, 2])
def test_run_finds_what_replay_does(kafka, deploy, send, webhook, story, replicas):
    (story, problems), topic = story, kafka.create_topic(partitions=4)
    shared = {"state": SHARED, "pipeline": {"lateness": "1s"}} if replicas > 1 else {}
    first, *others = monitors = [deploy(topic, **SETTINGS, **shared) for _ in range(replicas)]
    *early, last = pieces(story.messages, 4)
    for part in early:
        send(topic, part, keyed=True)
    for monitor in monitors:
        monitor.start()
    if others:
        settle(monitors)
    first.until(lambda: webhook.alerts(role="errors"), "the outage")
    first.kill()
    send(topic, last, keyed=True)
    story.told(first.start(), webhook)
    first.until(
        lambda: told(json.loads(first.request("/api/v1/problems")[1])["problems"]) == problems, "problems", 30
    )
    signal = json.loads(first.request('/api/v1/series/detail?series=orders_api_seconds:mean{job="shop"}')[1])
    assert signal["role"]["name"] == "latency" and "mean time" in signal["role"]["why"]
