"""Memory, processors, disks, pools and queues."""

import numpy as np
import pandas as pd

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


def sawtooth(rng: Random) -> Case:
    """Garbage collection empties a heap at no fixed period. Six hours in which it frees nothing page."""
    t, step = clock(rng, 12, (30, 60))
    lap = MINUTE * rng.uniform(15, 90)
    allocated = rng.gamma(2, 0.5, len(t)).cumsum() * step / lap
    full = moment(rng, 10, 0, 12, HOUR)
    share = np.where(within(t, full, full + 6 * HOUR), rng.uniform(0.93, 0.99, len(t)), allocated % 1)
    return Case(t, 1e9 + 2.5e9 * share, 2 * DAY, [(full, full + 3 * lap)], spare=1)


def leak(rng: Random) -> Case:
    """A steady process starts to lose memory and goes on for three days.

    It pages once, in the first 12 hours.
    """
    t, _ = clock(rng, 13)
    onset, daily_loss = 10 * DAY, rng.uniform(3e8, 1e9)
    resident = np.interp(t, [onset, onset + 3 * DAY], [2e9, 2e9 + 3 * daily_loss])
    return Case(t, resident * noise(rng, t, 0.001, 0.005), 2 * DAY, [(onset, onset + DAY / 2)], early=1)


