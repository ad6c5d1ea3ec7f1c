from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR
from monitor.core.errors import MonitorError
from tests.support.shaping import START, batch_of, rows_of, series_of, shaper

ERROR_RATIO = {
    "name": "errors",
    "ratio": {"numerator": 'hits_total{code="500"}', "denominator": "hits_total"},
    "by": ["service"],
}


def shaped(rule, points, **settings):
    return series_of(shaper(rule, **settings).process(batch_of(points)))


def rates(totals):
    return np.diff(list(totals.values())) / np.diff(list(totals)) / 60


def test_without_rules_the_batch_is_passed_on_as_it_is():
    batch = batch_of([("cpu", 0, 1.0)])
    assert shaper().process(batch) is batch


def test_renaming_keeps_points_and_never_overwrites_a_label():
    points = [('a{hostname="x"}', 0.1, 1), ('a{host="y",hostname="x"}', 0.1, 2), ('b{hostname="x"}', 0.1, 3)]
    batch = batch_of(points, counters=['a{hostname="x"}'])
    result = shaper({"match": "a", "rename_labels": {"hostname": "host"}}).process(batch)
    assert series_of(result) == {
        'a{host="x"}': {0.1: 1},
        'a{host="y",hostname="x"}': {0.1: 2},
        'b{hostname="x"}': {0.1: 3},
    }
    assert result.counters == {'a{host="x"}'}


@pytest.mark.parametrize(
    ("aggregate", "expected"), [("sum", 12), ("avg", 6), ("min", 1), ("max", 10), ("count", 2), (None, 6)]
)
def test_gauges_are_combined(aggregate, expected):
    points = [('g{pod="a",s="x"}', t / 2, 1 + 2 * (t % 2)) for t in range(1, 11)]
    points += [('g{pod="b",s="x"}', t, 10) for t in range(1, 6)] + [("other", 1.5, 7)]
    result = shaped({"match": "g", "aggregate": aggregate, "by": ["s"]}, points)
    assert result == {'g{s="x"}': dict.fromkeys(range(1, 6), expected), "other": {1.5: 7}}


def test_series_that_collide_when_a_label_is_dropped_all_count():
    points = [(f'hits_total{{pod="{pod}",s="x"}}', t, 60 * pod * t) for t in range(9) for pod in (1, 2, 3)]
    step = shaper({"drop_labels": ["pod"]})
    result = step.process(batch_of(points))
    assert rates(series_of(result)['hits_total{s="x"}']) == pytest.approx([6] * 7)
    assert not step.refused


@pytest.mark.parametrize("known_by", ["name", "format", "rule", "its rise"])
def test_counters_are_rated_first_so_a_reset_does_not_show(known_by):
    name = "hits_total" if known_by == "name" else "hits"
    points = [(f'{name}{{pod="a"}}', t, 600 * (t if t < 60 else t - 60)) for t in range(90)]
    points += [(f'{name}{{pod="b"}}', t, 1e6 + 300 * t) for t in range(90)]
    rules = [{"type": "counter"}] if known_by == "rule" else []
    batch = batch_of(points, counters={key for key, _, _ in points} if known_by == "format" else ())
    result = series_of(shaper({"aggregate": "sum"}, rules=rules).process(batch))
    assert rates(result[name]) == pytest.approx(15)


def test_a_sum_of_counters_is_a_counter_under_any_name():
    batch = batch_of([("hits_total", t, t) for t in range(3)])
    assert shaper({"aggregate": "sum", "name": "traffic"}).process(batch).counters == {"traffic"}


def test_a_gauge_that_rises_for_hours_and_then_falls_stays_a_gauge():
    wave = 100 + 50 * np.sin(np.arange(600) / 60)
    points = [(f'g{{pod="{pod}"}}', t, value) for t, value in enumerate(wave) for pod in "ab"]
    assert list(shaped({"aggregate": "sum"}, points)["g"].values()) == pytest.approx(2 * wave)
    assert list(shaped({"drop_labels": ["pod"]}, points)["g"].values()) == pytest.approx(wave)


