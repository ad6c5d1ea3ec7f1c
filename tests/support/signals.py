"""Synthetic series to build situations from. Offsets and durations are milliseconds from the start."""

import os
from dataclasses import dataclass, replace

import numpy as np

from monitor.core.clock import DAY, HOUR, WEEK

MONDAY = 1_704_067_200_000
"""2024-01-01, midnight UTC."""

SEED = int(os.environ.get("BEHAVIOUR_SEED", "0"))
"""Set it to draw other noise for the same situations."""


def random(*seed):
    return np.random.default_rng([SEED, *seed])


@dataclass(frozen=True)
class Signal:
    offset: np.ndarray
    value: np.ndarray
    start: int = MONDAY

    @property
    def time(self):
        return self.start + self.offset

    def during(self, begin, duration):
        return (self.offset >= begin) & (self.offset < begin + duration)

    def changed(self, begin, duration, change):
        """With a span's values replaced by a number, or passed through a function."""
        span, value = self.during(begin, duration), self.value.copy()
        assert span.any()
        value[span] = change(value[span]) if callable(change) else change
        return replace(self, value=value)

    def mapped(self, function):
        return replace(self, value=function(self.value))

    def only(self, rows):
        return replace(self, offset=self.offset[rows], value=self.value[rows])

    def noisy(self, deviation, seed=0):
        return self.mapped(lambda value: value + random(seed).normal(0, deviation, len(value)))

    def counted(self, seed=0):
        """Poisson counts with these means."""
        return self.mapped(lambda value: random(seed).poisson(value).astype(float))

    def skewed(self, spread, seed=0):
        """Log-normal values with these medians."""
        return self.mapped(lambda value: value * random(seed).lognormal(0, spread, len(value)))


def grid(duration, step):
    return np.arange(0, duration, step, dtype=np.int64)


def flat(duration, step, level=100.0):
    offset = grid(duration, step)
    return Signal(offset, np.full(len(offset), float(level)))


def wave(duration, step, level=100.0, swing=50.0, period=DAY, daily_growth=0.0):
    """Lowest as each period starts, and highest half-way through."""
    offset = grid(duration, step)
    return Signal(offset, level - swing * np.cos(2 * np.pi * offset / period) + daily_growth * offset / DAY)


def working_week(duration, step, night=50.0, peak=150.0, weekend_share=0.3):
    """A daily wave that rises only part of the way on Saturday and Sunday."""
    offset = grid(duration, step)
    height = np.where(offset % WEEK >= 5 * DAY, weekend_share, 1.0) * (peak - night)
    return Signal(offset, night + height * (1 - np.cos(2 * np.pi * offset / DAY)) / 2)


def day(number, hour=0.0):
    """The offset of an hour on a day; the first day is 1."""
    return (number - 1) * DAY + round(hour * HOUR)