def gc_time(rng: Random) -> Case:
    """Time spent collecting is small, with a full collection every hour or so. Back-to-back ones page."""
    t, step = clock(rng, 7, (15, 30, 60))
    value = rng.uniform(10, 30) * (1 + 0.5 * open_hours(t, 8, 20, 1)) * noise(rng, t, 0.15, 0.3)
    due = np.cumsum(rng.gamma(8, rng.uniform(40, 90) * MINUTE / 8, 320))
    full = np.isin(t // step, due // step)
    thrash = moment(rng, rng.integers(5, 7), 0, 20)
    full |= within(t, thrash, thrash + 90 * MINUTE)
    value += full * rng.uniform(400, 1500) * rng.uniform(0.75, 1.25, len(t))
    return Case(t, value.round(), DAY, [(thrash, thrash + 15 * MINUTE)], early=3)


def idle_or_busy(rng: Random) -> Case:
    """A worker has work or has none, for hours at a time and to no timetable. Half an hour flat out pages."""
    t, step = clock(rng, 12)
    switches = rng.random(len(t)) < step / (HOUR * rng.uniform(1, 4))
    levels = np.array([2, rng.uniform(20, 40)])
    spin = moment(rng, 10, 0, 20, HOUR)
    usual = levels[switches.cumsum() % 2] * noise(rng, t, 0.03, 0.1)
    value = np.where(within(t, spin, spin + HOUR / 2), 100, usual)
    return Case(t, value, 2 * DAY, [(spin, spin + 3 * step)], early=3)


def faster_release(rng: Random) -> Case:
    """A release halves CPU use for good, which may page. A week later, two hours at the old level do page."""
    t, step = clock(rng, 26)
    value = rng.uniform(15, 25) * (1 + 1.5 * open_hours(t, 8, 21, 1.3)) * noise(rng, t, 0.03, 0.06)
    value *= np.exp(0.03 * drift(rng, t, 3 * HOUR))
    release, back = moment(rng, rng.integers(13, 16), 9, 17), moment(rng, rng.integers(23, 25), 11, 17)
    value[(t >= release) & ~within(t, back, back + 2 * HOUR)] *= rng.uniform(0.4, 0.5)
    return Case(t, value, 4 * DAY, [(back, back + 4 * step)], spare=2)


def scaled_cpu(rng: Random) -> Case:
    """An autoscaler holds CPU in a band, with a jump at each change of size. Two hours near 100% page."""
    t, step = clock(rng, 16)
    load = rng.uniform(2.5, 5) * (1 + 2.5 * open_hours(t, 8, 20, 1.3)) * np.exp(0.05 * drift(rng, t, HOUR))
    hosts, high, value = np.ceil(load[0] / 0.55), rng.uniform(0.6, 0.68), np.zeros(len(t))
    for i, now in enumerate(load):
        value[i] = 100 * now / hosts
        hosts += int(now / hosts > high) - int(now / (hosts - 1) < high - 0.12)
    value *= noise(rng, t, 0.015, 0.035)
    stuck = moment(rng, rng.integers(12, 15), 9, 18)
    during = within(t, stuck, stuck + 2 * HOUR)
    value[during] = rng.uniform(96, 100, during.sum())
    return Case(t, value, 3 * DAY, [(stuck, stuck + 4 * step)])


def build_host_load(rng: Random) -> Case:
    """A build host's load average rises and decays with jobs that come at random. Nothing pages."""
    t, step = clock(rng, 14, (30, 60))
    slots, jobs = rng.integers(2, 5), np.zeros(len(t))
    for start in rng.uniform(0, 14 * DAY, rng.integers(700, 1400)):
        jobs += within(t, start, start + rng.uniform(5, 35) * MINUTE)
    load = (0.1 + 2 * np.minimum(jobs, slots)) * noise(rng, t, 0.1, 0.2)
    return Case(t, pd.Series(load).ewm(halflife=150 / step).mean().to_numpy().round(2), 3 * DAY, early=3)


def replica_count(rng: Random) -> Case:
    """An autoscaler adds whole replicas by day and sheds them slowly. Running to its limit at night pages."""
    t, step = clock(rng, 20)
    floor, peak = rng.integers(2, 5), rng.integers(10, 30)
    need = (
        peak * open_hours(t, rng.uniform(7, 10), rng.uniform(18, 21), 1) * np.exp(0.07 * drift(rng, t, HOUR))
    )
    value = (
        pd.Series(np.maximum(floor, np.ceil(need)))
        .rolling(15 * MINUTE // step, min_periods=1)
        .max()
        .to_numpy(copy=True)
    )
    runaway = moment(rng, rng.integers(16, 19), 0.5, 3)
    value[within(t, runaway, runaway + 90 * MINUTE)] = round(peak * rng.uniform(1.5, 2))
    return Case(t, value, 4 * DAY, [(runaway, runaway + 4 * step)])


def healthy_hosts(rng: Random) -> Case:
    """A fleet's healthy count is flat but for one or two hosts out several times a day.

    Losing a third pages.
    """
    t, step = clock(rng, 14)
    size = rng.integers(24, 120)
    value = np.full(len(t), float(size))
    for start in np.cumsum(rng.gamma(2, rng.uniform(1.5, 3) * HOUR, 160)):
        value -= within(t, start, start + rng.uniform(5, 25) * MINUTE) * rng.choice([1, 1, 2])
    zone = moment(rng, rng.integers(11, 13))
    value[within(t, zone, zone + 45 * MINUTE)] -= size // 3
    return Case(t, value, 3 * DAY, [(zone, zone + 3 * step)], early=3)


def compacted_store(rng: Random) -> Case:
    """Free space sinks slowly and comes back at uneven compactions.

    A runaway writer eating most of it pages.
    """
    t, step = clock(rng, 18)
    ends = np.cumsum(rng.uniform(6, 14, 80)) * HOUR
    written = noise(rng, t, 0.2, 0.4) * np.exp(0.1 * drift(rng, t, 2 * HOUR)) * step / (10 * HOUR)
    held = pd.Series(written).groupby(np.searchsorted(ends, t)).cumsum().to_numpy()
    run = moment(rng, rng.integers(14, 17))
    eaten = np.interp(t, [run, run + 3 * HOUR, run + 4 * HOUR, run + 4 * HOUR + 1], [0, 0.7, 0.7, 0])
    value = 10 ** rng.uniform(11, 12.5) * (
        1 - rng.uniform(0.05, 0.1) * held - rng.uniform(0, 0.003) * t / DAY - eaten
    )
    return Case(t, value.round(), 4 * DAY, [(run, run + 75 * MINUTE)], early=3, spare=1)


def pool_in_use(rng: Random) -> Case:
    """Connections in use follow the day, with a brief grab now and then. Pinned at the pool's limit pages."""
    t, step = clock(rng, 14, (30, 60))
    limit = rng.choice([50, 100, 200])
    mean = (
        limit
        * (0.06 + rng.uniform(0.12, 0.22) * open_hours(t, 8, 20, 1))
        * np.exp(0.08 * drift(rng, t, HOUR))
    )
    grab = (rng.random(len(t)) < 15 * step / DAY) * rng.uniform(0.1, 0.25, len(t)) * limit
    value = np.minimum(rng.poisson(mean + grab), limit).astype(float)
    full = moment(rng, rng.integers(11, 13))
    value[within(t, full, full + rng.uniform(30, 60) * MINUTE)] = limit
    return Case(t, value, 3 * DAY, [(full, full + 6 * step)])


def queue_backlog(rng: Random) -> Case:
    """A queue takes bursts and drains them within minutes.

    Its consumer stops for three hours, which pages.
    """
    t, step = clock(rng, 12, (30, 60))
    size = 10 ** rng.uniform(1.7, 3)
    bursts = (rng.random(len(t)) < step / (rng.uniform(30, 90) * MINUTE)) * rng.uniform(0.3, 1, len(t)) * size
    arrive = bursts + rng.poisson(size * step / (15 * MINUTE), len(t))
    stop = moment(rng, 10)
    serve = np.where(within(t, stop, stop + 3 * HOUR), 0, size * step / (5 * MINUTE))
    net = np.cumsum(arrive - serve)
    depth = net - np.minimum.accumulate(np.minimum(net, 0))
    return Case(t, depth.round(), 2 * DAY, [(stop, stop + 75 * MINUTE)], spare=1)


def bursty_link(rng: Random) -> Case:
    """A link read every second or two carries short transfers at line rate all the time. Nothing pages."""
    t, _ = clock(rng, 0.5, (1, 2))
    value = rng.uniform(40, 150) * noise(rng, t, 0.1, 0.25) * np.exp(0.12 * drift(rng, t, 3 * MINUTE))
    for start in np.cumsum(rng.gamma(2, rng.uniform(60, 200), 600)):
        during = within(t, start, start + rng.uniform(3, 30))
        value[during] = rng.uniform(880, 945, during.sum())
    return Case(t, value * 1e6, 2 * HOUR)


KINDS = [
    sawtooth,
    leak,
    gc_time,
    idle_or_busy,
    faster_release,
    scaled_cpu,
    build_host_load,
    replica_count,
    healthy_hosts,
    compacted_store,
    pool_in_use,
    queue_backlog,
    bursty_link,
]
