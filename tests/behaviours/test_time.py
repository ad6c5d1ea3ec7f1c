"""Seasons, steps, clock changes and untidy timestamps."""

import json

import numpy as np
import pandas as pd
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from tests.support.replay import KEY, replay, replay_file, write_csv
from tests.support.signals import MONDAY, Signal, day, flat, grid, random, wave

YEAR_2099 = 4_070_908_800_000


@pytest.mark.parametrize(
    ("period", "step"),
    [
        (HOUR, MINUTE),
        (HOUR, 5 * MINUTE),
        (90 * MINUTE, MINUTE),
        (90 * MINUTE, 5 * MINUTE),
        (12 * HOUR, 5 * MINUTE),
        (7 * HOUR, 5 * MINUTE),
    ],
)
def test_a_cycle_is_found_without_configuration(period, step):
    peak = (7 * DAY // period) * period + period // 2
    signal = wave(8 * DAY, step, period=period).changed(peak, 2 * step, 60).noisy(2)

    outcome = replay(signal)

    assert period in outcome.engine.describe(KEY).seasons
    [paged] = outcome.paged_at(day(4))
    assert peak <= paged < peak + 2 * step


def office_hours(zone, first_day, step, closed=()):
    """Seven weeks of traffic that follows the local clock: high from nine to five on working days."""
    start = int(pd.Timestamp(first_day, tz=zone).timestamp() * SECOND)
    offset = grid(7 * WEEK, step)
    local = pd.to_datetime(start + offset, unit="ms", utc=True).tz_convert(zone)
    hour = (local.hour + local.minute / 60).to_numpy()
    working = (local.day_of_week < 5) & ~local.tz_localize(None).normalize().isin(
        pd.to_datetime(list(closed))
    )
    return Signal(offset, 20 + 100 * working * np.clip(np.minimum(hour - 8, 18 - hour), 0, 1), start)


@pytest.mark.parametrize(
    ("zone", "first_day", "step"),
    [
        ("Europe/Berlin", "2024-02-26", 5 * MINUTE),
        ("Europe/Berlin", "2024-09-23", 15 * MINUTE),
        ("America/New_York", "2024-02-05", HOUR),
        ("Australia/Sydney", "2024-03-04", 5 * MINUTE),
    ],
)
def test_a_clock_change_does_not_page_where_the_zone_is_set(zone, first_day, step):
    """The clocks change as the fifth week ends."""
    outage = 6 * WEEK + day(3, 12)
    signal = office_hours(zone, first_day, step).changed(outage, HOUR, 20).noisy(2)

    assert replay(signal, rules=[{"timezone": zone}]).paged_at(3 * WEEK) == [outage]


@pytest.mark.parametrize(("zone", "step"), [("Europe/Berlin", 5 * MINUTE), ("Asia/Kolkata", 30 * MINUTE)])
def test_a_holiday_in_the_calendar_neither_pages_nor_is_learned(zone, step):
    holiday, begin = "2024-06-05", 4 * WEEK + day(3)
    signal = office_hours(zone, "2024-05-06", step, closed=[holiday]).noisy(2)

    outcome = replay(signal, rules=[{"timezone": zone, "calendar": [{"date": holiday}]}])

    assert not outcome.pages(3 * WEEK)
    assert set(outcome.states(begin, DAY)) == {"calendar"}
    for later in (begin + DAY, begin + WEEK):
        np.testing.assert_allclose(outcome.rows(later + 10 * HOUR, 6 * HOUR)["expected"], 120, rtol=0.08)
    assert replay(signal, rules=[{"timezone": zone}]).pages(begin, DAY), "unlisted, it would have paged"


@pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE])
def test_gaps_jitter_repeats_and_missing_values_leave_the_phase_right(step, tmp_path):
    gap, dip = day(6, 5), day(8, 12)
    even = grid(9 * DAY, step)
    offset = even + random(4).integers(0, step // 5, len(even))
    usual = Signal(offset, 100 - 50 * np.cos(2 * np.pi * offset / DAY))
    signal = usual.noisy(2).changed(dip, 3 * step, 55)
    signal = signal.only(~signal.during(gap, 3 * HOUR))
    broken = random(5).choice(np.flatnonzero(signal.offset < dip - HOUR), 60, replace=False)
    signal.value[broken] = [np.nan, np.inf, -np.inf] * 20
    copies = 1 + (random(6).random(len(signal.value)) < 0.1)

    written = signal.only(np.repeat(np.arange(len(copies)), copies))
    outcome = replay_file(write_csv(tmp_path / f"{KEY}.csv", written), MONDAY)

    np.testing.assert_array_equal(outcome.rows()["time"], signal.time[np.isfinite(signal.value)])
    assert outcome.result.refused.total() == len(written.value) - len(outcome.rows())
    [paged] = outcome.paged_at(day(3))
    assert dip <= paged < dip + 3 * step
    after = outcome.rows(gap + 3 * HOUR, 6 * HOUR)
    np.testing.assert_allclose(after["expected"], np.interp(after["time"], usual.time, usual.value), atol=6)


@pytest.mark.parametrize(
    ("step", "duration", "swing"),
    [
        (SECOND, 4 * HOUR, 0),
        (15 * SECOND, 4 * DAY, 50),
        (5 * MINUTE, WEEK, 50),
        (HOUR, 2 * WEEK, 50),
        (DAY, 120 * DAY, 0),
    ],
)
def test_any_step_works_after_a_spell_of_learning(step, duration, swing):
    spike = duration - 30 * step
    signal = wave(duration, step, swing=swing).noisy(2).changed(spike, step, lambda value: value + 60)

    outcome = replay(signal)

    states = outcome.states()
    learning = states.count("learning")
    assert 0 < learning < len(states) // 2
    assert set(states[:learning]) == {"learning"}
    assert not outcome.pages(0, learning * step)
    assert outcome.paged_at(duration // 2) == [spike]


@pytest.mark.parametrize(
    ("step", "later_step"), [(MINUTE, 5 * MINUTE), (5 * MINUTE, 30 * SECOND), (HOUR, MINUTE), (MINUTE, HOUR)]
)
def test_a_step_that_changes_midway_is_followed(step, later_step):
    change, dip = day(7, 7), day(10, 12)
    fine = wave(11 * DAY, min(step, later_step)).changed(dip, later_step, 55).noisy(2)
    signal = fine.only(fine.offset % np.where(fine.offset < change, step, later_step) == 0)

    assert replay(signal).paged_at(day(4)) == [dip]


def write_json_lines(path, signal):
    points = zip(signal.time.tolist(), signal.value.tolist(), strict=True)
    path.write_text(
        "".join(json.dumps({"name": KEY, "timestamp": t / 1000, "value": v}) + "\n" for t, v in points)
    )
    return path


@pytest.mark.parametrize(("suffix", "write"), [("csv", write_csv), ("jsonl", write_json_lines)])
@pytest.mark.parametrize("places", [(400, 700), (0, 1), (1, 0)], ids=["midway", "2099 first", "1970 first"])
def test_records_from_2099_and_1970_are_refused_and_move_no_clock(suffix, write, places, tmp_path):
    spike = day(4, 12)
    clean = flat(4 * DAY, 5 * MINUTE).noisy(2).changed(spike, MINUTE, 200)
    offset = np.insert(clean.offset, places, [YEAR_2099 - MONDAY, 86 * SECOND - MONDAY])
    dirty = Signal(offset, np.insert(clean.value, places, 100))
    rules = [{"no_data": "30m"}]

    outcome = replay_file(write(tmp_path / f"{KEY}.{suffix}", dirty), MONDAY, rules=rules)

    assert outcome.result.refused == {"impossible_date": 2}
    np.testing.assert_array_equal(outcome.rows()["time"], clean.time)
    assert outcome.result.events == replay(clean, rules=rules).result.events
    assert spike in outcome.paged_at()


@pytest.mark.parametrize("start", [0, YEAR_2099])
def test_a_file_whose_whole_clock_is_synthetic_is_scored(start, tmp_path):
    signal = flat(2 * DAY, MINUTE).noisy(2).changed(day(2, 12), MINUTE, 200)

    outcome = replay_file(
        write_csv(tmp_path / f"{KEY}.csv", Signal(signal.offset, signal.value, start)), start
    )

    assert not outcome.result.refused
    assert outcome.paged_at(DAY) == [day(2, 12)]


def test_uneven_points_never_restart_learning():
    signal = flat(6 * DAY, MINUTE).noisy(2).changed(day(6, 3), 30 * MINUTE, 200)
    by_day = (signal.offset % DAY >= 8 * HOUR) & (signal.offset % DAY < 18 * HOUR)

    outcome = replay(signal.only(by_day | (signal.offset % (10 * MINUTE) == 0)))

    assert "learning" not in outcome.states(DAY)
    assert outcome.paged_at(DAY) == [day(6, 3)]


@pytest.mark.parametrize("outage", [False, True])
def test_a_holiday_that_is_like_a_sunday_is_quiet_and_still_judged(outage):
    holiday, noon = "2024-06-05", 4 * WEEK + day(3, 12)
    signal = office_hours("Europe/Berlin", "2024-05-06", 5 * MINUTE, closed=[holiday]).noisy(1)
    rule = {"timezone": "Europe/Berlin", "calendar": [{"date": holiday, "like": "sunday"}]}

    outcome = replay(signal.changed(noon, HOUR, 0) if outage else signal, rules=[rule])

    assert outcome.paged_at(3 * WEEK) == [noon] * outage
