"""What the kinds are built from. Times are seconds since MONDAY, in arrays named `t`."""

import numpy as np
import pandas as pd

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONDAY = 1_704_067_200
"""The first of January 2024, midnight UTC."""

Random = np.random.Generator


def clock(rng: Random, days: float, steps: tuple[int, ...] = (MINUTE, 5 * MINUTE)) -> tuple[np.ndarray, int]:
    """Evenly spaced times, and which of the steps they have."""
    step = steps[rng.integers(len(steps))]
    return np.arange(int(days * DAY) // step) * step, step


def within(t: np.ndarray, begin: float, end: float) -> np.ndarray:
    return np.logical_and(begin <= t, t < end)


def weekday(t: np.ndarray) -> np.ndarray:
    return t % WEEK < 5 * DAY


def open_hours(t: np.ndarray, opens: float, closes: float | np.ndarray, ramp: float) -> np.ndarray:
    """Near 1 between those hours of each day and near 0 outside them. An edge lasts four `ramp` hours."""
    hour = t % DAY / HOUR
    rise, fall = np.tanh((hour - opens) / (2 * ramp)), np.tanh((closes - hour) / (2 * ramp))
    return (1 + rise) * (1 + fall) / 4


def noise(rng: Random, t: np.ndarray, least: float, most: float) -> np.ndarray:
    """A factor near 1 for each point. Its spread is drawn once, between those bounds."""
    return rng.lognormal(sigma=rng.uniform(least, most), size=len(t))


def drift(rng: Random, t: np.ndarray, halflife: float) -> np.ndarray:
    """Slow noise of about unit size, for evenly spaced points."""
    keep = 0.5 ** ((t[1] - t[0]) / halflife)
    shocks = rng.normal(size=len(t)) * np.sqrt((1 + keep) / (1 - keep))
    shocks[0] = rng.normal()
    return np.clip(pd.Series(shocks).ewm(alpha=1 - keep, adjust=False).mean().to_numpy(), -2.5, 2.5)


def moment(rng: Random, day: int, first: float = 0, last: float = 24, step: int = 300) -> int:
    """A time on that day, between those hours, on a whole step."""
    return int(day * DAY + rng.uniform(first, last) * HOUR) // step * step
