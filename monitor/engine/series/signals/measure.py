"""Signals: views of a point's departure, each of which shows one kind of trouble best."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.engine.series.forecast.expect import SETTLING
from monitor.engine.series.forecast.history import DOWN, UP

POINT, JUMP, BRIEF, LASTING = range(4)
"""In units of the plan's noise: how far the value lies outside its usual range; how far from the points
before it; and the first of these averaged over a few points, and over many."""
RUN, NOISE, FROZEN = range(4, 7)
"""For how many points it has stayed on one side of the forecast; how much it zigzags; and for how many
points it has not changed."""
HELD, RESIDUAL, VALUE = range(7, 10)
"""In the series' own units: the least by which its last few points lay outside their usual range; and its
distance from the forecast, and from its mean. Those two never page alone."""
SIGNALS = 10

FAST = 0.36
"""The weight of the newest point in the average that a jump is measured from."""
BRIEF_POINTS = 3.0
LASTING_POINTS = 24.0
"""The lengths of the two averages. The zigzag is averaged over the second."""
HELD_POINTS = 6
"""A lone spike or a short pause is over before so many points, however far it goes."""
LASTING_TIME = 3 * MINUTE
"""At a fine step, the longer average spans this."""
CLIP = 4.0
"""An average takes in at most this many times a usual peak, so that it soon forgets a spike."""
WAY_BACK = 2 * DAY
"""For this long after a new normal, a return to the former level is no jump."""

TRACKERS = np.dtype(
    [
        ("signals", np.float64, (SIGNALS,)),
        ("jump_from", np.float64, (2,)),  # the range of values that would have been no jump
        ("plain_jump", np.float64),  # the jump's size with no allowances, in the series' own units
        ("fast", np.float64),  # an average of the residual
        ("before", np.float64),  # `fast` when the series was last undisturbed
        ("outside", np.float32, (HELD_POINTS,)),  # a ring of how far each point lay outside its range
        ("last_change", np.float64),
        ("last_value", np.float64),
        ("last_time", np.int64),
        ("repeats", np.int64),  # -1 once standing still has become normal
    ],
    align=True,
)


@kernel
def measure(series: Any, time: int, value: float) -> None:
    """Fill in `series.trackers.signals`."""
    trackers, expected = series.trackers, series.expected
    signals, side = trackers.signals, side_of(expected, value)
    _measure_jump(series, time, value)

    most, before = CLIP * series.tails.usual[POINT, side], signals[POINT]
    signals[POINT] = beyond(value, expected.usual[DOWN], expected.usual[UP]) / expected.noise[side]
    _measure_held(series, value)
    clipped = min(max(signals[POINT], -most), most)
    signals[BRIEF] += (_common(clipped, before) - signals[BRIEF]) / BRIEF_POINTS  # so not a lone spike
    signals[LASTING] += (clipped - signals[LASTING]) / max(LASTING_POINTS, LASTING_TIME / series.intake.step)

    way = np.sign(value + expected.cycle - expected.value)
    signals[RUN] = way + (signals[RUN] if signals[RUN] * way > 0 else 0.0)
    change = value - trackers.last_value
    zigzag = min(abs(change), abs(trackers.last_change)) if change * trackers.last_change < 0 else 0.0
    signals[NOISE] += (min(zigzag / expected.jump_noise, 1.5) - signals[NOISE]) / LASTING_POINTS
    if change != 0:
        trackers.repeats = 0
    elif trackers.repeats >= 0 and expected.lively and value != 0:  # zeros have a signal of their own
        trackers.repeats += 1
    signals[FROZEN] = max(trackers.repeats, 0)
    signals[RESIDUAL], signals[VALUE] = value - expected.value, value - series.spread.mean


@kernel
def _measure_held(series: Any, value: float) -> None:
    """A habit that holds all day may come from short spikes, so here it is left to the signal's own peaks."""
    expected, restless, outside = series.expected, series.plan.restless, series.trackers.outside
    low = min(expected.usual[DOWN] + restless[DOWN], expected.leeway[DOWN])
    least = most = beyond(value, low, max(expected.usual[UP] - restless[UP], expected.leeway[UP]))
    outside[series.points % HELD_POINTS] = most
    for point in range(HELD_POINTS):
        least, most = min(least, outside[point]), max(most, outside[point])
    series.trackers.signals[HELD] = _common(least, most)


@kernel
def _common(one: float, other: float) -> float:
    """How far both go in the same direction."""
    return min(max(one, min(other, 0.0)), max(other, 0.0))


@kernel
def side_of(expected: Any, value: float) -> int:
    return int(2 * value > expected.usual[DOWN] + expected.usual[UP])


@kernel
def move_on(trackers: Any, time: int, value: float, residual: float, disturbed: bool) -> None:
    """Make the point just measured one of the points before."""
    trackers.fast += FAST * (residual - trackers.fast)
    trackers.last_change, trackers.last_value, trackers.last_time = value - trackers.last_value, value, time
    if not disturbed:
        trackers.before = trackers.fast


@kernel
def _measure_jump(series: Any, time: int, value: float) -> None:
    """A jump must show both with and without the season, and must not be a return from far away."""
    trackers, expected = series.trackers, series.expected
    trackers.plain_jump = min(abs(value - expected.value - trackers.fast), abs(value - trackers.last_value))
    if time - trackers.last_time > 5 * series.intake.step:  # across a gap, nothing is sudden
        trackers.fast = value - expected.value
    low, high = min(trackers.fast, trackers.before), max(trackers.fast, trackers.before)
    planned = expected.planned - expected.value
    far = abs(planned - trackers.fast) > 2 * series.tails.usual[JUMP, DOWN] * expected.jump_noise
    if far and not WAY_BACK < time - series.level.moved_at < SETTLING:
        low, high = min(low, planned), max(high, planned)
    low, high = (
        min(expected.value + low, trackers.last_value),
        max(expected.value + high, trackers.last_value),
    )
    trackers.jump_from[DOWN], trackers.jump_from[UP] = low, high
    trackers.signals[JUMP] = beyond(value, low, high) / expected.jump_noise


@kernel
def beyond(value: float, low: float, high: float) -> float:
    return value - min(max(value, low), high)
