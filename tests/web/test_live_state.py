import tracemalloc

import numpy as np
import pytest

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.scores import Result
from monitor.metrics import trace
from tests.web.samples import NOW, Site, event, scored


def test_the_latest_points_are_kept_as_they_came():
    site, times = Site(), NOW + 15 * SECOND * np.arange(200)
    values = 1e9 + np.random.default_rng(1).normal(size=200)
    site.live.update(scored("a", times, 0.37, values, expected=1e9, lower=1e9 - 3, upper=1e9 + 3))
    rows = site.recent("a")[-48:]
    assert rows["time"].tolist() == times[-48:].tolist()
    assert rows["value"].tolist() == values[-48:].tolist()
    assert rows["lower"] == pytest.approx(1e9 - 3, abs=1e-5)
    assert rows["score"] == pytest.approx(0.37, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_run_of_equal_points_is_kept_as_its_ends_and_hides_no_gap_or_change(seed):
    random, site = np.random.default_rng(seed), Site()
    times = NOW + np.cumsum(random.choice([MINUTE, HOUR], 3000, p=[0.995, 0.005]))
    values = np.cumsum(random.random(3000) < 0.02) % 3
    site.live.update(scored("a", times, 0, values))
    samples = site.live.samples("a")
    places, ends_run = np.searchsorted(times, trace.times(samples)), trace.ends_run(samples)
    assert places[-1] == 2999 and places[-1] - places[0] > 3 * trace.RECENT and not ends_run[0]
    assert (samples["value"] == values[places]).all()
    for first, last, run in zip(places, places[1:], ends_run[1:], strict=False):
        assert last == first + 1 or run
        if run:
            assert len(set(values[first : last + 1])) == 1
            assert np.diff(times[first - 1 : last + 1]).max() == np.diff(times[first - 1 : first + 1])


def test_batch_boundaries_and_repeats_do_not_change_the_trace():
    random = np.random.default_rng(2)
    result = scored(["a", "b", "c"], NOW + 20 * SECOND * np.arange(3000), random.exponential(0.1, 3000))
    whole, pieces = Site(), Site()
    whole.update(result)
    for rows in np.split(result.rows, np.sort(random.integers(0, 3000, 40))):
        pieces.update(Result(result.keys, rows))
        pieces.update(Result(result.keys, result.rows[:0] if len(rows) % 2 else rows))
    for key in result.keys:
        assert pieces.recent(key).tobytes() == whole.recent(key).tobytes()


def test_series_keep_their_own_points_while_others_come_and_go():
    site, random, alive = Site(), np.random.default_rng(3), {}
    for step in range(100):
        numbers = random.choice(1500, 80, replace=False)
        result = scored([f"s{n}" for n in numbers], NOW + step * MINUTE, value=numbers)
        result.retired = [f"s{n}" for n in random.choice(1500, 60)]
        site.live.update(result)
        alive |= dict(zip(result.keys, numbers.tolist(), strict=True))
        alive = {key: n for key, n in alive.items() if key not in result.retired}
    assert site.values("anomaly_value") == alive
    assert all(set(site.recent(key)["value"]) == {n} for key, n in alive.items())


def test_the_pages_of_dropped_series_serve_others_and_bring_no_points_along():
    site, random = Site(), np.random.default_rng(4)
    site.live.update(scored("stays", NOW + np.arange(30), value=np.arange(30)))
    for _ in range(100):
        counts = dict(zip("abc", random.integers(1, 100, 3).tolist(), strict=True))
        for key, count in counts.items():
            site.live.update(scored(key, NOW + np.arange(count), value=np.arange(count)))
        for key, count in (counts | {"stays": 30}).items():
            assert site.recent(key)["value"].tolist() == list(range(count))[-trace.RECENT :]
        site.live.update(Result(retired=list(counts), dropped=[f"series:{key}" for key in counts]))
    assert site.live.table().keys == ["stays"] and len(site.live._pages) < 600


def test_keys_without_rows_are_not_series():
    site = Site()
    site.live.update(Result(["a", "unused"], scored("a").rows))
    assert site.live.table().keys == ["a"]


def memory_a_series(fill, count):
    site = Site(limits={"series": count})
    site.live.update(scored("compile"))
    tracemalloc.start()
    try:
        return [tracemalloc.get_traced_memory()[0] / count for _ in fill(site.live, count)]
    finally:
        tracemalloc.stop()


def pods(generation, count):
    return [f'http_requests{{pod="api-{generation}-{i}",service="checkout",zone="b"}}' for i in range(count)]


@pytest.mark.parametrize(("varying", "most"), [(True, 2700), (False, 550)])
def test_what_a_series_costs(varying, most):
    def fill(live, count):
        keys = pods(0, count)
        for turn in range(100):
            live.update(scored(keys, NOW + turn * 3 * HOUR, 0.4, turn * varying))
        yield

    assert most / 2 < memory_a_series(fill, 5000)[0] < most


def test_churn_costs_nothing_once_as_many_stopped_series_are_listed_as_may_be():
    def fill(live, count):
        for generation in range(6):
            live.update(Result(retired=pods(generation - 1, count)))
            live.update(scored(pods(generation, count)))
            yield

    sizes = memory_a_series(fill, 600)
    assert sizes[-1] < 1.05 * sizes[3]


def test_what_was_firing_is_firing_after_a_restart():
    site = Site()
    log = [event("over"), event("open"), event("silent", kind="no_data"), event("over", "resolved")]
    site.live.restore(log)
    assert site.values("anomaly_firing") == {"open": 1, "silent": 1}
    assert site.values("anomaly_value") == {}

    site.live.update(Result(events=log))  # recovery may produce the same events again
    assert sorted(e.series for e in site.live.open_incidents()) == ["open", "silent"]
    site.live.update(Result(events=[event("silent", "resolved", "no_data", at=NOW + HOUR)]))
    assert site.values("anomaly_firing") == {"open": 1}


def test_a_series_fires_by_its_rows_even_if_the_event_was_lost():
    site = Site()
    site.live.update(scored("a", score=3, firing=True))
    assert site.values("anomaly_firing") == {"a": 1}
    site.live.update(Result(events=[event("a", "resolved")]))
    assert site.values("anomaly_firing") == {"a": 0}


def test_a_silent_series_shows_only_its_alert_until_that_ends():
    site = Site()
    site.live.update(scored("a"))
    site.live.update(Result(events=[event("a", kind="no_data", start=NOW + HOUR)], retired=["a"]))
    assert (site.values("anomaly_firing"), site.values("anomaly_score")) == ({"a": 1}, {})
    assert site.values("monitor_series", by="state")["no_data"] == 1

    back = scored("a", NOW + 2 * HOUR)
    back.events = [event("a", "resolved", "no_data", start=NOW + HOUR, at=NOW + 2 * HOUR)]
    site.live.update(back)
    assert (site.values("anomaly_firing"), site.values("anomaly_score")) == ({"a": 0}, {"a": 0.2})


def test_a_unit_handed_to_another_replica_stops_firing_here():
    site, result = Site(), scored("a", score=3, firing=True)
    result.events = [event("a")]
    site.live.update(result)
    site.live.update(Result(retired=["a"], dropped=["fleet:web"]))
    assert site.values("anomaly_firing") == {}
    assert site.live.open_incidents() == []


def test_no_data_is_the_leaders_to_show_and_leaves_no_trace_of_another_replicas_series():
    site = Site()
    site.live.update(scored("own"))
    site.live.update(Result(events=[event("own", kind="no_data", problem=None)], retired=["own"]))
    assert site.values("anomaly_firing") == {}
    site.live.restore([event("own", kind="no_data"), event("other", kind="no_data")])
    assert site.values("anomaly_firing") == {"own": 1, "other": 1}
    site.live.step_down()
    assert (site.values("anomaly_firing"), site.live.table().keys) == ({}, ["own"])
    assert site.live.table().state_counts()["stopped"] == 1


def test_a_restored_series_waits_for_its_point_and_has_not_stopped():
    site = Site()
    site.live.restore([event("firing")])
    site.live.list_restored(["calm", "firing"])
    assert site.live.table().state_counts()["waiting"] == 2


def test_a_pipeline_alert_is_an_incident_but_not_a_series():
    site = Site()
    site.live.update(Result(events=[event("pipeline", kind="pipeline")]))
    counts = site.values("monitor_incidents_open", by="kind")
    assert counts == {"anomaly": 0, "no_data": 0, "limit": 0, "pipeline": 1}
    assert site.values("anomaly_firing") == {}
