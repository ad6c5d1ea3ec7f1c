"""Textbook series, at every step and age, each with one textbook fault or none."""

import numpy as np

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import DAY, HOUR, MINUTE, Random, clock, moment, noise, within


def _wave(rng: Random, steps: tuple[int, ...], least: int = 5) -> tuple[np.ndarray, int, np.ndarray, int]:
    """Times, step, a level or a daily wave with noise of 1, and a moment on the last day but one."""
    days = rng.integers(least, 15)
    t, step = clock(rng, days, steps)
    swing = rng.choice([0, 0, 12, 25, 25])
    value = 100 - swing * np.cos(2 * np.pi * t / DAY) + rng.choice([0, 0, 1, 5]) * t / DAY
    return t, step, value + rng.normal(size=len(t)), moment(rng, days - 2, step=max(step, 300))


def clean_wave(rng: Random) -> Case:
    """Normal noise on a level, a ramp or a daily wave. Nothing pages."""
    t, _, value, _ = _wave(rng, (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR), 12)
    return Case(t, value, 2 * DAY, early=1)


def clean_counts(rng: Random) -> Case:
    """Poisson counts, from rare to plentiful. Nothing pages."""
    t, _ = clock(rng, 14)
    return Case(t, rng.poisson(10 ** rng.uniform(-1.5, 2.5), len(t)).astype(float), 2 * DAY, early=1)


def clean_latency(rng: Random) -> Case:
    """A latency with a long tail. Nothing pages."""
    t, _ = clock(rng, 30, (2 * MINUTE, 5 * MINUTE))
    return Case(t, 0.2 * noise(rng, t, 0.4, 1.1), 2 * DAY)


def brief_spike(rng: Random) -> Case:
    """One to three points lie 12 to 25 times the noise above or below a wave, which pages."""
    t, step, value, at = _wave(rng, (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR), 5)
    value[within(t, at, at + rng.integers(1, 4) * step)] += rng.choice([-1, 1]) * rng.uniform(12, 25)
    return Case(t, value, 2 * DAY, [(at, at)], early=1)


def thrice(rng: Random) -> Case:
    """The same plain incident comes on three days, at different hours. Each pages."""
    days = np.arange(3) * rng.integers(1, 4) + rng.integers(4, 7)
    t, step = clock(rng, days[-1] + 2)
    value = 100 - rng.choice([0, 10, 25]) * np.cos(2 * np.pi * t / DAY) + rng.normal(size=len(t))
    starts = days * DAY + (rng.permutation([3, 9, 15]) + rng.integers(4)) * HOUR
    size, length = rng.choice([-1, 1, 30]) * rng.uniform(11, 18), rng.integers(3, 12) * 5 * MINUTE
    for start in starts:
        value[within(t, start, start + length)] += size
    return Case(t, value, 2 * DAY, [(start, start + 3 * step) for start in starts], early=1)


def creep(rng: Random) -> Case:
    """A wave creeps away by 12 to 20 times its noise over hours, which pages before it gets there."""
    t, _, value, at = _wave(rng, (MINUTE, 5 * MINUTE), 7)
    end = at + rng.choice([4, 4, 6, 12]) * HOUR
    value += np.interp(t, [at, end], [0, rng.choice([-1, 1]) * rng.uniform(12, 20)])
    return Case(t[t <= end], value[t <= end], 2 * DAY, [(at, end)], early=1)


def frozen(rng: Random) -> Case:
    """A lively series stands still at a plausible value for three hours, which pages."""
    t, step, value, at = _wave(rng, (30, MINUTE, 5 * MINUTE))
    value = 100 + (value - 100) / 5 + rng.normal(size=len(t))
    during = within(t, at, at + 3 * HOUR)
    value[during] = value[during].mean()
    return Case(t, value, 2 * DAY, [(at, at + 30 * step)], early=1)


