"""Demand that follows the day and the week."""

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


def office_hours(rng: Random) -> Case:
    """An internal tool is idle outside the working week.

    Half an hour's outage pages, as does a lost Wednesday.
    """
    t, step = clock(rng, 33)
    staff = weekday(t) * open_hours(t, rng.uniform(7, 9), rng.uniform(17, 19), 0.3)
    outage, wednesday = moment(rng, 22, 11, 15, HOUR), 4 * WEEK + 2 * DAY
    served = np.select([within(t, outage, outage + HOUR / 2), t // DAY == wednesday // DAY], [0.08, 0], 1)
    idle, unit = rng.uniform(0.01, 0.05), 10 ** rng.uniform(1, 4)
    incidents = [(outage, outage + 4 * step), (wednesday + 6 * HOUR, wednesday + 11 * HOUR)]
    return Case(t, unit * (idle + staff * served) * noise(rng, t, 0.05, 0.15), 8 * DAY, incidents)


def first_weekend(rng: Random) -> Case:
    """A series five days old meets its first, calmer weekend in silence.

    Losing nine tenths on the Sunday pages.
    """
    t, step = clock(rng, 9)
    peak = np.where(weekday(t), 800, rng.uniform(240, 480))
    outage = moment(rng, 6, 12, 16, HOUR)
    served = np.where(within(t, outage, outage + HOUR), 0.1, 1)
    value = (200 + peak * open_hours(t, 8, 19, 1)) * served * noise(rng, t, 0.02, 0.05)
    return Case(t, value, 3 * DAY, [(outage, outage + 3 * step)], early=1)


def dip_on_the_ramp(rng: Random) -> Case:
    """Two requests in five go missing just where the morning rises most steeply, which pages."""
    t, step = clock(rng, 24)
    steepest, peak = rng.uniform(7, 9), rng.uniform(2500, 7500)
    loss = 22 * DAY + HOUR * round(steepest)
    served = np.where(within(t, loss, loss + HOUR), 0.6, 1)
    value = (500 + peak * open_hours(t, steepest, 21, 0.8)) * served * noise(rng, t, 0.02, 0.05)
    return Case(t, value, 8 * DAY, [(loss, loss + 4 * step)])


def wandering(rng: Random) -> Case:
    """No two days of traffic are alike, as its level strays for hours on end. Only an hour at half pages."""
    t, step = clock(rng, 30)
    mood = np.exp(rng.uniform(0.04, 0.1) * drift(rng, t, 3 * HOUR))
    loss = moment(rng, 26, 10, 20, HOUR)
    served = np.where(within(t, loss, loss + HOUR), 0.5, 1)
    value = (1000 + 3000 * open_hours(t, 8, 22, 1.2)) * mood * served * noise(rng, t, 0.01, 0.04)
    return Case(t, value, 4 * DAY, [(loss, loss + 3 * step)])


def clock_change(rng: Random) -> Case:
    """Summer time begins or ends in a zone that nobody configured.

    Next Friday, an hour at half the traffic pages.
    """
    t, step = clock(rng, 36)
    wall = np.where(t < 4 * WEEK - DAY, t, t + HOUR * rng.choice([-1, 1]))
    demand = 300 + np.where(weekday(wall), 1800, 900) * open_hours(wall, 8, 18, rng.uniform(0.4, 1))
    loss = 4 * WEEK + 4 * DAY + 13 * HOUR
    value = demand * np.where(within(t, loss, loss + HOUR), 0.5, 1) * noise(rng, t, 0.02, 0.05)
    return Case(t, value, 15 * DAY, [(loss, loss + 3 * step)], spare=1)


def friday_half_day(rng: Random) -> Case:
    """Staff leave at lunchtime on Fridays. The same empty afternoon in midweek pages."""
    t, _ = clock(rng, 40, (300, 600, 900))
    lunch, day = rng.integers(12, 14), 35 + rng.integers(1, 4)
    closes = np.where((t // DAY % 7 == 4) | (t // DAY == day), lunch, rng.uniform(17, 18.5))
    busy = (
        open_hours(t, rng.uniform(7, 8.5), closes, 0.25) * weekday(t) * np.exp(0.04 * drift(rng, t, 4 * HOUR))
    )
    value = rng.poisson(10 ** rng.uniform(2.3, 3.5) * (0.04 + busy)).astype(float)
    gone = day * DAY + lunch * HOUR
    return Case(t, value, 15 * DAY, [(gone - 45 * MINUTE, gone + 75 * MINUTE)], early=3)


def closed_one_day(rng: Random) -> Case:
    """A shop's tills are silent at night and one fixed day a week. Two silent hours on an open day page."""
    t, step = clock(rng, 42, (600, 900, 1800))
    closed, opens = rng.choice([0, 2, 6]), rng.integers(8, 11)
    trading = within(t % DAY, opens * HOUR, rng.integers(18, 21) * HOUR) & (t // DAY % 7 != closed)
    mean = (
        rng.uniform(40, 150)
        * trading
        * (1 + 0.5 * open_hours(t, 12, 14, 0.5))
        * np.where(t // DAY % 7 == 5, 1.3, 1)
    )
    down = moment(rng, 35 + rng.choice([1, 3, 4]), 12, 15, 1800)
    mean[within(t, down, down + 2 * HOUR)] = 0
    value = rng.poisson(mean * np.exp(0.06 * drift(rng, t, 6 * HOUR))).astype(float)
    return Case(t, value, 15 * DAY, [(down, down + 3 * step)], early=3)


def weekend_players(rng: Random) -> Case:
    """A game is busy in the evening, and all day at weekends.

    A Saturday afternoon at a weekday's level pages.
    """
    t, step = clock(rng, 42, (300, 600, 900))
    weekend = rng.uniform(3, 6) * open_hours(t, 10, 22, 0.6) * ~weekday(t)
    out = moment(rng, 40, 12.5, 14, 1800)
    weekend[within(t, out, out + 3 * HOUR)] = 0
    value = (1 + 2.5 * open_hours(t, rng.uniform(17.5, 19), 22.5, 0.6) + weekend) * np.exp(
        0.04 * drift(rng, t, 4 * HOUR)
    )
    value *= 10 ** rng.uniform(2.5, 4.5) * noise(rng, t, 0.01, 0.03)
    return Case(t, value.round(), 15 * DAY, [(out, out + 3 * step)], early=3)


def new_region(rng: Random) -> Case:
    """A new region adds a night peak for good, which may page at first.

    A later daytime collapse does page.
    """
    t, step = clock(rng, 34, (300, 600))
    night = (
        rng.uniform(1.5, 3)
        * open_hours(t + 12 * HOUR, 12.5, 17, 0.6)
        * (t >= rng.integers(14, 18) * DAY - 8 * HOUR)
    )
    value = (1 + 4 * open_hours(t, 9, 19, 0.9) + night) * np.exp(0.03 * drift(rng, t, 3 * HOUR))
    fall = moment(rng, rng.integers(30, 33), 11, 16, 600)
    value[within(t, fall, fall + HOUR)] *= rng.uniform(0.2, 0.4)
    return Case(
        t,
        value * 10 ** rng.uniform(1, 4) * noise(rng, t, 0.03, 0.06),
        4 * DAY,
        [(fall, fall + 3 * step)],
        spare=3,
    )


def patchy_scrape(rng: Random) -> Case:
    """Traffic with lost points and holes of up to some hours. Only a fall to a quarter pages."""
    t, step = clock(rng, 20)
    value = 10 ** rng.uniform(1, 4) * (1 + 3 * open_hours(t, 8, 20, 1.2)) * noise(rng, t, 0.03, 0.07)
    fall = moment(rng, rng.integers(16, 19), 11, 17)
    value[within(t, fall, fall + HOUR)] *= 0.25
    kept = rng.random(len(t)) > rng.uniform(0.05, 0.25)
    for start in rng.uniform(0, 20 * DAY, 16):
        kept &= ~within(t, start, start + rng.uniform(0.3, 5) * HOUR)
    kept |= within(t, fall - 2 * step, fall + 5 * step)
    return Case(t[kept], value[kept], 4 * DAY, [(fall, fall + 4 * step)])


def market_feed(rng: Random) -> Case:
    """A feed exists only in trading hours, with a rush at the open and close.

    The midday rate collapsing pages.
    """
    t, step = clock(rng, 26, (30, 60))
    opens, length = rng.choice([8, 9.5, 14.5]) * HOUR, rng.choice([6.5, 8.5]) * HOUR
    since = t % DAY - opens
    rush = rng.uniform(2, 4) * np.exp(-np.abs(since) / (20 * MINUTE)) + 2 * np.exp(
        -np.abs(length - since) / (12 * MINUTE)
    )
    value = (
        10 ** rng.uniform(2.5, 4.5)
        * (1 + rush)
        * np.exp(0.08 * drift(rng, t, 3 * HOUR))
        * noise(rng, t, 0.06, 0.14)
    )
    stale = moment(rng, rng.integers(22, 26), 2, 4) + opens
    value[within(t, stale, stale + 40 * MINUTE)] *= rng.uniform(0.03, 0.15)
    trading = within(since, 0, length) & weekday(t)
    return Case(t[trading], value[trading].round(), 8 * DAY, [(stale, stale + 5 * step)], early=3)


def part_time(rng: Random) -> Case:
    """A machine is switched off, and so unreported, outside its weekday shift. Two tripled readings page."""
    t, step = clock(rng, 25, (5 * MINUTE, 15 * MINUTE))
    begins, length = moment(rng, 0, 7, 10, HOUR), moment(rng, 0, 8, 11, HOUR)
    worked = t % DAY - begins
    surge = 3 * WEEK + begins + HOUR
    value = (100 + 40 * np.sin(worked / (10 * HOUR) * np.pi)) * noise(rng, t, 0.02, 0.05)
    value *= np.where(within(t, surge, surge + 2 * step), 3, 1)
    on = weekday(t) & within(worked, 0, length)
    return Case(t[on], value[on], 8 * DAY, [(surge, surge + 2 * step)])


KINDS = [
    office_hours,
    first_weekend,
    dip_on_the_ramp,
    wandering,
    clock_change,
    friday_half_day,
    closed_one_day,
    weekend_players,
    new_region,
    patchy_scrape,
    market_feed,
    part_time,
]
