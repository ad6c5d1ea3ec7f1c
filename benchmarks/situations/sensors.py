"""Readings of the physical world."""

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


def early_garbage(rng: Random) -> Case:
    """An exporter gives one nonsensical number as it starts.

    That must not hide a five-fold rise hours later.
    """
    t, step = clock(rng, 2)
    rise = moment(rng, 0, 8, 40, HOUR)
    value = np.where(within(t, rise, rise + 5 * step), 250, 50) * noise(rng, t, 0.01, 0.03)
    nonsense = rng.choice([1e6, float(1 << 32), float(1 << 64)])
    value[rng.integers(2, 20)] = nonsense
    return Case(t, value, 6 * HOUR, [(rise, rise + 2 * step)], early=1)


def server_room(rng: Random) -> Case:
    """A room's temperature cycles with its cooling, read in half degrees. The cooling failing pages."""
    t, step = clock(rng, 12)
    phase = np.cumsum(step / (rng.uniform(25, 60) * MINUTE) * np.exp(0.15 * drift(rng, t, HOUR)))
    value = (
        rng.uniform(19, 23)
        + rng.uniform(1, 2) * np.abs(2 * (phase % 1) - 1)
        + 0.7 * open_hours(t, 11, 19, 1.5)
    )
    fail = moment(rng, rng.integers(9, 11))
    heat = rng.uniform(10, 16) * (1 - np.exp(-np.clip(t - fail, 0, 3 * HOUR) / (1.5 * HOUR)))
    value += heat * np.exp(-np.maximum(t - fail - 3 * HOUR, 0) / (30 * MINUTE)) + rng.normal(0, 0.1, len(t))
    return Case(t, (2 * value).round() / 2, 2 * DAY, [(fail, fail + HOUR)])


def freezer_defrost(rng: Random) -> Case:
    """A freezer warms briefly at each timed defrost. A door left open for hours pages."""
    t, _ = clock(rng, 16)
    every = rng.choice([6, 8, 12]) * HOUR
    at, warm = rng.integers(every // 300) * 300, rng.uniform(5, 8)
    size = rng.uniform(0.85, 1.15, 80)[(t - at) // every + 1]
    since = (t - at) % every / MINUTE
    value = warm * size * np.minimum(since / 20, 1) * np.exp(-np.maximum(since - 20, 0) / 15)
    door = at + (13 * DAY // every + rng.integers(4)) * every + 2 * HOUR
    ajar = warm * rng.uniform(1.8, 2.3) * (1 - np.exp(-np.clip(t - door, 0, 3 * HOUR) / (50 * MINUTE)))
    value += ajar * np.exp(-np.maximum(t - door - 3 * HOUR, 0) / (20 * MINUTE))
    value += rng.uniform(-24, -19) + 0.3 * drift(rng, t, 20 * MINUTE)
    return Case(t, value.round(1), 4 * DAY, [(door, door + 75 * MINUTE)], early=3)


def outdoor_cabinet(rng: Random) -> Case:
    """A cabinet's temperature follows the sun, the weather and the season, through zero. Nothing pages."""
    t, _ = clock(rng, 60, (600, 900, 1800))
    swing = rng.uniform(3, 6) * (1 + 0.2 * drift(rng, t, 2 * DAY))
    weather = pd.Series(drift(rng, t, 2 * DAY)).ewm(halflife=4 * HOUR / t[1]).mean().to_numpy()
    value = rng.uniform(-3, 4) + rng.uniform(0.05, 0.2) * t / DAY + rng.uniform(1.5, 3) * weather
    value += swing * np.cos(2 * np.pi * (t / DAY - 15 / 24)) + rng.normal(0, 0.15, len(t))
    return Case(t, value.round(1), 8 * DAY)


def solar_inverter(rng: Random) -> Case:
    """An inverter reports only in daylight, under changing haze. Tripping to zero around noon pages."""
    t, step = clock(rng, 30, (300, 600))
    half = rng.uniform(5, 6.5) + rng.uniform(-0.015, 0.015) * t / DAY
    angle = (t % DAY / HOUR - 12.5) / half
    sky = np.clip(0.85 + 0.07 * drift(rng, t, 8 * HOUR) + 0.03 * drift(rng, t, 20 * MINUTE), 0, 1)
    value = rng.uniform(3, 50) * 1000 * np.cos(np.pi / 2 * angle) * sky * noise(rng, t, 0.01, 0.03)
    trip = moment(rng, rng.integers(24, 29), 10.5, 13, 600)
    value[within(t, trip, trip + 2 * HOUR)] = 0
    light = np.abs(angle) < 1
    return Case(t[light], value[light].round(), 6 * DAY, [(trip, trip + 3 * step)])


KINDS = [early_garbage, server_room, freezer_defrost, outdoor_cabinet, solar_inverter]
