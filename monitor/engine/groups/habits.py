"""How high a finding gets at each time of day. What has happened there on two days no longer pages."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel

DAYS, BINS = 16, 48
"""Enough days to hold a weekly job twice, and half an hour to a bin."""
HEADROOM = 1.15

HABITS = np.dtype(
    [
        ("peaks", np.float32, (DAYS, BINS)),  # a ring of days
        ("bin", np.int64),  # the present one, counted from 1970
        ("usual", np.float64),
    ],
    align=True,
)


@kernel
def beyond_habit(habits: Any, local_time: int, finding: float) -> float:
    """Note a finding, and give it as a multiple of the limit that its time of day has earned."""
    now = local_time // (DAY // BINS)
    today = now // BINS % DAYS
    if now > habits.bin or habits.bin == 0:
        for day in range(max(habits.bin // BINS, now // BINS - DAYS) + 1, now // BINS + 1):
            for place in range(BINS):
                habits.peaks[day % DAYS, place] = 0.0
        habits.bin, habits.usual = now, _second_highest(habits, now)
    habits.peaks[today, now % BINS] = max(habits.peaks[today, now % BINS], finding)
    return finding / max(HEADROOM * habits.usual, 1.0)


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
