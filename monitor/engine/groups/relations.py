"""Does any channel depart from what the others predict?

The Mahalanobis distance is split into one part for each channel: its gap from its regression on all the
others. Each gap is held against that channel's own limit, and only the largest counts. So a broken
relation between two channels is as plain among fifty others as it is alone.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.detectors.mahalanobis import mahalanobis
from monitor.engine.groups.state import BY_RELATIONS, LASTING, LEVEL

LEAST_DEVIATIONS = 6.5
"""No gap counts below so many standard deviations of the regression's error."""
LONE_FRAME = 2.0
"""A gap need not last if it is so many times the limit and any blip, and the channel's own model agrees."""


@kernel
def judge_relations(head: Any, channels: NDArray, precision: NDArray) -> float:
    """The largest gap as a multiple of its limit."""
    width, whole = len(precision), True
    offset, pull = np.zeros(width), np.zeros(width)
    for slot in range(width):
        channel = channels[slot]
        if channel.present and channel.fitted:
            offset[slot] = (channel.features[LEVEL] - channel.centre[LEVEL]) / channel.scale[LEVEL]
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
            scale = channel.scale[LEVEL]
            limit = max(channel.gap_limit, LEAST_DEVIATIONS * doubt * scale)
            strain = _judge_gap(channel, pull[slot] / weight * scale, limit, head.incident.firing)
            largest = max(largest, strain)
    return largest


@kernel
def _judge_gap(channel: Any, gap: float, limit: float, firing: bool) -> float:
    """A channel that blips is held to a limit between the plain one and its largest blip."""
    gaps, lasting, recent = channel.gaps, abs(gap), 0.0
    channel.predicted, calm_before = channel.value - gap, abs(gaps[LASTING - 1]) <= limit
    for age in range(LASTING - 1, 0, -1):
        gaps[age] = gaps[age - 1]
        lasting, recent = min(lasting, gaps[age] * np.sign(gap)), max(recent, abs(gaps[age]))
    gaps[0] = gap
    if calm_before and abs(gap) <= limit and (channel.bursty or not firing):
        channel.blip = max(channel.blip, recent)
    blip = max(channel.blip, limit)
    strain = lasting / np.sqrt(limit * blip)
    if not channel.bursty:
        strain = max(strain, min(abs(gap) / (LONE_FRAME * blip), channel.own_score))
    if not channel.related:  # it has no relation to break, so its own model must agree
        strain = min(strain, channel.own_score)
    if channel.excused:
        return 0.0
    channel.blame[BY_RELATIONS] = strain**2 * (1 + min(channel.own_score, 1.0))
    return strain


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
