"""Carrying a fit forward: the expected value and the usual noise at any moment, in constant time."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, HOUR, WEEK
from monitor.core.jit import kernel

LEVEL_TIME = 8 * HOUR
LEVEL_POINTS = 24
"""The level follows the series over the longer of these."""
BURSTS = 4


def _profile(bins: int) -> np.dtype:
    """One cycle; value i belongs to the middle of the i-th part of the period. Period 0 is no cycle."""
    return np.dtype([("period", np.int64), ("bins", np.int64), ("values", np.float32, (bins,))], align=True)


MODEL = np.dtype(
    [
        ("level", np.float64),
        ("level_at", np.int64),
        ("level_points", np.int64),  # that the level has followed since it was set
        ("slope", np.float64),  # a millisecond
        ("short", _profile(240)),  # a cycle of up to four hours
        ("long", _profile(336)),  # usually the day
        ("weekly", _profile(672)),  # what the week adds to the others
        ("noise", _profile(96)),  # through the day, as a multiple of the usual
        # A daily job: the coarse bins of the day that surround it, and its usual area above them.
        ("burst_last", np.int32, (BURSTS,)),
        ("burst_bins", np.int32, (BURSTS,)),
        ("burst_area", np.float32, (BURSTS,)),
        ("tentative", np.bool_),  # `weekly` has been seen once: it is tolerated, but not expected
    ],
    align=True,
)


def store_profile(profile: np.void, period: int, values: np.ndarray) -> None:
    profile["period"], profile["bins"] = period, len(values)
    profile["values"][: len(values)] = values


@kernel
def profile_at(profile: Any, moment: int) -> float:
    if profile.period == 0:
        return 0.0
    position = moment % profile.period * profile.bins / profile.period + 0.5
    after = int(position)
    left = profile.values[after - 1 if after > 0 else profile.bins - 1]
    right = profile.values[after if after < profile.bins else 0]
    return left + (right - left) * (position - after)


@kernel
def season_at(model: Any, moment: int) -> float:
    weekly = 0.0 if model.tentative else profile_at(model.weekly, moment)
    return profile_at(model.short, moment) + profile_at(model.long, moment) + weekly


@kernel
def expected_at(model: Any, time: int, moment: int) -> float:
    return model.level + model.slope * min(time - model.level_at, WEEK) + season_at(model, moment)


@kernel
def noise_at(model: Any, moment: int) -> float:
    return profile_at(model.noise, moment) if model.noise.period else 1.0


@kernel
def slack_at(model: Any, moment: int) -> tuple[float, float]:
    """How far below and above the forecast a week that has been seen only once allows."""
    below = above = 0.0
    if model.tentative:
        width = model.weekly.period // model.weekly.bins
        for shift in (-width, 0, width):
            then = profile_at(model.weekly, moment + shift)
            below, above = max(below, -then), max(above, then)
    return below, above


@kernel
def follow_level(model: Any, time: int, residual: float, step: int) -> None:
    """Move the level on to `time`, and a little towards the series."""
    model.level_points += 1
    span = min(model.level_points, max(LEVEL_POINTS, LEVEL_TIME / max(step, 1)))
    model.level += model.slope * min(time - model.level_at, WEEK) + residual / span
    model.level_at = time


@kernel
def _burst_area(ring: Any, last: int, bins: int) -> float:
    """The area of the bins that end at `last`, above the bin before them."""
    size = len(ring.values)
    ground = ring.values[(last - bins) % size]
    area = 0.0
    for number in range(last - bins + 1, last + 1):
        area += ring.values[number % size] - ground
    return area


@kernel
def missed_burst(model: Any, ring: Any) -> float:
    """At the first point of a coarse bin: the share of a daily job just past that did not happen."""
    last = ring.newest - 1
    for burst in range(BURSTS):
        if model.burst_bins[burst] and last % (DAY // ring.width) == model.burst_last[burst]:
            missing = 1 - _burst_area(ring, last, model.burst_bins[burst]) / model.burst_area[burst]
            return missing if missing > 0 else 0.0
    return 0.0
