"""Does any channel depart from what the others predict?

The Mahalanobis distance is split into one part for each channel: its distance from its regression on
all the others. Each part is held against that channel's own tail, and only the largest counts. So a
broken relation between two channels is as plain among fifty others as it is alone.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.detectors.mahalanobis import mahalanobis
from monitor.engine.composite.members import may_calibrate
from monitor.engine.groups.state import LEVEL, RESIDUAL, RUN_UP, SPANS, VIEWS
from monitor.engine.runtime.tail import observe

AT_ONCE, AVERAGED = range(SPANS)
AVERAGING = 0.125
AVERAGED_GAIN = np.sqrt((2 - AVERAGING) / AVERAGING)
"""Gives the average of independent departures a standard deviation of 1."""
LEAST_LIMIT = 6.5
"""In standard deviations."""
LEAST_GAP, LEAST_SHARE = 0.4, 0.25
"""Of the view's scale and the level's. Tight relations drift by many deviations that mean nothing."""
LONE_FRAME = 4.0
"""A departure counts when two frames in a row show it, or one shows so many times as much."""
HEADROOM = 1.5
"""Over the highest recent spike, which may be too rare to shape the tail."""
LEAST_SAMPLES = 16


@kernel
def judge_relations(head: Any, channels: NDArray, precisions: NDArray, tails: NDArray) -> float:
    """The largest departure as a multiple of its limit. Each channel's is left in its `strain`."""
    width = precisions.shape[1]
    offset, pull = np.zeros(width), np.zeros(width)
    for channel in channels:
        channel.strain, channel.predicted = 0.0, channel.expected
    largest = 0.0
    for view in range(VIEWS):
        precision, whole = precisions[view], True
        for slot in range(width):
            channel = channels[slot]
            if channel.present and channel.fitted:
                offset[slot] = (channel.features[view] - channel.centre[view]) / channel.scale[view]
            elif precision[slot, slot] > 0:
                precision, whole = precision.copy() if whole else precision, False
                _leave_out(precision, slot)
        distance = mahalanobis(offset, precision, pull)
        if view == RESIDUAL:
            head.mahalanobis = distance
        for slot in range(width):
            channel = channels[slot]
            if _is_judged(channel, view) and precision[slot, slot] > 0:
                part = pull[slot] / np.sqrt(precision[slot, slot])
                leverage = max(distance**2 - part**2, 0.0) / head.sample  # far out, a regression is less sure
                deviation = channel.scale[view] / np.sqrt(precision[slot, slot])
                doubt = channel.inflation[view] * np.sqrt(1 + leverage)
                _judge_channel(channel, tails[slot, view], view, part * deviation, doubt * deviation)
                largest = max(largest, channel.strain)
    return largest


@kernel
def _judge_channel(channel: Any, tails: NDArray, view: int, gap: float, deviation: float) -> None:
    """`gap` is the channel's distance from its regression, and `deviation` the usual size of that."""
    if view == LEVEL:
        channel.level_gap = abs(gap)
    elif _is_judged(channel, LEVEL):  # where the levels agree, it is only the forecasts that differ
        gap = min(max(gap, -channel.level_gap), channel.level_gap)
    least = max(LEAST_GAP * channel.scale[view], LEAST_SHARE * channel.scale[LEVEL])
    strain = _strain(channel.departure[view], tails, gap / deviation, least / deviation)
    if view == RESIDUAL and not channel.related:
        strain = min(strain, channel.own_score)
    if strain > channel.strain and not channel.excused:
        channel.strain, channel.predicted = strain, channel.value - gap


@kernel
def calibrate_relations(head: Any, channels: NDArray, tails: NDArray) -> None:
    for slot in range(len(tails)):
        channel = channels[slot]
        if head.incident.points:
            channel.run_up[:] = 0.0
        for view in range(VIEWS):
            if may_calibrate(head.incident) and _is_judged(channel, view):
                observe(tails[slot, view, AT_ONCE], abs(channel.departure[view, AT_ONCE]))
                waiting, place = channel.run_up[view], channel.age % RUN_UP
                if waiting[place]:
                    observe(tails[slot, view, AVERAGED], waiting[place])
                waiting[place] = abs(channel.departure[view, AVERAGED])


@kernel
def _is_judged(channel: Any, view: int) -> bool:
    return channel.present and channel.fitted and channel.inflation[view] > 0


@kernel
def _strain(departure: NDArray, tails: NDArray, part: float, least: float) -> float:
    """Take in a departure, and give it as a multiple of its limit. None below `least` matters."""
    limit = max(tails[AT_ONCE].limit, HEADROOM * tails[AT_ONCE].peak, LEAST_LIMIT, least)
    average_limit = max(tails[AVERAGED].limit, LEAST_LIMIT, AVERAGED_GAIN * least)
    confirmed = max(min(abs(part), abs(departure[AT_ONCE])), abs(part) / LONE_FRAME)
    departure[AT_ONCE] = part
    # The average takes in so little of one frame that a spike can neither trip it nor linger in it.
    part = min(max(part, -average_limit / 2), average_limit / 2)
    departure[AVERAGED] += AVERAGING * (AVERAGED_GAIN * part - departure[AVERAGED])
    if tails[AVERAGED].seen < LEAST_SAMPLES:
        return 0.0
    return max(confirmed / limit, abs(departure[AVERAGED]) / average_limit)


@vector_kernel
def _leave_out(precision: NDArray, slot: int) -> None:
    """Turn a precision matrix into that of the other channels alone: its Schur complement."""
    row = precision[slot].copy()
    for i in range(len(row)):
        factor = row[i] / row[slot]
        for j in range(len(row)):
            precision[i, j] -= factor * row[j]
    for i in range(len(row)):
        precision[i, slot] = precision[slot, i] = 0.0
