"""Kinds of groups. A case's values have a column for each channel."""

import numpy as np

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import DAY, HOUR, MINUTE, Random, clock, drift, moment, within

STEP = 5 * MINUTE


def _server(rng: Random, widths: tuple[int, ...], longest: int = 10) -> tuple[np.ndarray, np.ndarray, int]:
    """Times, channels with noise of 1 that share a load, and a moment on the last day but one."""
    days = rng.integers(4, longest)
    t, _ = clock(rng, days, (STEP,))
    load = rng.choice([0, 5, 40]) * -np.cos(2 * np.pi * t / DAY) + rng.choice([0, 2, 5]) * drift(
        rng, t, HOUR / 2
    )
    return t, 100 + load[:, None] + rng.normal(size=(len(t), rng.choice(widths))), moment(rng, days - 2, 10)


def calm_server(rng: Random) -> Case:
    """Channels share a load, and perhaps their noise. Nothing pages."""
    t, table, _ = _server(rng, (2, 4, 6, 12), 20)
    return Case(t, table + rng.choice([0, 3]) * rng.normal(size=(len(t), 1)), 0, early=0)


def calm_counts(rng: Random) -> Case:
    """Counts, from rare to plentiful, follow one day. Nothing pages."""
    t, _ = clock(rng, 14, (STEP,))
    means = np.outer(1.2 - np.cos(2 * np.pi * t / DAY), 10 ** rng.uniform(-1, 2, rng.integers(3, 8)))
    return Case(t, rng.poisson(means).astype(float), 0, early=0)


def parting(rng: Random) -> Case:
    """Two channels follow one restless load, among others that do not. One leaving the other pages."""
    t, table, at = _server(rng, (2, 2, 3, 6, 20, 40))
    table[:, 2:] = 100 + rng.normal(size=table[:, 2:].shape)
    table[:, :2] += 10 * drift(rng, t, HOUR / 2)[:, None]
    table[within(t, at, at + 30 * STEP), 0] += rng.choice([-1, 1]) * rng.uniform(11, 22)
    return Case(t, table, 0, [(at, at + 5 * STEP)], early=0)


def straggler(rng: Random) -> Case:
    """One of several channels leaves the restless load that they all follow, which pages."""
    t, table, at = _server(rng, (4, 6, 10))
    table += 10 * drift(rng, t, HOUR / 2)[:, None]
    table[within(t, at, at + 30 * STEP), 0] += rng.choice([-1, 1]) * rng.uniform(11, 18)
    return Case(t, table, 0, [(at, at + 6 * STEP)], early=0)


def few_of_many(rng: Random) -> Case:
    """Two to four of dozens of channels leap for a few frames, which pages."""
    t, table, at = _server(rng, (20, 38))
    table[:, 8:] = 100 + rng.standard_t(5, table[:, 8:].shape)
    struck = rng.choice(table.shape[1], rng.integers(2, 5), replace=False)
    table[np.ix_(within(t, at, at + rng.integers(3, 12) * STEP), struck)] += rng.uniform(25, 60)
    return Case(t, table, 0, [(at, at + 3 * STEP)], early=0)


def jolt(rng: Random) -> Case:
    """One channel, some or all leap far for a frame or a few. It pages at once."""
    t, table, at = _server(rng, (2, 4, 6))
    struck = rng.choice([1, 2, table.shape[1]])
    table[within(t, at, at + rng.integers(1, 5) * STEP), :struck] += rng.choice([-1, 1]) * rng.uniform(22, 70)
    return Case(t, table, 0, [(at, at)], early=0)


def tremor(rng: Random) -> Case:
    """Many channels swing in step for an hour, each by too little to page alone. Together they page."""
    t, _ = clock(rng, 8, (STEP,))
    table = 100 + 2 * drift(rng, t, HOUR / 2)[:, None] + rng.normal(size=(len(t), rng.integers(8, 16)))
    at = moment(rng, rng.integers(3, 7))
    table[within(t, at, at + HOUR)] += rng.uniform(1.8, 2.6) * (-1) ** np.arange(12)[:, None]
    return Case(t, table, 0, [(at, at + HOUR)], early=0)


def new_relation(rng: Random) -> Case:
    """One of two channels moves away from the other for good, which pages once."""
    t, table, at = _server(rng, (2, 2, 3), 7)
    table += 10 * drift(rng, t, HOUR / 2)[:, None]
    table[t >= at - DAY / 2, 0] += rng.choice([-1, 1]) * rng.uniform(15, 25)
    return Case(t, table, 0, [(at - DAY / 2, at - DAY / 2 + 5 * STEP)], early=0)


def nightly_tremor(rng: Random) -> Case:
    """Such a swing comes every day. The first three page, and from the sixth on it is a habit."""
    t, _ = clock(rng, 15, (STEP,))
    table = 100 + 2 * drift(rng, t, HOUR / 2)[:, None] + rng.normal(size=(len(t), rng.integers(8, 12)))
    starts, size = moment(rng, rng.integers(5, 7), 0, 22) + np.arange(8) * DAY, rng.uniform(1.9, 2.4)
    for start in starts:
        table[within(t, start, start + HOUR)] += size * (-1) ** np.arange(12)[:, None]
    return Case(t, table, 0, [(start, start + HOUR) for start in starts[:3]], early=0, spare=2)


def slow_parting(rng: Random) -> Case:
    """One of two channels leaves the other over a few frames, by too little to page alone. That pages."""
    t, table, at = _server(rng, (2,), 7)
    table += 10 * drift(rng, t, HOUR / 2)[:, None]
    gap = rng.choice([-1, 1]) * rng.uniform(0.5, 0.9) * np.quantile(np.abs(table[:, 0] - 100), 0.96)
    table[:, 0] += within(t, at, at + 30 * STEP) * np.interp(t, [at - STEP, at + 4 * STEP], [0, gap])
    return Case(t, table, 0, [(at, at + 9 * STEP)] if abs(gap) > 12 else [], early=0, spare=abs(gap) <= 12)


def young_group(rng: Random) -> Case:
    """A group is some dozens or hundreds of frames old when a channel or two leap far, which pages."""
    step, age = rng.choice([15, MINUTE, STEP, HOUR // 2]), int(10 ** rng.uniform(1.8, 2.9))
    t = np.arange(age + 30) * step
    table = (
        100
        + rng.choice([0, 3]) * rng.normal(size=(len(t), 1))
        + rng.normal(size=(len(t), rng.choice([2, 2, 3, 6])))
    )
    table[age : age + rng.integers(1, 9), : rng.integers(1, 3)] += 10 ** rng.uniform(1.8, 3)
    return Case(t, table, 0, [(age * step, (age + 1) * step)], early=0)


KINDS = [
    young_group,
    slow_parting,
    nightly_tremor,
    new_relation,
    calm_server,
    calm_counts,
    parting,
    straggler,
    few_of_many,
    jolt,
    tremor,
]