def shaky(rng: Random) -> Case:
    """The noise triples for sixty points, which pages."""
    t, step, value, at = _wave(rng, (MINUTE, 5 * MINUTE), 7)
    value += within(t, at, at + 60 * step) * rng.normal(0, np.sqrt(8), len(t))
    return Case(t, value, 2 * DAY, [(at, at + 50 * step)], early=1)


def count_vanishes(rng: Random) -> Case:
    """A count of twenty or more is exactly 0 for a point or ten, which pages."""
    t, step = clock(rng, 9)
    mean = rng.choice([20, 30, 500]) * (1 + rng.choice([0, 1, 9, 9]) * (1 - np.cos(2 * np.pi * t / DAY)))
    at = moment(rng, rng.integers(6, 8), 0, rng.choice([1, 24]))
    mean[within(t, at, at + rng.choice([1, 10]) * step)] = 0
    return Case(t, rng.poisson(mean).astype(float), 2 * DAY, [(at, at)], early=1)


def state_changes(rng: Random) -> Case:
    """A flag or a count of replicas has not moved for minutes or for weeks. Moving by one pages."""
    step = rng.choice([5, 15, MINUTE, 5 * MINUTE])
    still = int(10 ** rng.uniform(1.5, 4))
    before, after = [(0, 1), (1, 0), (3, 2), (2, 1), (5, 4), (1, 2)][rng.integers(6)]
    t = np.arange(still + 25) * step
    return Case(t, np.where(t < still * step, before, after) * 1.0, 0, [(still * step, (still + 1) * step)])


def young_gauge(rng: Random) -> Case:
    """A gauge is minutes or days old when it rises by thirty times its noise or more, which pages."""
    step, age = rng.choice([1, 5, 15, MINUTE]), int(10 ** rng.uniform(1.8, 4.2))
    t = np.arange(age + 40) * step
    value = 100 + rng.normal(size=len(t)) + within(t, age * step, (age + 5) * step) * rng.uniform(30, 80)
    return Case(t, value, 60 * step, [(age * step, (age + 1) * step)], early=0)


def short_job_skipped(rng: Random) -> Case:
    """A brief nightly job starts up to five minutes early or late. The night it does not run pages."""
    t, _ = clock(rng, 18)
    due, length, skipped = moment(rng, 0, 1, 22), rng.choice([10, 15, 30]) * MINUTE, rng.integers(12, 17)
    value, height = 10 + rng.normal(size=len(t)), 10 ** rng.uniform(1.4, 3)
    for night in set(range(18)) - {skipped}:
        start = night * DAY + due + rng.uniform(-5, 5) * MINUTE
        value[within(t, start, start + length)] += height
    due += skipped * DAY
    return Case(t, value, 6 * DAY, [(due - 5 * MINUTE, due + HOUR)], early=3)


def held_under_spikes(rng: Random) -> Case:
    """Brief spikes come many times a day. A rise that is lower than they are, but is held, pages."""
    t, step = clock(rng, rng.integers(4, 8), (15, MINUTE))
    spikes = rng.random(len(t)) < rng.uniform(8, 30) * step / DAY
    value = 100 * noise(rng, t, 0.03, 0.08) + (spikes | np.roll(spikes, 1)) * rng.uniform(400, 800, len(t))
    at = int(t[-200])
    value[within(t, at, at + 40 * step)] += rng.uniform(250, 400)
    return Case(t, value, DAY, [(at, at + 6 * step)], early=3)


def thin_count_stops(rng: Random) -> Case:
    """A count of a few a point stays at 0 for an hour, which pages once thirty or so are missing."""
    t, step = clock(rng, 7)
    mean, at = rng.uniform(2, 6), moment(rng, 5)
    return Case(
        t, rng.poisson(mean * ~within(t, at, at + 30 * step)) * 1.0, 2 * DAY, [(at, at + 30 / mean * step)]
    )


