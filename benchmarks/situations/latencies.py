"""Response times and lags."""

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
    within,
)


def spiky_p99(rng: Random) -> Case:
    """A p99 latency has lone spikes many times a day.

    Staying three or four times as high for two hours pages.
    """
    t, step = clock(rng, 14)
    value = rng.uniform(40, 400) * (1 + 0.25 * open_hours(t, 9, 20, 1)) * noise(rng, t, 0.06, 0.14)
    slow = moment(rng, rng.integers(11, 13))
    lone = (rng.random(len(t)) < rng.uniform(8, 20) * step / DAY) & ~within(t, slow, slow + 2 * HOUR)
    lone &= ~np.roll(lone, 1)
    value[lone] *= rng.uniform(1.6, 4, lone.sum())
    value[within(t, slow, slow + 2 * HOUR)] *= rng.uniform(3, 4)
    return Case(t, value, 3 * DAY, [(slow, slow + 10 * MINUTE + 4 * step)], early=3)


def bucketed_p95(rng: Random) -> Case:
    """A p95 is given as a histogram bucket's edge and hops between neighbours.

    An hour far up the buckets pages.
    """
    t, step = clock(rng, 14)
    edges = np.array([5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000]) / 1000
    level = rng.integers(1, 5) + np.clip(
        0.7 * open_hours(t, 9, 19, 1) + rng.normal(0, rng.uniform(0.3, 0.45), len(t)), -0.4, 2.4
    )
    level += (rng.random(len(t)) < 5 * step / DAY) * (level % 1 < 0.5) * (level < level.min() + 1.9)
    slow = moment(rng, rng.integers(11, 13))
    level[within(t, slow, slow + HOUR)] += 4
    return Case(t, edges[level.round().astype(int)], 3 * DAY, [(slow, slow + 4 * step)], early=3)


def checkpoint_latency(rng: Random) -> Case:
    """Write latency, read each second or two, jumps at every checkpoint. Ten slow minutes page."""
    t, _ = clock(rng, 0.5, (1, 2))
    every = rng.choice([60, 120, 300])
    value = rng.uniform(1, 5) * noise(rng, t, 0.08, 0.18) * np.exp(0.05 * drift(rng, t, 10 * MINUTE))
    factor = np.where((t + rng.integers(every)) % every < rng.integers(4, 12), rng.uniform(3, 5), 1)
    slow = moment(rng, 0, 8, 11.5, 2)
    factor[within(t, slow, slow + 10 * MINUTE)] += rng.uniform(4, 7)
    return Case(t, value * factor, 2 * HOUR, [(slow, slow + 2 * MINUTE)])


def lossy_ping(rng: Random) -> Case:
    """A round trip probed each second or two has stray slow and lost replies. A ten-minute detour pages."""
    t, _ = clock(rng, 0.5, (1, 2))
    base = rng.uniform(5, 60)
    value = base * (1 + rng.exponential(rng.uniform(0.02, 0.06), len(t)))
    value += (rng.random(len(t)) < rng.uniform(0.004, 0.015)) * base * rng.uniform(0.4, 2.5, len(t))
    detour = moment(rng, 0, 8, 11.5, 2)
    value[within(t, detour, detour + 10 * MINUTE)] += base * rng.uniform(1.5, 3)
    kept = rng.random(len(t)) > rng.uniform(0.005, 0.04)
    return Case(t[kept], value[kept].round(2), 2 * HOUR, [(detour, detour + 2 * MINUTE)])


def replica_lag(rng: Random) -> Case:
    """A replica falls some minutes behind during each night's import. Replay stopping by day pages."""
    t, step = clock(rng, 18)
    value = rng.uniform(0.2, 1) * noise(rng, t, 0.3, 0.5)
    at, peak = moment(rng, 0, 1, 4), rng.uniform(100, 300)
    for day in range(18):
        start, length = day * DAY + at + rng.uniform(0, 5) * MINUTE, rng.uniform(30, 42) * MINUTE
        value += np.interp(
            t, [start, start + length, start + 1.3 * length], [0, peak * rng.uniform(0.75, 1.25), 0]
        )
    stop, length = moment(rng, rng.integers(14, 17), 10, 19), rng.uniform(50, 90) * MINUTE
    value += np.interp(t, [stop, stop + length, stop + 1.3 * length], [0, length, 0])
    return Case(t, value, 5 * DAY, [(stop, stop + 15 * MINUTE + step)], early=3)


KINDS = [spiky_p99, bucketed_p95, checkpoint_latency, lossy_ping, replica_lag]
