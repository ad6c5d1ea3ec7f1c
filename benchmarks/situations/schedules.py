"""Jobs that run to a timetable, from every few minutes to once a month."""

import numpy as np
import pandas as pd

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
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


def moved_job(rng: Random) -> Case:
    """A night's job is rescheduled, which may page at first.

    Twelve days on, a run at triple load does page.
    """
    t, step = clock(rng, 30)
    old, new = moment(rng, 0, 1, 3, HOUR), moment(rng, 0, 4, 7, HOUR)
    length, load = MINUTE * rng.integers(20, 60), rng.uniform(40, 70)
    value = np.full(len(t), 10.0)
    for day in range(30):
        start = day * DAY + (old if day < 15 else new)
        value[within(t, start, start + length)] += 3 * load if day == 27 else load
    heavy = 27 * DAY + new
    return Case(t, value * noise(rng, t, 0.03, 0.08), 4 * DAY, [(heavy, heavy + 3 * step)], spare=3)


def loose_batch(rng: Random) -> Case:
    """Zero between imports that keep their timetable only to 20 minutes. One of triple size pages."""
    t, step = clock(rng, 24, (5 * MINUTE,))
    timetable = np.arange(2 * HOUR, t[-1] - HOUR, HOUR * rng.choice([4, 6, 12, 24]))
    first_rows = timetable // step + rng.integers(-4, 5, len(timetable))
    sizes = rng.normal(400, 20, len(timetable))
    odd = np.searchsorted(timetable, 3 * WEEK)
    sizes[odd] *= 3
    value = np.zeros(len(t))
    value[first_rows[:, None] + np.arange(3)] = sizes.round()[:, None]
    heavy = t[first_rows[odd]]
    return Case(t, value, 5 * DAY, [(heavy, heavy + 3 * step)], early=3)


def new_hourly_job(rng: Random) -> Case:
    """A new job every few hours adds peaks for good, which may page at first.

    A far higher plateau does page.
    """
    t, step = clock(rng, 24)
    every, height = rng.choice([1, 2, 4]) * HOUR, rng.uniform(1.5, 3)
    job = (t % every < rng.choice([10, 15]) * MINUTE) & (t >= moment(rng, rng.integers(9, 13), step=HOUR))
    value = 1 + 0.6 * open_hours(t, 8, 19, 1) + job * height
    storm = moment(rng, rng.integers(20, 23))
    value[within(t, storm, storm + HOUR)] += height * rng.uniform(2.5, 3.5)
    return Case(
        t,
        value * 10 ** rng.uniform(1, 3) * noise(rng, t, 0.04, 0.08),
        4 * DAY,
        [(storm, storm + 3 * step)],
        spare=3,
    )


def skipped_backup(rng: Random) -> Case:
    """A backup fills the link for an hour or two each night. The night it does not run pages."""
    t, _ = clock(rng, 26)
    value = rng.uniform(3, 10) * (1 + open_hours(t, 8, 18, 1)) * noise(rng, t, 0.1, 0.2)
    at, length, skipped = moment(rng, 0, 0.5, 4), rng.uniform(70, 130) * MINUTE, rng.integers(20, 25)
    speed = rng.uniform(80, 120) * noise(rng, t, 0.02, 0.06)
    for day in range(26):
        start = day * DAY + at + rng.uniform(0, 4) * MINUTE
        value += (day != skipped) * within(t, start, start + length * rng.uniform(0.88, 1.12)) * speed
    due = skipped * DAY + at
    return Case(t, value * 1e6, 5 * DAY, [(due, due + length)], early=3)


def oldest_message(rng: Random) -> Case:
    """The oldest message's age climbs until a cron job clears it. Several missed runs in a row page."""
    t, _ = clock(rng, 10, (30, 60))
    every = rng.choice([10, 15, 30, 60]) * MINUTE
    due = np.arange(-every, 10 * DAY + every, every)
    missed = moment(rng, rng.integers(7, 9), step=HOUR)
    due = due[~within(due, missed, missed + rng.integers(4, 8) * every)]
    done = due + rng.uniform(5, 90, len(due))
    value = t - done[np.searchsorted(done, t) - 1]
    return Case(t, value.round(), DAY, [(missed, missed + 1.5 * every)])


def cache_warm_up(rng: Random) -> Case:
    """A cache is emptied each night and warms up again. Its hit ratio sinking for an afternoon hour pages."""
    t, step = clock(rng, 18)
    since = (t - moment(rng, 0, 1, 5)) % DAY
    miss = rng.uniform(0.03, 0.08) * noise(rng, t, 0.05, 0.15) * np.exp(0.1 * drift(rng, t, 2 * HOUR))
    miss += rng.uniform(0.5, 0.8) * np.exp(-since / (rng.uniform(10, 30) * MINUTE))
    sink = moment(rng, rng.integers(14, 17), 12, 19)
    miss[within(t, sink, sink + HOUR)] += rng.uniform(0.2, 0.35)
    return Case(t, np.clip(1 - miss, 0, 1).round(4), 4 * DAY, [(sink, sink + 4 * step)], early=3)


