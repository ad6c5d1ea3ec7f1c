"""What must not page."""

import math
from collections import Counter

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from tests.support.replay import replay
from tests.support.signals import day, flat, random, wave, working_week

MONTH = 30 * DAY
SERIES_DAYS = 1000
PER_MINUTE_SERIES = 3


def noise(step, seed):
    return flat(MONTH, step, 10.0 ** (seed % 5)).noisy(0.05 * 10.0 ** (seed % 5), seed)


def ramp(step, seed):
    return wave(MONTH, step, 500, swing=0, daily_growth=(2, 10, -10, 40)[seed % 4]).noisy(2, seed)


def daily(step, seed):
    return wave(MONTH, step, swing=(10, 50, 80)[seed % 3]).noisy((1, 2, 3, 5)[seed % 4], seed)


def quiet_weekends(step, seed):
    return working_week(MONTH, step, weekend_share=(0, 0.3, 0.6)[seed % 3]).noisy((2, 5)[seed % 2], seed)


def poisson_counts(step, seed):
    return flat(MONTH, step, (0.05, 0.5, 3, 20, 400)[seed % 5]).counted(seed)


def log_normal_latency(step, seed):
    return flat(MONTH, step, (0.02, 150)[seed % 2]).skewed((0.25, 0.5, 1)[seed % 3], seed)


@pytest.mark.parametrize(
    ("family", "period", "allowed"),
    [
        (noise, DAY, 2),
        (ramp, DAY, 2),
        (daily, DAY, 2),
        (quiet_weekends, WEEK, 2),
        (poisson_counts, DAY, 2),
        (log_normal_latency, DAY, 10),
    ],
)
def test_clean_series_hardly_ever_page(family, period, allowed):
    """`allowed` is in a thousand series-days, once two of the longest season have passed."""
    learned = 2 * period
    count = math.ceil(SERIES_DAYS * DAY / (MONTH - learned))
    steps = [MINUTE if seed < PER_MINUTE_SERIES else 5 * MINUTE for seed in range(count)]

    outcome = replay({f"clean{seed}": family(step, seed) for seed, step in enumerate(steps)})

    assert np.count_nonzero(outcome.rows(learned, key="clean0")["score"]), "nothing was judged"
    late = [f"{page.at:%d %H:%M} {page.summary}" for page in outcome.pages(learned)]
    assert len(late) <= allowed, late
    early = Counter(page.series for page in outcome.pages(0, learned))
    assert {key: pages for key, pages in early.items() if pages > 2} == {}


@pytest.mark.parametrize(("step", "swing"), [(MINUTE, 0), (5 * MINUTE, 50), (HOUR, 50)])
def test_the_unit_of_measure_does_not_change_the_pages(step, swing):
    signal = wave(12 * DAY, step, swing=swing).noisy(2)
    for number, size in zip(range(5, 13), (40, 8, -11, 13, -16, 20, 9, -40), strict=True):
        signal = signal.changed(day(number, number), 3 * step, lambda value, size=size: value + size)

    paged = replay(signal).paged_at()

    assert len(paged) >= 2
    assert replay(signal.mapped(lambda value: value * 1e-6)).paged_at() == paged
    assert replay(signal.mapped(lambda value: value * 1e9)).paged_at() == paged
    assert replay(signal.mapped(lambda value: value + 1e9)).paged_at() == paged


@pytest.mark.parametrize(
    ("step", "level", "change"), [(MINUTE, 1e9, 1), (HOUR, -1e9, 1), (5 * MINUTE, 1.0, 1e-9)]
)
def test_a_constant_may_move_by_a_sliver_of_its_level(step, level, change):
    signal = flat(6 * DAY, step, level).changed(day(4), WEEK, level + change)

    outcome = replay(signal.changed(day(6), step, 3 * level))

    assert outcome.paged_at() == [day(6)]


@pytest.mark.parametrize(
    ("step", "duration", "height"),
    [(MINUTE, 30 * MINUTE, 100), (MINUTE, 10 * MINUTE, 30), (5 * MINUTE, HOUR, 1000)],
)
def test_a_nightly_job_may_start_a_little_early_or_late_but_not_be_skipped(step, duration, height):
    nights, jitter, skipped = 21, 5 * MINUTE, 20
    signal = flat(nights * DAY, step, 10).noisy(1)
    for night, shift in enumerate(random(3).integers(-jitter, jitter + 1, nights), 1):
        if night != skipped:
            signal = signal.changed(day(night, 2) + shift, duration, lambda value: value + height)

    [paged] = replay(signal).paged_at(WEEK)

    assert day(skipped, 2) - jitter <= paged <= day(skipped, 2) + duration + 2 * jitter
