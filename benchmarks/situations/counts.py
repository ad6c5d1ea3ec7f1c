"""Counts, counters, ratios and daily totals."""

import numpy as np
import pandas as pd

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import (
    DAY,
    HOUR,
    MINUTE,
    WEEK,
    Random,
    clock,
    drift,
    moment,
    noise,
    open_hours,
    weekday,
    within,
)


def rare_errors(rng: Random) -> Case:
    """Errors come in ones and twos, a few an hour. Twenty minutes with about ten in each point page."""
    t, step = clock(rng, 14)
    rate = rng.uniform(0.03, 0.3) * (0.5 + open_hours(t, 8, 20, 1))
    burst = moment(rng, rng.integers(10, 14), 0, 22)
    rate[within(t, burst, burst + 20 * MINUTE)] = rng.uniform(10, 18)
    return Case(t, rng.poisson(rate).astype(float), 2 * DAY, [(burst, burst + 3 * step)])


def clumped_timeouts(rng: Random) -> Case:
    """Timeouts are mostly none, with small clumps through the day. Half an hour far above any clump pages."""
    t, step = clock(rng, 14)
    size, mean = rng.uniform(4, 20), np.full(len(t), 0.02)
    for start in np.cumsum(rng.gamma(2, rng.uniform(1, 2) * HOUR, 240)):
        mean[within(t, start, start + rng.integers(1, 4) * step)] = size * rng.uniform(0.3, 1.5)
    storm = moment(rng, rng.integers(11, 13))
    mean[within(t, storm, storm + 30 * MINUTE)] = size * rng.uniform(8, 15)
    return Case(t, rng.poisson(mean).astype(float), 3 * DAY, [(storm, storm + 4 * step)], early=3)


def sparse_orders(rng: Random) -> Case:
    """A handful of orders a point by day, and often none at night. Four daytime hours with none page."""
    t, step = clock(rng, 24, (300, 600))
    mean = (
        rng.uniform(6, 12)
        * (0.03 + open_hours(t, rng.uniform(7, 9), 22, 0.8))
        * np.exp(0.08 * drift(rng, t, 5 * HOUR))
    )
    down = moment(rng, rng.integers(19, 23), 11, 15, 600)
    mean[within(t, down, down + 4 * HOUR)] = 0
    return Case(t, rng.poisson(mean).astype(float), 5 * DAY, [(down, down + 8 * step)])


def thin_ratio(rng: Random) -> Case:
    """With three calls a point, the night's error percentage means little.

    Three times the day's does page.
    """
    t, step = clock(rng, 24, (5 * MINUTE,))
    peak, usual = rng.uniform(1000, 4000), rng.uniform(0.03, 0.08)
    requests = rng.poisson(peak * open_hours(t, 8, 20, 0.4) + 2) + 1
    bad = moment(rng, 22, 11, 16, HOUR)
    errors = rng.binomial(requests, np.where(within(t, bad, bad + HOUR), 3 * usual, usual))
    return Case(t, errors / requests * 100, 8 * DAY, [(bad, bad + 3 * step)], early=3, spare=1)


def nearly_all_succeed(rng: Random) -> Case:
    """A success ratio is mostly exactly 1, less a failure or two. Half an hour near 0.9 pages."""
    t, step = clock(rng, 14)
    calls = rng.poisson(rng.uniform(300, 800) * (1 + 2 * open_hours(t, 8, 21, 1)))
    chance = rng.uniform(1e-4, 5e-4) * np.exp(0.4 * drift(rng, t, HOUR))
    bad = moment(rng, rng.integers(10, 13))
    chance[within(t, bad, bad + 30 * MINUTE)] = rng.uniform(0.05, 0.15)
    return Case(t, 1 - rng.binomial(calls, chance) / calls, 3 * DAY, [(bad, bad + 3 * step)])


def restarting_counter(rng: Random) -> Case:
    """A request counter goes back to zero at each deploy. Standing still for eight busy hours pages."""
    t, step = clock(rng, 16)
    rate = 10 ** rng.uniform(0.5, 2.5) * (1 + 1.5 * open_hours(t, 8, 21, 1.2)) * noise(rng, t, 0.03, 0.08)
    stall = moment(rng, rng.integers(13, 15), 9, 12)
    rate[within(t, stall, stall + 8 * HOUR)] = 0
    deploys = np.cumsum(rng.uniform(0.4, 1.8, 45)) * DAY
    deploys = deploys[~within(deploys, stall - 4 * HOUR, stall + 11 * HOUR)]
    count = pd.Series(rng.poisson(rate * step)).groupby(np.searchsorted(deploys, t)).cumsum().to_numpy(float)
    return Case(t, count, 4 * DAY, [(stall, stall + 30 * MINUTE)])


