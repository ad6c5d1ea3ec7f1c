"""Limits: the crossing, the forecast, and the habits that must not look like a fill."""

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, WEEK, from_datetime
from monitor.core.matcher import Matcher
from monitor.engine.engine import Engine
from tests.support.replay import recording_of, replay
from tests.support.signals import MONDAY, Signal, day, grid, random

STEP = 5 * MINUTE
TIME = grid(16 * DAY, STEP)
HOURS = TIME / HOUR
BEGINS = day(10, 7)


def saw(period, height):
    return (TIME + 5 * HOUR) % period / period * height


def daily(swing):
    return swing * np.sin(2 * np.pi * TIME / DAY)


def climb(an_hour):
    return np.maximum(TIME - BEGINS, 0) / HOUR * an_hour


def disk(percent, noise=0.1):
    return Signal(TIME, percent).noisy(noise).mapped(lambda value: np.minimum(value, 100))


def limited(signal, limit=None, **rule):
    return replay(signal, detectors=[], rules=[{"limit": limit or {"max": 100}, "mute": True, **rule}])


def full_at(signal):
    return signal.offset[np.argmax(signal.value >= 100)]


FILLS = {
    "over days": (60 + climb(0.4), 5 * HOUR),
    "over hours": (60 + climb(3), 5 * HOUR),
    "in four hours": (60 + climb(10), 2 * HOUR),
    "in an hour": (60 + climb(40), 10 * MINUTE),
    "from the first point": (50 + 2 * HOURS, 5 * HOUR),
    "on its first day": (50 + np.maximum(HOURS - 4, 0) * 6, 3.5 * HOUR),
    "in steps": (50 + 2 * np.floor(climb(1)), 4 * HOUR),
    "ever faster": (50 + climb(0.3) ** 2, 4 * HOUR),
    "under a rotation": (20 + saw(6 * HOUR, 10) + 0.25 * HOURS, 2 * HOUR),
    "under a daily wave": (30 + daily(10) + 0.2 * HOURS, HOUR),
    "as rotation stops": (
        40 + np.where(day(9, 19) > TIME, saw(DAY, 30), (TIME - day(9, 19)) / DAY * 30),
        5 * HOUR,
    ),
}


@pytest.mark.parametrize("case", FILLS)
def test_a_disk_that_fills_is_warned_of_and_then_pages(case):
    percent, notice = FILLS[case]
    outcome = limited(signal := disk(percent))
    *_, warning = outcome.pages(0, full_at(signal), kind="limit")
    crossing = outcome.pages(full_at(signal), kind="limit")[0]
    assert (warning.shape, warning.severity) == ("forecast", "warning" if notice >= HOUR else "critical")
    assert notice <= full_at(signal) - outcome.offset(warning.at) <= DAY
    assert (crossing.shape, crossing.severity) == ("crossed", "critical")
    assert outcome.offset(crossing.reaches_at) == outcome.offset(crossing.at) == full_at(signal)


def test_the_warning_says_when_and_a_full_disk_never_becomes_normal():
    outcome = limited(signal := disk(60 + climb(2)), {"max": 100, "ahead": "7h"})
    warning, crossing = outcome.pages(kind="limit")
    assert warning.summary.endswith("and rising. It will reach 100 in about 7 hours.")
    assert abs(outcome.offset(warning.reaches_at) - full_at(signal)) < 30 * MINUTE
    assert crossing.summary == "Limit reached: traffic is 100, at its limit of 100."
    assert not [event for event in outcome.engine.relearn(Matcher("*")).events if event.kind == "limit"]
    assert outcome.engine.open_incidents() == {warning.id, crossing.id}


HABITS = {
    "nearly full": 97 + 0 * HOURS,
    "hourly rotation": 50 + saw(HOUR, 40),
    "daily rotation": 40 + saw(DAY, 50),
    "weekly rotation": 30 + saw(WEEK, 60),
    "daily wave": 60 + daily(30),
    "nightly backup": 50 + np.where(TIME % DAY < 2 * HOUR, TIME % DAY / HOUR * 20, 0),
    "working days": 40
    + np.clip(np.minimum(HOURS % 24 - 8, 20 - HOURS % 24) * 15, 0, 45) * (TIME % WEEK < 5 * DAY),
    "one step": 40 + 45 * (TIME > BEGINS),
    "wandering": np.clip(60 + np.cumsum(random(1).normal(0, 0.2, len(TIME))), 0, 90),
    "months to go": 50 + 0.02 * HOURS,
}


@pytest.mark.parametrize("case", HABITS)
def test_a_habit_that_has_been_seen_once_is_no_fill(case):
    assert limited(disk(HABITS[case])).pages(DAY, kind="limit") == []


def test_a_daily_wave_is_quiet_from_its_first_day():
    assert limited(disk(60 + daily(30), 0.5)).pages(kind="limit") == []


