"""A series' habits stop paging, and do not hide what is no habit."""

import numpy as np
import pandas as pd
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.replay import replay
from tests.support.signals import day, flat, random, wave

SEEDS = pytest.mark.parametrize("seed", range(3))


@SEEDS
@pytest.mark.parametrize("step", [15 * SECOND, MINUTE])
def test_a_held_rise_pages_soon_though_lone_spikes_go_higher(step, seed):
    begin, signal = day(8, 14), flat(9 * DAY, step).skewed(0.05, seed)
    spikes = random(seed, 1).random(len(signal.value)) < 20 * step / DAY
    spikes |= np.roll(spikes, 1)
    signal = signal.mapped(lambda value: value + spikes * random(seed, 2).uniform(400, 800, len(value)))

    outcome = replay(signal.changed(begin, 40 * step, lambda value: value + 350))

    [page] = outcome.pages(day(6))
    assert begin <= outcome.offset(page.at) <= begin + 6 * step


@SEEDS
def test_the_blips_of_a_still_series_stop_paging_and_a_far_larger_one_does_not(seed):
    signal, large = flat(30 * DAY, 5 * MINUTE, 0), day(29, 12)
    blips = random(seed).random(len(signal.value)) < 1.2 * 5 * MINUTE / DAY
    signal = signal.mapped(lambda value: blips * random(seed, 1).uniform(0.004, 0.012, len(value)))

    assert replay(signal.changed(large, 5 * MINUTE, 0.2)).paged_at(day(10)) == [large]


@SEEDS
def test_a_new_hourly_job_pages_only_its_first_few_runs(seed):
    signal = wave(12 * DAY, 5 * MINUTE).skewed(0.04, seed)
    runs = (signal.offset >= day(9, 7)) & (signal.offset % HOUR < 10 * MINUTE)

    outcome = replay(
        signal.mapped(lambda value: value + runs * 300 * random(seed, 1).normal(1, 0.05, len(value)))
    )

    [page] = outcome.pages(day(3))
    assert outcome.offset(outcome.end_of(page).at) < day(9, 16)


def test_a_thin_count_that_stays_at_zero_scores_ever_higher():
    begin = day(6, 12)

    scores = replay(flat(7 * DAY, MINUTE, 4).changed(begin, HOUR, 0).counted()).rows(begin, HOUR)["score"]

    assert np.all(np.diff(scores[10:]) > 0)
    assert scores[-1] > 5


def test_an_unnamed_counter_that_restarts_twice_a_day_stays_a_counter():
    rate = flat(8 * DAY, 5 * MINUTE, 3000).counted()
    restarts = rate.offset // (13 * HOUR)
    signal = rate.mapped(lambda value: pd.Series(value).groupby(restarts).cumsum().to_numpy())

    outcome = replay(signal)

    assert outcome.rows(day(3))["value"] == pytest.approx(10, rel=0.1)
    assert not outcome.pages(day(3))


@pytest.mark.parametrize("peak", range(0, 24, 4))
def test_a_first_weekend_may_be_quieter_than_the_nights_before_it(peak):
    signal = flat(8 * DAY, MINUTE)
    days = signal.offset / DAY
    weekend = np.interp(days, [4.9, 5.1, 6.9, 7.1], [1, 0.6, 0.6, 1])
    shape = weekend * (1 + 0.5 * np.cos(2 * np.pi * (days - peak / 24)))

    assert replay(signal.mapped(lambda value: value * shape).skewed(0.03, peak)).paged_at(4 * DAY) == []
