"""What the daemon says of a rule, beside what a replay under that rule gives."""

import msgspec
import numpy as np
import pytest
import yaml

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE
from monitor.core.matcher import Matcher
from monitor.core.scores import Description
from monitor.pipeline import Pipeline
from monitor.web.what_if import rule_for
from tests.support.prometheus import openmetrics
from tests.web.samples import HOSTILE_KEYS, NOW, SEARCHED, Site, event, scored
from tests.web.world import World

TRIALS = [{}, {"for": "4m"}, {"absolute": "60"}, {"direction": "down"}, {"sensitivity": "4"}]
TUNING = {"sensitivity": 1.0, "direction": "both", "for": "0", "absolute": 0.0, "relative": 0.0}


def spiky(count):
    values = np.random.default_rng(1).normal(100, 2, count).round(1)
    for number, start in enumerate(range(300, count - 60, 400)):
        values[start : start + (2, 9)[number % 2]] += (40, 90, -50)[number % 3]
    return values


def replayed(answer, key, times, values, rules=()):
    settings = parse_settings({"rules": [*rules, *yaml.safe_load(answer["rule"] or "[]")]})
    events = Pipeline(settings).process(Batch.of([key] * len(times), times, values)).events
    return [msgspec.to_builtins(e.starts_at) for e in events if e.status == "firing"]


def test_on_prometheus_history_it_gives_what_a_replay_gives(start_prometheus, tmp_path):
    world, values = World(tmp_path), spiky(3000)
    times, totals = world.end - MINUTE * np.arange(3000)[::-1], np.cumsum(60 * values).round()
    stored = {"load": (times, values), "sent_total": (times, totals)}
    world.settings["warm_start"] = {"url": start_prometheus(history=openmetrics(stored)).url}
    with world:
        world.send({key: (times[-40:], column[-40:]) for key, (_, column) in stored.items()})
        outcomes = set()
        for key, trial in [("load", trial) for trial in TRIALS] + [("sent_total", {"for": "4m"})]:
            answer = world.get("series/what-if", series=key, **trial)
            assert (answer["source"], answer["stretches"][-1][1]) == ("prometheus", times[-1])
            starts = [alert["starts_at"] for alert in answer["after"]]
            assert starts == replayed(answer, key, *stored[key]), trial
            outcomes.add(tuple(starts))
        assert len(outcomes) > 2


@pytest.mark.parametrize("muted", [False, True])
def test_without_prometheus_it_runs_on_the_recorded_points_and_says_which(muted):
    rules, values = [{"match": "load", "mute": muted}], spiky(1200)
    values[500:600] = 100
    site, times = Site(rules=rules), NOW + MINUTE * np.arange(1200)
    site.models["load"] = Description(MINUTE, (), False, 1200)
    result = scored("load", times, value=values)
    result.events = [event("load")]
    site.update(result)
    site.recorder.flush()
    with site.serving() as client:
        for trial in TRIALS[:2]:
            answer = client.get("/api/v1/series/what-if", params={"series": "load", **trial}).json()
            assert (answer["source"], answer["stretches"]) == ("recorded", [[times[0], times[-1]]])
            starts = [alert["starts_at"] for alert in answer["after"]]
            assert starts == replayed(answer, "load", times, values, rules) and bool(starts) != muted
        for bad, cause in [
            ("absolute=much", "not a number"),
            ("sensitivity=0", "> 0"),
            ("for=x", "duration"),
        ]:
            refusal = client.get(f"/api/v1/series/what-if?series=load&{bad}")
            assert (refusal.status_code, cause in refusal.json()["error"]) == (400, True)


@pytest.mark.parametrize("key", [*HOSTILE_KEYS, "cpu.idle"])
def test_the_rule_selects_its_series_whatever_that_is_called(key):
    rule = rule_for(key, TUNING, sensitivity="2")
    assert Matcher(rule["match"]).matches_key(key)
    assert sum(map(Matcher(rule["match"]).matches_key, SEARCHED)) == 1
