"""How large a statistic gets at each time of day. What has happened there on two days no longer pages."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel

DAYS, BINS = 16, 48
"""Enough days to hold a weekly job twice, and half an hour to a bin."""
HEADROOM, DAILY_HEADROOM = 1.15, 1.4
"""Over what two days have reached at this time, and over what most days reach at some time."""

HABITS = np.dtype(
    [
        ("peaks", np.float32, (DAYS, BINS)),  # a ring of days
        ("daily", np.float32, (DAYS,)),
        ("bin", np.int64),  # the present one, counted from 1970
        ("limit", np.float64),
    ],
    align=True,
)


@kernel
def beyond_habit(habits: Any, local_time: int, size: float) -> float:
    """Note a size, and give it as a multiple of the limit that its time of day has earned."""
    now = local_time // (DAY // BINS)
    today = now // BINS % DAYS
    if now > habits.bin or habits.bin == 0:
        for day in range(max(habits.bin // BINS, now // BINS - DAYS) + 1, now // BINS + 1):
            habits.daily[day % DAYS] = 0.0
            for place in range(BINS):
                habits.peaks[day % DAYS, place] = 0.0
        habits.bin = now
        habits.limit = max(
            HEADROOM * _second_highest(habits, now), DAILY_HEADROOM * _most_days(habits, today)
        )
    habits.peaks[today, now % BINS] = max(habits.peaks[today, now % BINS], size)
    habits.daily[today] = max(habits.daily[today], size)
    return size / habits.limit if habits.limit else np.inf


@kernel
def _most_days(habits: Any, today: int) -> float:
    """The peak that more than half of the earlier days reached, and at least three."""
    found = 0.0
    for peak in habits.daily:
        seen = reached = 0
        for day in range(DAYS):
            seen += day != today and habits.daily[day] > 0
            reached += day != today and habits.daily[day] >= peak
        if reached > max(seen / 2, 2):
            found = max(found, peak)
    return found


@kernel
def _second_highest(habits: Any, now: int) -> float:
    """Of the earlier days' peaks, within a bin either way."""
    highest = second = 0.0
    for ago in range(1, DAYS - 1):
        peak = 0.0
        for near in range(now - ago * BINS - 1, now - ago * BINS + 2):
            peak = max(peak, habits.peaks[near // BINS % DAYS, near % BINS])
        highest, second = max(highest, peak), max(second, min(highest, peak))
    return second
