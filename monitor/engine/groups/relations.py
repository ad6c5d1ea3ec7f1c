"""Does any channel depart from what the others predict?

The Mahalanobis distance is split into one part for each channel: its gap from its regression on all the
others. Each gap is held against that channel's own limit, and only the largest counts. So a broken
relation between two channels is as plain among fifty others as it is alone.
`fit` rebuilds the relations from the frames that the group remembers.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.engine.groups.signals import LASTING, Channel, Group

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


@vector_kernel
def mahalanobis(offset: NDArray, precision: NDArray, pull: NDArray) -> float:
    """The distance of a point `offset` from the centre. `pull` receives `precision @ offset`."""
    total = 0.0
    for i in range(len(offset)):
        product = 0.0
        for j in range(len(offset)):
            product += precision[i, j] * offset[j]
        pull[i] = product
        total += product * offset[i]
    return np.sqrt(max(total, 0.0))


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


LEAST_FRAMES = 24
SCALE_QUANTILE, CLIP = 0.96, 3.0
"""A channel's scale is this quantile of its distance from its median, and a fit takes in so many scales."""
CONSTANT_SCALE = 0.01
"""A channel that has never changed is taken to move by this share of its level."""
LEAST_VARIANCE = 0.05
"""In scales squared. A channel that seldom moves, a rare count say, keeps a spread of its own."""
RIDGE = 1e-4
FILLS = 4
"""Rounds of filling in missing readings from the other channels, and measuring the covariance again."""
GAP_QUANTILE, GAP_HEADROOM = 0.995, 2.5
"""A gap's limit is so many times what the remembered gaps seldom exceed."""
LEAST_GAP = 0.4
"""In scales. Tight relations drift by many deviations that mean nothing."""
EXPLAINED = 0.8
"""A channel is related if the others explain this share of its variance."""


def fit(head: np.void, channels: NDArray) -> NDArray:
    """Set the channels' scales and limits. Gives the precision matrix."""
    frames = np.flatnonzero(head["trusted"])
    head["sample"], head["fitted_on"] = len(frames), head["learned"]
    levels = channels["levels"].take(frames, axis=1)
    present = np.isfinite(levels)
    known = (channels["intake"]["received"] > 0) & ~channels["restarted"]
    channels["fitted"] = known & (present.sum(axis=1) >= LEAST_FRAMES)
    slots = np.flatnonzero(channels["fitted"])
    levels, present = levels[slots].astype(np.float64), present[slots]

    centre = _quantile(levels, 0.5)
    levels -= centre[:, None]
    grain = _grain(levels, channels["anchor"][slots] + centre)
    scale = np.maximum(_quantile(np.abs(levels), SCALE_QUANTILE), grain)
    channels["centre"][slots], channels["scale"][slots] = centre, scale
    precision = np.zeros((len(channels), len(channels)))
    sizes = np.where(present, levels / scale[:, None], 0.0)
    precision[np.ix_(slots, slots)], limits, channels["related"][slots] = _relate(sizes, present)
    channels["gap_limit"][slots] = limits * scale
    return precision


def _quantile(values: NDArray, share: float) -> NDArray:
    """Along the last axis, leaving out NaN. Many times quicker than numpy's `nanquantile`."""
    ranks = (share * (np.isfinite(values).sum(axis=-1, keepdims=True) - 1)).round().astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=-1), ranks, axis=-1)[..., 0]


def _grain(levels: NDArray, level: NDArray) -> NDArray:
    """The smallest change that each channel has made. No scale may be finer."""
    changes = np.abs(np.diff(levels, axis=-1))
    smallest = np.where(changes > 0, changes, np.inf).min(axis=-1, initial=np.inf)
    constant = np.where(level == 0, 1.0, CONSTANT_SCALE * np.abs(level))
    return np.where(np.isfinite(smallest), smallest, constant)


def _relate(levels: NDArray, present: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The precision matrix, the limit of each channel's gap, and whether it is related."""
    sizes = levels.clip(-CLIP, CLIP)
    for _ in range(1 if present.all() else FILLS):
        precision, errors = _regress(sizes)
        sizes = np.where(present, sizes, sizes - errors)
    gaps = precision @ np.where(present, levels, sizes) / precision.diagonal()[:, None]
    seen = present.sum(axis=1)
    overfit = seen / np.maximum(seen - len(sizes), 1)
    usual = _quantile(np.where(present, np.abs(gaps), np.nan), GAP_QUANTILE)
    unexplained = overfit**2 * (errors**2 * present).sum(axis=1)
    related = unexplained < (1 - EXPLAINED) * (sizes**2 * present).sum(axis=1)
    return precision, np.maximum(GAP_HEADROOM * usual * overfit, LEAST_GAP), related


def _regress(sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The precision matrix, and each channel's error in each frame when predicted from the others."""
    covariance = sizes @ sizes.T / sizes.shape[1]
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), LEAST_VARIANCE) + RIDGE)
    precision = np.linalg.inv(covariance)
    return precision, precision @ sizes / precision.diagonal()[:, None]
