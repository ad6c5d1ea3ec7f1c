"""A series' results depend on its own points and the clock, and on nothing else."""

from itertools import pairwise

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.scores import Result, State
from monitor.core.sightings import SKETCH
from monitor.engine.engine import Engine
from monitor.engine.series.state import SERIES
from tests.support.replay import recording_of
from tests.support.signals import MONDAY, day, flat, random, wave, working_week

SETTINGS = parse_settings(
    {
        "rules": [
            {"match": "gappy", "no_data": "30m"},
            {"match": "office", "timezone": "Asia/Kolkata", "calendar": [{"at": "03:00", "lasts": "1h"}]},
            {"match": "cyclic", "for": "10m"},
        ]
    }
)


@pytest.fixture(scope="module")
def stream():
    """Every path through the engine: refits, all endings, counters, silence, forgetting, calendars."""
    step, duration = 5 * MINUTE, 16 * DAY
    gappy, brief = flat(duration, step).noisy(1, 3), flat(duration, step).noisy(1, 4)
    signals = {
        "office": working_week(duration, step).noisy(2).changed(day(10, 12), HOUR, 0),
        "cyclic": wave(duration, step, period=90 * MINUTE).noisy(2, 1).changed(day(9), DAY, 400),
        "counter": wave(duration, step).counted(2).changed(day(6, 12), HOUR, 0).mapped(np.cumsum),
        "gappy": gappy.only(~gappy.during(day(4), 5 * HOUR) & ~gappy.during(day(15), 2 * DAY)),
        "brief": brief.only(~brief.during(day(1, 8), 3 * DAY)),
    }
    return recording_of(signals).points


@pytest.fixture(scope="module")
def undisturbed(stream):
    outcome = play(stream, [])
    endings = {(event.kind, event.resolution) for event in outcome[1]}
    assert {("anomaly", "recovered"), ("anomaly", "new_normal"), ("no_data", "recovered")} <= endings
    return outcome


def play(stream, cuts, between=lambda engine: engine):
    engine, total = Engine(SETTINGS), Result()
    for start, end in pairwise([0, *cuts, len(stream)]):
        engine = between(engine)
        total.extend(engine.process(stream.take(slice(start, end), int(stream.time[end - 1]))))
    keys = np.array(total.keys)[total.rows["series"]]
    fields = [name for name in total.rows.dtype.names if name != "series"]
    rows = {key: [total.rows[name][keys == key].tobytes() for name in fields] for key in set(keys.tolist())}
    return rows, sorted(total.events, key=lambda event: (event.at, event.series, event.kind, event.status))


def some_cuts(stream, seed, count):
    return sorted(random(seed).choice(np.arange(1, len(stream)), count, replace=False).tolist())


@pytest.mark.parametrize("count", [3, 2000])
def test_batch_boundaries_and_ticks_change_nothing(stream, undisturbed, count):
    assert play(stream, some_cuts(stream, count, count)) == undisturbed


def test_a_restored_engine_goes_on_as_if_it_had_never_stopped(stream, undisturbed):
    def restarted(engine):
        fresh = Engine(SETTINGS)
        for unit in reversed(engine.units()):
            fresh.load(unit, engine.dump(unit))
        assert fresh.open_incidents() == engine.open_incidents()
        return fresh

    assert play(stream, some_cuts(stream, 1, 300), restarted) == undisturbed


def test_a_reload_of_the_same_rules_changes_nothing(stream, undisturbed):
    def reloaded(engine):
        assert not engine.reconfigure(SETTINGS).events
        return engine

    assert play(stream, some_cuts(stream, 2, 100), reloaded) == undisturbed


def test_other_series_change_nothing(stream, undisturbed):
    rows, events = play(stream.take(stream.index == stream.keys.index("office")), [])

    assert rows["office"] == undisturbed[0]["office"]
    assert events == [event for event in undisturbed[1] if event.series == "office"]


def test_no_score_uses_later_points(stream, undisturbed):
    rows, _ = play(stream.take(slice(len(stream) * 2 // 3)), [])

    for key, columns in rows.items():
        assert all(map(bytes.startswith, undisturbed[0][key], columns))


def test_points_seen_before_change_nothing(stream):
    engine = Engine(SETTINGS)
    engine.process(stream)
    before = {unit: engine.dump(unit) for unit in engine.units()}

    again = engine.process(stream)

    assert (len(again.rows), again.events, again.refused.total()) == (0, [], len(stream))
    assert {unit: engine.dump(unit) for unit in engine.units()} == before


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("seed", range(30))
def test_wild_series_give_finite_scores_and_paired_events(seed):
    rng, parts = random(seed), []
    for _ in range(8):
        count, scale = int(rng.integers(1, 600)), 10.0 ** rng.integers(-35, 32)
        values = rng.choice(
            [
                np.zeros(count),
                np.ones(count),
                rng.standard_cauchy(count),
                np.arange(count),
                rng.random(count) < 0.02,
            ]
        )
        steps = rng.choice([1, 1000, 60_000, 420_000, HOUR, 3 * DAY]) * rng.choice(
            [np.ones(count), rng.exponential(1, count)]
        )
        parts.append((steps, values * scale))
    steps, values = map(np.concatenate, zip(*parts, strict=True))
    times = MONDAY + np.cumsum(steps).astype(np.int64)

    result = Engine(SETTINGS).process(Batch.of(["wild"] * len(times), times, values))

    judged = result.rows[result.rows["state"] != State.LEARNING]
    for column in ("value", "expected", "lower", "upper", "lof", "iforest", "score"):
        assert np.isfinite(judged[column]).all(), column
    statuses = [event.status for event in result.events if event.kind == "anomaly"]
    assert statuses == (["firing", "resolved"] * len(statuses))[: len(statuses)]


def test_an_alert_that_fires_as_its_series_returns_from_silence_has_a_sketch_too():
    times = MONDAY + MINUTE * np.r_[0:903, 960]
    values = np.r_[random().normal(100, 1, 900), [200] * 4]

    result = Engine(SETTINGS).process(Batch.of(["a"] * len(times), times, values))

    assert [time for time, kind, *_ in result.sightings if kind == SKETCH] == [times[900], times[-1]]


def test_a_model_leaves_room_in_the_budget_of_32_kb():
    assert SERIES.itemsize <= 23 * 1024