@pytest.mark.parametrize(("cleaned", "shapes"), [(17, ["forecast"]), (23, ["crossed", "forecast"])])
def test_a_cleanup_ends_the_alerts(cleaned, shapes):
    outcome = limited(disk(np.where(BEGINS + cleaned * HOUR > TIME, 60 + climb(2), 30)))
    ends = outcome.events("resolved", BEGINS + cleaned * HOUR, 2 * HOUR, kind="limit")
    assert sorted(end.shape for end in ends) == shapes and {end.resolution for end in ends} == {"recovered"}
    assert not outcome.engine.open_incidents()


def test_a_rule_sets_the_severity_the_wait_and_whether_to_look_ahead():
    signal = disk(60 + climb(2)).changed(day(3), 2 * STEP, 120)
    outcome = limited(signal, {"max": 100, "ahead": "0"}, severity="info", **{"for": "15m"})
    [page] = outcome.pages(kind="limit")
    assert (page.shape, page.severity) == ("crossed", "info") and outcome.offset(page.at) > BEGINS + 20 * HOUR


def test_a_calendar_window_holds_a_limit_back_until_it_ends():
    window = {"start": "2024-01-10T00:00", "end": "2024-01-12T00:00"}
    assert limited(disk(60 + climb(2)), calendar=[window]).paged_at(kind="limit") == [day(12)]


def test_a_counter_is_limited_by_its_rate():
    total = Signal(TIME, np.cumsum(np.where(TIME < BEGINS, 5.0, 50.0)) * STEP / 1000)
    [page] = limited({"errors_total": total}, {"max": 20}).pages(kind="limit")
    assert page.summary == "Limit reached: errors_total is 50/s, above its limit of 20/s."


@pytest.mark.parametrize(
    "key",
    [
        'node_filesystem_avail_bytes{mountpoint="/"}',
        'node_filesystem_files_free{mountpoint="/"}',
        "node_memory_MemAvailable_bytes",
        'kubelet_volume_stats_available_bytes{persistentvolumeclaim="data"}',
        'disk_free{path="/"}',
    ],
)
def test_presets_limit_what_can_run_out(key):
    free = disk(60 + climb(2), 0.01).mapped(lambda percent: np.round((100 - percent) * 1e9))
    warning, crossing = replay({key: free}, detectors=[]).pages(kind="limit")
    assert "and falling. It will reach 0 in about" in warning.summary and crossing.value == 0
    assert replay({key: free}, detectors=[], rules=[{"limit": {}}]).pages(kind="limit") == []


def test_a_file_system_that_has_no_inodes_has_not_run_out_of_them():
    assert replay({"node_filesystem_files_free": Signal(TIME, 0 * HOURS)}).result.events == []
    assert limited(Signal(TIME, 100 + 0 * HOURS)).paged_at(kind="limit") == [0]


def test_neither_batches_nor_restarts_change_the_events():
    percent = np.where(BEGINS + DAY > TIME, 60 + climb(2) + saw(DAY, 5), 30)
    recording = recording_of({"disk": disk(percent), "other": disk(50 + daily(5))})
    settings = parse_settings({"detectors": [], "rules": [{"match": "disk", "limit": {"max": 100}}]})
    whole = Engine(settings).process(next(recording.batches(10**6))).events
    engine, events = Engine(settings), []
    for batch in recording.batches(97):
        events += engine.process(batch).events
        saved, engine = {unit: engine.dump(unit) for unit in engine.units()}, Engine(settings)
        for unit, state in saved.items():
            engine.load(unit, state)
    assert events == whole and len({(e.id, e.status) for e in events if e.kind == "limit"}) == 4


def forecasts(signal):
    """Each forecast as the engine gives it: the time, and the time that it expects to be left."""
    settings = parse_settings({"detectors": [], "rules": [{"mute": True, "limit": {"max": 100}}]})
    events = Engine(settings).process(next(recording_of({"disk": signal}).batches(10**6))).events
    given = [event for event in events if event.shape == "forecast" and event.status == "firing"]
    assert len({event.id for event in given}) == 1
    return [
        (from_datetime(e.at) - MONDAY, e.reaches_at and (e.reaches_at - e.at).total_seconds() * 1000)
        for e in given
    ]


@pytest.mark.parametrize(("an_hour", "within"), [(30, 15 * MINUTE), (6, HOUR), (0.8, 6 * HOUR)])
def test_the_time_follows_a_fill_that_changes_its_pace(an_hour, within):
    time, turn = grid(4 * DAY, MINUTE), 2 * DAY + 15 * HOUR
    before, after = (np.clip(time, *span) - span[0] for span in ((2 * DAY, turn), (turn, 4 * DAY)))
    signal = Signal(time, 60 + (2 * before + an_hour * after) / HOUR).noisy(0.01)
    first, *later = forecasts(signal)
    at, left = [each for each in later if each[0] <= turn + within][-1]
    assert first[0] < turn and len(later) <= 4
    assert left == pytest.approx(full_at(signal) - at, rel=0.35)


def test_a_fill_that_stops_no_longer_has_a_time():
    (_, left), *_, (_, last) = forecasts(disk(60 + np.minimum(climb(2), 31), 0.01))
    assert left and last is None
