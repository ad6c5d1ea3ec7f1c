"""Common faults and habits of running systems, one to a kind."""

import numpy as np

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


def tide(t: np.ndarray, peak: float = 14) -> np.ndarray:
    """A smooth day, from 0 to 1."""
    return 0.5 + 0.5 * np.cos(2 * np.pi * (t - peak * HOUR) / DAY)


def rise(t: np.ndarray, start: float, length: float) -> np.ndarray:
    return np.clip((t - start) / length, 0, 1)


def counts(rng: Random, rate: np.ndarray) -> np.ndarray:
    return rng.poisson(rate).astype(float)


def consumer_stall(rng: Random) -> Case:
    """Consumer lag is small. Building up for hours after the consumer stops pages."""
    t, _ = clock(rng, 11)
    usual, at, long = rng.uniform(20, 300), moment(rng, 9, step=15 * MINUTE), rng.uniform(1.5, 3) * HOUR
    pile = rng.uniform(12, 30) * (rise(t, at, long) - rise(t, at + long, long / 3))
    return Case(
        t,
        np.round(usual * ((0.6 + 0.6 * tide(t)) * noise(rng, t, 0.15, 0.3) + pile)),
        3 * DAY,
        [(at, at + HOUR)],
    )


def tripled_p99(rng: Random) -> Case:
    """A p99 with lone spikes many times a day. An hour and more at three times the level pages."""
    t, _ = clock(rng, 14, (60, 120))
    value = rng.uniform(80, 600) * (1 + 0.2 * tide(t)) * noise(rng, t, 0.06, 0.12)
    value *= np.where(rng.random(len(t)) < 0.008, rng.uniform(1.5, 4, len(t)), 1)
    at = moment(rng, 12, step=15 * MINUTE)
    value[within(t, at, at + 90 * MINUTE)] *= rng.uniform(2.7, 3.5)
    return Case(t, value, 3 * DAY, [(at, at + 20 * MINUTE)], early=3)


def cache_flush(rng: Random) -> Case:
    """A hit ratio near its top collapses, which pages, and warms up again."""
    t, step = clock(rng, 9, (45, 60, 300))
    at = moment(rng, 7, step=15 * MINUTE)
    miss = rng.uniform(0.02, 0.07) * (1.3 - 0.5 * tide(t)) * noise(rng, t, 0.05, 0.12)
    miss += (
        (t >= at) * rng.uniform(0.25, 0.5) * np.exp(-np.maximum(t - at, 0) / (rng.uniform(25, 60) * MINUTE))
    )
    return Case(t, (1 - miss).round(4), 3 * DAY, [(at, at + 5 * MINUTE + 2 * step)])


