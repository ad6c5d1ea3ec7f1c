"""Kinds with long events, other periods, uneven steps and habits that keep no timetable."""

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


def hourly_bookings(rng: Random) -> Case:
    """Bookings by the hour, with a size of its own for each day of the week. Four hours at a third page."""
    t, step = clock(rng, 56, (HOUR,))
    size = rng.uniform(0.55, 1.3, 7)[t // DAY % 7]
    mean = rng.uniform(300, 3000) * (0.1 + size * open_hours(t, 8, 22, 1))
    mean *= np.exp(0.04 * drift(rng, t, DAY)) * noise(rng, t, 0.03, 0.06)
    loss = moment(rng, rng.integers(40, 54), 11, 17, HOUR)
    mean[within(t, loss, loss + 4 * HOUR)] *= rng.uniform(0.25, 0.4)
    return Case(t, rng.poisson(mean).astype(float), 22 * DAY, [(loss, loss + 2 * step)], early=4)


def after_the_long_outage(rng: Random) -> Case:
    """Most traffic is lost for a day or two, which pages. The days after are quiet until an hour's dip."""
    t, step = clock(rng, 29, (300, 600))
    value = (1 + rng.uniform(1.5, 3) * open_hours(t, 8, 21, 1.2)) * np.exp(0.03 * drift(rng, t, 4 * HOUR))
    out, dip = moment(rng, rng.integers(18, 21), 10, 17, 600), moment(rng, rng.integers(25, 28), 11, 17, 600)
    value[within(t, out, out + rng.uniform(26, 50) * HOUR)] *= rng.uniform(0.05, 0.2)
    value[within(t, dip, dip + HOUR)] *= rng.uniform(0.35, 0.5)
    value *= 10 ** rng.uniform(1.5, 4) * noise(rng, t, 0.03, 0.06)
    return Case(t, value, 8 * DAY, [(out, out + 3 * step), (dip, dip + 4 * step)], spare=1)


def three_day_sale(rng: Random) -> Case:
    """A sale more than doubles orders for three days, which pages. The same days a week later are quiet."""
    t, step = clock(rng, 45, (900, 1800))
    mean = rng.uniform(150, 900) * (0.2 + open_hours(t, 8, 22, 1)) * np.where(weekday(t), 1, 1.25)
    sale = moment(rng, rng.integers(26, 32), 9, 12, 1800)
    mean[within(t, sale, (sale // DAY + 3) * DAY + 2 * HOUR)] *= rng.uniform(2.3, 3.2)
    value = rng.poisson(mean * np.exp(0.04 * drift(rng, t, 5 * HOUR))).astype(float)
    return Case(t, value, 15 * DAY, [(sale, sale + 4 * step)], early=3, spare=1)


def orbit_battery(rng: Random) -> Case:
    """A satellite's battery drains in each eclipse, every hour and a half. A lap with no charging pages."""
    t, _ = clock(rng, 7, (30, 60))
    lap, depth = rng.uniform(91, 103) * MINUTE, rng.uniform(12, 20)
    value = 98 - depth * np.interp(t % lap / lap, [0, 0.36, 0.8, 1], [0, 1, 0, 0])
    dark = (rng.uniform(4.5, 6) * DAY // lap + 0.36) * lap
    value -= depth * np.interp((t - dark) / lap, [0, 0.64, 1, 2], [0, 2, 2, 0])
    return Case(t, (value + rng.normal(0, 0.25, len(t))).round(1), DAY, [(dark, dark + 0.9 * lap)])


def tide_gauge(rng: Random) -> Case:
    """A harbour's water level follows the moon through springs and neaps. A storm surge pages."""
    t, _ = clock(rng, 45, (360, 600, 900))
    size, (moon, sun) = rng.uniform(0.8, 2), rng.uniform(0, 2 * np.pi, 2)
    value = np.cos(2 * np.pi * t / (12.42 * HOUR) + moon) + 0.22 * np.cos(2 * np.pi * t / (12 * HOUR) + sun)
    value += 0.05 * drift(rng, t, DAY) + rng.normal(0, 0.015, len(t))
    day = within(t, (first := rng.integers(35, 42) * DAY), first + DAY)
    crest = t[day][value[day].argmax()]
    value += rng.uniform(1.2, 1.7) * np.exp(-(((t - crest) / (2 * HOUR)) ** 2))
    return Case(t, (size * (value + 2)).round(2), 16 * DAY, [(crest - 4 * HOUR, crest + HOUR)], early=3)


def reported_on_change(rng: Random) -> Case:
    """A pressure sensor reports when its reading changes, and else each half hour. A burst pipe pages."""
    t, _ = clock(rng, 14, (MINUTE,))
    value = rng.uniform(4, 6) - 0.4 * open_hours(t, 6, 22, 1) + 0.05 * drift(rng, t, HOUR)
    burst = moment(rng, rng.integers(10, 13))
    value -= rng.uniform(1.2, 2.2) * np.interp(t - burst, [0, 180, 2 * HOUR, 2.2 * HOUR], [0, 1, 1, 0])
    value = (value * 20).round() / 20
    sent = (np.diff(value, prepend=0) != 0) | (t % 1800 == 0)
    return Case(t[sent], value[sent], 4 * DAY, [(burst, burst + 30 * MINUTE)])


def relapsing_errors(rng: Random) -> Case:
    """One fault floods the error log three times, days apart and at unrelated hours. Each time pages."""
    t, step = clock(rng, 17)
    mean = rng.uniform(5, 40) * (1 + open_hours(t, 8, 20, 1)) * noise(rng, t, 0.08, 0.18)
    hours, size = rng.permutation([2, 10, 18]), rng.uniform(7, 15)
    starts = [moment(rng, day, hour, hour + 4) for day, hour in zip((9, 12, 15), hours, strict=True)]
    for start in starts:
        mean[within(t, start, start + rng.uniform(30, 70) * MINUTE)] *= size * rng.uniform(0.85, 1.2)
    return Case(t, rng.poisson(mean).astype(float), 3 * DAY, [(start, start + 4 * step) for start in starts])


def probe_flag(rng: Random) -> Case:
    """A probe gives 1, with a lone 0 several times a day. Zeros for most of an hour page."""
    t, step = clock(rng, 8, (30, 60))
    blip = rng.random(len(t)) < rng.uniform(5, 12) * step / DAY
    down = moment(rng, rng.integers(5, 7))
    failed = (blip & ~np.roll(blip, 1)) | within(t, down, down + rng.uniform(35, 60) * MINUTE)
    return Case(t, 1.0 - failed, 2 * DAY, [(down, down + 12 * MINUTE)], early=3)


def largest_upload(rng: Random) -> Case:
    """The largest upload in each point ranges over decades, up to the service's cap. Nothing pages."""
    t, _ = clock(rng, 16)
    value = 1e6 * (1 + 0.7 * open_hours(t, 8, 19, 1)) * (1 + rng.pareto(rng.uniform(1.1, 1.6), len(t)))
    return Case(t, np.minimum(value, rng.choice([5e7, 1e8])).round(), 4 * DAY, early=3)


def analyst_queries(rng: Random) -> Case:
    """Analysts load a warehouse for up to half an hour whenever they like. A query stuck all night pages."""
    t, _ = clock(rng, 24, (120, 300))
    busy = np.zeros(len(t), bool)
    for day in range(24):
        for hour in rng.uniform(8, 18, rng.integers(4, 10) * (day % 7 < 5)):
            busy |= within(t - day * DAY, hour * HOUR, hour * HOUR + rng.uniform(5, 30) * MINUTE)
    stuck = moment(rng, rng.integers(21, 23), 21, 23.5, 600)
    busy |= within(t, stuck, stuck + 8 * HOUR)
    value = (rng.uniform(3, 8) + busy * rng.uniform(45, 65)) * noise(rng, t, 0.06, 0.1)
    return Case(t, value, 9 * DAY, [(stuck, stuck + 3 * HOUR)], early=4)


def roaming_sessions(rng: Random) -> Case:
    """Open sessions on one shard wander for days with no shape. Half of them dropping at once pages."""
    t, step = clock(rng, 17)
    value = 10 ** rng.uniform(3, 4.5) * np.exp(rng.uniform(0.12, 0.2) * drift(rng, t, 2 * DAY))
    drop = moment(rng, rng.integers(12, 16))
    value *= 1 - rng.uniform(0.4, 0.55) * np.interp(t - drop, [-1, 0, HOUR, 3 * HOUR], [0, 1, 1, 0])
    return Case(t, (value * noise(rng, t, 0.002, 0.006)).round(), 4 * DAY, [(drop, drop + 4 * step)])


def taking_off(rng: Random) -> Case:
    """A new product's traffic doubles every week or two. Two hours back at a much older level page."""
    t, step = clock(rng, 32, (300, 900))
    mean = rng.uniform(60, 300) * 2 ** (t / (rng.uniform(8, 14) * DAY)) * (0.4 + open_hours(t, 8, 22, 1.2))
    loss = moment(rng, rng.integers(26, 31), 11, 18, 900)
    mean[within(t, loss, loss + 2 * HOUR)] *= rng.uniform(0.35, 0.5)
    value = rng.poisson(mean * np.exp(0.03 * drift(rng, t, 4 * HOUR))).astype(float)
    return Case(t, value, 8 * DAY, [(loss, loss + 4 * step)])


def memory_by_release(rng: Random) -> Case:
    """Each daily deploy moves a service's memory by some percent. The one that nearly doubles it pages."""
    t, step = clock(rng, 25, (120, 300))
    deploys = np.array([moment(rng, day, 9, 17, 600) for day in range(25) if day % 7 < 5])
    levels = 1 + rng.uniform(0.04, 0.08) * rng.uniform(-1, 1, len(deploys) + 1)
    bad = rng.integers(15, 18)
    levels[bad + 1] = rng.uniform(1.7, 2)
    value = 10 ** rng.uniform(8.5, 10) * levels[np.searchsorted(deploys, t, "right")]
    incident = (deploys[bad], deploys[bad] + 4 * step)
    return Case(t, value * noise(rng, t, 0.003, 0.008), 10 * DAY, [incident], early=4)


def checkout_conversion(rng: Random) -> Case:
    """The hourly share of visits that buy is rough at night. Five daytime hours at a third of it page."""
    t, step = clock(rng, 42, (HOUR,))
    visits = rng.poisson(rng.uniform(4000, 12000) * (0.06 + open_hours(t, 8, 22, 0.8)))
    chance = rng.uniform(0.025, 0.05) * np.exp(0.04 * drift(rng, t, DAY)) * np.where(weekday(t), 1, 1.1)
    broken = moment(rng, rng.integers(32, 40), 10, 16, HOUR)
    chance[within(t, broken, broken + 5 * HOUR)] *= rng.uniform(0.2, 0.35)
    return Case(t, rng.binomial(visits, chance) / visits, 15 * DAY, [(broken, broken + 3 * step)], early=3)


def crash_loop(rng: Random) -> Case:
    """A fleet's restart counter goes up by one a few times a day. A restart every few minutes pages."""
    t, step = clock(rng, 15)
    rate = np.full(len(t), rng.uniform(3, 6) / DAY)
    loop = moment(rng, rng.integers(11, 14))
    rate[within(t, loop, loop + 3 * HOUR)] = 1 / (rng.uniform(1.5, 3) * MINUTE)
    value = rng.integers(0, 200) + rng.poisson(rate * step).cumsum(dtype=float)
    return Case(t, value, 4 * DAY, [(loop, loop + HOUR)], early=3)


def peak_hour_lag(rng: Random) -> Case:
    """A consumer falls behind in each evening's peak and catches up by night. Lag piling up at dawn pages."""
    t, step = clock(rng, 22, (120, 300))
    peak = open_hours(t, 18, 21, 0.3) * rng.uniform(0.93, 1.07, 22)[t // DAY]
    stop = moment(rng, rng.integers(18, 21), 4, 8, 600)
    net = np.cumsum(
        ((0.5 + 0.8 * peak) * noise(rng, t, 0.03, 0.08) - ~within(t, stop, stop + 4 * HOUR)) * step
    )
    lag = net - np.minimum.accumulate(np.minimum(net, 0)) + rng.gamma(3, 5, len(t))
    return Case(t, (lag * 10 ** rng.uniform(1, 3)).round(), 6 * DAY, [(stop, stop + 2 * HOUR)], early=3)


def hours_old_service(rng: Random) -> Case:
    """A service has been measured for a few hours only. Its latency more than doubling pages."""
    t, step = clock(rng, 0.3, (10, 15, 30))
    value = rng.uniform(20, 300) * noise(rng, t, 0.05, 0.1) * np.exp(0.04 * drift(rng, t, 15 * MINUTE))
    slow = moment(rng, 0, 3.5, 6)
    value[within(t, slow, slow + 25 * MINUTE)] *= rng.uniform(2.2, 3)
    return Case(t, value, 1.5 * HOUR, [(slow, slow + 5 * MINUTE + step)], early=1)


def filling_cache(rng: Random) -> Case:
    """A new cache fills quickly, then slowly, and settles at its limit within a day. Nothing pages."""
    t, _ = clock(rng, 1.5, (15, 30, 60))
    filled = 1.1 * (1 - np.exp(-(t + MINUTE) / (rng.uniform(2, 6) * HOUR)))
    value = 10 ** rng.uniform(8, 10) * np.minimum(filled, 1) * noise(rng, t, 0.001, 0.004)
    return Case(t, value.round(), 2 * HOUR, early=1)


def certificate_days(rng: Random) -> Case:
    """A short-lived certificate's days left run down and are renewed in good time. A missed renewal pages."""
    t, _ = clock(rng, 60, (900, 1800, HOUR))
    every = rng.uniform(2.5, 4.5) * DAY
    renewals = np.arange(-rng.uniform(0, every), 60 * DAY, every)
    missed = np.searchsorted(renewals, 48 * DAY)
    done = np.delete(renewals, missed)
    value = (2.2 * every - t + done[np.searchsorted(done, t, "right") - 1]) / DAY
    return Case(t, value.round(3), 20 * DAY, [(renewals[missed], renewals[missed] + 0.7 * every)], early=4)


def clock_offset(rng: Random) -> Case:
    """A host's clock offset hovers round zero, on either side. Drifting off after losing its source pages."""
    t, _ = clock(rng, 10, (64, 128, 256))
    value = 0.6 * drift(rng, t, HOUR) + 0.5 * rng.standard_t(6, len(t))
    lost, speed = moment(rng, rng.integers(7, 9)), rng.uniform(6, 15) * rng.choice([-1, 1])
    value += within(t, lost, lost + 6 * HOUR) * speed * (t - lost) / HOUR
    return Case(t, value * 10 ** rng.uniform(-4, -3), 2 * DAY, [(lost, lost + 2 * HOUR)])


def finer_scrape(rng: Random) -> Case:
    """A gauge read every five or ten minutes is then read each minute, in silence. A later halving pages."""
    t, _ = clock(rng, 19, (MINUTE,))
    value = 10 ** rng.uniform(1, 4) * (1 + 2 * open_hours(t, 8, 20, 1.2)) * noise(rng, t, 0.03, 0.06)
    value *= np.exp(0.03 * drift(rng, t, 3 * HOUR))
    loss = moment(rng, rng.integers(16, 18), 11, 17)
    value[within(t, loss, loss + 45 * MINUTE)] *= rng.uniform(0.4, 0.5)
    kept = (t % rng.choice([300, 600]) == 0) | (t > moment(rng, rng.integers(11, 15)))
    return Case(t[kept], value[kept], 5 * DAY, [(loss, loss + 12 * MINUTE)])


def collector_away(rng: Random) -> Case:
    """A collector is away for days, twice, and finds the traffic as it should be. Nothing pages."""
    t, _ = clock(rng, 42, (300, 600))
    value = 1 + rng.uniform(2, 5) * open_hours(t, 8, 19, 1) * np.where(weekday(t), 1, rng.uniform(0.4, 0.7))
    value *= 10 ** rng.uniform(1, 4) * np.exp(0.03 * drift(rng, t, 5 * HOUR)) * noise(rng, t, 0.03, 0.07)
    kept = np.ones(len(t), bool)
    for start in (rng.uniform(22, 26) * DAY, rng.uniform(32, 35) * DAY):
        kept &= ~within(t, start, start + rng.uniform(1.3, 4.5) * DAY)
    return Case(t[kept], value[kept], 15 * DAY, early=3)


def hunting_valve(rng: Random) -> Case:
    """A controller holds a flow at its set point. Swinging widely about the same mean pages."""
    t, _ = clock(rng, 6, (30, 60))
    size, lap = rng.uniform(0.005, 0.015), rng.uniform(5, 14) * MINUTE
    hunt = moment(rng, 4)
    swing = within(t, hunt, hunt + 3 * HOUR) * rng.uniform(9, 15) * np.sin(2 * np.pi * (t - hunt) / lap)
    value = rng.uniform(50, 400) * (1 + size * (rng.normal(size=len(t)) + 0.4 * drift(rng, t, HOUR) + swing))
    return Case(t, value, DAY, [(hunt, hunt + 30 * MINUTE)])


def frozen_exporter(rng: Random) -> Case:
    """An exporter hangs and repeats its last daytime reading through the night, which pages."""
    t, _ = clock(rng, 17)
    value = 10 ** rng.uniform(1, 3) * (1 + 2.5 * open_hours(t, 8, 20, 1)) * noise(rng, t, 0.04, 0.09)
    hang = moment(rng, rng.integers(12, 15), 14, 18)
    during = within(t, hang, hang + 13 * HOUR)
    value[during] = value[during][0]
    return Case(t, value, 4 * DAY, [(hang, hang // DAY * DAY + 22 * HOUR)])


def daily_actives(rng: Random) -> Case:
    """A year of daily active users has slack weekends, slow growth and a summer lull. Nothing pages."""
    t, _ = clock(rng, 365, (DAY,))
    lull = 1 - rng.uniform(0.08, 0.18) * np.exp(-(((t / DAY - 210) / 35) ** 2))
    week = np.array([1, 1.03, 1.02, 1, 0.92, *rng.uniform(0.45, 0.55, 2)])[t // DAY % 7]
    value = 10 ** rng.uniform(3.5, 6) * week * lull * (1 + rng.uniform(0.1, 0.6) * t / t[-1])
    value *= np.exp(0.015 * drift(rng, t, 5 * DAY)) * noise(rng, t, 0.01, 0.025)
    return Case(t, value.round(), 28 * DAY)


def weekday_settlement(rng: Random) -> Case:
    """A sum is settled on working days only, and Monday's holds the weekend. A plain-sized Monday pages."""
    t, _ = clock(rng, 20 * 7, (DAY,))
    short = rng.integers(13, 19) * WEEK
    value = np.where((t % WEEK == 0) & (t != short), rng.uniform(2.5, 3), 1) * 10 ** rng.uniform(4, 7)
    value *= np.exp(0.03 * drift(rng, t, WEEK)) * noise(rng, t, 0.03, 0.06)
    return Case(t[weekday(t)], value[weekday(t)].round(2), 6 * WEEK, [(short, short)], early=4)


def no_dinner_rush(rng: Random) -> Case:
    """Food orders peak at lunch and at dinner. An evening that stays at the afternoon's level pages."""
    t, _ = clock(rng, 30, (300, 600))
    day, at = rng.integers(24, 29), rng.uniform(17.5, 19)
    dinner = rng.uniform(3, 4.5) * open_hours(t, at, at + 3, 0.3) * np.where(t // DAY % 7 >= 4, 1.2, 1)
    mean = 0.1 + open_hours(t, 10, 23, 0.5) + 2 * open_hours(t, 11.7, 13.7, 0.25) + dinner * (t // DAY != day)
    value = rng.poisson(rng.uniform(40, 300) * mean * np.exp(0.05 * drift(rng, t, 4 * HOUR))).astype(float)
    due = day * DAY + at * HOUR
    return Case(t, value, 15 * DAY, [(due - HOUR, due + HOUR)], early=3)


def creeping_latency(rng: Random) -> Case:
    """A median latency creeps to triple over half a day, until a restart. It pages before it is far up."""
    t, _ = clock(rng, 16)
    value = rng.uniform(15, 120) * (1 + 0.15 * open_hours(t, 9, 20, 1)) * noise(rng, t, 0.03, 0.07)
    onset, length = moment(rng, rng.integers(11, 14)), rng.uniform(9, 15) * HOUR
    value *= np.exp(0.03 * drift(rng, t, 2 * HOUR))
    value *= 1 + 2 * within(t, onset, onset + length) * (t - onset) / length
    return Case(t, value, 4 * DAY, [(onset, onset + length / 2)])


def pipeline_minutes(rng: Random) -> Case:
    """Each CI run reports its length, which is short with a warm cache and long without.

    A day of runs far longer than either pages.
    """
    ticks, _ = clock(rng, 33, (MINUTE,))
    chance = rng.uniform(0.06, 0.15) * (0.02 + weekday(ticks) * open_hours(ticks, 9, 18, 0.5))
    t = ticks[rng.random(len(ticks)) < chance]
    value = rng.uniform(4, 10) * np.where(rng.random(len(t)) < 0.2, 2, 1) * noise(rng, t, 0.05, 0.1)
    first = np.searchsorted(t, moment(rng, rng.integers(28, 31), 10, 12))
    during = within(t, t[first], t[first] + 8 * HOUR)
    value[during] += np.median(value) * rng.uniform(3, 4.5)
    return Case(t, value, 8 * DAY, [(t[first], t[first + 5])], early=3)


def dead_letters(rng: Random) -> Case:
    """A dead-letter queue gains a message now and then and is purged by hand. Hundreds in an hour page."""
    t, step = clock(rng, 24, (120, 300))
    rate = np.full(len(t), rng.uniform(4, 10) / DAY)
    poison = moment(rng, rng.integers(19, 22), step=600)
    rate[within(t, poison, poison + HOUR)] = rng.uniform(200, 600) / HOUR
    purges = np.cumsum(rng.uniform(1, 2.5, 30)) * DAY
    purges = np.sort([*purges[~within(purges, poison, poison + 4 * HOUR)], poison + 4 * HOUR])
    value = pd.Series(rng.poisson(rate * step)).groupby(np.searchsorted(purges, t)).cumsum().to_numpy(float)
    return Case(t, value, 9 * DAY, [(poison, poison + 30 * MINUTE)], early=4)


KINDS = [
    hourly_bookings,
    after_the_long_outage,
    three_day_sale,
    orbit_battery,
    tide_gauge,
    reported_on_change,
    relapsing_errors,
    probe_flag,
    largest_upload,
    analyst_queries,
    roaming_sessions,
    taking_off,
    memory_by_release,
    checkout_conversion,
    crash_loop,
    peak_hour_lag,
    hours_old_service,
    filling_cache,
    certificate_days,
    clock_offset,
    finer_scrape,
    collector_away,
    hunting_valve,
    frozen_exporter,
    daily_actives,
    weekday_settlement,
    no_dinner_rush,
    creeping_latency,
    pipeline_minutes,
    dead_letters,
]