def log_rotation(rng: Random) -> Case:
    """A disk fills with logs and is cleared each night. Two missed rotations page within the first day."""
    t, step = clock(rng, 22)
    at, day = moment(rng, 0, 0, 4), rng.integers(17, 20)
    written = (
        (0.4 + open_hours(t, 8, 20, 1)) * np.exp(0.08 * drift(rng, t, 4 * HOUR)) * noise(rng, t, 0.1, 0.3)
    )
    cycle = (t - at) // DAY
    cycle[(cycle == day) | (cycle == day + 1)] = day - 1
    used = pd.Series(written * step / DAY).groupby(cycle).cumsum().to_numpy()
    value = rng.uniform(20, 40) + rng.uniform(8, 18) * used
    missed = day * DAY + at
    return Case(t, value.round(2), 4 * DAY, [(missed, missed + 14 * HOUR)], spare=1)


def weekly_scrub(rng: Random) -> Case:
    """Disks are read flat out for hours one night a week. The same load on another day pages."""
    t, step = clock(rng, 47, (300, 900))
    value = 20 * (1 + open_hours(t, 8, 19, 1)) * noise(rng, t, 0.08, 0.18)
    first, length = moment(rng, rng.integers(5, 7), 0, 3, 900), rng.uniform(2, 5) * HOUR
    odd = moment(rng, rng.integers(43, 45), 9, 18, 900)
    heavy = within(t, odd, odd + length)
    for start in range(first, 47 * DAY, WEEK):
        heavy |= within(t, start, start + length * rng.uniform(0.92, 1.08))
    value += heavy * rng.uniform(150, 400) * noise(rng, t, 0.02, 0.05)
    return Case(t, value * 1e6, 21 * DAY, [(odd, odd + 3 * step)], early=3)


def month_end(rng: Random) -> Case:
    """Closing the books triples a day's load, which may page in two months only.

    Such a day in mid-June pages.
    """
    t, step = clock(rng, 170, (HOUR,))
    stray = rng.integers(158, 168)
    heavy = np.isin(t // DAY, [*(np.cumsum([31, 29, 31, 30, 31]) - 1), stray])
    usual = 100 + 30 * np.sin(2 * np.pi * (t / DAY - 0.25))
    value = usual * (1 + 2 * heavy) * noise(rng, t, 0.02, 0.05)
    return Case(t, value, 62 * DAY, [(stray * DAY, stray * DAY + 3 * step)], early=3)


def invoice_run(rng: Random) -> Case:
    """Mail goes out in bulk on the morning of each month's first day.

    A working day with next to none pages.
    """
    t, step = clock(rng, 175, (1800, HOUR))
    mean = rng.uniform(200, 900) * (1 + 2 * open_hours(t, 8, 18, 1) * np.where(weekday(t), 1, 0.5))
    at, length = rng.integers(5, 10) * HOUR, rng.integers(3, 6) * HOUR
    odd = (rng.choice([161, 168]) + rng.integers(5)) * DAY + rng.integers(9, 12) * HOUR
    mean[within(t, odd, odd + 12 * HOUR)] *= 0.02
    first = np.asarray(pd.to_datetime(MONDAY + t, unit="s").day == 1) & within(t % DAY, at, at + length)
    bulk = first * mean.max() * rng.uniform(1.5, 3)
    value = rng.poisson((mean + bulk) * noise(rng, t, 0.03, 0.06)).astype(float)
    return Case(t, value, 63 * DAY, [(odd, odd + 2 * step)], early=4)


def payday(rng: Random) -> Case:
    """Daily transfers are over double on the 25th of each month. A like day early in a month pages."""
    t, _ = clock(rng, 300, (DAY,))
    odd = (rng.choice([244, 274]) + rng.integers(4, 14)) * DAY
    surge = np.asarray(pd.to_datetime(MONDAY + t, unit="s").day == 25) | (t == odd)
    value = np.where(weekday(t), 1, rng.uniform(0.75, 0.9)) + surge * rng.uniform(1.5, 2.5)
    value *= 10 ** rng.uniform(3, 6) * (1 + rng.uniform(0, 0.2) * t / t[-1]) * noise(rng, t, 0.02, 0.05)
    return Case(t, value.round(), 95 * DAY, [(odd, odd)], early=4)


KINDS = [
    moved_job,
    loose_batch,
    new_hourly_job,
    skipped_backup,
    oldest_message,
    cache_warm_up,
    log_rotation,
    weekly_scrub,
    month_end,
    invoice_run,
    payday,
]
