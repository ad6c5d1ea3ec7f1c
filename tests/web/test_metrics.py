import random
import re

import numpy as np
import pytest
from prometheus_client import Counter

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from monitor.core.scores import Result, State
from monitor.core.series import series_key, split_key
from monitor.metrics import exposition
from tests.support.prometheus import promtool
from tests.support.wait import wait_until
from tests.web.samples import HOSTILE_KEYS, NOW, Site, event, scored

AWKWARD_NAMES = [
    *("a.b", "a_b", "a-b", "exported_a_b", "metric", "exported_metric", "detector", "series_hash"),
    *(
        "__name__",
        "le",
        "quantile",
        "9lives",
        "",
        "é",
        "job",
        "exported_job",
        "instance",
        "exported_instance",
    ),
]


def awkward_keys(count):
    chance = random.Random(1)
    chosen = (chance.sample(AWKWARD_NAMES, chance.randrange(4)) for _ in range(count))
    return sorted({series_key("cpu", dict.fromkeys(names, "x")) for names in chosen})


def test_a_series_has_each_metric_with_its_labels():
    site = Site()
    site.live.update(scored('cpu{host="a"}', score=2.5, value=1e9 + 0.5, lower=-1e-9, firing=True))
    lines = [line for line in site.exposition.render().decode().splitlines() if line.startswith("anomaly_")]
    assert lines == [
        'anomaly_score{metric="cpu",host="a"} 2.5',
        'anomaly_value{metric="cpu",host="a"} 1000000000.5',
        'anomaly_expected{metric="cpu",host="a"} 10.0',
        'anomaly_lower{metric="cpu",host="a"} -1e-9',
        'anomaly_upper{metric="cpu",host="a"} 12.0',
        'anomaly_firing{metric="cpu",host="a"} 1',
        'anomaly_detector_score{detector="lof",metric="cpu",host="a"} 1.25',
        'anomaly_detector_score{detector="iforest",metric="cpu",host="a"} 0.5',
    ]


def test_what_is_not_known_yet_is_left_out():
    site = Site()
    site.live.update(scored(["new", "old"], expected=[np.nan, 7], state=[State.LEARNING, State.NORMAL]))
    assert site.values("anomaly_expected") == {"old": 7}
    states = site.values("monitor_series", by="state")
    assert {state: n for state, n in states.items() if n} == {"learning": 1, "normal": 1}


@pytest.mark.parametrize("phase", [0, 1, 30, 59])
def test_a_spike_between_scrapes_is_seen_by_every_scraper_and_then_fades(phase):
    site = Site()
    site.now += phase * SECOND
    site.live.update(scored("a", site.now + np.arange(3), [0.1, 6, 0.2], lof=[1, 9, 1]))
    for second in range(1, 121):
        site.now += SECOND
        site.live.update(scored("a", site.now, 0.3))
        if second in (1, 30, 60):
            assert site.values("anomaly_score") == {"a": 6}
            assert site.values("anomaly_detector_score", by="detector")["lof"] == 9
    assert site.values("anomaly_score") == {"a": 0.3}


def test_a_spike_fades_even_if_no_more_points_come():
    site = Site(metrics={"spike_hold": "10s"})
    site.live.update(scored("a", NOW + np.arange(2), [6, 0.2]))
    site.now += 20 * SECOND
    assert site.values("anomaly_score") == {"a": 0.2}


def test_a_small_spike_is_not_lost_behind_a_larger_one_before_it():
    site = Site()
    site.live.update(scored("a", site.now, 9))
    site.now += 100 * SECOND
    site.live.update(scored("a", site.now + np.arange(2), [3, 0.1]))
    site.now += 55 * SECOND
    assert site.values("anomaly_score") == {"a": 3}


def test_history_replayed_at_catch_up_is_not_a_present_spike():
    site = Site()
    old = scored("a", NOW - 30 * MINUTE, 8, firing=True)
    old.events = [event("a", start=NOW - 30 * MINUTE)]
    site.live.update(old, caught_up=False)
    assert site.values("anomaly_score") == site.values("anomaly_firing") == {}

    over = scored("a", NOW - 10 * MINUTE, 0.2)
    over.events = [event("a", "resolved", start=NOW - 30 * MINUTE, at=NOW - 10 * MINUTE)]
    site.live.update(over, caught_up=False)
    site.live.update(Result(), caught_up=True)
    assert site.values("anomaly_score") == {"a": 0.2}


def test_the_batch_that_ends_the_catch_up_is_history_too():
    site = Site()
    site.live.update(Result(), caught_up=False)
    site.live.update(scored("a", [NOW - 30 * MINUTE, NOW], [8, 0.2]), caught_up=True)
    assert site.values("anomaly_score") == {"a": 0.2}