def wrapping_octets(rng: Random) -> Case:
    """A 32-bit byte counter wraps round about once a day. Four hours at ten times the rate pages."""
    t, step = clock(rng, 12, (30, 60))
    rate = 2**32 / (rng.uniform(20, 40) * HOUR) * (1 + open_hours(t, 8, 20, 1.2))
    rate *= noise(rng, t, 0.05, 0.15) * np.exp(0.06 * drift(rng, t, HOUR))
    flood = moment(rng, rng.integers(9, 11), 10, 18)
    rate[within(t, flood, flood + 4 * HOUR)] *= 10
    return Case(t, (np.cumsum(rate * step) % 2**32).round(), 3 * DAY, [(flood, flood + 20 * MINUTE)])


def two_scrapers(rng: Random) -> Case:
    """A pair of Prometheus servers reads one counter, so its points come in close pairs.

    A tripled rate pages.
    """
    ticks, step = clock(rng, 1, (15,))
    lag = rng.uniform(0.25, 1.75, len(ticks)) * rng.choice([0.02, 0.3, 3])
    t = np.column_stack([ticks, ticks + lag.round(3)]).ravel()
    rush = moment(rng, 0, 16, 23, HOUR)
    due = rng.choice([2, 5, 20]) * (t + 2 * np.clip(t - rush, 0, 10 * MINUTE))
    total = rng.poisson(np.diff(due, prepend=0)).cumsum(dtype=float)
    return Case(t, total, 2 * HOUR, [(rush, rush + 4 * step)], early=1)


def spend_today(rng: Random) -> Case:
    """The day's spend so far goes back to zero each midnight. Five hours at six times the rate page."""
    t, step = clock(rng, 24, (300, 900))
    rate = (
        (1 + 2 * open_hours(t, 8, 21, 1)) * np.exp(0.05 * drift(rng, t, 6 * HOUR)) * noise(rng, t, 0.05, 0.15)
    )
    burn = moment(rng, rng.integers(19, 23), 9, 15, 900)
    rate[within(t, burn, burn + 5 * HOUR)] *= 6
    value = pd.Series(rate * step / HOUR).groupby(t // DAY).cumsum().to_numpy() * 10 ** rng.uniform(0.5, 3)
    return Case(t, value.round(2), 4 * DAY, [(burn, burn + 90 * MINUTE)], spare=1)


def daily_totals(rng: Random) -> Case:
    """Twelve weeks of sales by the day, with slack weekends. A weekday that looks like a Sunday pages."""
    t, _ = clock(rng, 12 * 7, (DAY,))
    poor = rng.choice(t[weekday(t) & within(t, 5 * WEEK, 11 * WEEK)])
    sales = np.select([t == poor, weekday(t)], [40_000, 100_000], rng.uniform(20_000, 40_000))
    return Case(t, sales * noise(rng, t, 0.02, 0.05), 3 * WEEK, [(poor, poor)])


def growing_signups(rng: Random) -> Case:
    """Daily sign-ups grow by some percent a week. A day at under a third of its due pages."""
    t, _ = clock(rng, 140, (DAY,))
    mean = (
        rng.uniform(300, 3000)
        * rng.uniform(1.03, 1.08) ** (t / WEEK)
        * np.where(weekday(t), 1, rng.uniform(0.7, 0.9))
    )
    broken = rng.integers(90, 135) * DAY
    mean[t == broken] *= rng.uniform(0.15, 0.3)
    return Case(t, rng.poisson(mean * noise(rng, t, 0.03, 0.06)).astype(float), 28 * DAY, [(broken, broken)])


def daily_export_rows(rng: Random) -> Case:
    """A daily full export grows steadily and ends at an uneven time. One that is a third short pages."""
    t, _ = clock(rng, 100, (DAY,))
    added = rng.uniform(0.003, 0.01) * np.where(weekday(t), 1, 0.3) * noise(rng, t, 0.1, 0.25)
    value = 10 ** rng.uniform(5, 8) * (1 + np.cumsum(added)) * noise(rng, t, 0.001, 0.003)
    t = t + 3 * HOUR + rng.integers(0, 40 * MINUTE, len(t))
    short = rng.integers(60, 95)
    value[short] *= rng.uniform(0.5, 0.7)
    return Case(t, value.round(), 21 * DAY, [(t[short], t[short])], early=1)


KINDS = [
    rare_errors,
    clumped_timeouts,
    sparse_orders,
    thin_ratio,
    nearly_all_succeed,
    restarting_counter,
    wrapping_octets,
    two_scrapers,
    spend_today,
    daily_totals,
    growing_signups,
    daily_export_rows,
]
