"""Kinds with shapes of their own, which no season describes well."""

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


def monday_calls(rng: Random) -> Case:
    """A call centre's hourly calls double on Monday mornings. Such a morning later in the week pages."""
    t, step = clock(rng, 63, (HOUR,))
    odd = 56 + rng.integers(2, 5)
    rush = np.isin(t // DAY, [*range(0, 63, 7), odd]) * within(t % DAY, 8 * HOUR, 12 * HOUR)
    staffed = open_hours(t, 7.5, rng.uniform(17, 20), 0.4) * np.where(weekday(t), 1, rng.uniform(0.2, 0.4))
    mean = rng.uniform(200, 900) * (0.03 + staffed * (1 + rng.uniform(1, 1.6) * rush))
    value = rng.poisson(mean * noise(rng, t, 0.03, 0.06) * np.exp(0.03 * drift(rng, t, DAY))).astype(float)
    begins = odd * DAY + 8 * HOUR
    return Case(t, value, 29 * DAY, [(begins, begins + 3 * step)], early=5)


def carrying_the_twin(rng: Random) -> Case:
    """A site takes its twin's load for most of a week, which pages. Handing it back may page, but no more."""
    t, step = clock(rng, 38, (300, 600, 900))
    value = 1 + rng.uniform(1, 2.5) * open_hours(t, 8, 20, 1.2) * np.where(weekday(t), 1, 0.75)
    over = moment(rng, rng.integers(20, 24), step=1800)
    value[within(t, over, over + rng.uniform(3.5, 6) * DAY)] *= rng.uniform(1.8, 2.2)
    value *= 10 ** rng.uniform(2, 4) * np.exp(0.03 * drift(rng, t, 4 * HOUR)) * noise(rng, t, 0.02, 0.05)
    return Case(t, value, 15 * DAY, [(over, over + 4 * step)], early=3, spare=1)


def three_shifts(rng: Random) -> Case:
    """A bottling line stops for each change of shift, three times a day. An hour's stop mid-shift pages."""
    t, step = clock(rng, 16)
    first, pause = rng.integers(5, 8) * HOUR, rng.uniform(15, 25) * MINUTE
    shift, since = np.divmod(t - first + 8 * HOUR, 8 * HOUR)
    running = since > pause * rng.uniform(0.8, 1.2, 50)[shift]
    jam = first + rng.integers(36, 45) * 8 * HOUR + moment(rng, 0, 2, 5)
    running &= ~within(t, jam, jam + rng.uniform(60, 100) * MINUTE)
    value = running * rng.uniform(200, 900) * rng.uniform(0.96, 1.04, 50)[shift] * noise(rng, t, 0.02, 0.04)
    return Case(t, value.round(), 4 * DAY, [(jam, jam + 35 * MINUTE + step)], early=4)


def sleep_and_repeat(rng: Random) -> Case:
    """A sync works and then sleeps for a fixed time, so its runs slide round the clock. Its death pages."""
    t, _ = clock(rng, 12, (60, 120))
    sleep, work = rng.uniform(70, 160) * MINUTE, rng.uniform(15, 35) * MINUTE
    lengths = work * rng.uniform(0.8, 1.2, 230)
    starts = np.cumsum(lengths + sleep) - lengths - sleep
    dead = starts[np.searchsorted(starts, rng.uniform(9, 10.5) * DAY)]
    run = np.searchsorted(starts, t, "right") - 1
    busy = (t - starts[run] < lengths[run]) & ~within(starts[run], dead, dead + 6.5 * (sleep + work))
    value = rng.uniform(2, 6) * noise(rng, t, 0.1, 0.2) + busy * rng.uniform(40, 80) * noise(
        rng, t, 0.03, 0.07
    )
    return Case(t, value, 2 * DAY, [(dead, dead + 3 * (sleep + work))], early=3)


def radio_silo(rng: Random) -> Case:
    """A silo's temperature arrives by radio, minutes or hours apart. The grain heating itself pages."""
    t, _ = clock(rng, 45, (300,))
    value = rng.uniform(10, 18) + 0.7 * drift(rng, t, 4 * DAY) + 0.4 * np.sin(2 * np.pi * (t / DAY - 0.4))
    hot = moment(rng, rng.integers(36, 41))
    value += rng.uniform(12, 20) * np.interp(t - hot, [0, DAY, 1.5 * DAY], [0, 1, 0])
    rows = np.cumsum(np.clip(rng.lognormal(1.6, 0.9, 2500), 1, 40).astype(int))
    rows = rows[rows < len(t)]
    value = (value[rows] + rng.normal(0, 0.1, len(rows))).round(1)
    return Case(t[rows] + rng.integers(0, 200, len(rows)), value, 10 * DAY, [(hot, hot + 14 * HOUR)])


def flapping_link(rng: Random) -> Case:
    """A link's throughput collapses and recovers every few minutes for some hours. That is one page."""
    t, _ = clock(rng, 12, (MINUTE,))
    value = 10 ** rng.uniform(7, 9) * (1 + open_hours(t, 8, 20, 1.3)) * noise(rng, t, 0.04, 0.08)
    start = moment(rng, rng.integers(8, 11))
    flips = start + np.concatenate([[0], np.cumsum(rng.uniform(4, 14, 2 * rng.integers(7, 13) - 1))]) * MINUTE
    value[np.searchsorted(flips, t, "right") % 2 == 1] *= rng.uniform(0.05, 0.3)
    return Case(t, value * np.exp(0.04 * drift(rng, t, 2 * HOUR)), 3 * DAY, [(start, start + 25 * MINUTE)])


def quorum_members(rng: Random) -> Case:
    """A cluster of five or seven is one short during each rolling restart. Three short for an hour pages."""
    t, step = clock(rng, 17, (MINUTE, 2 * MINUTE))
    size, out = rng.choice([5, 7]), np.zeros(len(t))
    for start in np.cumsum(rng.uniform(0.4, 1.4, 45)) * DAY:
        since = t - start
        out[within(since, 0, size * 8 * MINUTE) & (since % (8 * MINUTE) < rng.uniform(3, 5) * MINUTE)] = 1
    split = moment(rng, rng.integers(13, 16), step=600)
    out[within(t, split, split + HOUR)] = 3
    return Case(t, size - out, 7 * DAY, [(split, split + 5 * step)], early=4)


def whale_revenue(rng: Random) -> Case:
    """Revenue by the quarter or half hour has a very large order most days. Hours with next to none page."""
    t, step = clock(rng, 40, (900, 1800))
    usual = 10 ** rng.uniform(2.5, 4) * (0.3 + open_hours(t, 8, 22, 1))
    whale = rng.random(len(t)) < rng.uniform(1.5, 3) * step / DAY * usual / usual.mean()
    whale &= ~np.roll(whale, 1)
    value = usual * noise(rng, t, 0.12, 0.2) + whale * usual.max() * rng.uniform(1, 5, len(t))
    down = moment(rng, rng.integers(32, 38), 10, 17, 1800)
    during = within(t, down, down + 4 * HOUR)
    value[during] = usual[during] * rng.uniform(0, 0.08, during.sum())
    return Case(t, value.round(2), 12 * DAY, [(down, down + 4 * step)], early=4)


def push_campaigns(rng: Random) -> Case:
    """App opens jump and fade after pushes that go out most days at any hour. Only an outage pages."""
    t, step = clock(rng, 30, (120, 300))
    value, size = 0.3 + open_hours(t, 7, 21, 1), rng.uniform(1.5, 3)
    for day in np.flatnonzero(rng.random(30) < 0.85):
        since = t - moment(rng, day, 9, 21)
        value += (since >= 0) * size * rng.uniform(0.7, 1.2) * np.exp(-np.abs(since) / (20 * MINUTE))
    down = moment(rng, rng.integers(25, 29), 9, 20, 600)
    during = within(t, down, down + HOUR)
    value[during] = rng.uniform(0.15, 0.3)
    value *= 10 ** rng.uniform(2.5, 4) * noise(rng, t, 0.03, 0.06)
    return Case(t, value.round(), 12 * DAY, [(down, down + 4 * step)], early=5)


def spot_price(rng: Random) -> Case:
    """A spot price holds for hours and then moves by a percent or two. Its doubling pages."""
    t, step = clock(rng, 50, (300, 900))
    moves = (rng.random(len(t)) < step / (rng.uniform(2, 6) * HOUR)) * rng.uniform(-0.025, 0.025, len(t))
    squeeze = moment(rng, rng.integers(40, 48), step=900)
    value = rng.uniform(0.05, 3) * np.exp(moves.cumsum())
    value[within(t, squeeze, squeeze + rng.uniform(4, 10) * HOUR)] *= rng.uniform(1.7, 2.3)
    return Case(t, value.round(4), 7 * DAY, [(squeeze, squeeze + 4 * step)], early=3)


def table_growth(rng: Random) -> Case:
    """A table only ever grows, faster by day. Growing many times as fast for a day and a half pages."""
    t, step = clock(rng, 36, (300, 900, 1800))
    rate = (0.4 + open_hours(t, 8, 20, 1)) * np.exp(0.1 * drift(rng, t, 8 * HOUR)) * noise(rng, t, 0.1, 0.3)
    bug = moment(rng, rng.integers(27, 32), step=1800)
    rate[within(t, bug, bug + 36 * HOUR)] += rng.uniform(5, 9)
    value = 10 ** rng.uniform(8, 10) * (rng.uniform(30, 200) + np.cumsum(rate) * step / DAY)
    return Case(t, value // 8192 * 8192, 8 * DAY, [(bug, bug + 8 * HOUR)], spare=1)


def staged_rollout(rng: Random) -> Case:
    """A bad build reaches a tenth, a third, then all of a fleet. Its errors page by the second step."""
    t, step = clock(rng, 14)
    calls = rng.poisson(rng.uniform(2e4, 8e4) * (1 + open_hours(t, 8, 21, 1)))
    start, stage = moment(rng, rng.integers(10, 13), 9, 15), rng.uniform(30, 60) * MINUTE
    share = np.array([0, 0.1, 0.33, 1, 0])[np.searchsorted(start + stage * np.arange(4), t, "right")]
    chance = rng.uniform(0.002, 0.006) * np.exp(0.1 * drift(rng, t, HOUR)) * (1 + rng.uniform(6, 10) * share)
    return Case(t, rng.binomial(calls, chance) / calls, 3 * DAY, [(start, start + stage + 4 * step)], spare=1)


def edge_hit_percent(rng: Random) -> Case:
    """A CDN serves about 99% from its edge, a little less at night. Two hours near 95% page."""
    t, step = clock(rng, 16)
    miss = rng.uniform(0.5, 0.9) * (1.5 - 0.5 * open_hours(t, 7, 21, 1.2)) * noise(rng, t, 0.06, 0.12)
    miss *= np.exp(0.08 * drift(rng, t, 3 * HOUR))
    bad = moment(rng, rng.integers(12, 15))
    miss[within(t, bad, bad + 2 * HOUR)] += rng.uniform(2.5, 4.5)
    return Case(t, (100 - miss).round(2), 4 * DAY, [(bad, bad + 5 * step)])


def process_uptime(rng: Random) -> Case:
    """A worker's uptime climbs until it is recycled, every few hours. Never getting past minutes pages."""
    t, _ = clock(rng, 14)
    life = rng.uniform(2, 4) * HOUR
    births = np.concatenate([[-60], np.cumsum(life * rng.uniform(0.7, 1.3, 200))])
    loop = births[np.searchsorted(births, rng.uniform(10, 12) * DAY)]
    crashes = loop + np.cumsum(rng.uniform(60, 420, 400))
    births = np.sort([*births, *crashes[crashes < loop + 4 * life]])
    value = (t - births[np.searchsorted(births, t, "right") - 1]).round()
    return Case(t, value, 3 * DAY, [(loop, loop + 1.5 * life)], early=3)


def open_tickets(rng: Random) -> Case:
    """A daily count of open tickets swells over weekends and is worked off. Climbing all week pages."""
    t, _ = clock(rng, 22 * 7, (DAY,))
    week = np.array([1.22, 1.12, 1.05, 1, 1, 1.15, 1.3])[t // DAY % 7]
    swamp = rng.integers(15, 19) * WEEK + rng.integers(1, 3) * DAY
    pile = rng.uniform(1.5, 2.5) * np.interp((t - swamp) / DAY, [-1, 4, 11], [0, 1, 0])
    value = rng.uniform(200, 2000) * (week + pile) * np.exp(0.04 * drift(rng, t, 6 * DAY))
    return Case(t, (value * noise(rng, t, 0.01, 0.02)).round(), 5 * WEEK, [(swamp, swamp + 3 * DAY)], spare=1)


def meeting_room_air(rng: Random) -> Case:
    """A room's carbon dioxide rises with each meeting and airs out after. Nothing pages."""
    t, step = clock(rng, 35, (300, 600))
    slot = t // HOUR
    booked = (rng.random(35 * 24) < rng.uniform(0.4, 0.6)) * rng.uniform(0.4, 1, 35 * 24)
    people = booked[slot] * weekday(t) * within(t % DAY, 9 * HOUR, 17 * HOUR)
    stale = (
        pd.Series(people).ewm(halflife=rng.uniform(15, 30) * MINUTE / step, adjust=False).mean().to_numpy()
    )
    value = 425 + rng.uniform(500, 900) * stale + 8 * drift(rng, t, 6 * HOUR) + rng.normal(0, 6, len(t))
    return Case(t, value.round(), 15 * DAY, early=5)


def second_afternoon(rng: Random) -> Case:
    """A series has seen one day and one night. Losing three quarters on its second afternoon pages."""
    t, step = clock(rng, 2.5, (30, 60, 300))
    value = 1 + rng.uniform(1.5, 4) * open_hours(t, rng.uniform(7, 9), rng.uniform(18, 20), 1)
    loss = moment(rng, 1, 12, 16)
    value[within(t, loss, loss + 40 * MINUTE)] *= rng.uniform(0.2, 0.3)
    value *= 10 ** rng.uniform(1, 4) * noise(rng, t, 0.03, 0.07) * np.exp(0.03 * drift(rng, t, HOUR))
    return Case(t, value, 26 * HOUR, [(loss, loss + 2 * MINUTE + 3 * step)])


def new_retry_count(rng: Random) -> Case:
    """A count of retries, half a day old, is mostly none and sometimes a few. Nothing pages."""
    t, _ = clock(rng, 0.5, (15, 30, 60))
    failures = rng.poisson(rng.uniform(0.1, 0.35), len(t))
    return Case(t, (failures + rng.binomial(2 * failures, 0.3)).astype(float), 2 * HOUR, early=1)


def mains_frequency(rng: Random) -> Case:
    """Mains frequency strays by hundredths of a hertz. A lost generator takes off a few tenths, and pages."""
    t, _ = clock(rng, 1, (5, 10))
    value = rng.choice([50, 60]) + 0.018 * drift(rng, t, 4 * MINUTE) + rng.normal(0, 0.003, len(t))
    trip = moment(rng, 0, 12, 22, 10)
    value -= rng.uniform(0.25, 0.5) * np.interp(t - trip, [0, 10, 90, 900], [0, 1, 0.7, 0])
    return Case(t, value.round(3), 3 * HOUR, [(trip, trip + 2 * MINUTE)])


def net_meter(rng: Random) -> Case:
    """A site draws power at night and exports it round noon. Drawing right through a midday pages."""
    t, step = clock(rng, 28, (300, 900))
    sun = np.clip(np.cos((t % DAY / HOUR - 12.5) / 12 * np.pi), 0, 1) ** 1.5
    sun *= rng.uniform(3.5, 5) * (1 + 0.06 * drift(rng, t, 8 * HOUR))
    trip = moment(rng, rng.integers(22, 27), 10, 12.5, 900)
    sun[within(t, trip, trip + 4 * HOUR)] = 0
    load = (1 + 0.6 * open_hours(t, 17, 22, 0.6)) * noise(rng, t, 0.06, 0.12)
    return Case(t, (10 ** rng.uniform(1, 3) * (load - sun)).round(1), 6 * DAY, [(trip, trip + 4 * step)])


def weekly_payroll(rng: Random) -> Case:
    """Two years of a weekly payroll total creep upwards. The week that is paid half as much again pages."""
    t, _ = clock(rng, 104 * 7, (WEEK,))
    t = t + 4 * DAY + rng.integers(14, 18) * HOUR
    value = (
        10 ** rng.uniform(4.5, 6.5) * (1 + rng.uniform(0.05, 0.4) * t / t[-1]) * noise(rng, t, 0.01, 0.025)
    )
    value *= np.exp(0.015 * drift(rng, t, 6 * WEEK))
    wrong = rng.integers(50, 100)
    value[wrong] *= rng.uniform(1.4, 1.7)
    return Case(t, value.round(2), 20 * WEEK, [(t[wrong], t[wrong])], early=1)


def training_run(rng: Random) -> Case:
    """A GPU is flat out but for some idle minutes at each checkpoint. Idling for an hour or two pages."""
    t, _ = clock(rng, 3, (15, 30))
    every, pause = rng.uniform(25, 70) * MINUTE, rng.uniform(2, 4) * MINUTE
    lap, since = np.divmod(t + rng.uniform(0.2, 0.8) * every, every)
    idle = since < pause * rng.uniform(0.7, 1.3, 200)[lap.astype(int)]
    later = t > rng.uniform(1.8, 2.6) * DAY
    hang = t[later & idle & ~np.roll(idle, 1)][0]
    idle |= within(t, hang, hang + rng.uniform(1, 2) * HOUR)
    value = np.where(idle, rng.uniform(0, 6, len(t)), np.minimum(rng.normal(97, 2, len(t)), 100))
    return Case(t, value.round(), 12 * HOUR, [(hang, hang + 25 * MINUTE)], early=3)


def onboarding_tenants(rng: Random) -> Case:
    """Connected devices step up by a few percent as each customer joins, most working days. Nothing pages."""
    t, _ = clock(rng, 50, (300, 900))
    joins = np.array([moment(rng, day, 9, 17) for day in range(50) if day % 7 < 5 and rng.random() < 0.8])
    levels = np.cumprod([1, *(1 + rng.uniform(0.01, 0.04, len(joins)))])
    value = (
        10 ** rng.uniform(3, 5) * levels[np.searchsorted(joins, t)] * (1 + 0.03 * open_hours(t, 7, 22, 1.5))
    )
    return Case(t, (value * noise(rng, t, 0.001, 0.004)).round(), 15 * DAY, early=4)


def scraped_through_a_balancer(rng: Random) -> Case:
    """Each scrape lands on one of three hosts, each with a level of its own. One host far up pages."""
    t, step = clock(rng, 8, (30, 60))
    host = rng.integers(3, size=len(t))
    value = np.array([1, rng.uniform(1.3, 1.5), rng.uniform(1.8, 2.1)])[host] * noise(rng, t, 0.01, 0.03)
    sick = moment(rng, rng.integers(5, 7))
    value[within(t, sick, sick + 3 * HOUR) & (host == rng.integers(3))] += rng.uniform(3, 5)
    value *= 10 ** rng.uniform(1.5, 3) * np.exp(0.03 * drift(rng, t, 5 * HOUR))
    return Case(t, value.round(), DAY, [(sick, sick + 40 * step)])


KINDS = [
    monday_calls,
    carrying_the_twin,
    three_shifts,
    sleep_and_repeat,
    radio_silo,
    flapping_link,
    quorum_members,
    whale_revenue,
    push_campaigns,
    spot_price,
    table_growth,
    staged_rollout,
    edge_hit_percent,
    process_uptime,
    open_tickets,
    meeting_room_air,
    second_afternoon,
    new_retry_count,
    mains_frequency,
    net_meter,
    weekly_payroll,
    training_run,
    onboarding_tenants,
    scraped_through_a_balancer,
]