def test_a_member_with_a_slower_step_counts_between_its_points():
    points = [('g{m="fast"}', t, 1) for t in range(40)] + [('g{m="slow"}', t, 10) for t in range(0, 40, 5)]
    result = shaped({"aggregate": "sum"}, points)["g"]
    assert {value for minute, value in result.items() if minute >= 5} == {11}


def test_a_lost_member_shows_after_the_handover_time_and_a_silent_pool_makes_nothing():
    points = [('g{m="a"}', t, 1) for t in range(30)] + [('g{m="b"}', t, 10) for t in range(10)]
    result = shaped({"match": "g", "aggregate": "sum"}, [*points, ("other", 90, 0)])["g"]
    assert (result[9], result[16], max(result)) == (11, 1, 29)


def test_a_ratio_is_of_rates_and_keeps_its_sources():
    points = [('hits_total{code="200",service="x"}', t, 5000 + 90 * t) for t in range(10)]
    points += [('hits_total{code="500",service="x"}', t, 10 * t) for t in range(5, 10)]
    result = shaped(ERROR_RATIO, points)
    assert result['errors{service="x"}'] == pytest.approx({t: 0.1 * (t > 5) for t in range(1, 10)})
    assert len(result) == 3


@pytest.mark.parametrize(("least", "minutes"), [(None, [1, 4]), (2, [1, 2, 4]), (0, [1, 2, 4]), (500, [])])
def test_a_ratio_needs_traffic(least, minutes):
    points = [('hits_total{code="500"}', t, total) for t, total in enumerate([0, 100, 102, 102, 200])]
    rule = ERROR_RATIO | {"ratio": ERROR_RATIO["ratio"] | {"min_traffic": least}}
    assert list(shaped(rule, points).get("errors", {})) == minutes


def test_a_ratio_of_gauges_is_not_rated_when_its_numerator_keeps_rising():
    points = [point for t in range(80) for point in (("used", t, t / 100), ("disk_total", t, 2))]
    rule = {"name": "full", "ratio": {"numerator": "used", "denominator": "disk_total"}, "by": []}
    assert shaped(rule, points)["full"] == pytest.approx({t: t / 200 for t in range(80)})


def test_rules_chain_without_further_delay():
    points = [(f'g{{pod="{pod}",s="{pod // 2}"}}', t, pod) for t in range(3) for pod in range(4)]
    rules = ({"aggregate": "sum", "by": ["s"]}, {"aggregate": "max", "name": "top", "keep_source": True})
    result = series_of(shaper(*rules).process(batch_of(points)))
    assert result["top"] == {0: 5, 1: 5, 2: 5}
    assert len(result) == 3


def test_unusable_points_are_counted_and_slightly_late_ones_are_used():
    step = shaper({"aggregate": "avg"})
    minutes = np.array([10, 10, 9, 10, 1, 8])
    keys = ['g{m="a"}'] * 3 + ['g{m="b"}', 'g{m="c"}', 'g{m="d"}']
    result = step.process(Batch.of(keys, START + minutes * 60_000, [1, 9, 9, np.nan, 9, 3], START + HOUR))
    assert series_of(result) == {"g": {10: 2}}
    assert step.refused == {"duplicate": 1, "not_finite": 1, "late": 2}


def test_churning_labels_hold_memory_flat():
    step, sizes = shaper({"aggregate": "avg"}), []
    for hour in range(12):
        step.process(
            batch_of([(f'g{{pod="{hour:02}-{p}"}}', 60 * hour + t, 1) for p in range(50) for t in (1, 2)])
        )
        sizes.append(len(step.dump()))
    assert sizes[-1] == sizes[4]


def test_series_past_the_limit_are_refused_and_counted():
    step = shaper({"aggregate": "count"}, limits={"shaped_series": 3})
    result = step.process(batch_of([(f'g{{pod="{pod}"}}', 1, 1) for pod in range(5)]))
    assert (series_of(result), step.refused) == ({"g": {1: 3}}, {"shape_limit": 2})


