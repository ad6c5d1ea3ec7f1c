"""What ends an incident and what must not, and what a series is taken for."""

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from tests.support.replay import replay
from tests.support.signals import day, flat, random, wave

STEPS = pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE])


@STEPS
@pytest.mark.parametrize("remains", [0, 0.002])
def test_traffic_that_collapses_for_two_days_is_one_alert_throughout(step, remains):
    begin = day(9, 10)
    traffic = wave(12 * DAY, step, 1000, 500).changed(begin, 2 * DAY, lambda value: value * remains).counted()

    outcome = replay(traffic)

    [page] = outcome.pages(day(3))
    assert begin <= outcome.offset(page.at) < begin + 3 * step
    assert outcome.rows(begin + 3 * step, 2 * DAY - 3 * step)["firing"].all()
    assert outcome.end_of(page).resolution == "recovered"


@STEPS
def test_a_target_that_is_down_for_two_days_is_one_alert_throughout(step):
    begin = day(3, 10)

    outcome = replay({"up": flat(6 * DAY, step, 1).changed(begin, 2 * DAY, 0)})

    [page] = outcome.pages()
    assert outcome.rows(begin + 3 * step, 2 * DAY - 3 * step, key="up")["firing"].all()
    assert outcome.end_of(page).resolution == "recovered"


@STEPS
@pytest.mark.parametrize("height", [30, 1000, 1e6])
def test_a_lone_spike_recovers_within_twenty_points(step, height):
    spike = day(4, 15)
    for seed in range(3):
        outcome = replay(flat(5 * DAY, step).changed(spike, step, 100 + height).noisy(2, seed))

        [page] = outcome.pages(day(3))
        end = outcome.end_of(page)
        assert outcome.offset(page.at) == spike
        assert end.resolution == "recovered"
        assert outcome.offset(end.at) <= spike + 20 * step


@pytest.mark.parametrize("name", ["a", "checkout_latency", 'queue_depth{host="b7",zone="west"}'])
def test_the_name_of_a_series_does_not_change_its_pages(name):
    signal = wave(10 * DAY, 5 * MINUTE).skewed(0.05)
    signal = signal.changed(day(6, 12), HOUR, lambda value: value / 2).changed(day(9, 3), HOUR, 140)

    paged_at = replay({name: signal}).paged_at()

    assert paged_at == replay(signal).paged_at()
    assert {day(6, 12), day(9, 3)} <= set(paged_at)


@pytest.mark.parametrize("period", [HOUR, 6 * HOUR])
def test_a_gauge_that_mostly_rises_stays_a_gauge_with_its_model(period):
    """It falls a little each period, where a counter would fall to nothing."""
    base = flat(8 * DAY, 5 * MINUTE, 5000)
    growth = random(1).uniform(0.5, 1.5, len(base.value))
    freed = (base.offset % period == 0) * 0.8 * period / (5 * MINUTE)
    signal = base.mapped(lambda value: value + np.cumsum(growth - freed))

    outcome = replay(signal)

    assert np.array_equal(outcome.rows()["value"], signal.value)
    assert "learning" not in outcome.states(6 * HOUR)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_daily_series_accepts_a_new_level_within_a_week_and_pages_again(factor):
    moved, incident = day(41), day(66)
    signal = flat(80 * DAY, DAY, 1000).changed(moved, 40 * DAY, 1000 * factor)
    signal = signal.changed(incident, DAY, lambda value: value * 0.4).skewed(0.02)

    outcome = replay(signal)

    assert outcome.paged_at(day(22)) == [moved, incident]
    end = outcome.end_of(outcome.pages(moved)[0])
    assert end.resolution == "new_normal"
    assert outcome.offset(end.at) <= moved + WEEK


@pytest.mark.parametrize(("step", "still"), [(5 * SECOND, 54), (15 * SECOND, 500), (MINUTE, 3000)])
def test_a_still_counter_may_tick_by_a_hundredth(step, still):
    key = "iowait_seconds_total"
    signal = flat((still + 60) * step, step, 12.34).changed(still * step, 60 * step, 12.35)

    outcome = replay({key: signal})

    assert outcome.pages() == []
    assert 0 <= outcome.rows(key=key)["score"].max() < 100


@pytest.mark.parametrize("step", [15 * SECOND, MINUTE, 5 * MINUTE])
@pytest.mark.parametrize(("usual", "then"), [(0, 1), (3, 2), (1, 0)])
def test_a_state_that_never_changed_pages_when_it_does(step, usual, then):
    signal = flat(3 * DAY, step, usual).changed(day(3, 18), 6 * HOUR, then)

    [page] = replay(signal).pages()

    assert page.summary.endswith(f"is {then}, expected {usual}.")
    assert replay(signal).paged_at()[0] <= day(3, 18) + step


def test_a_relapse_pages_after_the_return_from_a_new_normal():
    first, relapse = day(9, 6), day(10, 14)
    signal = flat(11 * DAY, 5 * MINUTE).changed(first, 12 * HOUR, 50).changed(relapse, HOUR, 50).noisy(2)

    assert replay(signal).paged_at(day(3)) == [first, relapse]
