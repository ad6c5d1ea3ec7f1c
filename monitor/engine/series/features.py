"""Views of the residual, each of which shows one kind of trouble best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel

RESIDUAL, JUMP, BRIEF, SUSTAINED, VALUE, NOISE, FROZEN = range(7)
"""The residual; the residual less its own fast average; its averages over a few and over many points;
the raw value less its average; the rise in jitter; and how long the value has stayed the same."""
SIGNED = 5
"""The first five have a direction, and the units of the series."""
FEATURES = 7
DOWN, UP = range(2)

FAST = 0.3
BRIEF_POINTS = 4.0
SUSTAINED_POINTS = 25.0
JITTER_POINTS = 25.0
USUAL_POINTS = 1000.0
CLIP = 2.0
"""An average takes in at most this many times the usual extreme, so that it soon forgets a spike."""

TRACKERS = np.dtype(
    [
        ("features", np.float64, (FEATURES,)),  # of the latest point
        ("fast", np.float64),
        ("before", np.float64),  # the fast average when the series was last undisturbed
        ("mean", np.float64),  # of the raw value
        ("jitter", np.float64),
        ("raw_jitter", np.float64),  # without clipping
        ("usual_jitter", np.float64),
        ("last_value", np.float64),
        ("grain", np.float64),  # the smallest change seen
        ("repeats", np.int32),  # -1 once standing still has become normal
    ],
    align=True,
)


@kernel
def measure(trackers: Any, reach: NDArray, value: float, residual: float, noise: float, points: int) -> float:
    """Fill in `trackers.features` for a new point, and give the size of its jump.

    `reach[feature, side]` is the usual extreme, and `noise` the time of day's multiple of it.
    """
    features = trackers.features
    jump = residual - trackers.fast
    trackers.fast += FAST * jump
    if abs(residual - trackers.before) < abs(jump):  # a return to normal is no jump
        jump = residual - trackers.before
    features[RESIDUAL], features[JUMP] = residual / noise, jump / noise
    clipped = clip(features[RESIDUAL], reach[RESIDUAL], CLIP)
    for feature, span in ((BRIEF, BRIEF_POINTS), (SUSTAINED, SUSTAINED_POINTS)):
        previous = clip(features[feature], reach[feature], 2 * CLIP)
        features[feature] = previous + (clipped - previous) / span
    features[VALUE] = value - trackers.mean

    span = min(points, JITTER_POINTS)
    trackers.jitter += (abs(clip(features[JUMP], reach[JUMP], 1.0)) - trackers.jitter) / span
    trackers.raw_jitter += (abs(features[JUMP]) - trackers.raw_jitter) / span
    features[NOISE] = max(trackers.jitter / trackers.usual_jitter - 1, 0.0) if trackers.usual_jitter else 0.0

    if value != trackers.last_value:
        trackers.repeats = 0
    elif trackers.repeats >= 0:
        trackers.repeats += 1
    features[FROZEN] = max(trackers.repeats, 0)
    return abs(jump)


@kernel
def settle(trackers: Any, value: float, points: int) -> None:
    """Learn from a point that is no part of an anomaly."""
    span = min(points, USUAL_POINTS)
    trackers.before = trackers.fast
    trackers.mean += (value - trackers.mean) / span
    trackers.usual_jitter += (trackers.jitter - trackers.usual_jitter) / span
    change = abs(value - trackers.last_value)
    if change > 0 and not 0 < trackers.grain <= change:
        trackers.grain = change


@kernel
def clip(value: float, reach: NDArray, times: float) -> float:
    return min(max(value, -times * reach[DOWN]), times * reach[UP])
