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

FAST = 0.4
"""The weight of the newest point in the fast average."""
BRIEF_POINTS = 4.0
SUSTAINED_POINTS = 25.0
JITTER_POINTS = 25.0
LEAST_JITTER = 0.15
"""In reaches of the jump. A series that mostly stands still is not noisy for a few moves."""
USUAL_POINTS = 1000.0
CLIP = 6.0
"""An average takes in at most this many times the usual extreme, so that it soon forgets a spike."""

TRACKERS = np.dtype(
    [
        ("features", np.float64, (FEATURES,)),  # of the latest point
        ("fast", np.float64),
        ("before", np.float64),  # the fast average when the series was last undisturbed
        ("mean", np.float64),  # of the raw value
        ("swing", np.float64),  # its mean deviation
        ("jitter", np.float64),
        ("usual_jitter", np.float64),
        ("last_value", np.float64),
        ("grain", np.float64),  # the smallest change seen
        ("changing", np.float64),  # the share of points that differ from the one before
        ("zero_at", np.float64),  # the highest expected value at which 0 has come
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
    size, away = abs(jump), trackers.fast - trackers.before
    if abs(away) > 2 * noise * reach[JUMP, int(away > 0)] and abs(residual - trackers.before) < abs(away) / 5:
        trackers.fast = residual  # a large departure is over, and must not linger in the averages
        rebase(trackers, 0.0)
    else:
        trackers.fast += FAST * jump
    if abs(residual - trackers.before) < size:  # a return to normal is no jump
        jump = residual - trackers.before
    features[RESIDUAL], features[JUMP] = residual / noise, jump / noise
    clipped = clip(features[RESIDUAL], reach, RESIDUAL, CLIP)
    features[BRIEF] += (clipped - features[BRIEF]) / BRIEF_POINTS
    features[SUSTAINED] += (clipped - features[SUSTAINED]) / SUSTAINED_POINTS
    features[VALUE] = (value - trackers.mean) / max(noise, 1.0)

    trackers.jitter += (abs(clip(features[JUMP], reach, JUMP, 1.0)) - trackers.jitter) / min(
        points, JITTER_POINTS
    )
    least = reach[JUMP, UP] * LEAST_JITTER if np.isfinite(reach[JUMP, UP]) else 1e-30
    features[NOISE] = max(trackers.jitter / max(trackers.usual_jitter, least) - 1, 0.0)

    if value != trackers.last_value:
        trackers.repeats = 0
    elif trackers.repeats >= 0:
        trackers.repeats += 1
    features[FROZEN] = max(trackers.repeats, 0)
    return size


@kernel
def settle(trackers: Any, value: float, expected: float, points: int) -> None:
    """Learn from a point that is no part of an anomaly."""
    span = min(points, USUAL_POINTS)
    trackers.before = trackers.fast
    trackers.mean += (value - trackers.mean) / span
    trackers.swing += (abs(value - trackers.mean) - trackers.swing) / span
    trackers.usual_jitter += (trackers.jitter - trackers.usual_jitter) / span
    change = abs(value - trackers.last_value)
    trackers.changing += ((change > 0) - trackers.changing) / span
    if change > 0 and not 0 < trackers.grain <= change:
        trackers.grain = change
    if value == 0:
        trackers.zero_at = max(trackers.zero_at, expected)


@kernel
def rebase(trackers: Any, shift: float) -> None:
    """The forecast has moved by `shift`, which is no jump of the series."""
    trackers.fast -= shift
    trackers.before -= shift
    for feature in (BRIEF, SUSTAINED):  # keep what both forecasts agree on
        average = trackers.features[feature]
        trackers.features[feature] = min(max(trackers.fast, min(average, 0.0)), max(average, 0.0))


@kernel
def clip(value: float, reach: NDArray, feature: int, times: float) -> float:
    return min(max(value, -times * reach[feature, DOWN]), times * reach[feature, UP])