def test_a_spike_during_a_short_restart_is_still_shown():
    site = Site()
    site.live.update(scored("a", [NOW - MINUTE, NOW], [5, 0.2]), caught_up=False)
    assert site.values("anomaly_score") == {"a": 5}


def test_history_sent_to_a_running_daemon_is_not_a_present_spike():
    site, times = Site(), np.arange(NOW - DAY, NOW, MINUTE)
    site.live.update(Result(), caught_up=True)
    site.live.update(scored("a", times, np.where(times == NOW - 3 * HOUR, 8, 0.2)))
    assert site.values("anomaly_score") == {"a": 0.2}


def test_a_retired_series_is_no_longer_exported():
    site = Site()
    site.live.update(scored(["gone", "kept"]))
    assert b"gone" in site.exposition.render()
    site.live.update(Result(retired=["gone", "never seen"]))
    assert b"gone" not in site.exposition.render()
    assert site.values("anomaly_value") == {"kept": 10}


def test_past_the_limit_go_the_selected_the_firing_and_the_highest():
    rules = [{"match": "s0", "export": True}, {"match": "s19", "export": False}]
    site, numbers = Site(metrics={"max_series": 4}, rules=rules), np.arange(20)
    site.live.update(scored([f"s{n}" for n in numbers], score=numbers / 40, firing=numbers == 3))
    assert set(site.values("anomaly_score")) == {"s0", "s3", "s17", "s18"}
    assert site.values("monitor_series_exported") == {None: 4}
    assert site.values("monitor_series_omitted") == {None: 15}


def test_past_the_limit_noise_does_not_churn_the_export_but_a_spike_gets_in():
    site, keys, chance = (
        Site(metrics={"max_series": 5}),
        [f"s{n}" for n in range(50)],
        np.random.default_rng(1),
    )
    seen = set()
    for _ in range(10):
        site.now += 5 * MINUTE
        site.live.update(scored(keys, site.now, chance.uniform(0, 0.7, 50)))
        seen |= set(site.values("anomaly_score"))
    assert len(seen) == 5
    outsider = min(set(keys) - seen)
    site.live.update(scored(outsider, site.now + 1, 1.1))
    assert outsider in site.values("anomaly_score")


def test_the_limit_never_hides_a_firing_series():
    site = Site(metrics={"max_series": 2})
    site.live.update(scored(list("abcd"), firing=[True, True, False, True]))
    assert set(site.values("anomaly_firing")) == set("abd")


def test_ordinary_keys_are_written_as_they_would_be_the_long_way(monkeypatch):
    texts = ["a", "a,b", "a}", 'a",b="c', "a\nb", "a\\", "a{b", "é"]
    keys = awkward_keys(500) + [series_key(name, {"x": v, "y": "1"}) for name in texts for v in texts]
    quick = list(map(exposition._labels_of, keys))
    monkeypatch.setattr(exposition, "_ORDINARY", re.compile("(?!)"))
    assert quick == list(map(exposition._labels_of, keys))


def test_only_the_renamed_one_of_two_alike_series_is_marked():
    site = Site()
    site.live.update(scored(['cpu{a.b="1"}', 'cpu{a_b="1"}', 'cpu{a.b="2",metric="m"}']))
    renamed, plain, alone = (sample.labels for sample in site.samples("anomaly_value"))
    assert plain == {"metric": "cpu", "a_b": "1"}
    assert renamed.keys() == {"metric", "a_b", "series_hash"}
    assert alone == {"metric": "cpu", "a_b": "2", "exported_metric": "m"}


def test_prometheus_stores_every_series_whatever_its_labels(start_prometheus):
    site, keys = Site(), HOSTILE_KEYS + awkward_keys(1000)
    site.live.update(scored(keys, value=np.arange(len(keys))))
    Counter("monitor_things", "Things.", registry=site.registry).inc()
    with site.serving() as client:
        assert promtool("check", "metrics", stdin=client.get("/metrics").text) == ""
        prometheus = start_prometheus([site.server.address])
        stored = wait_until(lambda: prometheus.query("anomaly_value"))
        assert len(prometheus.query("anomaly_detector_score")) == 2 * len(keys)
        assert [
            s["metric"]["__name__"] for s in prometheus.query('{__name__=~"forged.*|monitor_things.*"}')
        ] == ["monitor_things_total"]
    labels_by_key = {keys[int(sample["value"][1])]: sample["metric"] for sample in stored}
    assert labels_by_key.keys() == set(keys)
    for key in HOSTILE_KEYS:
        name, labels = split_key(key)
        assert labels_by_key[key]["metric"] == name
        assert set(labels.values()) <= set(labels_by_key[key].values())