def gauge_drops_out(rng: Random) -> Case:
    """A constant falls to 0 for two points, three times and days apart. Each time pages at once."""
    t, step = clock(rng, 14, (5 * MINUTE, 15 * MINUTE, HOUR))
    starts = [moment(rng, day + rng.integers(3), step=HOUR) for day in (3, 7, 11)]
    gone = sum(within(t, start, start + 2 * step) for start in starts)
    return Case(t, rng.choice([1, 3, 40, 1e9]) * (1.0 - gone), DAY, [(start, start) for start in starts])


def halved(rng: Random) -> Case:
    """Traffic with a few percent of noise is halved for an hour around noon. It pages at once."""
    days = rng.integers(5, 12)
    t, _ = clock(rng, days)
    value, at = 100 - 50 * np.cos(2 * np.pi * t / DAY), moment(rng, days - 1, 10, 14)
    value[within(t, at, at + HOUR)] /= 2
    return Case(t, value * noise(rng, t, 0.02, 0.05), 2 * DAY, [(at, at)], early=1)


def lost_peak(rng: Random) -> Case:
    """A cycle of one to twelve hours is near its trough for two points where it should peak, which pages."""
    t, step = clock(rng, 7)
    period = rng.choice([60, 90, 200, 420, 720]) * MINUTE
    at = (6 * DAY // period * period + period // 2) // step * step
    value = np.where(within(t, at, at + 2 * step), 60, 100 - 50 * np.cos(2 * np.pi * t / period))
    return Case(t, value + rng.normal(0, 2, len(t)), 3 * DAY, [(at, at + step)])


def clean_days(rng: Random) -> Case:
    """One noisy point a day, or a few, perhaps on a slope. Nothing pages."""
    t, _ = clock(rng, 150, (DAY, DAY, 6 * HOUR))
    return Case(t, 100 + rng.choice([0, 0, 0.3]) * t / DAY + rng.normal(size=len(t)), 3 * DAY, early=0)


def daily_step(rng: Random) -> Case:
    """One point a day halves or doubles for good, which pages once."""
    t, _ = clock(rng, 80, (DAY,))
    at = rng.integers(25, 50) * DAY
    value = 1000 * np.where(t >= at, rng.choice([0.5, 2]), 1) * noise(rng, t, 0.01, 0.04)
    return Case(t, value, 3 * DAY, [(at, at)], early=0)


def spike_on_a_step(rng: Random) -> Case:
    """A wave steps far up or down for good. Days later, a smaller spike on the new level pages too."""
    t, step, value, _ = _wave(rng, (MINUTE, 5 * MINUTE, 15 * MINUTE), 11)
    at = moment(rng, t[-1] // DAY - 5, step=900)
    spike = moment(rng, at // DAY + rng.integers(2, 5), step=900)
    value += (t >= at) * rng.choice([-25, 25, 250]) + (t == spike) * rng.uniform(15, 25)
    return Case(t, value, 2 * DAY, [(at, at + 2 * step), (spike, spike)], early=1)


def young_wave(rng: Random) -> Case:
    """A wave is three to six days old when it is 15 to 30 times its noise away for hours, which pages."""
    days = rng.integers(4, 8)
    t, step = clock(rng, days, (15 * MINUTE, HOUR, HOUR))
    value, at = 100 - 25 * np.cos(2 * np.pi * t / DAY), moment(rng, days - 1, 0, 20, HOUR)
    value += rng.normal(size=len(t)) + within(t, at, at + 3 * HOUR) * rng.choice([-1, 1]) * rng.uniform(
        15, 30
    )
    return Case(t, value, 2 * DAY, [(at, at + step)], early=1)


def sticky_gauge(rng: Random) -> Case:
    """A gauge often shows one same value, and now and then does for dozens of points. Nothing pages."""
    t, _ = clock(rng, 6)
    share = rng.uniform(0.4, 0.9)
    value = np.where(rng.random(len(t)) < share, 1, rng.uniform(1, 2, len(t)))
    start = rng.integers(len(t) // 2, len(t) - 100)
    value[start : start + rng.integers(20, 40)] = 1
    return Case(t, value, 2 * DAY, early=1)


def capped(rng: Random) -> Case:
    """A daily wave is cut flat at about half its peak, and may lose its noise. That pages before the peak."""
    days = rng.integers(6, 18)
    t, _ = clock(rng, days, (MINUTE, 5 * MINUTE, 15 * MINUTE))
    value, blur, day = 100 - 80 * np.cos(2 * np.pi * t / DAY), noise(rng, t, 0.02, 0.06), (days - 1) * DAY
    cap = np.where(t > day, rng.uniform(85, 105), np.inf) * blur ** rng.choice([0.1, 1])
    return Case(t, np.minimum(value * blur, cap), 3 * DAY, [(day + 5 * HOUR, day + 11 * HOUR)], early=1)


def young_latency(rng: Random) -> Case:
    """A latency with a few percent of noise is an hour or a day old when it doubles, which pages."""
    step, age = rng.choice([15, 30, MINUTE]), int(10 ** rng.uniform(1.7, 3.3))
    t = np.arange(age + 12) * step
    value = 0.2 * noise(rng, t, 0.005, 0.06) * np.where(t < age * step, 1, rng.uniform(1.9, 4))
    return Case(t, value, 40 * step, [(age * step, (age + 3) * step)], early=0)


def _at_any_age(rng: Random) -> tuple[np.ndarray, int, int]:
    """Times, their step, and a moment shortly before the end."""
    step, age = (
        rng.choice([5, 15, MINUTE, MINUTE, 5 * MINUTE, 5 * MINUTE, HOUR]),
        int(10 ** rng.uniform(1.9, 3.6)),
    )
    return np.arange(age + 12) * step, step, age * step


def count_collapses(rng: Random) -> Case:
    """A steady count of 70 or more, of any age, loses nine tenths, which pages."""
    t, step, at = _at_any_age(rng)
    value = rng.poisson(10 ** rng.uniform(1.85, 3) * np.where(t < at, 1, rng.uniform(0.03, 0.14))) * 1.0
    return Case(t, value, 60 * step, [(at, at + 2 * step)], early=0)


def gauge_steps(rng: Random) -> Case:
    """A steady gauge of any age steps up or down by 11 to 30 times its noise, which pages."""
    t, step, at = _at_any_age(rng)
    value = rng.choice([50, 100, 1000]) + (t >= at) * rng.choice([-1, 1]) * rng.uniform(11, 30)
    return Case(t, value + rng.normal(size=len(t)), 60 * step, [(at, at + 2 * step)], early=0)


def rare_counts(rng: Random) -> Case:
    """An event comes now and then, and sometimes two or three at once. Nothing pages."""
    t, _ = clock(rng, 30, (2 * MINUTE, 5 * MINUTE, 5 * MINUTE))
    return Case(t, rng.poisson(10 ** rng.uniform(-1.6, 0), len(t)) * 1.0, DAY, early=1)


def small_ratio(rng: Random) -> Case:
    """The failing share of a few dozen requests is often 0, even for many points running. Nothing pages."""
    t, _ = clock(rng, 14)
    requests = rng.integers(20, 60)
    return Case(t, rng.binomial(requests, rng.uniform(0.7, 2) / requests, len(t)) / requests, DAY, early=1)


def nothing_at_night(rng: Random) -> Case:
    """Traffic that falls to 20 or 30 at night is exactly 0 for one point then, which pages."""
    t, step = clock(rng, 10, (5 * MINUTE, 5 * MINUTE, 15 * MINUTE))
    mean = rng.uniform(20, 30) + rng.uniform(100, 300) * (1 - np.cos(2 * np.pi * t / DAY))
    at = rng.integers(6, 10) * DAY + rng.integers(-3, 4) * step
    return Case(t, rng.poisson(mean * (t != at)) * 1.0, 2 * DAY, [(at, at)], early=1)


def shaky_wave(rng: Random) -> Case:
    """The noise on a steep daily wave nearly triples for sixty points, which pages."""
    days = rng.integers(7, 12)
    t, step = clock(rng, days, (MINUTE, 5 * MINUTE, 5 * MINUTE))
    at = moment(rng, days - 1, 0, 16)
    spread = np.where(within(t, at, at + 60 * step), rng.uniform(2.6, 3.1), 1)
    value = 100 - rng.uniform(20, 30) * np.cos(2 * np.pi * t / DAY) + rng.normal(0, spread)
    return Case(t, value, 2 * DAY, [(at, at + 55 * step)], early=1)


def soft_shift(rng: Random) -> Case:
    """A level moves by 6 to 10 times its noise over a few points and stays there for hours, which pages."""
    days = rng.integers(6, 12)
    t, step = clock(rng, days)
    at, size = moment(rng, days - 1, 0, 16), rng.choice([-1, 1]) * rng.uniform(6, 10)
    moved = np.interp(t, [at, at + rng.integers(3, 9) * step], [0, size]) * (t < at + 6 * HOUR)
    return Case(t, 50 + moved + rng.normal(size=len(t)), 2 * DAY, [(at, at + 20 * step)], early=1)


def flat_leak(rng: Random) -> Case:
    """A level creeps up or down by 11 to 16 times its noise over hours, which pages before it gets there."""
    t, _ = clock(rng, 9)
    at, length = moment(rng, rng.integers(6, 8)), rng.integers(4, 13) * HOUR
    value = 50 + np.interp(t, [at, at + length], [0, rng.choice([-1, 1]) * rng.uniform(11, 16)])
    kept = t <= at + length
    return Case(t[kept], value[kept] + rng.normal(size=kept.sum()), 2 * DAY, [(at, at + length)], early=1)


def clean_weeks(rng: Random) -> Case:
    """A clean wave peaks at any hour and is lower at weekends. Nothing pages, even while it is new."""
    t, _ = clock(rng, 16, (MINUTE, MINUTE, 5 * MINUTE))
    wave = 1 + rng.uniform(0.3, 0.7) * np.cos(2 * np.pi * (t / DAY - rng.random()))
    rest = np.interp(t / DAY % 7, [0, 0.1, 4.9, 5.1, 6.9, 7], [0.5, 0, 0, 1, 1, 0.5])
    return Case(t, 100 * wave * (1 - rng.uniform(0.1, 0.45) * rest) * noise(rng, t, 0.02, 0.05), 0, early=0)


def days_running(rng: Random) -> Case:
    """A rise or fall of 11 to 15 times the noise comes on three days running, at any hours. Each pages."""
    days = np.arange(3) + rng.integers(4, 8)
    t, step = clock(rng, days[-1] + 1)
    value = 100 - rng.uniform(20, 30) * np.cos(2 * np.pi * t / DAY) + rng.normal(size=len(t))
    starts = days * DAY + (rng.permutation([2, 9, 15]) + rng.integers(5)) * HOUR
    value += sum(within(t, at, at + 20 * MINUTE) for at in starts) * rng.choice([-1, 1]) * rng.uniform(11, 15)
    return Case(t, value, 2 * DAY, [(at, at + 3 * step) for at in starts], early=1)


KINDS = [
    clean_weeks,
    days_running,
    shaky_wave,
    soft_shift,
    flat_leak,
    count_collapses,
    gauge_steps,
    rare_counts,
    small_ratio,
    nothing_at_night,
    capped,
    young_latency,
    sticky_gauge,
    clean_days,
    daily_step,
    spike_on_a_step,
    young_wave,
    clean_wave,
    clean_counts,
    clean_latency,
    brief_spike,
    thrice,
    creep,
    frozen,
    shaky,
    count_vanishes,
    state_changes,
    young_gauge,
    short_job_skipped,
    held_under_spikes,
    halved,
    lost_peak,
    thin_count_stops,
    gauge_drops_out,
]
