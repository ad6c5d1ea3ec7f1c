"""Strays, newborns and constants are cheap, and lose nothing by it."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from monitor.core.scores import Result, State
from monitor.engine.engine import Engine
from monitor.engine.runtime.dormant import NOTED
from monitor.engine.series.pool import SeriesPool
from tests.support.signals import MONDAY, random

DEFAULTS = parse_settings({})
MUTED = parse_settings({"rules": [{"match": "quiet", "mute": True}]})


def scrapes(keys, values, start=MONDAY, step=MINUTE):
    """Each of the keys takes each of the values in turn."""
    times = start + step * np.arange(len(values))
    index = np.tile(np.arange(len(keys), dtype=np.int32), len(values))
    return Batch(keys, index, times.repeat(len(keys)), np.repeat(values, len(keys)) * 1.0, int(times[-1]))


def strays(count, time):
    return scrapes([f'stray{{id="{time}-{number}"}}' for number in range(count)], [1], time + SECOND)


def noise(count):
    return random().normal(100, 1, count)


@pytest.mark.parametrize(
    "values",
    [np.r_[noise(900), 900, noise(50)], np.r_[np.ones(3000), 0, 0, np.ones(50)]],
    ids=["noise", "up"],
)
def test_a_series_that_wakes_is_judged_as_if_it_had_always_had_a_model(values):
    batch, woke = scrapes(["a"], values), max(NOTED, np.argmax(values != values[0]))
    result, plain = Engine(DEFAULTS).process(batch), SeriesPool(DEFAULTS).process(batch)
    assert result.events == plain.events != []
    for field in ("state", "expected", "lower", "upper", "score"):
        np.testing.assert_array_equal(result.rows[field][woke:], plain.rows[field][woke:])
    assert (plain.rows["score"][:woke] <= 1).all()
    assert len(result.rows) == len(values)


def test_a_constant_shows_its_models_band_and_describes_itself():
    engine = Engine(DEFAULTS)
    last = engine.process(scrapes(["a"], np.full(2000, 7))).rows[-1]
    before = engine.dump("series:a")
    assert last["state"] == State.NORMAL and last["lower"] <= last["expected"] == 7 <= last["upper"]
    assert (engine.describe("a").points, engine.describe("a").step) == (2000, MINUTE)
    assert (engine.units(), engine.dump("series:a")) == (["series:a"], before)


@pytest.mark.parametrize("seed", range(4))
def test_batches_and_restarts_change_nothing(seed):
    rng, settings = random(seed), parse_settings({"rules": [{"match": "a", "no_data": "20m"}]})
    keys = rng.choice(["a", "b_total", "c"], 6000)
    times = MONDAY + np.cumsum(rng.choice([20 * SECOND, HOUR, 20 * DAY], 6000, p=[0.9945, 0.005, 0.0005]))
    stream = Batch.of(keys.tolist(), times, np.cumsum(rng.random(6000) < 0.0005) + 1)

    def play(cuts):
        engine, total = Engine(settings), Result()
        for start, end in pairwise([0, *cuts, len(stream)]):
            old, engine = engine, Engine(settings)
            for unit in old.units():
                engine.load(unit, old.dump(unit))
            total.extend(engine.process(stream.take(slice(start, end), int(times[end - 1]))))
        rows = [total.rows[field].tobytes() for field in total.rows.dtype.names[1:]]
        return rows, sorted(total.events, key=lambda event: (event.at, event.id, event.status))

    assert play(np.unique(rng.integers(1, 6000, 150))) == play([])


@pytest.mark.parametrize(
    ("name", "values"),
    [("cpu", noise(NOTED)), ("cpu", np.ones(60)), ("quiet", noise(60))],
    ids=["newborn", "constant", "muted"],
)
def test_it_takes_about_a_kilobyte(name, values):
    Engine(DEFAULTS).process(scrapes(["compiled"], values))
    batch, engine = scrapes([f'{name}{{host="{number}"}}' for number in range(200)], values), Engine(MUTED)
    Engine(MUTED).process(batch)  # loads the kernels that only some of these need
    engine.process(scrapes(["first"], values))
    tracemalloc.start()
    engine.process(batch)
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(engine.units()) == 201 and used / 200 < 1200


def test_a_muted_counter_is_rated_and_is_learned_once_it_is_unmuted():
    engine, totals = Engine(MUTED), np.cumsum(60 * np.r_[noise(900), 900, noise(900), 900])
    muted = engine.process(scrapes(["quiet"], totals[:1000]))
    assert muted.rows["value"][-1] == pytest.approx(100, abs=5) and engine.describe("quiet").counter
    assert muted.rows["time"][muted.rows["state"] == State.MUTED][0] == MONDAY + 900 * MINUTE

    engine.reconfigure(DEFAULTS)
    heard = engine.process(scrapes(["quiet"], totals[1000:], MONDAY + 1000 * MINUTE))
    assert heard.rows["state"][0] == State.LEARNING and not muted.events
    assert [event.value for event in heard.events] == [pytest.approx(900)]


def test_strays_go_after_a_day_but_daily_and_weekly_series_stay():
    engine = Engine(DEFAULTS)
    for hour in range(15 * 24):
        time = MONDAY + hour * HOUR
        due = ["weekly"] * (hour % (WEEK // HOUR) == 0)
        engine.process(scrapes([*due, "hourly"], [1], time))
        engine.process(scrapes(["daily"] if hour % 24 == 0 else ["hourly"], [1], time + SECOND))
        engine.process(strays(2, time))
    assert len(engine.units()) <= 3 + 2 * 27
    assert (engine.describe("daily").points, engine.describe("weekly").points) == (15, 3)


@pytest.mark.parametrize("at_once", [5, 200])
def test_strays_do_not_evict_a_learned_host_that_is_silent(at_once):
    engine, refused = Engine(parse_settings({"limits": {"series": 40}})), 0
    engine.process(scrapes(["host"], noise(300)))
    engine.process(Batch.tick(MONDAY + 315 * MINUTE))
    for minute in range(315, 345):
        refused += engine.process(strays(at_once, MONDAY + minute * MINUTE)).refused["series_limit"]
        assert len(engine.units()) <= 40
    assert engine.describe("host").points == 300
    assert (refused > 0) == (at_once == 200)


def test_the_least_learned_of_the_silent_makes_room():
    engine = Engine(parse_settings({"limits": {"series": 3}}))
    for key, values in {"old": noise(300), "constant": np.ones(200), "young": noise(100)}.items():
        engine.process(scrapes([key], values))
    engine.process(Batch.tick(MONDAY + 400 * MINUTE))
    gone = [engine.process(scrapes([key], [1, 2], MONDAY + 400 * MINUTE)).dropped for key in "ab"]
    assert gone == [["series:young"], ["series:constant"]]
