"""Ordinary metrics with a few moderate incidents each."""

import numpy as np
import pandas as pd

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import DAY, HOUR, MINUTE, WEEK, Random, drift, open_hours, weekday, within

M = MINUTE
SCALES = {
    "log": (lambda x: np.log(np.maximum(x, 1e-6)), np.exp),
    "linear": (lambda x: x, lambda x: x),
    "count": (lambda x: np.sqrt(x + 0.375), lambda x: np.round(np.maximum(x, 0) ** 2 - 0.375).clip(0)),
}
SORTS = {  # The direction, the least and most minutes, and the fewest points.
    "spike": (1, 2, 10, 2),
    "dip": (-1, 2, 10, 2),
    "burst": (1, 8, 30, 3),
    "rise": (1, 45, 100, 3),
    "drop": (-1, 45, 100, 3),
    "outage": (-1, 10, 60, 2),
    "ramp": (1, 60, 200, 5),
    "sag": (-1, 60, 200, 5),
}


class Draw:
    """One seed's clock and ingredients. A person needs `needs` days of the series to know its habits."""

    def __init__(self, rng: Random, steps: tuple[int, ...], needs: float):
        self.rng, self.u = rng, rng.uniform
        self.step = step = int(rng.choice(steps))
        room, least = 7900 * step, max(needs * DAY, 60 * step)
        self.slot = max(2 * DAY, 8 * step) if room > least + 5 * DAY else 1.1 * DAY
        self.count = int(min(rng.integers(2, 5), (room - least - 6 * HOUR) // self.slot + 1))
        self.roomy = room > least + 5 * DAY
        if self.roomy:
            self.count = int(min(self.count, (room - least) // self.slot))
        tail = self.count * self.slot if self.roomy else (self.count - 1) * self.slot + 6 * HOUR
        age = self.size(least, max(least, min(room - tail, max(5 * least, 30 * DAY))))
        origin = int(self.u(0, WEEK)) // step * step
        self.t = origin + np.arange(int((age + tail) // step)) * step
        self.n, self.learned, self.hour = len(self.t), float(origin + age), self.t % DAY / HOUR

    def size(self, least: float, most: float) -> float:
        return float(np.exp(self.u(np.log(least), np.log(most))))

    def bump(self, hour: float, width: float) -> np.ndarray:
        return np.exp(-0.5 * (((self.hour - hour + 12) % 24 - 12) / width) ** 2)

    def daily(self, least: float, most: float) -> np.ndarray:
        """A lopsided day that peaks at 1, and is lower at night by a share between those bounds."""
        angle = (self.hour - self.u(0, 24)) / 24 * 2 * np.pi
        wave = np.cos(angle) + self.u(0.1, 0.35) * np.cos(2 * angle + self.u(0, 6.3))
        return 1 - self.u(least, most) * (wave.max() - wave) / np.ptp(wave)

    def weekly(self, least: float, most: float) -> np.ndarray:
        days = np.r_[self.u(0.96, 1.04, 5), self.u(least, most) * self.u(0.96, 1.04, 2)]
        if self.step == DAY:
            return days[self.t // DAY % 7]
        knots = (np.arange(7)[:, None] + [0.15, 0.85]).ravel()
        return np.interp(self.t / DAY, knots, days.repeat(2), period=7)

    def office(self, floor: float) -> np.ndarray:
        opens = self.u(6.5, 9.5)
        busy = open_hours(self.t, opens, opens + self.u(8.5, 10.5), self.u(0.3, 0.6))
        return floor + busy * (1 - 0.2 * self.bump(opens + 4.5, 0.7)) * np.where(weekday(self.t), 1, 0.08)

    def wander(self, spread: float, hours: float) -> np.ndarray:
        return np.exp(spread * self.u(0.6, 1.2) * drift(self.rng, self.t, hours * HOUR))

    def growth(self, most: float) -> np.ndarray:
        return np.exp(self.u(0.2, 1) * most * np.linspace(0, 1, self.n))

    def noise(self, least: float, most: float, skew: float = 0) -> np.ndarray:
        """Autocorrelated and heavy-tailed, with the tails bent so that no lone point is alarming."""
        rough = 4.5 * np.tanh(self.rng.standard_t(self.u(3.5, 8), self.n) / 4.5)
        share = self.u(0.15, 0.6)
        z = np.sqrt(1 - share) * rough + np.sqrt(share) * drift(self.rng, self.t, self.u(1, 5) * self.step)
        return np.exp(self.u(least, most) * np.where(z > 0, z, z * (1 - skew)))

    def bursts(self, a_day: float, longest: int) -> np.ndarray:
        """Habitual bursts up to 1 high, of which a dozen or more come before `learned`."""
        out = np.zeros(self.n)
        apart = min(DAY / a_day, (self.learned - self.t[0]) / 14) / self.step
        at = np.cumsum(apart * self.u(0.15, 1.85, int(2 * self.n / apart) + 5)).astype(int)
        for i in at[at < self.n]:
            out[i : i + self.rng.integers(1, longest + 1)] = self.u(0.55, 1)
        return out

    def job(self, period: int, lasts: float) -> np.ndarray:
        since = self.t - int(self.u(0, period)) // self.step * self.step
        heights = self.u(0.85, 1, since[-1] // period + 3)
        return (since % period < max(lasts, self.step)) * heights[since // period + 1]

    def poisson(self, mean: np.ndarray) -> np.ndarray:
        return self.rng.poisson(mean, self.n).astype(float)

    def start(self, k: int, points: int, busy: np.ndarray, after: float) -> int:
        """Where the kth incident begins: in busy hours if the slot has any, and a day after the last."""
        opens = self.learned + k * self.slot
        closes = opens + (self.slot if self.roomy else 2 * HOUR)
        fits = within(self.t, max(opens, after), max(closes, after + HOUR))
        fits[self.n - points - 5 :] = False
        low = pd.Series(busy[::-1]).rolling(points + 1, min_periods=1).min().to_numpy()[::-1]
        enough = np.quantile(busy, 0.4) if busy.min() > 0.4 * busy.max() else 0.5 * busy.max()
        good = np.flatnonzero(fits & (low >= enough if self.roomy else True))
        return int(self.rng.choice(good)) if len(good) else -1

    def case(self, shape, value, sorts, scale="log", least=0.35, top=None, gaps=0, digits=3) -> Case:
        """Plants incidents, each well beyond the worst ordinary swing and at least `least` of the level."""
        to, back = SCALES[scale]
        shape, value = shape * np.ones(self.n), np.array(value, float)
        off = to(value) - to(shape)
        window = int(np.clip(6 * HOUR // self.step, 25, 400))
        level = pd.Series(off).rolling(window, center=True, min_periods=1).median().to_numpy()
        usual, rest = to(shape) + level, off - level
        names = list(self.rng.permutation(sorts.split())) * 4
        incidents, keep, near, after = [], np.ones(self.n, bool), np.zeros(self.n, bool), 0
        for k in range(self.count + 2):
            name = names[len(incidents)]
            sign, short, long, fewest = SORTS[name]
            points = max(round(self.u(short, long) * M / self.step), fewest)
            points = min(points, max(6 * HOUR // self.step, 1))
            if len(incidents) == self.count or (i := self.start(k, points, shape, after)) < 0:
                continue
            span = slice(i, i + points)
            like = shape >= 0.6 * shape[span].min()
            worst = max((sign * rest[like]).max(), 0.9 * np.quantile(sign * (off - np.median(off)), 0.97))
            here = max(float(back(usual[span].mean())), 1e-6)
            floor = abs(to(here * (1 + least * self.u(1, 1.5)) ** sign) - to(here))
            size, there = worst * self.u(1.7, 2.3), to(here)
            if sign > 0 and scale == "log":  # A person sees heights, not their logarithms.
                size = to(here + size / worst * (back(there + worst) - here)) - there
            size = max(size, floor)
            profile, wait = np.ones(points), 4 if self.step <= M else 2 if self.step < HOUR else 1
            if name in ("ramp", "sag"):
                profile, wait = 1.6 * np.arange(1, points + 1) / points, int(np.ceil(0.7 * points))
            elif name == "burst":
                profile = np.r_[1.2, self.u(0.9, 1.4, points - 1)]
            jitter = np.clip(rest[span], -0.15 * size, 0.15 * size)
            value[span] = back(usual[span] + sign * size * profile + jitter)
            if scale == "count" and sign > 0:  # Few events stay ragged when there are more of them.
                value[span] += self.rng.poisson(np.sqrt(value[span]))
            if name == "outage":
                value[span] *= self.rng.choice([0, 0.05, 0.25])
            first = float(self.t[i])
            incidents.append((first, first + min(wait, points) * self.step * (self.step < DAY)))
            after = first + points * self.step + max(DAY, 5 * self.step)
            near[max(i - 20, 0) : i + points + 10] = True
        for _ in range(gaps):
            i = self.rng.integers(20, self.n)
            keep[i : i + int(self.size(1, max(4, min(3 * HOUR / self.step, self.n / 60))))] = False
        keep |= near
        value = np.clip(value, 0, top).round(0 if scale == "count" else digits)
        return Case(self.t[keep], value[keep], self.learned, incidents, spare=0)


def gateway_requests(rng: Random) -> Case:
    """Requests at a gateway follow the day on a wandering level. Dips, surges and outages page."""
    d = Draw(rng, (2 * M, 5 * M, 10 * M), 4)
    shape = d.size(200, 2e4) * d.daily(0.4, 0.7)
    value = shape * d.wander(0.04, 12) * d.noise(0.015, 0.04)
    return d.case(shape, value, "dip rise drop outage spike")


def office_api_calls(rng: Random) -> Case:
    """An API is busy in office hours on working days. Daytime drops and surges page."""
    d = Draw(rng, (5 * M, 10 * M, 15 * M, 30 * M), 15)
    shape = d.size(500, 8000) * d.office(d.u(0.12, 0.25))
    value = d.poisson(shape * d.wander(0.03, 24) * d.noise(0.02, 0.04))
    return d.case(shape, value, "drop outage rise dip", "count", 0.5)


def fast_scraped_rps(rng: Random) -> Case:
    """A young internal service is scraped once or twice a minute. Brief dips and short shifts page."""
    d = Draw(rng, (20, 30, 60), 0.3)
    shape = d.size(50, 3000)
    value = shape * d.wander(0.03, 3) * d.noise(0.02, 0.05)
    return d.case(shape, value, "dip spike drop outage")


def streaming_egress(rng: Random) -> Case:
    """Video egress peaks each evening, more so at weekends. Lost or extra traffic pages."""
    d = Draw(rng, (5 * M, 15 * M, 30 * M), 15)
    shape = d.size(5, 400) * (0.3 + d.bump(d.u(19, 21), 2.6) + 0.35 * d.bump(13, 3)) * d.weekly(1.1, 1.25)
    value = shape * d.wander(0.03, 30) * d.noise(0.01, 0.03)
    return d.case(shape, value, "drop dip sag rise", least=0.55, gaps=3)


def two_region_logins(rng: Random) -> Case:
    """Logins have a hump for each of two continents. An outage or a storm of retries pages."""
    d = Draw(rng, (3 * M, 5 * M, 20 * M), 5)
    shape = d.size(200, 4000) * (0.35 + d.bump(d.u(7, 10), 2.2) + d.u(0.6, 1.1) * d.bump(d.u(16, 19), 2.5))
    value = d.poisson(shape * d.wander(0.04, 20) * d.noise(0.02, 0.04))
    return d.case(shape, value, "burst outage drop spike", "count", 0.85)


def median_latency(rng: Random) -> Case:
    """A median latency is steady and a little higher under load. Slow spells page."""
    d = Draw(rng, (M, 2 * M, 5 * M), 2)
    shape = d.size(8, 200) * d.daily(0.05, 0.2)
    value = shape * d.wander(0.03, 8) * d.noise(0.015, 0.04, 0.4)
    return d.case(shape, value, "spike rise ramp burst")


def tail_latency(rng: Random) -> Case:
    """A 99th percentile is ragged, with a long upper tail. Spells well above its usual peaks page."""
    d = Draw(rng, (30, M, 5 * M, 10 * M), 1)
    shape = d.size(150, 1500)
    value = shape * d.wander(0.06, 6) * d.noise(0.08, 0.16, 0.6)
    return d.case(shape, value, "rise burst ramp")


def latency_with_pauses(rng: Random) -> Case:
    """Collector pauses lift latency for a point or two many times a day. Higher, longer spells page."""
    d = Draw(rng, (30, M, 2 * M), 1)
    shape = d.size(20, 120)
    value = shape * d.wander(0.04, 5) * d.noise(0.03, 0.06) * (1 + d.u(0.5, 1) * d.bursts(25, 2))
    return d.case(shape, value, "rise burst ramp")


def query_time_with_backup(rng: Random) -> Case:
    """Queries slow down during each night's backup. Worse slowness at any hour pages."""
    d = Draw(rng, (5 * M, 10 * M, 15 * M), 6)
    shape = d.size(2, 40) * d.daily(0.1, 0.25)
    value = shape * d.noise(0.03, 0.06, 0.3) * (1 + d.u(0.4, 0.7) * d.job(DAY, d.u(30, 70) * M))
    return d.case(shape, value, "rise spike ramp")


def probe_round_trip(rng: Random) -> Case:
    """A probe's round trip sits on a floor with jitter above it, and misses readings. Congestion pages."""
    d = Draw(rng, (10, 20, 30, M), 0.2)
    shape = d.size(5, 150)
    value = shape * d.wander(0.008, 4) * d.noise(0.03, 0.07, 0.9)
    return d.case(shape, value, "spike rise burst", gaps=8)


def hourly_page_load(rng: Random) -> Case:
    """Page load time is averaged by the hour or half hour, over wandering weeks. Slow hours page."""
    d = Draw(rng, (30 * M, HOUR), 7)
    shape = d.size(900, 3500) * d.daily(0.08, 0.2)
    value = shape * d.wander(0.05, 72) * d.noise(0.02, 0.04, 0.3)
    return d.case(shape, value, "spike rise ramp", gaps=3, digits=0)


def sparse_errors(rng: Random) -> Case:
    """A service logs an error now and then, and most points are zero. Bursts of errors page."""
    d = Draw(rng, (M, 2 * M, 5 * M, 15 * M), 1.5)
    shape = d.size(0.08, 0.7)
    value = d.poisson(shape * d.wander(0.25, 4))
    return d.case(shape, value, "burst spike rise", "count")


def errors_follow_traffic(rng: Random) -> Case:
    """Server errors come in proportion to the day's traffic. Bursts and a climb page."""
    d = Draw(rng, (2 * M, 5 * M, 10 * M, 30 * M), 4)
    shape = d.size(8, 80) * d.daily(0.4, 0.75)
    value = d.poisson(shape * d.wander(0.08, 8) * d.noise(0.06, 0.14))
    return d.case(shape, value, "burst spike ramp rise", "count", 1)


def clumped_timeouts(rng: Random) -> Case:
    """Timeouts come in small clumps several times a day. A far larger clump pages."""
    d = Draw(rng, (M, 3 * M, 5 * M), 2)
    shape = d.size(0.5, 3)
    value = d.poisson(shape + d.u(8, 20) * d.bursts(10, 3))
    return d.case(shape, value, "burst rise", "count")


def failure_percent(rng: Random) -> Case:
    """The share of calls that fail wanders well below one percent. A multiple of it pages."""
    d = Draw(rng, (M, 5 * M, 15 * M), 2)
    shape = d.size(0.05, 0.5)
    value = shape * d.wander(0.1, 10) * d.noise(0.08, 0.16, 0.3)
    return d.case(shape, value, "spike burst rise ramp", least=1, digits=4)


def warning_log_lines(rng: Random) -> Case:
    """Warnings are logged steadily, with a batch from a job each hour. Floods and silence page."""
    d = Draw(rng, (M, 2 * M, 5 * M), 1.5)
    shape = d.size(100, 1500)
    value = d.poisson(shape * d.wander(0.05, 6) * d.noise(0.03, 0.07) * (1 + 0.7 * d.job(HOUR, 3 * M)))
    return d.case(shape, value, "burst rise outage", "count")


def web_cpu(rng: Random) -> Case:
    """A web tier's CPU follows the day. Hot spells and lost load page."""
    d = Draw(rng, (2 * M, 5 * M, 10 * M), 4)
    shape = d.u(30, 48) * d.daily(0.3, 0.6)
    value = shape * d.wander(0.04, 10) * d.noise(0.025, 0.05)
    return d.case(shape, value, "spike rise drop ramp", "linear", 0.45, top=100)


def cron_host_cpu(rng: Random) -> Case:
    """A host's CPU jumps for a scheduled job once or twice an hour. Load beyond the job's pages."""
    d = Draw(rng, (30, M, 2 * M), 0.7)
    shape = d.u(8, 18)
    value = shape * d.noise(0.04, 0.09, 0.4) + d.u(10, 18) * d.job(int(rng.choice([30, 60])) * M, 4 * M)
    return d.case(shape, value, "rise burst ramp", "linear", top=100)


def wandering_db_cpu(rng: Random) -> Case:
    """A database's CPU wanders over hours with no daily shape. Abrupt departures page."""
    d = Draw(rng, (M, 5 * M, 15 * M), 2)
    shape = d.u(25, 40)
    value = shape * d.wander(0.09, 14) * d.noise(0.02, 0.05)
    return d.case(shape, value, "spike rise dip drop", least=0.5, top=100)


def build_host_load(rng: Random) -> Case:
    """A shared host's load average is restless, with habitual short builds. Pile-ups page."""
    d = Draw(rng, (M, 2 * M, 5 * M), 2)
    shape = d.size(1, 8)
    value = shape * d.wander(0.08, 3) * d.noise(0.05, 0.1) * (1 + d.u(0.6, 1.1) * d.bursts(9, 5))
    return d.case(shape, value, "rise ramp burst", "linear", digits=2)


def resident_memory(rng: Random) -> Case:
    """A process's memory is smooth and drifts by a few percent. A leak, a balloon or a lost worker pages."""
    d = Draw(rng, (30, M, 5 * M, 10 * M), 1)
    shape = d.size(400, 16000)
    value = shape * d.wander(0.015, 20) * d.noise(0.001, 0.004)
    return d.case(shape, value, "ramp rise drop spike", least=0.18, digits=0)


def sawtooth_heap(rng: Random) -> Case:
    """A heap fills and is collected again and again. Spells well above the teeth page."""
    d = Draw(rng, (20, 30, M, 2 * M), 0.4)
    shape = d.size(500, 6000)
    value = shape * (0.8 + 0.4 * (np.cumsum(d.u(0.6, 1.4, d.n)) / d.u(7, 20) % 1)) * d.wander(0.015, 6)
    return d.case(shape, value, "rise ramp", "linear", 0.5, digits=0)


def free_memory(rng: Random) -> Case:
    """A node's free memory shrinks a little by day. Something eating a good part of it pages."""
    d = Draw(rng, (2 * M, 5 * M, 15 * M), 3)
    shape = d.size(4, 64) * d.daily(0.05, 0.18)
    value = shape * d.wander(0.025, 24) * d.noise(0.005, 0.015)
    return d.case(shape, value, "sag drop dip", gaps=4)


def job_queue_depth(rng: Random) -> Case:
    """A queue holds a handful of jobs, in correlated swells. Backlogs page."""
    d = Draw(rng, (30, M, 5 * M), 1)
    shape = d.size(4, 40)
    value = d.poisson(shape * d.wander(0.15, 0.4) * d.noise(0.05, 0.12))
    return d.case(shape, value, "ramp rise burst", "count", 1.5)


def consumer_lag(rng: Random) -> Case:
    """Consumer lag jumps as batches land, and drains in a few points. A stall or a flood pages."""
    d = Draw(rng, (M, 2 * M, 5 * M), 2)
    shape = d.size(100, 5000)
    value = shape * d.noise(0.06, 0.12) * (1 + 2 * np.convolve(d.bursts(14, 1), [1, 0.6, 0.3, 0.1])[: d.n])
    return d.case(shape, value, "ramp rise burst", "linear", digits=0)


def pool_connections(rng: Random) -> Case:
    """A pool's open connections are small whole numbers that follow the day. Pile-ups and losses page."""
    d = Draw(rng, (M, 2 * M, 5 * M, 10 * M), 3)
    shape = d.size(25, 120) * d.daily(0.2, 0.4)
    value = shape * d.wander(0.03, 6) * d.noise(0.025, 0.05)
    return d.case(shape, value, "rise spike outage ramp", least=0.5, digits=0)


def cache_hit_percent(rng: Random) -> Case:
    """A cache's hit rate hovers in the nineties, with a tail below. Flushes and slow decay page."""
    d = Draw(rng, (M, 5 * M, 15 * M), 2)
    shape = 100 - d.u(3, 8)
    value = 100 - (100 - shape) * d.wander(0.1, 10) * d.noise(0.06, 0.13, 0.3)
    return d.case(shape, value, "dip drop sag", "linear", 0.08, top=100)


def disk_writes(rng: Random) -> Case:
    """Disk writes have habitual flushes on top of a daily shape. A stall or a heavy spell pages."""
    d = Draw(rng, (2 * M, 5 * M, 10 * M), 4)
    shape = d.size(200, 5000) * d.daily(0.2, 0.4)
    value = shape * d.noise(0.03, 0.07) * (1 + d.u(0.4, 0.8) * d.bursts(10, 2))
    return d.case(shape, value, "outage rise drop", least=1, gaps=4, digits=0)


def patchy_ingest(rng: Random) -> Case:
    """An ingest rate is reported by a collector that is often away. Real drops and floods page."""
    d = Draw(rng, (M, 3 * M, 5 * M, 15 * M), 3)
    shape = d.size(1e3, 1e5) * d.daily(0.15, 0.4)
    value = shape * d.wander(0.04, 12) * d.noise(0.02, 0.05)
    return d.case(shape, value, "drop spike outage rise", gaps=25, digits=0)


def hourly_orders(rng: Random) -> Case:
    """Orders by the hour have a daily and a weekly shape, and grow slowly. Bad hours and a rush page."""
    d = Draw(rng, (30 * M, HOUR, HOUR), 21)
    shape = d.size(300, 5000) * d.daily(0.6, 0.85) * d.weekly(0.7, 1.25) * d.growth(0.2)
    value = d.poisson(shape * d.wander(0.03, 36) * d.noise(0.02, 0.045))
    return d.case(shape, value, "drop outage rise dip", "count", 0.85)


def hourly_revenue(rng: Random) -> Case:
    """Revenue has lunch and evening peaks and lumpy baskets. Failed payments and double billing page."""
    d = Draw(rng, (15 * M, 30 * M, HOUR), 15)
    shape = d.size(1e3, 5e4) * (0.25 + 0.7 * d.bump(12.5, 2.5) + d.bump(d.u(18, 21), 2.2)) * d.weekly(1, 1.2)
    value = shape * d.wander(0.04, 48) * d.noise(0.04, 0.07, 0.2)
    return d.case(shape, value, "drop outage rise", least=0.7, digits=2)


def active_sessions(rng: Random) -> Case:
    """Active sessions make a smooth wave with slacker weekends. Mass disconnections and surges page."""
    d = Draw(rng, (5 * M, 10 * M, 20 * M), 15)
    shape = d.size(2e3, 2e5) * d.daily(0.4, 0.7) * d.weekly(0.65, 0.85) * d.growth(0.1)
    value = shape * d.wander(0.025, 10) * d.noise(0.004, 0.012)
    return d.case(shape, value, "dip drop sag spike", least=0.3, digits=0)


def daily_signups(rng: Random) -> Case:
    """Sign-ups by the day grow, with slack weekends. A day with a broken form or a bot's visit pages."""
    d = Draw(rng, (DAY,), 60)
    shape = d.size(400, 8000) * d.weekly(0.65, 0.85) * d.growth(0.3)
    value = d.poisson(shape * d.wander(0.03, 400) * d.noise(0.02, 0.04))
    return d.case(shape, value, "dip spike", "count", 1.2)


def warehouse_rows(rng: Random) -> Case:
    """Rows are loaded every few hours or each day, on a rising level. A partial or doubled load pages."""
    d = Draw(rng, (4 * HOUR, 6 * HOUR, DAY), 28)
    shape = d.size(1e5, 1e8) * d.weekly(0.85, 0.95) * d.growth(0.25)
    value = shape * d.wander(0.025, 200) * d.noise(0.01, 0.03)
    return d.case(shape, value, "dip spike outage", least=0.65, digits=0)


def hourly_cloud_spend(rng: Random) -> Case:
    """Spend by the hour follows autoscaling and creeps up. A runaway job or a lost zone pages."""
    d = Draw(rng, (HOUR, 2 * HOUR), 10)
    shape = d.size(20, 900) * d.daily(0.1, 0.3) * d.growth(0.2)
    value = shape * d.wander(0.025, 60) * d.noise(0.01, 0.025)
    return d.case(shape, value, "rise spike drop", least=0.5, gaps=2, digits=2)


def inlet_temperature(rng: Random) -> Case:
    """A rack's inlet temperature swings with the day and its chiller's cycle. Lost cooling pages."""
    d = Draw(rng, (M, 2 * M, 5 * M), 2.5)
    shape = d.u(20, 25) * d.daily(0.03, 0.08)
    value = shape * d.wander(0.01, 12) * d.noise(0.002, 0.005) + 0.3 * np.sin(d.t / d.u(250, 600))
    return d.case(shape, value, "ramp rise", "linear", 0.15, gaps=3, digits=1)


KINDS = [
    gateway_requests,
    office_api_calls,
    fast_scraped_rps,
    streaming_egress,
    two_region_logins,
    median_latency,
    tail_latency,
    latency_with_pauses,
    query_time_with_backup,
    probe_round_trip,
    hourly_page_load,
    sparse_errors,
    errors_follow_traffic,
    clumped_timeouts,
    failure_percent,
    warning_log_lines,
    web_cpu,
    cron_host_cpu,
    wandering_db_cpu,
    build_host_load,
    resident_memory,
    sawtooth_heap,
    free_memory,
    job_queue_depth,
    consumer_lag,
    pool_connections,
    cache_hit_percent,
    disk_writes,
    patchy_ingest,
    hourly_orders,
    hourly_revenue,
    active_sessions,
    daily_signups,
    warehouse_rows,
    hourly_cloud_spend,
    inlet_temperature,
]
