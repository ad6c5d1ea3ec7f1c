"""What groups, fleets and categories all promise: determinism, snapshots, limits and retirement."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.core.records import dtype_of
from monitor.core.scores import Result
from monitor.engine.engine import Engine
from monitor.engine.runtime.tail import Tail, observe, update_limit
from tests.support.composite import FLEET, GROUP, STATUSES, STEP, channels, hosts, signals, statuses, wander
from tests.support.replay import recording_of
from tests.support.signals import MONDAY, random

ROWS = 1200
RULES = [{"match": "c*", "ignore": True}, {"match": "latency", "ignore": True}, STATUSES]
TREE = {"groups": [GROUP["groups"][0] | {"match": "c*"}], **FLEET, "rules": RULES}
SETTINGS = parse_settings(TREE)
UNITS = {'group:box{host="a"}', "fleet:latency:peers", 'category:requests{status="*"}'}


@cache
def stream():
    """Each kind has an incident that recovers and one that stays open. Members come late, skip and stop."""
    chance = random()
    group = 100 + 10 * wander(chance, ROWS) + chance.normal(size=(ROWS, 4))
    fleet = 100 + chance.normal(size=(ROWS, 6))
    counts = chance.poisson([900, 90, 10], (ROWS, 3))
    table = np.c_[group, fleet, counts]
    for rows in (slice(700, 720), slice(-20, None)):
        table[rows, [0, 4, 12]] += 200
    table[:, :10][chance.random((ROWS, 10)) < 0.01] = np.nan
    table[:300, [2, 8]] = table[100:500, [3, 9]] = table[900:930] = np.nan
    return recording_of(signals(channels(4) + hosts(6) + statuses(200, 404, 500), table)).points


def part(start, end):
    points = stream().take(slice(start, end))
    return replace(points, clock=int(points.time[-1]))


def whole(settings=SETTINGS):
    engine = Engine(settings)
    return engine, engine.process(part(0, None))


def comparable(result):
    rows = {}
    for number, *fields in result.rows.tolist():
        rows.setdefault(result.keys[number], []).append(repr(fields))
    events = sorted(result.events, key=lambda event: (event.at, event.series))
    return rows, events


def test_the_stream_has_what_the_other_tests_need():
    engine, result = whole()
    assert set(engine.units()) == UNITS
    assert Counter(event.resolution for event in result.events) == {None: 6, "recovered": 3}
    ended = {event.id for event in result.events if event.resolution}
    assert engine.open_incidents() == {event.id for event in result.events} - ended


@pytest.mark.parametrize("seed", range(3))
def test_batches_ticks_and_restarts_change_nothing(seed):
    chance, engine, total = random(seed), Engine(SETTINGS), Result()
    cuts = np.unique(np.r_[0, chance.integers(len(stream()), size=150), 1:30, len(stream())])
    for start, end in pairwise(cuts.tolist()):
        total.extend(engine.process(Batch.tick(int(stream().time[start]))))
        total.extend(engine.process(part(start, end)))
        if chance.random() < 0.2:
            before, engine = engine, Engine(SETTINGS)
            for unit in before.units():
                engine.load(unit, before.dump(unit))
    assert comparable(total) == comparable(whole()[1])


def test_points_read_again_change_nothing():
    engine, half = Engine(SETTINGS), len(stream()) // 2
    total = engine.process(part(0, half))
    total.extend(engine.process(part(half - 1000, None)))
    assert comparable(total) == comparable(whole()[1])
    assert total.refused.total() == 1000


def test_replicas_that_share_the_units_keep_each_whole():
    total = Result()
    for unit in UNITS:
        engine = Engine(SETTINGS, unit.__eq__)
        total.extend(engine.process(part(0, None)))
        assert engine.units() == [unit]
    assert comparable(total) == comparable(whole()[1])
    assert {unit for key in stream().keys for unit in engine.units_of(key)} == UNITS


def test_silence_resolves_and_retires_and_at_last_forgets():
    engine, result = whole()
    end, open_before = MONDAY + ROWS * STEP, engine.open_incidents()
    silence = engine.process(Batch.tick(end + 2 * HOUR))
    assert {(e.id, e.resolution) for e in silence.events} == {(id, "data_stopped") for id in open_before}
    assert set(silence.retired) == {result.keys[number] for number in result.rows["series"]}
    assert set(engine.units()) == UNITS
    assert set(engine.process(Batch.tick(end + 20 * DAY)).dropped) == UNITS
    assert engine.units() == []


def test_a_return_after_being_forgotten_starts_afresh_with_or_without_ticks():
    later = replace(part(0, 2000), time=stream().time[:2000] + 40 * DAY, clock=MONDAY + 40 * DAY)
    engine, ticked = whole()
    ticked.extend(engine.process(Batch.tick(MONDAY + 39 * DAY)))
    ticked.extend(engine.process(later))
    unticked = Engine(SETTINGS).process(Batch.join([part(0, None), later]))
    assert comparable(unticked) == comparable(ticked)
    assert unticked.dropped == []


@pytest.mark.parametrize(
    ("limits", "reason"), [({"series": 3}, "series_limit"), ({"group_channels": 2}, "group_channels")]
)
def test_members_past_a_limit_are_refused_and_counted(limits, reason):
    engine, result = whole(parse_settings(TREE | {"limits": limits}))
    assert list(result.refused) == [reason]
    assert set(engine.units()) == UNITS


def test_a_bad_point_is_counted_once_whether_or_not_its_series_is_judged_alone():
    batch = Batch.of(hosts(1) * 3, [MONDAY] * 3, [np.nan, 1, 1])
    for settings in (SETTINGS, parse_settings(FLEET)):
        assert Engine(settings).process(batch).refused == {"not_finite": 1, "duplicate": 1}


def test_a_reload_keeps_models_and_resolves_what_is_no_longer_configured():
    engine, _ = whole()
    open_before = engine.open_incidents()
    assert engine.reconfigure(parse_settings(TREE | {"sensitivity": 2})).events == []
    assert engine.open_incidents() == open_before
    gone = engine.reconfigure(parse_settings({}))
    assert ({event.id for event in gone.events}, set(gone.dropped)) == (open_before, UNITS)


def test_relearning_resolves_as_the_new_normal():
    engine, _ = whole()
    assert engine.describe('box{host="a"}').step == engine.describe('latency:peers{host="1"}').step == STEP
    result = engine.relearn(Matcher("*"))
    assert [event.resolution for event in result.events] == ["new_normal"] * 3
    assert engine.units() == []


@pytest.mark.parametrize("unit", sorted(UNITS))
def test_a_snapshot_that_is_damaged_or_no_longer_configured_is_refused(unit):
    state, engine = whole()[0].dump(unit), Engine(SETTINGS)
    for damaged in (b"", state[:-9], state[:1] + b"\x63" + state[2:]):
        with pytest.raises(ValueError, match="unknown layout"):
            engine.load(unit, damaged)
    assert engine.units() == []
    with pytest.raises(ValueError, match="no longer"):
        Engine(parse_settings({})).load(unit, state)


def test_two_groups_cannot_share_a_name():
    with pytest.raises(MonitorError, match="two groups are named 'box'"):
        parse_settings({"groups": GROUP["groups"] * 2})


def test_a_tail_extends_its_percentiles_as_a_power_law():
    tail, sizes = np.zeros(1, dtype_of(Tail))[0], np.abs(random().normal(size=20_000))
    for size in sizes:
        observe(tail, size)
    update_limit(tail, 0)
    high, higher = np.quantile(sizes, [0.9, 0.99])
    assert tail["limit"] == pytest.approx(higher**3 / high**2, rel=0.08)
