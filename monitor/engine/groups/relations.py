"""Does any channel depart from what the others predict?

The Mahalanobis distance is split into one part for each channel: its gap from its regression on all the
others. Each gap is held against that channel's own limit, and only the largest counts. So a broken
relation between two channels is as plain among fifty others as it is alone.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.detectors.mahalanobis import mahalanobis
from monitor.engine.groups.state import LASTING, Channel, Group

LEAST_DEVIATIONS = 6.5
"""No gap counts below so many standard deviations of the regression's error."""


@kernel
def judge_relations(head: Group, channels: NDArray, precision: NDArray) -> float:
    """Set each channel's strain. Gives the largest gap of this frame, as a multiple of its limit."""
    width, whole = len(precision), True
    offset, pull = np.zeros(width), np.zeros(width)
    for slot in range(width):
        channel = channels[slot]
        if channel.present and channel.fitted:
            offset[slot] = (channel.value - channel.anchor - channel.centre) / channel.scale
        elif precision[slot, slot] > 0:
            precision, whole = precision.copy() if whole else precision, False
            _leave_out(precision, slot)
    head.mahalanobis = mahalanobis(offset, precision, pull)
    largest = 0.0
    for slot in range(width):
        channel, weight = channels[slot], precision[slot, slot]
        if channel.present and channel.fitted and weight > 0:
            others = max(head.mahalanobis**2 - pull[slot] ** 2 / weight, 0.0)
            doubt = np.sqrt((1 + others / head.sample) / weight)  # far out, a regression is less sure
            limit = max(channel.gap_limit, LEAST_DEVIATIONS * doubt * channel.scale)
            largest = max(largest, _judge_gap(channel, pull[slot] / weight * channel.scale, limit))
    return largest


@kernel
def _judge_gap(channel: Channel, gap: float, limit: float) -> float:
    gaps, lasting = channel.gaps, abs(gap)
    for age in range(LASTING - 1, 0, -1):
        gaps[age] = gaps[age - 1]
        lasting = min(lasting, gaps[age] * np.sign(gap))
    gaps[0], channel.predicted = gap, channel.value - gap
    counts = channel.related and not channel.excused  # an unrelated channel has no relation to break
    channel.strain = max(lasting, 0.0) / limit * counts
    return abs(gap) / limit * counts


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
