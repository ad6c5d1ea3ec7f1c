"""Untidy operational and business series, many with faults that are slow or within the day's range."""

import numpy as np
import pandas as pd

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import (
    DAY,
    HOUR,
    MINUTE,
    WEEK,
    Random,
    drift,
    moment,
    open_hours,
    weekday,
    within,
)

FAST = (15, 30, MINUTE)
FINE = (MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE)
MIXED = (2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, HOUR)
SLOW = (15 * MINUTE, 30 * MINUTE, HOUR, HOUR, HOUR)


class Scene:
    """One seed's clock and ingredients.

    A person knows the series' habits after `needs` days. It is up to `oldest` days old when a working day,
    `day`, begins, and it ends `after` days later.
    """

    def __init__(self, rng: Random, steps: tuple[int, ...], needs: float, oldest: float, after: float = 2):
        self.rng, self.u = rng, rng.uniform
        self.step = step = int(rng.choice([s for s in steps if 24_000 * s >= (needs + after) * DAY]))
        age = self.size(needs, min(oldest, 24_000 * step / DAY - after))
        self.day = 7 * int(age // 7 + 1) + int(rng.integers(5))
        first, last = (int(day * DAY // step) for day in (self.day - age, self.day + after))
        self.t = np.arange(first, last) * step
        self.n, self.learned = len(self.t), float(self.t[0] + needs * DAY)

    def size(self, least: float, most: float) -> float:
        return float(np.exp(self.u(np.log(least), np.log(most))))

    def at(self, first: float = 0, last: float = 24, later: int = 0) -> int:
        return moment(self.rng, self.day + later, first, last, self.step)

    def span(self, least: float, most: float, points: int = 3) -> float:
        """Between so many hours, and at least so many points."""
        return max(self.u(least, most) * HOUR, points * self.step)

    def ramp(self, start: float, length: float) -> np.ndarray:
        return np.clip((self.t - start) / length, 0, 1)

    def spell(self, start: float, length: float, onset: float = 0) -> np.ndarray:
        """Goes from 0 to 1 over `onset`, is held for `length`, and is soon back at 0."""
        before = start - self.step
        return self.ramp(before, onset + self.step) - self.ramp(
            before + onset + length, onset / 3 + self.step
        )

    def bump(self, hour: float, width: float) -> np.ndarray:
        return np.exp(-0.5 * (((self.t % DAY / HOUR - hour + 12) % 24 - 12) / width) ** 2)

    def daily(self, least: float, most: float, peak: float = 14) -> np.ndarray:
        """A lopsided day that is 1 near that hour, and between those bounds at night."""
        angle = 2 * np.pi * (self.t / DAY - peak / 24)
        wave = np.cos(angle) + self.u(0.05, 0.25) * np.cos(2 * angle + self.u(1.5, 4.8))
        return 1 - (1 - self.u(least, most)) * (wave.max() - wave) / np.ptp(wave)

    def office(self, least: float, most: float) -> np.ndarray:
        hours = open_hours(self.t, self.u(7, 8.5), self.u(17.5, 19), self.u(0.3, 0.7))
        lunch = 1 - self.u(0, 0.2) * self.bump(12.5, 0.7)
        return self.u(least, most) + hours * lunch * np.where(weekday(self.t), 1, self.u(0.03, 0.25))

    def by_day(self, factors: np.ndarray) -> np.ndarray:
        """Each day's factor, in turn, blending into the next around midnight."""
        days = np.arange(self.t[0] // DAY, self.t[-1] // DAY + 1)
        knots = (days[:, None] + [0, 0.9]).ravel() * DAY
        return np.interp(self.t, knots, np.repeat(factors[days % len(factors)], 2))

    def weekly(self, least: float, most: float) -> np.ndarray:
        return self.by_day(np.r_[self.u(0.96, 1.04, 5), self.u(least, most) * self.u(0.96, 1.04, 2)])

    def growth(self, most: float) -> np.ndarray:
        """Up to that share a week."""
        return (1 + self.u(0, most)) ** ((self.t - self.day * DAY) / WEEK)

    def wander(self, size: float, halflife: float) -> np.ndarray:
        return np.exp(size * drift(self.rng, self.t, halflife))

    def mess(self, least: float, most: float) -> np.ndarray:
        """A factor near 1: a level for each day, correlated noise, and jitter with heavy tails."""
        size = self.size(least, most)
        level = self.by_day(np.exp(size * self.u(0.2, 0.9) * self.rng.normal(size=400).clip(-2, 2)))
        jitter = self.rng.standard_t(self.u(4, 12), self.n).clip(-4.5, 4.5) * size * self.u(0.4, 0.9)
        swell = self.wander(size * self.u(0.3, 0.8), self.size(2, 12) * self.step)
        return level * swell * np.exp(jitter)

    def pulses(self, a_day: float | np.ndarray, least: float, most: float) -> np.ndarray:
        return (self.rng.random(self.n) < a_day * self.step / DAY) * self.u(least, most, self.n)

    def fading(self, pulses: np.ndarray, halflife: float) -> np.ndarray:
        alpha = 1 - 0.5 ** (self.step / halflife)
        return pd.Series(np.r_[0, pulses]).ewm(alpha=alpha, adjust=False).mean().to_numpy()[1:] / alpha

    def count(self, rate: np.ndarray) -> np.ndarray:
        return self.rng.poisson(rate).astype(float)

    def share(self, chance: np.ndarray, tries: np.ndarray) -> np.ndarray:
        whole = self.rng.poisson(tries) + 1
        return self.rng.binomial(whole, chance.clip(0, 1)) / whole

    def due(self, start: float, hours: float) -> tuple[float, float]:
        """From the start until two points after it has been plain, which takes so many hours."""
        return float(start), float(start + hours * HOUR + 2 * self.step)

    def case(
        self, value: np.ndarray, *incidents: tuple[float, float], early: int = 2, spare: int = 0
    ) -> Case:
        """Some seeds lose points and have holes, but not around an incident."""
        lost = self.rng.random(self.n) < self.rng.choice([0, 0, 0.003, 0.02])
        for start in self.u(self.t[0], self.t[-1], self.rng.choice([0, 0, 1, 3])):
            lost |= within(self.t, start, start + self.u(0.002, 0.012) * self.n * self.step)
        for first, last in incidents:
            lost &= ~within(self.t, first - 6 * self.step, last + 6 * self.step)
        return Case(self.t[~lost], value[~lost].astype(float), self.learned, list(incidents), early, spare)


def throttled_api(rng: Random) -> Case:
    """A quota cuts a day's requests flat well below their peak, which pages by the peak."""
    s = Scene(rng, MIXED, 8, 35)
    load = s.daily(0.12, 0.3) * s.weekly(0.9, 1.1) * s.mess(0.02, 0.05)
    cap = s.u(0.5, 0.65) * rng.normal(1, s.size(0.001, 0.01), s.n)
    cut = within(s.t, s.at(4, 4), s.at(2, 2, 1)) & (load > cap)
    return s.case((np.where(cut, cap, load) * s.size(500, 1e6)).round(), (s.t[cut][0], s.at(15, 15)))


def morning_never_comes(rng: Random) -> Case:
    """Single sign-on is broken, so a working morning stays near the night's level. That pages."""
    s = Scene(rng, MIXED, 9, 40)
    load = s.office(0.04, 0.15)
    load -= (load - load.min()) * s.u(0.8, 1) * s.spell(s.at(4, 4), s.span(8, 11))
    return s.case(s.count(load * s.mess(0.04, 0.1) * s.size(100, 2e4)), s.due(s.at(5, 5), 5), early=3)


def prime_time_missing(rng: Random) -> Case:
    """Viewers multiply each evening. An evening on which they hardly do pages."""
    s = Scene(rng, MIXED, 8, 35)
    peak = s.u(1.3, 3) * s.bump(20, s.u(1.3, 2)) * (1 - s.u(0.8, 1) * s.spell(s.at(13, 13), 14 * HOUR))
    value = (s.daily(0.2, 0.4, 16) + peak) * s.weekly(1, 1.2) * s.mess(0.02, 0.06)
    return s.case((value * s.size(300, 1e6)).round(), s.due(s.at(16, 16), 4))


def scraper_all_night(rng: Random) -> Case:
    """A scraper keeps page views at their daytime level through a night, which pages."""
    s = Scene(rng, MIXED, 8, 35, 3)
    load, at = s.daily(0.1, 0.28), s.at(16, 16)
    load += np.maximum(s.u(0.65, 0.9) - load, 0) * s.spell(at, 19 * HOUR)
    return s.case(s.count(load * s.weekly(0.9, 1.1) * s.mess(0.03, 0.07) * s.size(300, 1e5)), s.due(at, 9))


def chillers_left_on(rng: Random) -> Case:
    """A building's power falls back each evening. A night on which it stays up pages."""
    s = Scene(rng, SLOW, 10, 50, 3)
    load, at = s.office(0.25, 0.5), s.at(16, 16)
    load += np.maximum(load.min() + s.u(0.7, 0.9) - load, 0) * s.spell(at, 16 * HOUR)
    return s.case((load * s.mess(0.02, 0.05) * s.size(20, 900)).round(1), s.due(at, 6), early=3)


def carrier_sag(rng: Random) -> Case:
    """Delivered messages sag to about half over an hour or two of the day, which pages."""
    s = Scene(rng, MIXED, 8, 30)
    at, onset = s.at(10, 14), s.span(1, 2, 2)
    load = s.daily(0.15, 0.4) * s.weekly(0.7, 1) * s.growth(0.03) * s.mess(0.025, 0.06)
    load *= 1 - s.u(0.42, 0.65) * s.spell(at, s.span(1.5, 4), onset)
    return s.case(s.count(load * s.size(500, 5e4)), s.due(at, onset / HOUR + 0.5))


def dns_bleeds_away(rng: Random) -> Case:
    """Traffic fades to a fraction as a bad record spreads through caches, which pages."""
    s = Scene(rng, FINE, 3, 25)
    at, halflife = s.at(8, 18), s.span(0.3, 1.2)
    gone = (1 - 0.5 ** (np.maximum(s.t - at, 0) / halflife)) * (1 - s.ramp(at + 5 * halflife, halflife))
    value = s.daily(0.3, 0.6) * s.mess(0.03, 0.08) * (1 - s.u(0.65, 0.9) * gone)
    return s.case((value * s.size(20, 9000)).round(1), s.due(at, 2 * halflife / HOUR))


def one_payment_method_left(rng: Random) -> Case:
    """Card payments fail, and daytime orders fall to what a night usually brings. That pages."""
    s = Scene(rng, MIXED, 8, 45)
    at, load = s.at(11, 17), s.daily(0.06, 0.2, 16) * s.weekly(0.85, 1.3) * s.growth(0.04)
    load *= s.mess(0.05, 0.12) * (1 - s.u(0.68, 0.88) * s.spell(at, s.span(1, 4)))
    return s.case(s.count(load * s.size(60, 3000)), s.due(at, 0.3))


def descriptor_leak(rng: Random) -> Case:
    """Open files follow the load, and then climb for a day or two until a restart. That pages once."""
    s = Scene(rng, MIXED, 4, 30, 4)
    at, long = s.at(), s.span(24, 50)
    leaked = s.u(1.2, 3) * s.ramp(at, long) * (s.t < at + long)
    value = s.daily(0.7, 0.9) * s.mess(0.015, 0.04) + leaked
    return s.case((value * s.size(150, 8000)).round(), s.due(at, 0.55 * long / HOUR))


def goroutine_leak(rng: Random) -> Case:
    """A young service's goroutines are level for hours, and then climb steadily, which pages."""
    s = Scene(rng, FAST, 0.25, 3, 0.4)
    at = s.at(1, 4)
    value = s.mess(0.015, 0.05) + s.u(0.25, 0.8) * np.maximum(s.t - at, 0) / HOUR
    return s.case((value * s.size(80, 5000)).round(), s.due(at, 1.7))


def volume_draining(rng: Random) -> Case:
    """Free space sinks by a little each day. A debug log taking much of it in hours pages."""
    s = Scene(rng, MIXED, 4, 30)
    at, long = s.at(), s.span(6, 16)
    used = np.cumsum(s.daily(0.3, 0.7) * s.mess(0.1, 0.3)) * s.step / DAY * s.u(0.002, 0.008)
    free = s.wander(0.002, HOUR) - used - s.u(0.25, 0.55) * s.ramp(at, long) * (s.t < at + long)
    return s.case((free * s.size(50, 4000)).round(1), s.due(at, 0.4 * long / HOUR))


def delivery_rate_slips(rng: Random) -> Case:
    """About 99% of mail is delivered. Slipping by several points over some hours pages."""
    s = Scene(rng, MIXED, 4, 35)
    at, onset = s.at(), s.span(1, 4, 2)
    fails = s.size(0.004, 0.015) * (s.mess(0.08, 0.18) + s.u(3, 7) * s.spell(at, s.span(3, 9), onset))
    return s.case(1 - s.share(fails, s.daily(0.3, 0.6) * s.size(1e4, 1e5)), s.due(at, onset / HOUR))


def crash_share_shifts(rng: Random) -> Case:
    """A few sessions in a thousand crash. A release that triples that or more for good pages once."""
    s = Scene(rng, SLOW, 5, 45, 4)
    at, onset = s.at(), s.span(2, 8)
    chance = s.size(0.001, 0.005) * s.mess(0.06, 0.14) * (1 + s.u(2, 4) * s.ramp(at, onset))
    value = 100 - 100 * s.share(chance, s.daily(0.3, 0.5, 19) * s.size(8e4, 1e6))
    return s.case(value.round(3), s.due(at, onset / HOUR + 1))


def retransmit_share(rng: Random) -> Case:
    """Retransmits are a ragged fraction of a percent. A bad optic holding them far higher pages."""
    s = Scene(rng, FAST + FINE, 2, 20)
    at = s.at()
    value = s.daily(0.6, 0.9) * s.mess(0.12, 0.25) + s.pulses(s.u(3, 12), 0.5, 2)
    value *= 1 + s.u(3, 7) * s.spell(at, s.span(1, 5, 10))
    return s.case((value * s.size(2e-4, 3e-3)).round(6), s.due(at, 0.4), early=3)


def aftershock_errors(rng: Random) -> Case:
    """An error storm pages. So does a much smaller but plain one some days later."""
    s = Scene(rng, MIXED, 4, 25, 8)
    one, two = s.at(), s.at(later=int(rng.integers(2, 7)))
    rate = s.daily(0.5, 0.8) * s.mess(0.08, 0.2)
    rate += s.size(20, 150) * s.spell(one, s.span(0.5, 4)) + s.u(3.5, 7) * s.spell(two, s.span(1, 3))
    return s.case(s.count(rate * s.size(12, 400)), s.due(one, 0.2), s.due(two, 0.5))


def outage_then_brownout(rng: Random) -> Case:
    """Traffic is nearly all lost for hours, and days later about half is. Both page."""
    s = Scene(rng, MIXED, 8, 30, 8)
    one, two = s.at(8, 15), s.at(10, 16, int(rng.integers(2, 7)))
    load = s.daily(0.2, 0.45) * s.weekly(0.85, 1.1) * s.mess(0.025, 0.06)
    load *= 1 - s.u(0.9, 0.99) * s.spell(one, s.span(2, 7)) - s.u(0.42, 0.6) * s.spell(two, s.span(1, 3))
    return s.case(s.count(load * s.size(500, 1e5)), s.due(one, 0.2), s.due(two, 0.5))


def lock_waits_return(rng: Random) -> Case:
    """Query time goes up tenfold, and days later creeps to two or three times the usual. Both page."""
    s = Scene(rng, MIXED, 4, 25, 8)
    one, two, onset = s.at(), s.at(later=int(rng.integers(3, 7))), s.span(0.5, 2, 2)
    slow = s.u(7, 15) * s.spell(one, s.span(0.5, 3)) + s.u(1.2, 2.2) * s.spell(two, s.span(2, 5), onset)
    value = s.daily(0.75, 0.95) * s.mess(0.04, 0.1) * (1 + slow) * s.size(3, 200)
    return s.case(value.round(2), s.due(one, 0.2), s.due(two, onset / HOUR + 0.4))


def slow_at_night(rng: Random) -> Case:
    """Latency is far lower at night than at the peak. A night as slow as the peak pages."""
    s = Scene(rng, MIXED, 6, 30)
    at, usual = s.at(0, 2), s.daily(0.25, 0.4)
    value = (usual + s.u(0.45, 0.65) * s.spell(at, s.span(2, 4), s.u(0, HOUR))) * s.mess(0.03, 0.07)
    return s.case((value * s.size(80, 1500)).round(), s.due(at, 1.5))


def partition_unread(rng: Random) -> Case:
    """A consumer stops reading some partitions, and its rate is a third or more down for good. One page."""
    s = Scene(rng, MIXED, 8, 30, 4)
    at = s.at(7, 20)
    load = s.daily(0.4, 0.7) * s.weekly(0.85, 1) * s.mess(0.02, 0.045)
    return s.case(load * np.where(s.t >= at, s.u(0.5, 0.67), 1) * s.size(50, 1e5), s.due(at, 1))


def events_sent_twice(rng: Random) -> Case:
    """A tag fires twice from a quiet hour on, which nearly doubles events for a day and pages."""
    s = Scene(rng, SLOW, 9, 50, 3)
    at = s.at(1, 6)
    load = s.daily(0.15, 0.35) * s.weekly(0.7, 1) * s.growth(0.04) * s.mess(0.03, 0.07)
    load *= 1 + s.u(0.8, 1) * s.spell(at, s.span(14, 30))
    return s.case(s.count(load * s.size(1000, 1e6)), s.due(at, 6))


def ad_fill_falls(rng: Random) -> Case:
    """The share of ad slots filled wanders high. Falling by a third or so when a bidder leaves pages."""
    s = Scene(rng, SLOW, 5, 45)
    at = s.at()
    fill = 1 - s.u(0.08, 0.18) * s.daily(0.7, 0.9, 3) * s.mess(0.05, 0.12)
    return s.case((fill * (1 - s.u(0.2, 0.4) * s.spell(at, s.span(4, 14)))).round(3), s.due(at, 0.5))


def filter_clogs(rng: Random) -> Case:
    """A pump's flow is steady, and then sinks by a quarter or more over hours, which pages."""
    s = Scene(rng, FINE, 2, 20)
    at, onset = s.at(0, 16), s.span(3, 10)
    value = s.daily(0.94, 0.99) * s.mess(0.008, 0.02) * (1 - s.u(0.25, 0.5) * s.spell(at, 2 * HOUR, onset))
    return s.case((value * s.size(30, 600)).round(1), s.due(at, 0.7 * onset / HOUR))


def fan_wears_out(rng: Random) -> Case:
    """A chip's temperature, in whole degrees, follows the load. Climbing well past its peaks pages."""
    s = Scene(rng, MIXED, 4, 30)
    at, onset = s.at(7, 12), s.span(1.5, 5)
    value = s.u(35, 48) + s.u(8, 14) * s.daily(0.2, 0.5) * s.mess(0.05, 0.1)
    return s.case((value + s.u(13, 25) * s.spell(at, s.span(2, 6), onset)).round(), s.due(at, onset / HOUR))


def spinning_thread(rng: Random) -> Case:
    """A stuck thread adds a fixed load to a host's CPU from one night on, which pages once."""
    s = Scene(rng, MIXED, 5, 30, 3)
    at = s.at(0, 4)
    value = s.u(30, 50) * s.daily(0.15, 0.3) * s.mess(0.04, 0.09)
    return s.case((value + s.u(17, 28) * s.spell(at, s.span(10, 36))).clip(0, 100).round(1), s.due(at, 1))


def workers_mostly_gone(rng: Random) -> Case:
    """Jobs done, watched for hours or days, drop to the trickle of one worker, which pages."""
    s = Scene(rng, FAST, 0.2, 3, 0.3)
    at = s.at(1, 4)
    rate = s.mess(0.05, 0.12) * (1 - s.u(0.65, 0.9) * s.spell(at, s.span(0.4, 2), s.u(0, 300)))
    return s.case(s.count(rate * s.size(40, 2000)), s.due(at, 0.25))


def noisy_neighbour(rng: Random) -> Case:
    """A young host's disk latency swells to several times its level within the hour, which pages."""
    s = Scene(rng, FAST, 0.25, 3, 0.3)
    at, onset = s.at(1, 3), s.span(0.25, 1)
    value = s.mess(0.06, 0.15) * (1 + s.u(1.6, 4) * s.spell(at, s.span(0.5, 2), onset))
    return s.case((value * s.size(0.8, 20)).round(2), s.due(at, onset / HOUR + 0.1))


def support_surge(rng: Random) -> Case:
    """Support chats by the hour follow the working week. Swelling to about triple pages."""
    s = Scene(rng, (30 * MINUTE, HOUR), 15, 60)
    at = s.at(9, 12)
    rate = s.office(0.05, 0.15) * s.mess(0.06, 0.13) + s.u(1.7, 3) * s.spell(at, s.span(2, 4), HOUR)
    return s.case(s.count(rate * s.size(25, 200)), s.due(at, 1), early=3)


def commute_missing(rng: Random) -> Case:
    """Rides peak twice each working day. An evening rush that does not come pages."""
    s = Scene(rng, SLOW, 15, 50)
    rush = s.bump(8, 1.1) + s.bump(17.5, 1.3) * (1 - s.spell(s.at(13, 13), 10 * HOUR))
    rate = s.daily(0.1, 0.2) + s.u(1.5, 2.5) * rush * weekday(s.t)
    return s.case(s.count(rate * s.mess(0.04, 0.09) * s.size(100, 5000)), s.due(s.at(15, 15), 2.5), early=4)


def thin_nightly_load(rng: Random) -> Case:
    """An import runs for hours each night. The night on which it moves a fraction of its rows pages."""
    s = Scene(rng, MIXED, 7, 35)
    hour, hours = int(rng.integers(1, 4)), int(rng.integers(3, 6))
    at = s.at(hour, hour)
    job = within(s.t % DAY / HOUR, hour, hour + hours) * (1 - s.u(0.65, 0.85) * s.spell(at, 8 * HOUR))
    value = (s.u(0.03, 0.15) * s.daily(0.3, 0.6) + job) * s.mess(0.04, 0.09) * s.growth(0.03)
    return s.case((value * s.size(1e3, 1e7)).round(), s.due(at, 1), early=3)


def daily_installs_fall(rng: Random) -> Case:
    """Daily installs have a weekly shape and grow. Losing about half for days pages once."""
    s = Scene(rng, (DAY,), 28, 200, 12)
    at = s.at()
    rate = s.weekly(1.05, 1.35) * s.growth(0.02) * s.mess(0.025, 0.06)
    rate *= 1 - s.u(0.42, 0.65) * s.spell(at, s.span(72, 160))
    return s.case(s.count(rate * s.size(500, 1e5)), (at, at + DAY))


def refund_share_climbs(rng: Random) -> Case:
    """The daily share of orders refunded is small. Climbing to a multiple within days pages."""
    s = Scene(rng, (DAY,), 25, 150, 14)
    at = s.at()
    chance = s.size(0.01, 0.04) * s.mess(0.04, 0.09) * (1 + s.u(1.3, 3) * s.spell(at, 4 * DAY, 3 * DAY))
    return s.case(s.share(chance, s.weekly(0.7, 1.2) * s.size(8000, 1e5)).round(4), (at, at + 3 * DAY))


def empty_responses(rng: Random) -> Case:
    """Mean response size wanders a little. Falling as error pages replace content pages, twice."""
    s = Scene(rng, MIXED, 3, 25, 6)
    starts, value = (s.at(), s.at(later=int(rng.integers(2, 5)))), s.daily(0.85, 0.97) * s.mess(0.025, 0.06)
    for at in starts:
        value *= 1 - s.u(0.42, 0.8) * s.spell(at, s.span(0.7, 3))
    return s.case((value * s.size(2e3, 4e5)).round(), *(s.due(at, 0.4) for at in starts))


def devices_drop_off(rng: Random) -> Case:
    """A smooth count of devices online bleeds away as their tokens expire, which pages."""
    s = Scene(rng, MIXED, 4, 35, 3)
    at, onset = s.at(), s.span(4, 12)
    value = s.daily(0.9, 0.97) * s.growth(0.02) * s.mess(0.002, 0.008)
    value *= 1 - s.u(0.18, 0.4) * s.spell(at, s.span(1, 4), onset)
    return s.case((value * s.size(2000, 1e6)).round(), s.due(at, 0.6 * onset / HOUR))


def night_flow_stays_up(rng: Random) -> Case:
    """A district's water use is low at night. A burst main that keeps it up pages by the first dawn."""
    s = Scene(rng, SLOW, 8, 45, 3)
    at = s.at(21, 24)
    use = s.daily(0.2, 0.3) * 0.7 + s.u(0.4, 0.7) * s.bump(8, 1.3) + s.u(0.3, 0.5) * s.bump(19, 1.8)
    value = use * s.mess(0.03, 0.06) + s.u(0.25, 0.4) * s.spell(at, s.span(9, 16), HOUR)
    return s.case((value * s.size(20, 400)).round(1), s.due(at, 4))


def moody_days(rng: Random) -> Case:
    """A news site's days differ by a good deal, as the news does. Nothing pages."""
    s = Scene(rng, MIXED, 9, 45, 10)
    rate = (
        s.daily(0.15, 0.35) * s.weekly(0.7, 0.9) * s.wander(s.u(0.06, 0.12), 14 * HOUR) * s.mess(0.03, 0.06)
    )
    return s.case(s.count(rate * s.size(300, 1e5)), early=3)


def shifting_bedtime(rng: Random) -> Case:
    """A game's evening peak comes up to an hour early or late, at varying heights. Nothing pages."""
    s = Scene(rng, MIXED, 9, 40, 10)
    hour = s.t % DAY / HOUR - 19 - s.by_day(s.u(-1, 1, 400))
    peak = np.exp(s.u(2, 4) * (np.cos(2 * np.pi * hour / 24) - 1)) * s.by_day(s.u(0.8, 1.2, 400))
    return s.case(((s.u(0.15, 0.4) + peak) * s.mess(0.015, 0.05) * s.size(200, 1e5)).round(), early=3)


def lumpy_invoices(rng: Random) -> Case:
    """Money taken by the hour is a few invoices of very different sizes, or none. Nothing pages."""
    s = Scene(rng, (30 * MINUTE, HOUR), 15, 60, 14)
    paid = s.count(s.office(0.02, 0.1) * s.size(2, 12))
    return s.case((rng.gamma(paid * s.u(0.8, 2), s.size(50, 2000))).round(2), early=4, spare=1)


def compaction_debt(rng: Random) -> Case:
    """Pending compactions jump many times a day and are worked off. Nothing pages."""
    s = Scene(rng, FINE, 4, 20, 5)
    debt = s.fading(s.pulses(s.u(10, 30) * s.daily(0.5, 0.9), 0.5, 1), s.u(8, 25) * MINUTE)
    return s.case((debt * s.size(8, 200)).round(), early=4, spare=1)


def rolling_day_total(rng: Random) -> Case:
    """Orders in the last 24 hours swell and sink smoothly with the week. Nothing pages."""
    s = Scene(rng, SLOW, 16, 50, 12)
    orders = s.count(s.daily(0.1, 0.3) * s.weekly(0.6, 0.9) * s.mess(0.04, 0.1) * s.size(20, 2000))
    day = DAY // s.step
    before = orders[6 * day : 7 * day]  # The same day of the week as the one before the start.
    return s.case(np.convolve(np.r_[before, orders], np.ones(day), "valid")[1:], early=4)


def warm_after_each_deploy(rng: Random) -> Case:
    """Latency is briefly higher after each of a working day's several deploys. Nothing pages."""
    s = Scene(rng, FINE, 9, 25, 6)
    deploys = s.pulses(s.u(10, 20) * s.office(0, 0.02), 0.4, 0.8)
    value = (
        s.daily(0.85, 0.95) * s.mess(0.03, 0.06) * (1 + s.fading(deploys, s.u(2, 6) * MINUTE).clip(0, 0.9))
    )
    return s.case((value * s.size(20, 400)).round(1), early=5, spare=1)


def page_cache_breathes(rng: Random) -> Case:
    """Cached memory drifts up and down over days, with no shape. Nothing pages."""
    s = Scene(rng, MIXED, 7, 35, 8)
    value = s.wander(s.u(0.04, 0.12), s.size(8, 40) * HOUR) * s.mess(0.002, 0.006)
    return s.case((value * s.size(2e3, 1e5)).round(), early=3)


def quiet_hours_mean(rng: Random) -> Case:
    """A mean response time is rough each night, when it rests on a few calls. Nothing pages."""
    s = Scene(rng, MIXED, 6, 30, 7)
    calls = 5 + s.count(s.daily(0.05, 0.15) ** 2 * s.size(100, 600))
    return s.case((rng.gamma(2 * calls, 0.5 / calls) * s.mess(0.02, 0.05) * s.size(50, 900)).round(), early=3)


def product_winding_down(rng: Random) -> Case:
    """Calls to an old API version shrink by some percent each week. Nothing pages."""
    s = Scene(rng, SLOW, 15, 60, 20)
    rate = s.daily(0.2, 0.5) * s.weekly(0.5, 0.9) * s.u(0.86, 0.96) ** ((s.t - s.t[0]) / WEEK)
    return s.case(s.count(rate * s.mess(0.04, 0.1) * s.size(100, 5e4)), early=3)


def young_morning_rise(rng: Random) -> Case:
    """A series starts one evening and goes smoothly through its first nights and days. Nothing pages."""
    s = Scene(rng, FAST + FINE, 0.1, 0.3, rng.uniform(2, 3.5))
    return s.case(s.count(s.daily(0.4, 0.75) * s.mess(0.03, 0.08) * s.size(50, 5000)), early=1, spare=1)


def hourly_batch_mix(rng: Random) -> Case:
    """Hourly reads hold a job every few hours, whose size differs from run to run. Nothing pages."""
    s = Scene(rng, (30 * MINUTE, HOUR), 8, 45, 12)
    runs = s.t % (int(rng.choice([3, 4, 6, 8])) * HOUR) < HOUR
    value = s.daily(0.3, 0.6) * s.weekly(0.7, 1) + runs * s.u(1, 4) * s.u(0.65, 1.35, s.n)
    return s.case((value * s.mess(0.04, 0.09) * s.size(1e3, 1e8)).round(), early=3)


KINDS = [
    throttled_api,
    morning_never_comes,
    prime_time_missing,
    scraper_all_night,
    chillers_left_on,
    carrier_sag,
    dns_bleeds_away,
    one_payment_method_left,
    descriptor_leak,
    goroutine_leak,
    volume_draining,
    delivery_rate_slips,
    crash_share_shifts,
    retransmit_share,
    aftershock_errors,
    outage_then_brownout,
    lock_waits_return,
    slow_at_night,
    partition_unread,
    events_sent_twice,
    ad_fill_falls,
    filter_clogs,
    fan_wears_out,
    spinning_thread,
    workers_mostly_gone,
    noisy_neighbour,
    support_surge,
    commute_missing,
    thin_nightly_load,
    daily_installs_fall,
    refund_share_climbs,
    empty_responses,
    devices_drop_off,
    night_flow_stays_up,
    moody_days,
    shifting_bedtime,
    lumpy_invoices,
    compaction_debt,
    rolling_day_total,
    warm_after_each_deploy,
    page_cache_breathes,
    quiet_hours_mean,
    product_winding_down,
    young_morning_rise,
    hourly_batch_mix,
]
