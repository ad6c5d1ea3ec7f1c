"""Series whose past could blind the monitor: earlier incidents, long events, habits and uneven points."""

import numpy as np

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import (
    DAY,
    HOUR,
    MINUTE,
    Random,
    clock,
    drift,
    moment,
    noise,
    open_hours,
    weekday,
    within,
)


def failing_cron(rng: Random) -> Case:
    """A new cron job breaks a service at one hour, three nights in a row. All three page."""
    first = rng.integers(8, 20)
    t, step = clock(rng, first + 4)
    starts = moment(rng, first) + np.arange(3) * DAY
    mean, length = np.full(len(t), 10 ** rng.uniform(-1, 0.5)), rng.integers(20, 70) * MINUTE
    for start in starts:
        mean[within(t, start, start + length)] = rng.uniform(150, 300)
    return Case(t, rng.poisson(mean).astype(float), 3 * DAY, [(start, start + 4 * step) for start in starts])


def lesser_relapse(rng: Random) -> Case:
    """A latency goes off the chart for a while. Days later it is five times the usual, which pages too."""
    t, step = clock(rng, 20)
    vast = moment(rng, rng.integers(10, 14))
    plain = vast + rng.integers(20, 100) * HOUR
    factor = np.select(
        [within(t, vast, vast + rng.uniform(0.5, 3) * HOUR), within(t, plain, plain + 40 * MINUTE)],
        [10 ** rng.uniform(1.8, 3), rng.uniform(4.5, 7)],
        1,
    )
    incidents = [(vast, vast + 3 * step), (plain, plain + 3 * step)]
    return Case(t, 0.08 * factor * noise(rng, t, 0.04, 0.12), 3 * DAY, incidents)


def polled_on_the_hour(rng: Random) -> Case:
    """Pollers multiply the traffic for a minute or three each hour. Staying that high for longer pages."""
    t, _ = clock(rng, 18, (30, MINUTE))
    every, height = rng.choice([30, 60]) * MINUTE, rng.uniform(2.5, 4)
    stuck = moment(rng, rng.integers(15, 17), 9, 20, HOUR) + 8 * MINUTE
    polled = (t % every < rng.integers(1, 4) * MINUTE) | within(t, stuck, stuck + 20 * MINUTE)
    users = 300 + 1000 * open_hours(t, 8, 21, 1.3) * np.where(weekday(t), 1, rng.uniform(0.5, 1))
    value = users * np.where(polled, height, 1) * noise(rng, t, 0.02, 0.07)
    return Case(t, value, 9 * DAY, [(stuck, stuck + 12 * MINUTE)], early=3)


def hourly_orders(rng: Random) -> Case:
    """Orders by the hour, lower at weekends. Three busy hours at half, and a weekday at 60%, each page."""
    t, _ = clock(rng, 42, (HOUR,))
    busy = open_hours(t, rng.uniform(7, 9), rng.uniform(18, 22), 1.2)
    value = 0.12 + busy * np.where(weekday(t), 1, rng.uniform(0.3, 0.7))
    value *= np.exp(0.04 * drift(rng, t, 12 * HOUR)) * noise(rng, t, 0.03, 0.08)
    dip, poor = moment(rng, 28 + rng.integers(5), 11, 15, HOUR), (35 + rng.integers(5)) * DAY
    value[within(t, dip, dip + 3 * HOUR)] *= rng.uniform(0.4, 0.5)
    value[within(t, poor, poor + DAY)] *= 0.6
    return Case(t, 2000 * value, 15 * DAY, [(dip, dip + 2 * HOUR), (poor, poor + 15 * HOUR)], early=3)


def after_the_sale(rng: Random) -> Case:
    """A sale multiplies a count for days, which pages. Soon after it has ended, a smaller surge pages too."""
    t, step = clock(rng, 36, (5 * MINUTE, 10 * MINUTE, 15 * MINUTE))
    mean = rng.uniform(10, 60) * (1 + 3 * open_hours(t, 8, 21, 1.1)) * noise(rng, t, 0.03, 0.08)
    begins = moment(rng, rng.integers(18, 23), 7, 11, 1800)
    ends = begins + rng.integers(2, 7) * DAY
    surge = moment(rng, ends // DAY + rng.integers(2, 5), 11, 18, 1800)
    mean[within(t, begins, ends)] *= rng.uniform(3.5, 5)
    mean[within(t, surge, surge + 2 * HOUR)] *= rng.uniform(2.6, 3.2)
    incidents = [(begins, begins + 3 * step), (surge, surge + 3 * step)]
    return Case(t, rng.poisson(mean).astype(float), 6 * DAY, incidents, spare=1)


def pooled_ratio(rng: Random) -> Case:
    """A failure ratio has a point for every few dozen calls, so few at night. Most calls failing pages."""
    t, _ = clock(rng, 16, (MINUTE,))
    batches = np.floor(np.cumsum(np.maximum(open_hours(t, 7, 21, 0.9), rng.uniform(0.06, 0.2))))
    t = t[np.r_[True, batches[1:] > batches[:-1]]]
    bad, calls = moment(rng, rng.integers(12, 15)), rng.integers(20, 60)
    chance = np.where(within(t, bad, bad + 30 * MINUTE), rng.uniform(0.7, 1), rng.uniform(0.01, 0.05))
    return Case(t, rng.binomial(calls, chance) / calls, 3 * DAY, [(bad, bad + 30 * MINUTE)])


def still_with_blips(rng: Random) -> Case:
    """A gauge is 0 but for a small blip about once a day. One that is far larger pages."""
    t, step = clock(rng, 25, (5 * MINUTE,))
    value = (rng.random(len(t)) < rng.uniform(1, 2.5) * step / DAY) * rng.uniform(1, 3, len(t)) / 7
    at = moment(rng, 23)
    value[t == at] = rng.uniform(5, 15)
    return Case(t, value, 9 * DAY, [(at, at)], early=6)


KINDS = [
    failing_cron,
    lesser_relapse,
    polled_on_the_hour,
    hourly_orders,
    after_the_sale,
    pooled_ratio,
    still_with_blips,
]