def rotation_fails(rng: Random) -> Case:
    """A disk fills by day and is cleared each night. The first missed clearing pages."""
    t, step = clock(rng, 20, (300, 600))
    hour = rng.integers(1, 5) * HOUR
    wrote = np.cumsum((0.6 + 0.8 * tide(t)) * noise(rng, t, 0.2, 0.3)) * step / DAY
    last = np.clip((t - hour) // DAY * DAY + hour, 0, 17 * DAY + hour)
    value = rng.uniform(25, 40) + rng.uniform(10, 18) * (wrote - wrote[last // step])
    at = 18 * DAY + hour
    return Case(t, value.round(2), 5 * DAY, [(at, at + 12 * HOUR)], spare=1)


def scaled_to_the_limit(rng: Random) -> Case:
    """Replicas follow the day. Hours at their limit one night page."""
    t, _ = clock(rng, 17)
    top = rng.integers(8, 20)
    value = np.maximum(3, np.ceil(top * tide(t) * (1 + 0.06 * drift(rng, t, HOUR))))
    at = moment(rng, 15, 0, 4, step=15 * MINUTE)
    value = np.maximum(value, np.round(1.7 * top * rise(t, at, 10 * MINUTE)) * (t < at + 3 * HOUR))
    return Case(t, value, 4 * DAY, [(at, at + 30 * MINUTE)])


def cooling_fails(rng: Random) -> Case:
    """A thermostat cycles a cold room, read in tenths. Warming after the compressor fails pages."""
    t, step = clock(rng, 8, (60, 120))
    phase = np.cumsum(1 + 0.1 * drift(rng, t, HOUR)) * step / (rng.uniform(30, 70) * MINUTE)
    at = moment(rng, 6, step=15 * MINUTE)
    off = rise(t, at, 20 * MINUTE) - rise(t, at + 4 * HOUR, HOUR)
    warm = rng.uniform(8, 12) * (1 - np.exp(-np.maximum(t - at, 0) / (2 * HOUR)))
    value = 4 + (1 - off) * (4 * abs(phase % 1 - 0.5) - 1) + off * warm + rng.normal(0, 0.06, len(t))
    return Case(t, value.round(1), 2 * DAY, [(at, at + 75 * MINUTE)])


def checkout_down(rng: Random) -> Case:
    """A shop's orders are few at night. Ninety minutes of an evening with none page."""
    t, _ = clock(rng, 24, (300, 600))
    rate = rng.uniform(18, 40) * (0.03 + tide(t, 18) ** 1.5) * np.where(weekday(t), 1, 1.2)
    at = moment(rng, 22, 16, 19, step=15 * MINUTE)
    rate[within(t, at, at + 90 * MINUTE)] = 0
    return Case(t, counts(rng, rate), 8 * DAY, [(at, at + 40 * MINUTE)])


def restart_total(rng: Random) -> Case:
    """A running total of restarts gains one or two a day. One every few minutes pages."""
    t, step = clock(rng, 15)
    at = moment(rng, 13, step=15 * MINUTE)
    rate = np.where(within(t, at, at + 3 * HOUR), rng.uniform(15, 30) / HOUR, rng.uniform(1, 2.5) / DAY)
    return Case(t, np.cumsum(counts(rng, rate * step)), 5 * DAY, [(at, at + 45 * MINUTE)])


def slow_release(rng: Random) -> Case:
    """Each release moves the median latency by a hair. The one that adds half or more pages."""
    t, _ = clock(rng, 21, (120, 300))
    releases = np.sort(rng.uniform(0, 21 * DAY, 30))
    value = rng.uniform(20, 200) * rng.uniform(0.97, 1.03, 31)[np.searchsorted(releases, t)]
    at = moment(rng, 17, 9, 17, step=15 * MINUTE)
    value *= (
        (1 + 0.1 * tide(t))
        * noise(rng, t, 0.03, 0.05)
        * (1 + rng.uniform(0.5, 0.9) * rise(t, at, 10 * MINUTE))
    )
    return Case(t, value, 4 * DAY, [(at, at + 30 * MINUTE)])


def frozen_sensor(rng: Random) -> Case:
    """A lively flow meter repeats one reading for a day and more, which pages."""
    t, step = clock(rng, 13)
    value = (
        rng.uniform(40, 200) * (1 + 0.6 * tide(t) + 0.04 * drift(rng, t, HOUR)) * noise(rng, t, 0.03, 0.05)
    ).round(2)
    at = moment(rng, 11, 7, 10, step=15 * MINUTE)
    value[t >= at] = value[at // step]
    return Case(t, value, 3 * DAY, [(at, at + 6 * HOUR)], spare=1)


def nightly_runtime(rng: Random) -> Case:
    """A nightly run's length grows slowly. The run that takes over twice as long pages."""
    days = np.arange(rng.integers(45, 90))
    t = days * DAY + 3 * HOUR + rng.integers(0, 1800, len(days))
    value = rng.uniform(900, 4000) * (1 + 0.003 * days) * noise(rng, t, 0.03, 0.07)
    bad = len(t) - rng.integers(3, 10)
    value[bad] *= rng.uniform(2.1, 3)
    return Case(t, value.round(), 15 * DAY, [(t[bad], t[bad])], early=1)


def link_capped(rng: Random) -> Case:
    """A link's throughput is cut flat at little over half its peak for one evening, which pages."""
    t, _ = clock(rng, 20, (300,))
    value = (0.15 + tide(t, 20) ** 1.5) * noise(rng, t, 0.03, 0.05)
    at, cap = 17 * DAY + 12 * HOUR, rng.uniform(0.55, 0.65)
    value = np.where(within(t, at, at + DAY), np.minimum(value, cap * noise(rng, t, 0.002, 0.004)), value)
    return Case(t, value * 10 ** rng.uniform(8, 10), 4 * DAY, [(at + 2 * HOUR, at + 7 * HOUR)])


def clock_drifts(rng: Random) -> Case:
    """A clock's offset hovers either side of zero. Walking away when sync is lost pages."""
    t, _ = clock(rng, 6, (32, 64))
    at = moment(rng, 5, 4, 14, step=15 * MINUTE)
    value = 0.7 * drift(rng, t, 10 * MINUTE) + rng.normal(0, 0.5, len(t))
    value += rng.choice([-1, 1]) * rng.uniform(3, 6) * np.maximum(t - at, 0) / HOUR
    return Case(t, value * 10 ** rng.uniform(-4, -3), DAY, [(at, at + 3 * HOUR)], early=1)


def nines(rng: Random) -> Case:
    """Availability is 100 or just under. It falls by two or three points twice, and both page."""
    t, step = clock(rng, 16)
    starts = [moment(rng, 10, step=15 * MINUTE), moment(rng, 14, step=15 * MINUTE)]
    chance = rng.uniform(5e-5, 3e-4) + sum(
        within(t, s, s + 30 * MINUTE) * rng.uniform(0.015, 0.035) for s in starts
    )
    calls = rng.poisson(3000 + 5000 * tide(t))
    return Case(
        t,
        100 - 100 * rng.binomial(calls, chance) / calls,
        3 * DAY,
        [(s, s + 5 * MINUTE + 2 * step) for s in starts],
    )


def young_pool(rng: Random) -> Case:
    """A connection pool, watched for only hours, fills to its limit, which pages."""
    t, _ = clock(rng, rng.uniform(0.4, 0.8), (15, 30))
    usual, at = rng.uniform(8, 20), t[-1] - 90 * MINUTE
    value = counts(rng, usual * (1 + 0.08 * drift(rng, t, 5 * MINUTE)))
    full = rise(t, at, 3 * MINUTE) * (t < at + 35 * MINUTE)
    return Case(
        t,
        np.round(value * (1 - full) + full * (50 if usual < 12 else 80)),
        3 * HOUR,
        [(at, at + 10 * MINUTE)],
        early=1,
    )


def inverter_trips(rng: Random) -> Case:
    """Solar output is nothing at night and hazy by day. Dropping to nothing before noon pages."""
    t, step = clock(rng, 26, (300, 900))
    sun = np.maximum(np.cos(2 * np.pi * (t / DAY - 0.52)), 0) ** 1.3
    value = rng.uniform(5, 500) * sun * (0.85 + 0.05 * drift(rng, t, 4 * HOUR)) * noise(rng, t, 0.01, 0.03)
    at = moment(rng, 23, 10, 12, step=15 * MINUTE)
    value[within(t, at, at + 3 * HOUR)] = 0
    return Case(t, value.round(2), 5 * DAY, [(at, at + 15 * MINUTE + 2 * step)])


def cloud_bill(rng: Random) -> Case:
    """Daily spend creeps up for months. Jumping by half for good pages once."""
    t, _ = clock(rng, rng.integers(90, 200), (DAY,))
    at = t[-rng.integers(5, 12)]
    value = (
        rng.uniform(300, 9000)
        * (1 + 0.002 * t / DAY)
        * np.where(weekday(t), 1, 0.93)
        * noise(rng, t, 0.015, 0.03)
    )
    return Case(t, (value * np.where(t >= at, rng.uniform(1.4, 1.7), 1)).round(2), 21 * DAY, [(at, at + DAY)])


def sync_age(rng: Random) -> Case:
    """Seconds since the last sync go back to nothing at each run. Several failed runs page."""
    t, _ = clock(rng, 9, (60,))
    every = int(rng.choice([15, 30, 60])) * MINUTE
    due = np.arange(-every, t[-1], every)
    at = 7 * DAY + rng.integers(20) * HOUR
    done = (due + rng.uniform(10, 100, len(due)))[~within(due, at, at + 5 * every)]
    return Case(t, (t - done[np.searchsorted(done, t) - 1]).round(), 2 * DAY, [(at, at + 2 * every)])


def flapping_route(rng: Random) -> Case:
    """A steady round trip starts to swing widely about the same mean, which pages."""
    t, _ = clock(rng, 5, (20, 30, 60))
    at = moment(rng, 4, 0, 16, step=15 * MINUTE)
    spread = np.where(within(t, at, at + 3 * HOUR), rng.uniform(6, 10), 1) * rng.uniform(0.01, 0.02)
    return Case(
        t,
        (rng.uniform(20, 150) * np.exp(rng.normal(0, spread))).round(2),
        DAY,
        [(at, at + 30 * MINUTE)],
        early=1,
    )


def night_logins(rng: Random) -> Case:
    """Logins in the dead of night come near the afternoon's level, which pages."""
    t, step = clock(rng, 19, (120, 300))
    peak, at = rng.uniform(100, 600), moment(rng, 16, 1, 3, step=15 * MINUTE)
    rate = 0.06 + open_hours(t, 8, 20, 0.8) * np.where(weekday(t), 1, 0.8)
    rate += within(t, at, at + 100 * MINUTE) * rng.uniform(0.5, 0.8)
    return Case(
        t, counts(rng, peak * rate * noise(rng, t, 0.03, 0.06)), 8 * DAY, [(at, at + 10 * MINUTE + 2 * step)]
    )


def missing_backup(rng: Random) -> Case:
    """Disk writes show a two-hour backup each night. The night with none pages."""
    t, _ = clock(rng, 27, (300, 600))
    hour = rng.integers(1, 4) * HOUR
    running = within(t % DAY, hour, hour + 2 * HOUR) & (t // DAY != 24)
    value = (5 + 4 * tide(t)) * noise(rng, t, 0.1, 0.2) + running * rng.uniform(60, 120) * noise(
        rng, t, 0.03, 0.07
    )
    return Case(t, value * 1e6, 5 * DAY, [(24 * DAY + hour, 24 * DAY + hour + 2 * HOUR)])


def sockets_dropped(rng: Random) -> Case:
    """A smooth count of open sockets loses a third at once, which pages. Clients trickle back."""
    t, _ = clock(rng, 10, (45, 60))
    at = moment(rng, 8, 9, 21, step=15 * MINUTE)
    value = (
        rng.uniform(5e3, 9e4)
        * (1 + 0.8 * tide(t, 16))
        * (1 + 0.015 * drift(rng, t, 3 * HOUR))
        * noise(rng, t, 0.001, 0.003)
    )
    value *= 1 - (t >= at) * rng.uniform(0.28, 0.4) * np.exp(-np.maximum(t - at, 0) / (40 * MINUTE))
    return Case(t, value.round(), 3 * DAY, [(at, at + 10 * MINUTE)])


def bucketed_quantile(rng: Random) -> Case:
    """A p95 flips between two bucket edges. An hour at a far higher one pages."""
    t, step = clock(rng, 12)
    edges = np.array([25, 50, 100, 250, 500, 1000, 2500, 5000.0])
    at = moment(rng, 10, step=15 * MINUTE)
    true = (
        (75 + 35 * tide(t))
        * noise(rng, t, 0.08, 0.12)
        * np.where(within(t, at, at + HOUR), rng.uniform(7, 10), 1)
    )
    return Case(
        t, edges[np.searchsorted(edges, np.maximum(true, 51))], 3 * DAY, [(at, at + 10 * MINUTE + 2 * step)]
    )


def steady_growth(rng: Random) -> Case:
    """Traffic grows by a tenth or so each week. Nothing pages."""
    t, _ = clock(rng, 63, (900, HOUR))
    value = 400 * rng.uniform(1.06, 1.13) ** (t / WEEK) * (0.3 + tide(t)) * np.where(weekday(t), 1, 0.8)
    return Case(t, counts(rng, value * noise(rng, t, 0.03, 0.06)), 15 * DAY, early=3)


def sunday_reindex(rng: Random) -> Case:
    """A database works hard for hours early each Sunday. Nothing pages."""
    t, _ = clock(rng, 56, (300, 900))
    start = 6 * DAY + rng.integers(1, 5) * HOUR
    long = (rng.uniform(2, 3) * HOUR * rng.uniform(0.92, 1.08, 8))[t // WEEK]
    value = (15 + 15 * tide(t)) * noise(rng, t, 0.05, 0.1) + within(t % WEEK - start, 0, long) * rng.uniform(
        45, 60
    )
    return Case(t, value, 21 * DAY, early=4)


def certificate_hours(rng: Random) -> Case:
    """Hours left on a short-lived certificate count down and are renewed. Nothing pages."""
    t, _ = clock(rng, 40, (300, 900))
    every = rng.choice([48, 64, 80]) * HOUR
    return Case(t, np.floor((1.5 * every - (t + rng.uniform(0, every)) % every) / HOUR), 3.2 * every, early=3)


def build_runners(rng: Random) -> Case:
    """A build machine is idle or flat out at no set times, mostly by day. Nothing pages."""
    t, step = clock(rng, 20, (90, 120))
    rate = (0.25 + rng.uniform(1, 2) * open_hours(t, 9, 18, 0.7) * weekday(t)) * step / HOUR
    busy = np.zeros(len(t), bool)
    for s in t[rng.random(len(t)) < rate]:
        busy |= within(t, s, s + rng.uniform(5, 18) * MINUTE)
    return Case(
        t,
        np.where(busy, rng.uniform(80, 100, len(t)), 2 * noise(rng, t, 0.1, 0.2)),
        8 * DAY,
        early=4,
        spare=1,
    )


def stray_timeouts(rng: Random) -> Case:
    """A count is zero but for a timeout or two several times a day. Nothing pages."""
    t, step = clock(rng, 20, (120, 300))
    hit = rng.random(len(t)) < rng.uniform(5, 15) * step / DAY
    return Case(t, hit * rng.choice([1.0, 2, 3], len(t), p=[0.65, 0.25, 0.1]), 4 * DAY, early=3)


def harbour_level(rng: Random) -> Case:
    """A water level follows the tides, later each day and wider each fortnight. Nothing pages."""
    t, _ = clock(rng, 45, (360, 900))
    value = sum(
        size * np.sin(2 * np.pi * (t / (hours * HOUR) + rng.random()))
        for size, hours in ((1.5, 12.42), (0.35, 12), (0.12, 23.93))
    )
    return Case(
        t,
        (3 + value + 0.05 * drift(rng, t, 8 * HOUR) + rng.normal(0, 0.015, len(t))).round(2),
        15 * DAY,
        early=3,
    )


def counter_with_resets(rng: Random) -> Case:
    """A request counter starts again from zero at each of the frequent releases. Nothing pages."""
    t, step = clock(rng, 18, (120, 300))
    total = np.cumsum(counts(rng, rng.uniform(2, 40) * step * (0.5 + tide(t)) * noise(rng, t, 0.03, 0.06)))
    reset = np.isin(t // step, (np.cumsum(rng.uniform(8, 30, 60)) * HOUR // step).astype(int))
    return Case(t, total - np.maximum.accumulate(np.where(reset, np.r_[0, total[:-1]], 0)), 5 * DAY, early=3)


KINDS = [
    consumer_stall,
    tripled_p99,
    cache_flush,
    rotation_fails,
    scaled_to_the_limit,
    cooling_fails,
    checkout_down,
    restart_total,
    slow_release,
    frozen_sensor,
    nightly_runtime,
    link_capped,
    clock_drifts,
    nines,
    young_pool,
    inverter_trips,
    cloud_bill,
    sync_age,
    flapping_route,
    night_logins,
    missing_backup,
    sockets_dropped,
    bucketed_quantile,
    steady_growth,
    sunday_reindex,
    certificate_hours,
    build_runners,
    stray_timeouts,
    harbour_level,
    counter_with_resets,
]