def test_a_reload_keeps_the_windows_of_unchanged_rules():
    rule = {"match": "g", "aggregate": "sum"}
    step = shaper(rule)
    step.process(batch_of([('g{m="a"}', 0.5, 1)]))
    step.reconfigure(parse_settings({"shape": [{"rename_labels": {"x": "y"}}, rule]}))
    assert series_of(step.process(batch_of([('g{m="b"}', 1, 2)]))) == {"g": {1: 3}}


def test_a_changed_rule_skips_the_window_that_it_saw_only_a_part_of():
    points = [(f'g{{m="{m}"}}', minute + (m + 0.5) / 10, 1) for minute in range(3) for m in range(10)]
    step = shaper({"match": "g", "aggregate": "sum"})
    step.process(batch_of(points[:14]))
    step.reconfigure(
        parse_settings({"shape": [{"match": 'g{m!="x"}', "aggregate": "sum"}], "signals": False})
    )
    made = step.process(batch_of(points[14:]).take(slice(None), START + HOUR))
    assert series_of(made) == {"g": {3: 10}} and step.refused == {"partial_window": 6}


def test_damaged_state_is_refused():
    step = shaper({"aggregate": "sum"})
    step.process(batch_of([("g", 0.5, 1)]))
    with pytest.raises(ValueError, match="truncated"):
        step.load(step.dump()[:-9])


@pytest.mark.parametrize("seed", range(4))
def test_batching_ticks_and_restarts_change_nothing(seed):
    random = np.random.default_rng(seed)
    points = []
    for pod in range(40):
        name, code = random.choice(["hits_total", "g", "plain"]), random.choice([200, 500])
        minutes = random.uniform(0, 400) + np.cumsum(random.choice([0.25, 1, 1, 7], 60))
        values = np.cumsum(random.uniform(0, 99, 60)) % 2500
        key = f'{name}{{code="{code}",pod="{pod}",service="{pod % 3}"}}'
        points += [(key, minute, value) for minute, value in zip(minutes, values, strict=True)]
    rules = (
        ERROR_RATIO,
        {"match": "{__name__!='plain'}", "aggregate": "sum", "by": ["service"]},
        {"match": "g", "by": [], "every": "5m"},
    )
    batch, whole = batch_of(points), shaper(*rules, limits={"shaped_series": 15})
    expected = rows_of(whole.process(batch))
    cuts = [0, *sorted(random.choice(len(batch), 60)), len(batch)]
    rows, refused, state = [], 0, shaper().dump()
    for start, stop in pairwise(cuts):
        step = shaper(*rules, limits={"shaped_series": 15})
        step.load(state)
        if stop < len(batch):
            clock = int(random.integers(batch.time[max(stop - 1, 0)], batch.time[stop] + 1))
        rows += rows_of(step.process(batch.take(slice(start, stop), clock if stop < len(batch) else None)))
        refused, state = refused + step.refused.total(), step.dump()
    assert rows == expected
    assert refused == whole.refused.total()
    assert [time for _, time, _ in rows] == sorted(time for _, time, _ in rows)
    assert {key.partition("{")[0] for key, _, _ in rows} == {"errors", "hits_total", "g", "plain"}


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"match": "a"}, "a rule needs"),
        ({"by": ["a"], "drop_labels": ["b"]}, "only one of"),
        ({"ratio": ERROR_RATIO["ratio"], "by": []}, "a ratio needs `name`"),
        ({"aggregate": "sum", "keep_source": True}, "keep_source needs `name`"),
        ({"aggregate": "sum", "every": "0"}, "between 1s and 1d"),
    ],
)
def test_a_bad_rule_is_named(rule, complaint):
    with pytest.raises(MonitorError, match=complaint):
        shaper(rule)


def test_open_windows_go_on_from_format_1():
    """The file holds a shaper of that release in mid-window, and the rows that it made of the next points."""
    saved = msgspec.msgpack.decode(Path(__file__).with_name("windows-format-1.msgpack").read_bytes())
    restored, fresh = shaper(*saved["rules"]), shaper(*saved["rules"])
    restored.load(saved["state"])
    batch, rows = batch_of(saved["points"]), list(map(tuple, saved["rows"]))
    assert rows_of(restored.process(batch)) == rows != rows_of(fresh.process(batch))
